//! This process's folder for staged bytes, which the next process removes if this one is killed.

use std::fs::{self, File};
use std::io;
use std::path::PathBuf;
use std::sync::Mutex;

use belay_storage::lock_file;
use tempfile::{NamedTempFile, TempDir};

pub(crate) struct Scratch {
    parent: PathBuf,
    /// Made on first use. The lock on it tells other processes that it is in use.
    own: Mutex<Option<(File, TempDir)>>,
}

impl Scratch {
    pub fn new(parent: PathBuf) -> Self {
        Self { parent, own: Mutex::default() }
    }

    pub fn file(&self) -> io::Result<NamedTempFile> {
        let mut own = self.own.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((_, folder)) = &*own {
            return NamedTempFile::new_in(folder);
        }
        fs::create_dir_all(&self.parent)?;
        // Keeps a sweep from finding the new folder before it is locked.
        let parent = lock_file(&self.parent.with_extension("lock"))?;
        parent.lock_shared()?;
        let folder = TempDir::new_in(&self.parent)?;
        let lock = lock_file(&folder.path().join("lock"))?;
        lock.lock()?;
        NamedTempFile::new_in(&own.insert((lock, folder)).1)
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
                let _ = fs::remove_dir_all(path);
            }
        }
        Ok(())
    }
}
