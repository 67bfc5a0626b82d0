//! Folders that are on no disk, and so in no diff.

use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use super::{EntryId, ROOT, Stage};
use crate::Kind;

/// Whether a path of a stage lies in a private folder. The name of one begins with NUL, as no real name can.
pub fn is_private(path: &Path) -> bool {
    path.as_os_str().as_bytes().starts_with(b"/\0")
}

impl Stage {
    /// Makes an empty folder that has a path, though the root does not list it.
    pub(crate) fn private_folder(&mut self, name: &str) -> EntryId {
        let id = self.new_entry(ROOT, Kind::Folder, None);
        self.entries[id.0].at = Some((ROOT, format!("\0{name}").into()));
        let node = self.entries[id.0].node;
        self.nodes[node].stat.links = 1;
        id
    }

    /// Removes all that a private folder holds, and frees its bytes.
    pub(crate) fn discard(&mut self, folder: EntryId) {
        let mut rest = vec![folder];
        while let Some(id) = rest.pop() {
            rest.extend(self.entries[id.0].children.values().flatten());
            if id != folder {
                self.detach(id);
                self.release(id);
            }
        }
    }
}
