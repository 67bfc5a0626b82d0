//! Gives new files and folders the modes that a guest would have copied, if WASI had modes.
//!
//! A file with the bytes of one that the call read is a copy of it. A folder with the names of one that the call
//! listed is a copy of that. A file that takes another's name stands in for it.

use std::collections::{HashMap, HashSet};
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash as _, Hasher};
use std::io;
use std::path::{Path, PathBuf};

use super::{EntryId, Node, NodeId, Stage, StageLimit};
use crate::content::hash_of;
use crate::{Hash, Kind};

#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    Read,
    Write,
}

/// What one call has opened, listed and made.
#[derive(Default)]
pub(crate) struct Uses {
    /// In the order of their opening.
    files: Vec<(EntryId, Use)>,
    /// The modes of the listed folders that are closed to someone, by [`shape`].
    closed_folders: HashMap<u64, u32>,
    made_folders: Vec<EntryId>,
}

/// The files that were loaded from the disk, by their paths there. It is filled only as it is needed.
#[derive(Clone, Default)]
pub(super) struct Origins {
    files: HashMap<PathBuf, EntryId>,
    /// How many of the stage's entries it covers.
    covered: usize,
}

/// Equal for folders that hold the same names. An empty one is known by its own.
fn shape<'a>(folder: &Path, names: impl ExactSizeIterator<Item = &'a OsString>) -> u64 {
    let mut hasher = DefaultHasher::new();
    folder.file_name().filter(|_| names.len() == 0).hash(&mut hasher);
    for name in names {
        name.hash(&mut hasher);
    }
    hasher.finish()
}

impl Uses {
    fn add(&mut self, file: EntryId, purpose: Use) {
        if self.files.last() != Some(&(file, purpose))
            && (self.files.len() as u64) < 4 * StageLimit::MAX_ENTRIES
        {
            self.files.push((file, purpose));
        }
    }

    pub fn read(&mut self, file: EntryId) {
        self.add(file, Use::Read);
    }

    pub fn write(&mut self, file: EntryId) {
        self.add(file, Use::Write);
    }

    /// `names` are those that the guest was shown, in order.
    pub fn list<'a>(&mut self, folder: &Path, mode: u32, names: impl ExactSizeIterator<Item = &'a OsString>) {
        if mode != 0 && mode & 0o055 != 0o055 {
            self.closed_folders.insert(shape(folder, names), mode);
        }
    }

    pub fn make_folder(&mut self, folder: EntryId) {
        self.made_folders.push(folder);
    }
}

/// Whether a file is private or executable, so that the default mode would be wrong for its copy.
fn is_unusual(mode: u32) -> bool {
    mode & 0o155 != 0o044
}

/// The mode of a copy. One that goes over a file never opens that to more people.
fn mode_of_copy(source: u32, overwritten: Option<u32>) -> u32 {
    let Some(old) = overwritten else { return source & 0o755 | 0o600 };
    let kept = old & (source & 0o777 | 0o700);
    let may_run = (kept & 0o444) >> 2;
    kept | source & may_run
}

impl Node {
    /// `None` for a new entry that is to get the default.
    pub(super) fn mode(&self) -> Option<u32> {
        Some(self.stat.mode).filter(|mode| self.seen.is_some() || self.by_program || *mode != 0)
    }
}

/// The modes of the files that were read, by their bytes. Of several, the latest counts.
#[derive(Default)]
struct Sources {
    by_bytes: HashMap<Hash, Option<u32>>,
    by_name: HashMap<(Hash, OsString), Option<u32>>,
}

/// A file that was written, and may be a copy.
struct Written {
    id: EntryId,
    key: (Hash, OsString),
}

impl Sources {
    /// One of the same name comes first. Empty files are all alike, so for them nothing else will do.
    fn find(&self, key: &(Hash, OsString)) -> Option<Option<u32>> {
        let by_bytes = || self.by_bytes.get(&key.0).filter(|_| key.0 != blake3::hash(&[]));
        self.by_name.get(key).or_else(by_bytes).copied()
    }
}

impl Stage {
    /// Passes a staged file's mode to the new file that is renamed over it.
    pub(crate) fn hand_down_mode(&mut self, old: EntryId, new: EntryId) {
        let are_files = self.kind(old) == Kind::File && self.kind(new) == Kind::File;
        if are_files && self.node(old).seen.is_none() && self.node(new).mode().is_none() {
            self.node_mut(new).stat.mode = self.stat(old).mode;
        }
    }

