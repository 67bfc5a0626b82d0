//! The lock that keeps two processes from working on one run.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;

use crate::failure::{Failure, FailureKind};
use crate::home::Runtime;

/// Held while this process works on a run. The system lets go of it if the process dies.
pub struct Claim(PathBuf, #[expect(dead_code, reason = "closing the file releases the lock")] File);

impl Runtime {
    pub fn is_running(&self, run: u64) -> bool {
        super::pages::held(&self.home.join(&format!("r{run}.lock"))).is_some()
    }

    pub fn claim(&self, run: u64) -> Result<Claim, Failure> {
        let path = self.home.join(&format!("r{run}.lock"));
        let file = File::create(&path).map_err(|error| Failure::io(&path, &error))?;
        // The last holder may have removed the file just after it was opened here.
        let inode = |meta: std::io::Result<fs::Metadata>| meta.ok().map(|meta| meta.ino());
        // Whoever only looks holds it for a moment.
        let is_free = |tries| {
            std::thread::sleep(std::time::Duration::from_millis(tries));
            file.try_lock().is_ok()
        };
        if !(0..5).any(is_free) || inode(file.metadata()) != inode(path.metadata()) {
            let failure =
                Failure::new(FailureKind::Conflict, format!("another Belay is working on run r{run}"));
            return Err(failure.hint("wait for it, or stop it first"));
        }
        Ok(Claim(path, file))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
