//! The store: file contents by their BLAKE3 hash, each kept once.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Cursor, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rusqlite::OptionalExtension;
use tempfile::TempPath;

use crate::content::hash_of;
use crate::disk::Disk;
use crate::error::At;
use crate::journal::Lock;
use crate::{Content, Edit, Error, Hash, Journal};

/// Contents up to this size go in the database, where thousands take one write and one sync.
const INLINE: u64 = 64 << 10;

/// The work of saving one diff's contents.
struct Saving<'a> {
    journal: &'a Journal,
    max_size: u64,
    disk: Disk,
    /// The large contents, which wait in the scratch folder until their rows stand.
    waiting: HashMap<Hash, Arc<TempPath>>,
}

impl Journal {
    pub(crate) fn blob_folder(&self) -> PathBuf {
        self.folder.join("blobs")
    }

    pub(crate) fn blob_path(&self, hash: Hash) -> PathBuf {
        self.blob_folder().join(hash.to_hex().as_str())
    }

    /// How many bytes the store holds.
    pub fn store_size(&self) -> Result<u64, Error> {
        Ok(self.db()?.prepare_cached("SELECT size FROM store")?.query_row([], |row| row.get::<_, i64>(0))?
            as u64)
    }

    /// Reads a content of a staged or a recorded diff.
    pub fn read(&self, content: &Content) -> io::Result<Box<dyn Read>> {
        Ok(match content {
            Content::Disk(path) => Box::new(Disk::default().open(path)?),
            Content::Memory(bytes) => Box::new(Cursor::new(bytes.to_vec())),
            Content::Spilled(path) => Box::new(File::open(&**path)?),
            Content::Stored(hash) => {
                let query = self
                    .db()
                    .map_err(io::Error::other)?
                    .prepare_cached("SELECT data FROM blobs WHERE hash = ?");
                let row = query
                    .and_then(|mut query| query.query_row([hash.as_bytes()], |row| row.get(0)).optional());
                match row.map_err(io::Error::other)?.flatten() {
                    Some::<Vec<u8>>(data) => Box::new(Cursor::new(data)),
                    None => Box::new(File::open(self.blob_path(*hash)).map_err(|error| {
                        let cause = "its saved content is not in journal.db, and cannot be read from blobs/";
                        io::Error::new(error.kind(), format!("{cause}: {error}"))
                    })?),
                }
            }
        })
    }

    pub(crate) fn is_intact(&self, hash: Hash) -> bool {
        self.read(&Content::Stored(hash)).and_then(hash_of).is_ok_and(|found| found == hash)
    }

    /// Puts every content of these edits in the store, durably, or fails having kept none.
    pub(crate) fn save_contents<'a>(
        &self,
        edits: impl IntoIterator<Item = &'a mut Edit>,
        max_size: u64,
        _: &Lock,
    ) -> Result<(), Error> {
        let sides = edits.into_iter().flat_map(|edit| edit.before.iter_mut().chain(&mut edit.after));
        let mut sides = sides.filter(|side| side.state.content.is_some()).peekable();
        if sides.peek().is_none() {
            return Ok(());
        }
        let mut saving = Saving { journal: self, max_size, disk: Disk::default(), waiting: HashMap::new() };
        let transaction = self.db()?.unchecked_transaction()?;
        for side in sides {
            if let Some(content) = &mut side.state.content {
                *content = Content::Stored(saving.save(content, side.state.size, &side.path)?);
            }
        }
        // Rows come first, so that a file which has none is always the sign of a lost database.
        transaction.commit()?;
        saving.move_in().at_home(&self.blob_folder())
    }

    /// The files in the store that no row of `blobs` stands for.
    pub(crate) fn unlisted_blobs(&self) -> Result<Vec<PathBuf>, Error> {
        let mut unlisted = Vec::new();
        for file in fs::read_dir(self.blob_folder()).into_iter().flatten() {
            let file = file.at_home(&self.blob_folder())?;
            if let Ok(hash) = Hash::from_hex(file.file_name().as_encoded_bytes())
                && !self.has_blob(hash)?
            {
                unlisted.push(file.path());
            }
        }
        Ok(unlisted)
    }

    fn has_blob(&self, hash: Hash) -> Result<bool, Error> {
        Ok(self.db()?.prepare_cached("SELECT 1 FROM blobs WHERE hash = ?")?.exists([hash.as_bytes()])?)
    }
}

impl Saving<'_> {
    fn move_in(&mut self) -> io::Result<()> {
        if self.waiting.is_empty() {
            return Ok(());
        }
        fs::create_dir_all(self.journal.blob_folder())?;
        let folder = fs::canonicalize(self.journal.blob_folder())?;
        let mut paths = Vec::new();
        for (hash, file) in &self.waiting {
            let path = folder.join(hash.to_hex().as_str());
            // A sound copy that is already there is durable, and this one is not yet.
            if !self.journal.is_intact(*hash) {
                fs::rename(&**file, &path)?;
            }
            paths.push(path);
        }
        self.disk.flush(paths.iter().map(PathBuf::as_path).chain(folder.ancestors().take(2)))
    }

    /// Also mends a damaged copy that the store already has.
    fn save(&mut self, content: &Content, size: u64, path: &Path) -> Result<Hash, Error> {
        let journal = self.journal;
        let open = |disk: &mut Disk| match content {
            Content::Disk(path) => Ok(Box::new(disk.open(path)?) as Box<dyn Read>),
            other => journal.read(other),
        };
        match content {
            Content::Stored(hash) if journal.is_intact(*hash) => return Ok(*hash),
            Content::Stored(_) => return Err(Error::Damaged(path.into())),
            _ => {}
        }
        if journal.store_size()?.saturating_add(size) > self.max_size
            && (size > self.max_size
                || !journal.has_blob(open(&mut self.disk).and_then(hash_of).at(path)?)?)
        {
            return Err(Error::StoreFull { path: path.into(), size, max_size: self.max_size });
        }

        let mut reader = open(&mut self.disk).at(path)?.take(size);
        let (hash, data) = if size <= INLINE {
            let mut data = Vec::with_capacity(size as usize);
            reader.read_to_end(&mut data).at(path)?;
            (blake3::hash(&data), Some(data))
        } else {
            let hash = self.set_aside(content, reader).map_err(|source| match source.kind() {
                // Only the copy is written to.
                ErrorKind::StorageFull | ErrorKind::QuotaExceeded | ErrorKind::ReadOnlyFilesystem => {
                    Error::Home { path: journal.folder.clone(), source }
                }
                _ => Error::Io { path: path.into(), source },
            });
            (hash?, None)
        };
        let sql = "INSERT INTO blobs VALUES (?, ?, ?) \
                   ON CONFLICT DO UPDATE SET data = excluded.data WHERE data IS NOT excluded.data";
        journal.db()?.prepare_cached(sql)?.execute((hash.as_bytes(), size as i64, data))?;
        Ok(hash)
    }

    fn set_aside(&mut self, content: &Content, mut reader: impl Read) -> io::Result<Hash> {
        let (file, hash) = if let Content::Spilled(file) = content {
            (file.clone(), hash_of(reader)?)
        } else {
            let copy = self.journal.scratch.file()?;
            io::copy(&mut io::BufReader::with_capacity(1 << 20, &mut reader), &mut copy.as_file())?;
            let hash = hash_of(copy.reopen()?)?;
            (Arc::new(copy.into_temp_path()), hash)
        };
        self.waiting.insert(hash, file);
        Ok(hash)
    }
}
