//! This process's folder for staged bytes, which the next process removes if this one is killed.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use belay_storage::lock_file;
use tempfile::{NamedTempFile, TempDir};

pub(crate) struct Scratch {
    parent: PathBuf,
    /// Made on first use. The lock on it tells other processes that it is in use.
    own: Mutex<Option<(File, TempDir)>>,
}

pub struct ScratchFolder(PathBuf);

impl ScratchFolder {
    pub fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for ScratchFolder {
    fn drop(&mut self) {
        let _ = remove_all(&self.0);
    }
}

/// A program may have left folders that not even their owner can write to.
fn remove_all(folder: &Path) -> io::Result<()> {
    if fs::remove_dir_all(folder).is_ok() {
        return Ok(());
    }
    let mut rest = vec![folder.to_owned()];
    while let Some(folder) = rest.pop() {
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700))?;
        let inside = fs::read_dir(folder)?.flatten();
        rest.extend(inside.filter(|it| it.file_type().is_ok_and(|kind| kind.is_dir())).map(|it| it.path()));
    }
    fs::remove_dir_all(folder)
}

impl Scratch {
    pub fn new(parent: PathBuf) -> Self {
        Self { parent, own: Mutex::default() }
    }

    pub fn file(&self) -> io::Result<NamedTempFile> {
        NamedTempFile::new_in(self.own_folder()?)
    }

    pub fn folder(&self) -> io::Result<ScratchFolder> {
        Ok(ScratchFolder(TempDir::new_in(self.own_folder()?)?.keep().canonicalize()?))
    }

    fn own_folder(&self) -> io::Result<PathBuf> {
        let mut own = self.own.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((_, folder)) = &*own {
            return Ok(folder.path().into());
        }
        fs::create_dir_all(&self.parent)?;
        // Keeps a sweep from finding the new folder before it is locked.
        let parent = lock_file(&self.parent.with_extension("lock"))?;
        parent.lock_shared()?;
        let folder = TempDir::new_in(&self.parent)?;
        let lock = lock_file(&folder.path().join("lock"))?;
        lock.lock()?;
        Ok(own.insert((lock, folder)).1.path().into())
    }

    /// Removes the folders of processes that are gone.
    pub fn sweep(&self) -> io::Result<()> {
        if !fs::read_dir(&self.parent).is_ok_and(|mut folders| folders.next().is_some()) {
            return Ok(());
        }
        let parent = lock_file(&self.parent.with_extension("lock"))?;
        parent.lock()?;
        for entry in fs::read_dir(&self.parent)? {
            let path = entry?.path();
            if lock_file(&path.join("lock")).is_ok_and(|lock| lock.try_lock().is_ok()) {
                // Its own process may be removing it too.
                let _ = remove_all(&path);
            }
        }
        Ok(())
    }
}
