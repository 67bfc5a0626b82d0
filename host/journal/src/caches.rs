//! Caches: folders that a program has marked as its own to fill and empty. What programs write there is staged like
//! anything else, and then goes to the disk with no record.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crate::disk::Disk;
use crate::error::At;
use crate::{Content, Edit, Error, Journal, Kind, Stat, State};

/// The mark, from the Cache Directory Tagging Specification.
pub(crate) const TAG: &str = "CACHEDIR.TAG";

/// Replaces whatever is at the path. A folder starts empty.
#[derive(Clone)]
pub(crate) struct Write {
    pub path: PathBuf,
    pub state: Option<State>,
}

/// What programs have written in caches, and is not on the disk.
#[derive(Clone, Default)]
pub struct CacheWrites {
    pub(crate) folders: Vec<PathBuf>,
    /// Folders before what they hold.
    pub(crate) writes: Vec<Write>,
    /// Whether the program also edited other files. Without those edits, a build would be taken for up to date.
    pub rest_on_edits: bool,
}

impl CacheWrites {
    pub fn is_empty(&self) -> bool {
        self.writes.is_empty()
    }

    /// The caches that it writes in.
    pub fn folders(&self) -> impl Iterator<Item = &PathBuf> {
        self.folders.iter().filter(|folder| self.writes.iter().any(|write| write.path.starts_with(folder)))
    }

    /// Whether the files on the disk that it has under other names are still as they were.
    pub fn is_current(&self) -> bool {
        let mut disk = Disk::default();
        self.writes.iter().filter_map(|write| write.state.as_ref()).all(|state| match &state.content {
            Some(Content::Disk(path)) => {
                disk.stat(path).ok().flatten().is_some_and(|now| now.size == state.size)
            }
            _ => true,
        })
    }
}

fn remove_all(disk: &mut Disk, path: &Path) -> io::Result<()> {
    let Some(stat) = disk.stat(path)? else { return Ok(()) };
    if stat.kind == Kind::Folder {
        for listed in disk.list(path)? {
            remove_all(disk, &path.join(listed.name))?;
        }
    }
    disk.remove(path, stat.kind)
}

impl Journal {
    /// Whether the folder's tag is from before `time`, and is a program's own word on a folder of its own. It is not
    /// if a plugin has put anything there, or if a program has tagged a folder that was there already.
    pub fn is_cache(&self, folder: &Path, time: std::time::SystemTime) -> Result<bool, Error> {
        let tag = folder.join(TAG);
        let time = time.duration_since(std::time::UNIX_EPOCH).unwrap_or_default().as_nanos() as i128;
        let mut disk = Disk::default();
        let (Some(stat), Some(name)) = (disk.stat(folder).at(folder)?, folder.to_str()) else {
            return Ok(false);
        };
        if disk.stat(&tag).at(&tag)?.is_none_or(|tag| tag.ctime >= time) {
            return Ok(false);
        }
        let born = stat.identity.1.map_or(0, |born| (born / 1_000_000_000) as i64);
        let quoted = serde_json::to_string(name)?;
        let sql = "SELECT id FROM changes JOIN diffs ON change = id WHERE kind = 'change' AND time >= ? AND instr(json, ?)";
        for id in self.ids(sql, (born, format!("{}/", &quoted[..quoted.len() - 1])))? {
            let diff = self.diff(id)?;
            let brings = |path: &Path| {
                let is_it = |edit: &Edit| edit.after.as_ref().is_some_and(|after| after.path == path);
                diff.edits.iter().any(|edit| is_it(edit) && (edit.before.is_none() || edit.moved))
            };
            let puts_there =
                |edit: &Edit| edit.after.as_ref().is_some_and(|after| after.path.starts_with(folder));
            let is_foreign = match diff.by_program {
                true => brings(&tag) && !brings(folder),
                false => diff.edits.iter().any(puts_there),
            };
            if is_foreign {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Writes them to the disk. Nothing is synced, since a cache can be made again.
    pub fn land(&self, caches: &CacheWrites) -> Result<(), Error> {
        let mut disk = Disk::default();
        disk.insists = true;
        for folder in &caches.folders {
            let writes: Vec<_> =
                caches.writes.iter().filter(|write| write.path.starts_with(folder)).collect();
            let waiting = folder.join(format!(".belay-{:016x}", fastrand::u64(..)));
            disk.create_folder(&waiting, 0o700).at(folder)?;
            let landed = self.land_through(&mut disk, &writes, &waiting);
            remove_all(&mut disk, &waiting).at(&waiting)?;
            landed?;
        }
        Ok(())
    }

    /// Every file is made in `waiting` first, since it may come from one that another write replaces.
    fn land_through(&self, disk: &mut Disk, writes: &[&Write], waiting: &Path) -> Result<(), Error> {
        let draft = |index: usize| waiting.join(index.to_string());
        for (index, Write { path, state }) in writes.iter().enumerate() {
            if let Some(state @ State { content: Some(content), .. }) = state {
                self.make_draft(disk, &draft(index), state, content).at(path)?;
            }
        }
        for (index, Write { path, state }) in writes.iter().enumerate() {
            remove_all(disk, path).at(path)?;
            let Some(state) = state else { continue };
            match (state.kind, &state.target) {
                (Kind::File, _) => disk.replace(&draft(index), path),
                (Kind::Folder, _) => disk.create_folder(path, state.mode.unwrap_or(0o777) | 0o700),
                (_, Some(target)) => disk.create_symlink(path, target),
                _ => Ok(()),
            }
            .at(path)?;
        }
        Ok(())
    }

    fn make_draft(&self, disk: &mut Disk, draft: &Path, state: &State, content: &Content) -> io::Result<()> {
        let file = match content {
            // Its other names may lie outside the cache, and must keep their mode and their date.
            Content::Disk(path) => {
                let is_alike =
                    |now: Stat| now.links == 1 || (Some(now.mode), now.mtime) == (state.mode, state.mtime);
                disk.stat(path)?.is_some_and(is_alike).then(|| path.clone())
            }
            Content::Spilled(path) => Some(fs::canonicalize(&**path)?),
            _ => None,
        };
        if file.is_none_or(|file| disk.create_hard_link(draft, &file).is_err()) {
            io::copy(&mut self.read(content)?, &mut disk.create_file(draft, 0o600)?)?;
        }
        // Not every drive has modes.
        let _ = disk.open(draft)?.set_permissions(Permissions::from_mode(state.mode.unwrap_or(0o644)));
        disk.set_times(draft, None, state.mtime)
    }
}
