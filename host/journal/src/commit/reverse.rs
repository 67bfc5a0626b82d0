//! Takes a plan back from wherever it stopped. Safe to interrupt and to repeat.
//!
//! No record of progress would survive a power cut, so each step looks at the disk to see whether
//! it ran. A file that holds bytes the commit could not have written is someone's later work, and
//! is left alone.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use super::apply::Applier;
use super::plan::Step;
use crate::content::hash_of;
use crate::error::At;
use crate::{Error, Kind, Side, State};

impl Applier<'_> {
    /// A folder around the change that is not there, as when its drive is not mounted. Every step
    /// would then look as if it had never run.
    pub fn missing_folder(&mut self) -> Result<Option<PathBuf>, Error> {
        let diff = self.plan.diff;
        let edits = || diff.edits.iter().chain(&diff.carried);
        let changed: HashSet<&Path> = edits().flat_map(|edit| edit.sides()).map(|side| &*side.path).collect();
        // Each folder that the change leaves where it is, and whether that held something before.
        let mut around = BTreeMap::<&Path, bool>::new();
        for (edit, side) in edits().flat_map(|edit| edit.sides().map(move |side| (edit, side))) {
            let topmost = side.path.ancestors().filter(|above| changed.contains(above)).last();
            let had = edit.before.as_ref().is_some_and(|before| before.path == side.path);
            topmost
                .and_then(Path::parent)
                .into_iter()
                .for_each(|folder| *around.entry(folder).or_default() |= had);
        }
        for (folder, had_entries) in around.into_iter().filter(|(folder, _)| folder.parent().is_some()) {
            let Some(stat) = self.disk.stat(folder).at(folder)?.filter(|stat| stat.kind == Kind::Folder)
            else {
                return Ok(Some(folder.into()));
            };
            // Identities alone will not do, since some filesystems make new ones at each mount.
            let is_same = |side: &Side| side.path == folder && side.state.identity == Some(stat.identity);
            if had_entries
                && !diff.folders.iter().flat_map(|edit| edit.sides()).any(is_same)
                && self.disk.list(folder).is_ok_and(|inside| inside.is_empty())
            {
                return Ok(Some(folder.into()));
            }
        }
        Ok(None)
    }

    pub fn unplace(&mut self) -> Result<(), Error> {
        for step in self.plan.steps[..self.started].iter().rev() {
            let Side { path, state } = step.side();
            let there = self.disk.stat(path).at(path)?;
            let Some(there) = there.filter(|there| there.kind == state.kind) else { continue };
            self.step().at(path)?;
            match step {
                Step::Rename { from, .. } if self.disk.stat(from).at(from)?.is_some() => Ok(()),
                Step::Rename { from, .. } => self.disk.rename(path, from, state.kind),
                Step::Make { side, original } => self.unmake(side, original),
                Step::Update { before, .. } if before.state.content.is_none() => {
                    match there.mtime == before.state.mtime {
                        true => Ok(()),
                        false => self.update(path, &before.state, None),
                    }
                }
                Step::Update { before, after } => {
                    self.write_back(before, after, there.mtime != before.state.mtime)
                }
            }
            .at(path)?;
        }
        self.flush(self.plan.placed_paths())
    }

    fn unmake(&mut self, Side { path, state }: &Side, original: &Option<PathBuf>) -> io::Result<()> {
        let is_ours = match (state.kind, self.disk.open(path)) {
            (Kind::File, Ok(file)) => is_blend(file, io::empty(), self.source(state, original)?)?,
            (Kind::Link, _) => Some(self.disk.read_link(path)?) == state.target,
            _ => true,
        };
        match if is_ours { self.disk.remove(path, state.kind) } else { Ok(()) } {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
            result => result,
        }
    }

    fn write_back(&mut self, before: &Side, after: &Side, retimed: bool) -> io::Result<()> {
        let old_hash = before.state.content.as_ref().and_then(|content| content.hash());
        if !retimed && Some(hash_of(self.disk.open(&after.path)?)?) == old_hash {
            return Ok(());
        }
        let (old, new) = (self.source(&before.state, &None)?, self.source(&after.state, &None)?);
        let file = self.disk.open(&after.path)?;
        if file.metadata()?.len() >= before.state.size.min(after.state.size) && is_blend(file, old, new)? {
            return self.update(&after.path, &before.state, after.state.mode);
        }
        // Nothing in the journal will hold the earlier content, so it goes beside the later work.
        for copy in (1..100).map(|number| recovered(&after.path, number)) {
            if self.disk.stat(&copy)?.is_none() {
                let state = State { twin: None, ..before.state.clone() };
                self.make(&Side { path: copy.clone(), state }, &None)?;
            } else if self.disk.open(&copy).and_then(hash_of).ok() != old_hash {
                continue;
            }
            let (path, copy) = (after.path.display(), copy.display());
            self.journal.notice(format!(
                "{path} was edited since, and stays as it is; what it held before is in {copy}"
            ));
            break;
        }
        Ok(())
    }

    pub fn unpark(&mut self) -> Result<(), Error> {
        let plan = self.plan;
        for park in plan.parks.iter().rev() {
            let Side { path, state } = park.side;
            if self.disk.stat(&park.at).at(&park.at)?.is_some() {
                self.step().and_then(|()| self.put_back(&park.at, path, state.kind)).at(path)?;
            }
        }
        let edits = plan.diff.folders.iter().chain(&plan.diff.edits).chain(&plan.diff.carried);
        self.set_folder_times(edits.filter_map(|edit| edit.before.as_ref()));
        self.flush(plan.parked_paths())
    }

    /// If its name has been taken since the crash, the entry goes beside it.
    fn put_back(&mut self, parked: &Path, path: &Path, kind: Kind) -> io::Result<()> {
        let mut result = self.disk.rename(parked, path, kind);
        for number in 1..100 {
            match &result {
                Err(error)
                    if matches!(
                        error.kind(),
                        ErrorKind::AlreadyExists | ErrorKind::NotFound | ErrorKind::NotADirectory
                    ) => {}
                _ => break,
            }
            let folder = if self.disk.stat(path)?.is_some() { path } else { parked };
            let beside = recovered(&folder.with_file_name(path.file_name().unwrap_or_default()), number);
            result = self.disk.rename(parked, &beside, kind);
            if result.is_ok() {
                self.journal.notice(format!(
                    "{} could not be put back, and is now {}",
                    path.display(),
                    beside.display()
                ));
            }
        }
        result
    }
}

fn recovered(path: &Path, number: u32) -> PathBuf {
    path.with_added_extension(format!("recovered-{number}"))
}

/// Whether `file` could be `old` with part of `new` written over it, or the other way round.
/// A power cut can also leave zeros.
fn is_blend(mut file: impl Read, mut old: impl Read, mut new: impl Read) -> io::Result<bool> {
    let next = |reader: &mut dyn Read| {
        let mut block = Vec::new();
        reader.take(1 << 16).read_to_end(&mut block).map(|_| block)
    };
    loop {
        let (block, old, new) = (next(&mut file)?, next(&mut old)?, next(&mut new)?);
        let fits = |(at, byte): (usize, &u8)| {
            old.get(at) == Some(byte)
                || new.get(at) == Some(byte)
                || *byte == 0 && at < old.len().max(new.len())
        };
        if block.is_empty() || !block.iter().enumerate().all(fits) {
            return Ok(block.is_empty());
        }
    }
}
