//! Git's index, which even `git status` rewrites with new dates. That is no work of the user's, and must
//! not stand in the way of undoing a commit. The format is in git's `gitformat-index`.

use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::disk::Disk;
use crate::{Content, Journal};

/// Whether it is, or lies in, a repository's `.git`.
pub fn is_in_git(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}

/// Whether the index of a repository above `path` has that file, or anything in that folder.
pub(crate) fn is_tracked(disk: &mut Disk, path: &Path) -> bool {
    path.ancestors().skip(1).any(|top| {
        let mut index = Vec::new();
        let read = disk.open(&top.join(".git/index")).and_then(|mut file| file.read_to_end(&mut index));
        let name = path.strip_prefix(top).unwrap_or(path).as_os_str().as_bytes();
        let has_it = |hash: usize| {
            let entries = entries(&index, hash).unwrap_or_default();
            let mut names = entries.iter().skip(1).step_by(2).map(|entry| &entry[hash + 2..]);
            names.any(|own| matches!(own.strip_prefix(name), Some([] | [b'/', ..])))
        };
        read.is_ok() && [20, 32].into_iter().any(has_it)
    })
}

/// The mode, object, flags and name of each entry, for objects whose names have `hash` bytes.
fn entries(index: &[u8], hash: usize) -> Option<Vec<&[u8]>> {
    let number = |at: usize| Some(u32::from_be_bytes(*index.get(at..)?.first_chunk()?));
    let (version, mut at, mut parts) = (number(4).filter(|_| index.starts_with(b"DIRC"))?, 12, Vec::new());
    for _ in 0..number(8)? {
        let is_extended = index.get(at + 40 + hash)? & 0x40 != 0;
        let mut name = at + 42 + hash + 2 * usize::from(is_extended);
        if version == 4 {
            // First, how much of the last name to drop.
            name += 1 + index.get(name..)?.iter().position(|byte| byte & 0x80 == 0)?;
        }
        let end = name + index.get(name..)?.iter().position(|byte| *byte == 0)?;
        parts.extend([&index[at + 24..at + 28], &index[at + 40..end]]);
        at = if version == 4 { end + 1 } else { at + (end + 1 - at).next_multiple_of(8) };
    }
    // Extensions, and then the checksum, must take up exactly the rest.
    while at + hash < index.len() {
        at += 8 + number(at + 4)? as usize;
    }
    (at + hash == index.len()).then_some(parts)
}

impl Journal {
    /// Whether two indexes have the same entries.
    pub(crate) fn is_same_index(&self, one: &Content, other: &Content) -> bool {
        let bytes = |content: &Content| {
            let mut bytes = Vec::new();
            self.read(content).ok()?.read_to_end(&mut bytes).ok().map(|_| bytes)
        };
        let Some((one, other)) = bytes(one).zip(bytes(other)) else { return false };
        [20, 32]
            .into_iter()
            .any(|hash| entries(&one, hash).is_some_and(|one| Some(one) == entries(&other, hash)))
    }
}
