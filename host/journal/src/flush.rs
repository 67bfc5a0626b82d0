//! Makes what was written durable.

use std::collections::HashSet;
use std::io;
use std::path::Path;

use crate::Kind;
use crate::disk::Disk;

/// Up to this many entries are synced one by one. Syncing a whole filesystem is quicker for more, but also
/// waits for all that other programs have written to it.
const FEW: usize = 100;

impl Disk {
    /// Syncs the bytes of these files, or the names in these folders.
    pub fn flush<'a>(&mut self, paths: impl IntoIterator<Item = &'a Path>) -> io::Result<()> {
        let paths: HashSet<_> = paths.into_iter().map(Path::as_os_str).collect();
        let is_whole_drives = cfg!(target_os = "linux") && paths.len() > FEW;
        let mut mounts = HashSet::new();
        for path in paths.into_iter().map(Path::new) {
            let Some(stat) = self.stat(path)? else { continue };
            if !matches!(stat.kind, Kind::File | Kind::Folder)
                || is_whole_drives && !mounts.insert(stat.mount)
            {
                continue;
            }
            match self.open(path) {
                #[cfg(target_os = "linux")]
                Ok(file) if is_whole_drives => rustix::fs::syncfs(file)?,
                Ok(file) => belay_storage::sync(&file)?,
                // What may be written and not read cannot be synced alone.
                Err(_) => rustix::fs::sync(),
            }
        }
        Ok(())
    }
}