    pub(crate) fn give_modes(&mut self, uses: &Uses) -> io::Result<()> {
        if !self.is_changed() {
            return Ok(());
        }
        let written = uses.files.iter().filter(|(_, purpose)| *purpose == Use::Write).map(|(id, _)| *id);
        let written: Vec<_> = written.filter(|id| self.node(*id).content.is_some()).collect();
        self.give_stand_ins_modes(&written);
        for (id, source) in self.copies(uses, &written)? {
            self.node_mut(id).stat.mode = mode_of_copy(source, self.node(id).mode());
        }
        for &id in uses.made_folders.iter().filter(|_| !uses.closed_folders.is_empty()) {
            let Some(path) = self.path(id) else { continue };
            if let Some(mode) = uses.closed_folders.get(&shape(&path, self.list(id)?.keys())) {
                self.node_mut(id).stat.mode = mode & 0o755 | 0o700;
            }
        }
        Ok(())
    }

    /// Gives each new file the mode of the one that had its name on the disk, and was moved away or removed.
    fn give_stand_ins_modes(&mut self, written: &[EntryId]) {
        let new: Vec<_> = written.iter().copied().filter(|id| self.node(*id).mode().is_none()).collect();
        if new.is_empty() {
            return;
        }
        for id in (self.origins.covered..self.entries.len()).map(EntryId) {
            if let Some(path) = self.origin(id).filter(|_| self.kind(id) == Kind::File) {
                self.origins.files.insert(path.to_owned(), id);
            }
        }
        self.origins.covered = self.entries.len();
        for id in new {
            let old = self.name_on_disk(id).and_then(|path| self.origins.files.get(&path).copied());
            if let Some(old) = old.filter(|old| self.origin(*old).is_some() && !self.stays(*old, *old)) {
                self.node_mut(id).stat.mode = self.stat(old).mode & !0o6000;
            }
        }
    }

    /// Each copy of a private or executable file, with that file's mode. Reads only files of such a file's size.
    fn copies(&mut self, uses: &Uses, written: &[EntryId]) -> io::Result<Vec<(EntryId, u32)>> {
        let written_sizes: HashSet<_> = written.iter().map(|id| self.stat(*id).size).collect();
        let mut sizes = HashSet::new();
        for (id, _) in uses.files.iter().filter(|(_, purpose)| *purpose == Use::Read) {
            let node = self.node(*id);
            if node.mode().is_some_and(is_unusual) {
                let own = node.seen.iter().map(|(_, seen)| seen.size).chain([node.stat.size]);
                sizes.extend(own.filter(|size| written_sizes.contains(size)));
            }
        }

        let mut sources = Sources::default();
        let mut rewritten = HashSet::<NodeId>::new();
        let mut found = Vec::new();
        for &(id, purpose) in uses.files.iter().filter(|_| !sizes.is_empty()) {
            let index = self.entries[id.0].node;
            if purpose == Use::Write {
                if rewritten.insert(index)
                    && self.node(id).content.is_some()
                    && sizes.contains(&self.stat(id).size)
                {
                    let key = (self.hash(id)?, self.name(id).into());
                    found.push((sources.find(&key), Written { id, key }));
                }
                continue;
            }
            let node = self.node(id);
            let mode = node.mode();
            let hash =
                match node.seen.clone().filter(|_| node.content.is_none() || !rewritten.contains(&index)) {
                    // One that has gone from the disk meanwhile can no longer be compared.
                    Some((path, seen)) if sizes.contains(&seen.size) => {
                        self.disk.open(&path).and_then(hash_of).ok()
                    }
                    None if mode.is_some() && sizes.contains(&node.stat.size) => Some(self.hash(id)?),
                    _ => None,
                };
            if let Some(hash) = hash {
                sources.by_bytes.insert(hash, mode);
                sources.by_name.insert((hash, self.name(id).into()), mode);
            }
        }
        // A program may open the copy before its source.
        let copy = |(source, file): (Option<Option<u32>>, Written)| {
            Some((file.id, source.or_else(|| sources.find(&file.key))?.filter(|mode| is_unusual(*mode))?))
        };
        Ok(found.into_iter().filter_map(copy).collect())
    }
}
