//! Makes what was written durable.

use std::collections::{HashMap, HashSet};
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
        // One entry on each drive.
        let mut drives = HashMap::new();
        for path in paths.into_iter().map(Path::new) {
            let Some(stat) = self.stat(path)? else { continue };
            if !matches!(stat.kind, Kind::File | Kind::Folder)
                || is_whole_drives && drives.contains_key(&stat.mount)
            {
                continue;
            }
            let Ok(file) = self.open(path) else {
                // What may be written and not read cannot be synced alone.
                rustix::fs::sync();
                continue;
            };
            if !is_whole_drives {
                belay_storage::hand_to_drive(&file)?;
            }
            drives.insert(stat.mount, file);
        }
        for file in drives.into_values() {
            #[cfg(target_os = "linux")]
            if is_whole_drives {
                rustix::fs::syncfs(file)?;
            }
            // Only this empties a drive's own cache there, for all that it has been handed.
            #[cfg(not(target_os = "linux"))]
            belay_storage::sync(&file)?;
        }
        Ok(())
    }
}
