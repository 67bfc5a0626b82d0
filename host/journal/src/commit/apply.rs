//! Carries a plan forward on the disk.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use xattr::FileExt;

use super::blocks::write_over;
use super::plan::{Park, Plan, Step};
use super::rewrite::{Ending, LARGE, Rewrite};
use crate::disk::Disk;
use crate::error::At;
use crate::{Conflict, Error, Journal, Kind, Side, State};

pub(super) struct Applier<'a> {
    pub journal: &'a Journal,
    pub plan: &'a Plan<'a>,
    pub disk: Disk,
    /// How many of the plan's steps may have been started.
    pub started: usize,
    /// Whether another process began it, and may have been stopped in the middle of a write.
    pub is_resumed: bool,
}

fn conflict(path: &Path, reason: &'static str) -> Error {
    Error::Conflict(vec![Conflict::new(path, reason)])
}

/// Drives that were made for Windows refuse some names, and all links, with errors that say nothing of it.
fn refusal(Side { path, state }: &Side, error: &io::Error) -> Option<Error> {
    let is_link = state.kind == Kind::Link || state.twin.is_some();
    let name = path.file_name()?.to_string_lossy();
    let what = match error.kind() {
        ErrorKind::Unsupported if is_link => "links".into(),
        ErrorKind::NotFound | ErrorKind::InvalidInput if path.parent()?.is_dir() => {
            format!("`{}` in a name", name.chars().find(|it| r#""*:<>?\|"#.contains(*it))?)
        }
        _ => return None,
    };
    Some(Error::Refused { path: path.clone(), what })
}

impl<'a> Applier<'a> {
    pub fn new(journal: &'a Journal, plan: &'a Plan<'a>) -> Self {
        let mut disk = Disk::default();
        disk.insists = plan.diff.by_program;
        Self { journal, plan, disk, started: 0, is_resumed: false }
    }

    /// For a plan that another process may have taken any distance.
    pub fn resume(journal: &'a Journal, plan: &'a Plan<'a>) -> Self {
        Self { started: plan.steps.len(), is_resumed: true, ..Self::new(journal, plan) }
    }

    pub fn step(&self) -> io::Result<()> {
        self.journal.options.observer.as_ref().map_or(Ok(()), |observe| observe())
    }

    pub fn flush(&mut self, paths: impl Iterator<Item = &'a Path>) -> Result<(), Error> {
        let mut paths = paths.peekable();
        let Some(first) = paths.peek().copied() else { return Ok(()) };
        self.step().and_then(|()| self.disk.flush(paths)).at(first)
    }

    pub fn park(&mut self) -> Result<(), Error> {
        for park in &self.plan.parks {
            let Side { path, state } = park.side;
            match self.step().and_then(|()| self.disk.rename(path, &park.at, state.kind)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {
                    return Err(conflict(path, Conflict::GONE));
                }
                result => result.at(path)?,
            }
            if !park.discard {
                continue;
            }
            // Under its temporary name nothing else will find it. A save can keep a file's size and date.
            let is_compared = state.content.is_some() && state.size <= LARGE;
            if self.was_written(park).at(path)? || is_compared && !self.holds(&park.at, state).at(path)? {
                return Err(conflict(path, Conflict::CHANGED));
            }
        }
        self.flush(self.plan.parked_in())
    }

    /// Whether what is parked has more in it than the journal has saved.
    fn was_written(&mut self, park: &Park) -> io::Result<bool> {
        let state = &park.side.state;
        Ok(match self.disk.stat(&park.at)? {
            Some(stat) if stat.kind == Kind::Folder => !self.disk.list(&park.at)?.is_empty(),
            Some(stat) => (stat.kind, stat.size, stat.mtime) != (state.kind, state.size, state.mtime),
            None => false,
        })
    }

    pub fn place(&mut self) -> Result<(), Error> {
        let plan = self.plan;
        for (index, step) in plan.steps.iter().enumerate() {
            self.started += 1;
            let path = &step.side().path;
            let reason = match self.step().and_then(|()| self.take(index)) {
                Ok(Ending::Done) => continue,
                Ok(Ending::Preceded) => Conflict::CHANGED,
                Ok(Ending::Mixed) => return Err(conflict(path, Conflict::CHANGED)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Conflict::TAKEN,
                Err(error) => {
                    return Err(refusal(step.side(), &error)
                        .unwrap_or(Error::Io { path: path.clone(), source: error }));
                }
            };
            // What is in the way belongs to someone else, and the reversal must leave it.
            self.started -= 1;
            return Err(conflict(path, reason));
        }
        self.flush(plan.written())?;
        // The sync has given a program that opened a stand-in the time to write to it.
        for (index, step) in plan.steps.iter().enumerate() {
            if let Step::Update { before, after } = step
                && !self.drop_stand_in(&plan.spare(index), &before.state).at(&after.path)?
            {
                return Err(conflict(&after.path, Conflict::CHANGED));
            }
        }
        self.flush(plan.placed_in())
    }

    /// Takes the step at `index`. If a save has preceded it, nothing of it is left to reverse.
    fn take(&mut self, index: usize) -> io::Result<Ending> {
        let plan = self.plan;
        match &plan.steps[index] {
            Step::Rename { from, to } => self.disk.rename(from, &to.path, to.state.kind)?,
            Step::Make { side, original } => self.make(side, original.as_deref(), &plan.spare(index))?,
            Step::Update { before, after } if after.state.content.is_some() => {
                let spare = plan.spare(index);
                let file = Rewrite::new(before, after, &spare);
                let ending = self.write_new(&file)?;
                if ending == Ending::Preceded {
                    self.write_back(&file)?;
                }
                return Ok(ending);
            }
            Step::Update { before, after } => {
                let is_as_seen = self.disk.stat(&after.path)?.is_some_and(|stat| {
                    stat.kind == Kind::Folder
                        || (stat.size, stat.mtime) == (before.state.size, before.state.mtime)
                });
                if !is_as_seen {
                    return Ok(Ending::Preceded);
                }
                self.disk.set_times(&after.path, after.state.atime, after.state.mtime)?;
            }
        }
        Ok(Ending::Done)
    }

    /// False if it has been saved to, or may yet be.
    fn drop_stand_in(&mut self, spare: &Path, old: &State) -> io::Result<bool> {
        if self.disk.stat(spare)?.is_none() {
            return Ok(true);
        }
        self.step()?;
        if self.is_being_written(spare) || !self.holds(spare, old)? {
            return Ok(false);
        }
        self.disk.remove(spare, Kind::File).map(|()| true)
    }

    /// The bytes of a file that a step makes.
    pub fn source(&mut self, state: &State, original: Option<&Path>) -> io::Result<Box<dyn Read>> {
        match (&state.content, original) {
            (Some(content), _) => self.journal.read(content),
            (None, Some(path)) => Ok(Box::new(self.disk.open(path)?)),
            (None, None) => Ok(Box::new(io::empty())),
        }
    }

    /// A file is written under the `spare` name, so that it is whole before anyone can save to it.
    pub fn make(&mut self, side: &Side, original: Option<&Path>, spare: &Path) -> io::Result<()> {
        let Side { path, state } = side;
        // What has a mode of its own stays private until it gets that mode.
        let mask = if state.mode.is_some() { 0o700 } else { 0o777 };
        match (&state.twin, &state.target) {
            (Some(twin), _) => self.disk.create_hard_link(path, twin),
            (_, Some(target)) => self.disk.create_symlink(path, target).and_then(|()| self.dress(path, side)),
            _ if state.kind == Kind::Folder => self.disk.create_folder(path, mask),
            _ if state.kind != Kind::File => {
                self.disk.create_special(path, state.kind, state.mode.unwrap_or(0o666))?;
                self.dress(path, side)
            }
            _ => {
                let file = self.disk.create_file(spare, 0o666 & mask)?;
                let mut fill = || {
                    self.step()?;
                    file.set_len(write_over(&file, io::empty(), self.source(state, original)?)?)?;
                    self.dress(spare, side)?;
                    self.disk.rename(spare, path, Kind::File)
                };
                fill().inspect_err(|_| drop(self.disk.remove(spare, Kind::File)))
            }
        }
    }

    /// Gives the new entry `at` the owner, attributes, mode and times of `side`.
    ///
    /// Not every user or filesystem may set all of them, and the bytes matter more than any.
    fn dress(&mut self, at: &Path, Side { path, state }: &Side) -> io::Result<()> {
        self.step()?;
        if state.owner.is_some_and(|owner| self.disk.set_owner(at, owner).is_err()) {
            self.journal.notice(format!("{} could not be given its owner, and is now yours", path.display()));
        }
        if let Some(mode) = state.mode.filter(|_| state.kind.can_open()) {
            let file = self.disk.open(at)?;
            for (name, value) in &state.xattrs {
                let _ = file.set_xattr(OsStr::from_bytes(name), value);
            }
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        let _ = self.disk.set_times(at, state.atime, state.mtime);
        Ok(())
    }

    /// Tidies up after a commit that stands. Safe to repeat.
    pub fn finish(&mut self) -> Result<(), Error> {
        let plan = self.plan;
        for park in plan.parks.iter().filter(|park| park.discard) {
            self.step().and_then(|()| self.discard(park)).at(&park.at)?;
        }
        // Last, because any write in a folder changes its time, and its mode may forbid writes.
        let mut dressed = Vec::new();
        for step in plan.steps.iter().rev().filter(|step| step.side().state.kind == Kind::Folder) {
            let Side { path, state } = step.side();
            if !self.disk.stat(path).is_ok_and(|stat| stat.is_some_and(|stat| stat.kind == Kind::Folder)) {
                continue;
            } else if let Step::Make { side, .. } = step {
                if state.mode.is_some() {
                    dressed.push(path.as_path());
                }
                match self.dress(path, side) {
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                    result => result.at(path)?,
                }
            } else if let Step::Update { .. } = step {
                let _ = self.disk.set_times(path, state.atime, state.mtime);
            }
        }
        self.set_folder_times(plan.diff.folders.iter().filter_map(|edit| edit.after.as_ref()));
        for (before, after) in plan.remoded() {
            self.step().at(&after.path)?;
            match self.remode(&before.state, after) {
                Ok(()) => dressed.push(&after.path),
                Err(error) => self
                    .journal
                    .notice(format!("{} could not be given its mode: {error}", after.path.display())),
            }
        }
        let cleared = plan.parks.iter().filter(|park| park.discard).filter_map(|park| park.at.parent());
        self.flush(cleared.chain(dressed))
    }

    /// Sets the attributes and the mode that differ from the `old` ones.
    fn remode(&mut self, old: &State, Side { path, state }: &Side) -> io::Result<()> {
        let file = self.disk.open(path)?;
        for (name, _) in old.xattrs.iter().filter(|(name, _)| state.xattrs.iter().all(|(new, _)| new != name))
        {
            // It is gone already if this is a second try.
            let _ = self.disk.insisting([&**path], |_| file.remove_xattr(OsStr::from_bytes(name)));
        }
        for (name, value) in state.xattrs.iter().filter(|xattr| !old.xattrs.contains(xattr)) {
            self.disk.insisting([&**path], |_| file.set_xattr(OsStr::from_bytes(name), value))?;
        }
        match state.mode {
            Some(mode) if state.mode != old.mode => file.set_permissions(Permissions::from_mode(mode)),
            _ => Ok(()),
        }
    }

    /// Removes what is parked, unless a program that had it open has written to it since.
    fn discard(&mut self, park: &Park) -> io::Result<()> {
        let Side { path, state } = park.side;
        let is_same_file = |step: &Step| matches!(step, Step::Update { before, .. } if before.state.identity == state.identity);
        if self.was_written(park)? && !(state.shared && self.plan.steps.iter().any(is_same_file)) {
            self.journal
                .notice(format!("{} was written to as it was being removed, so it is kept", path.display()));
            return self.put_back(&park.at, path, state.kind);
        }
        match self.disk.remove(&park.at, state.kind) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            result => result,
        }
    }

    /// Only a folder's owner may set its time, so a failure is no error.
    pub fn set_folder_times(&mut self, folders: impl Iterator<Item = &'a Side>) {
        for Side { path, state } in folders.filter(|side| side.state.kind == Kind::Folder) {
            let _ = self.disk.set_times(path, None, state.mtime);
        }
    }
}
