//! The store: file contents by their BLAKE3 hash, each kept once.

use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use rusqlite::OptionalExtension;

use crate::content::hash_of;
use crate::disk::Disk;
use crate::error::At;
use crate::journal::Lock;
use crate::{Content, Diff, Error, Hash, Journal};

/// Contents up to this size go in the database, where thousands take one write and one sync.
const INLINE: u64 = 64 << 10;

/// The work of saving one diff's contents.
struct Saving<'a> {
    journal: &'a Journal,
    max_size: u64,
    disk: Disk,
    /// Spilled files are moved into the store, and two names of one file share one.
    moved: HashMap<PathBuf, Hash>,
    written: Vec<PathBuf>,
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
                match row.map_err(io::Error::other)?.ok_or(io::ErrorKind::NotFound)? {
                    Some::<Vec<u8>>(data) => Box::new(Cursor::new(data)),
                    None => Box::new(File::open(self.blob_path(*hash))?),
                }
            }
        })
    }

    pub(crate) fn is_intact(&self, hash: Hash) -> bool {
        self.read(&Content::Stored(hash)).and_then(hash_of).is_ok_and(|found| found == hash)
    }

    /// Puts every content of `diff` in the store, durably, or fails having kept none.
    pub(crate) fn save_contents(&self, diff: &mut Diff, max_size: u64, _: &Lock) -> Result<(), Error> {
        let mut saving = Saving {
            journal: self,
            max_size,
            disk: Disk::default(),
            moved: HashMap::new(),
            written: Vec::new(),
        };
        let result = saving.save_all(diff);
        if result.is_err() && !saving.written.is_empty() {
            // The first error says more than one from tidying up, and `gc` gets what is left.
            let _ = self.remove_unlisted_blobs();
        }
        result
    }

    /// Removes the files in the store that no row of `blobs` stands for.
    pub(crate) fn remove_unlisted_blobs(&self) -> Result<(), Error> {
        let Ok(files) = fs::read_dir(self.blob_folder()) else { return Ok(()) };
        for file in files {
            let file = file.at(&self.blob_folder())?;
            if let Ok(hash) = Hash::from_hex(file.file_name().as_encoded_bytes())
                && !self.has_blob(hash)?
            {
                fs::remove_file(file.path()).at(&file.path())?;
            }
        }
        Ok(())
    }

    fn has_blob(&self, hash: Hash) -> Result<bool, Error> {
        Ok(self.db()?.prepare_cached("SELECT 1 FROM blobs WHERE hash = ?")?.exists([hash.as_bytes()])?)
    }
}

impl Saving<'_> {
    fn save_all(&mut self, diff: &mut Diff) -> Result<(), Error> {
        let transaction = self.journal.db()?.unchecked_transaction()?;
        for side in diff.edits.iter_mut().flat_map(|edit| edit.before.iter_mut().chain(&mut edit.after)) {
            if let Some(content) = &mut side.state.content {
                *content = Content::Stored(self.save(content, side.state.size, &side.path)?);
            }
        }
        if !self.written.is_empty() {
            let folder = fs::canonicalize(self.journal.blob_folder()).at(&self.journal.folder)?;
            let written: Vec<_> = self.written.iter().map(|name| folder.join(name)).collect();
            self.disk.flush(written.iter().map(PathBuf::as_path).chain([folder.as_path()])).at(&folder)?;
        }
        Ok(transaction.commit()?)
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
            Content::Spilled(file) if self.moved.contains_key(&***file) => return Ok(self.moved[&***file]),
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
            (self.save_file(content, reader).at(path)?, None)
        };
        let sql = "INSERT INTO blobs VALUES (?, ?, ?) \
                   ON CONFLICT DO UPDATE SET data = excluded.data WHERE data IS NOT excluded.data";
        journal.db()?.prepare_cached(sql)?.execute((hash.as_bytes(), size as i64, data))?;
        Ok(hash)
    }

    fn save_file(&mut self, content: &Content, mut reader: impl Read) -> io::Result<Hash> {
        fs::create_dir_all(self.journal.blob_folder())?;
        let copy;
        let (file, hash): (&Path, _) = if let Content::Spilled(file) = content {
            let hash = hash_of(reader)?;
            self.moved.insert(file.to_path_buf(), hash);
            (file, hash)
        } else {
            copy = self.journal.scratch.file()?;
            io::copy(&mut io::BufReader::with_capacity(1 << 20, &mut reader), &mut copy.as_file())?;
            (copy.path(), hash_of(copy.reopen()?)?)
        };
        // A sound copy that is already there is durable, and this one is not yet.
        if !self.journal.is_intact(hash) {
            fs::rename(file, self.journal.blob_path(hash))?;
        }
        self.written.push(hash.to_hex().as_str().into());
        Ok(hash)
    }
}
