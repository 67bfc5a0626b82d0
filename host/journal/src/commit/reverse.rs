//! Takes a plan back from wherever it stopped. Safe to interrupt and to repeat.
//!
//! No record of progress would survive a power cut, so each step looks at the disk to see whether
//! it ran. A file that holds bytes the commit could not have written is someone's later work, and
//! is left alone.

use std::collections::{BTreeMap, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::apply::Applier;
use super::blocks::{is_blend, is_length_between};
use super::plan::Step;
use super::rewrite::Rewrite;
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
            if let Some(folder) = topmost.and_then(Path::parent) {
                *around.entry(folder).or_default() |= had;
            }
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
        let plan = self.plan;
        for index in (0..self.started).rev() {
            self.untake(index).at(&plan.steps[index].side().path)?;
        }
        self.flush(plan.written())?;
        self.flush(plan.placed_in())
    }

    fn untake(&mut self, index: usize) -> io::Result<()> {
        let plan = self.plan;
        let spare = plan.spare(index);
        let Side { path, state } = plan.steps[index].side();
        let there = self.disk.stat(path)?.filter(|there| there.kind == state.kind);
        if there.is_none() && self.disk.stat(&spare)?.is_none() {
            return Ok(());
        }
        self.step()?;
        match &plan.steps[index] {
            Step::Rename { from, .. } => match self.disk.rename(path, from, state.kind) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                    if there.map(|there| there.identity) == state.identity {
                        let notice =
                            format!("{} is taken, so its file stays at {}", from.display(), path.display());
                        self.journal.notice(notice);
                    }
                    Ok(())
                }
                result => result,
            },
            Step::Make { side, original } if state.kind == Kind::File => {
                self.unmake_file(side, original.as_deref(), &spare)
            }
            Step::Make { .. }
                if state.kind == Kind::Link && Some(self.disk.read_link(path)?) != state.target =>
            {
                Ok(())
            }
            Step::Make { .. } => match self.disk.remove(path, state.kind) {
                Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => Ok(()),
                result => result,
            },
            Step::Update { before, after } if before.state.content.is_some() => {
                let file = Rewrite::new(before, after, &spare);
                if self.write_back(&file)? { Ok(()) } else { self.copy_beside(&file) }
            }
            Step::Update { before, .. } if there.is_some_and(|there| there.mtime != before.state.mtime) => {
                self.disk.set_times(path, before.state.atime, before.state.mtime)
            }
            Step::Update { .. } => Ok(()),
        }
    }

    /// Removes a file that the commit made. It is judged under the `spare` name, where no save can reach it.
    fn unmake_file(&mut self, side: &Side, original: Option<&Path>, spare: &Path) -> io::Result<()> {
        let Side { path, state } = side;
        let is_ours = |applier: &mut Self, at: &Path| {
            let Some(length) = applier.length(at)? else { return Ok(false) };
            let is_cut_short =
                applier.is_resumed && (at == spare || is_length_between(length, 0, state.size));
            match applier.disk.open(at) {
                Ok(file) if length == state.size || is_cut_short => {
                    is_blend(file, io::empty(), applier.source(state, original)?)
                }
                // The commit may have given it a mode that keeps even its owner out.
                Err(_) => Ok(length == state.size),
                Ok(_) => Ok(false),
            }
        };
        if self.disk.stat(spare)?.is_none() {
            if !is_ours(self, path)? {
                return Ok(());
            }
            self.step()?;
            self.disk.rename(path, spare, Kind::File)?;
            self.step()?;
        }
        if is_ours(self, spare)? {
            self.disk.remove(spare, Kind::File)
        } else {
            self.put_back(spare, path, Kind::File)
        }
    }

    /// Gives the file its old bytes again. False if a save is in the way.
    pub fn write_back(&mut self, file: &Rewrite) -> io::Result<bool> {
        self.uncover(file)?;
        let is_dated_so = self.disk.stat(file.path)?.is_some_and(|stat| stat.mtime == file.old.mtime);
        if is_dated_so && self.holds(file.path, file.old)? {
            return Ok(true);
        }
        if !self.is_ours(file.path, file)? {
            return Ok(false);
        }
        self.write_old(file)?;
        self.uncover(file)?;
        self.holds(file.path, file.old)
    }

    /// Nothing in the journal will hold the earlier content, so it goes beside the later work.
    fn copy_beside(&mut self, file: &Rewrite) -> io::Result<()> {
        for copy in (1..100).map(|number| recovered(file.path, number)) {
            if self.disk.stat(&copy)?.is_none() {
                let state = State { twin: None, ..file.old.clone() };
                self.make(&Side { path: copy.clone(), state }, None, file.spare)?;
            } else if !self.holds(&copy, file.old)? {
                continue;
            }
            self.journal.notice(format!(
                "{} was edited since, and stays as it is; what it held before is in {}",
                file.path.display(),
                copy.display()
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
        self.flush(plan.parked_in())
    }

    /// If its name has been taken meanwhile, the entry goes beside it.
    pub fn put_back(&mut self, parked: &Path, path: &Path, kind: Kind) -> io::Result<()> {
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
                    "{} was saved or moved meanwhile, and stays so; what Belay had set aside from there is now {}",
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
