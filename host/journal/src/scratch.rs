//! This process's folder for staged bytes, which the next process removes if this one is killed.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use tempfile::{NamedTempFile, TempDir};

pub(crate) struct Scratch {
    parent: PathBuf,
    /// Made on first use. The lock on it tells other processes that it is in use.
    own: Mutex<Option<(TempDir, File)>>,
}

impl Scratch {
    pub fn new(parent: PathBuf) -> Self {
        Self { parent, own: Mutex::default() }
    }

    pub fn file(&self) -> io::Result<NamedTempFile> {
        let mut own = self.own.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((folder, _)) = &*own {
            return NamedTempFile::new_in(folder);
        }
        fs::create_dir_all(&self.parent)?;
        // Keeps a sweep from finding the new folder before it is locked.
        let parent = File::open(&self.parent)?;
        parent.lock_shared()?;
        let folder = TempDir::new_in(&self.parent)?;
        let lock = File::open(&folder)?;
        lock.lock()?;
        NamedTempFile::new_in(&own.insert((folder, lock)).0)
    }

    /// Removes the folders of processes that are gone.
    pub fn sweep(&self) -> io::Result<()> {
        let Ok(parent) = File::open(&self.parent) else { return Ok(()) };
        parent.lock()?;
        for entry in fs::read_dir(&self.parent)? {
            let path = entry?.path();
            if File::open(&path).is_ok_and(|folder| folder.try_lock().is_ok()) {
                fs::remove_dir_all(path)?;
            }
        }
        Ok(())
    }
}
