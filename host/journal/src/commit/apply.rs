//! Carries a plan forward on the disk.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use xattr::FileExt;

use super::blocks::write_over;
use super::plan::{Plan, Step};
use crate::disk::Disk;
use crate::error::At;
use crate::{Conflict, Error, Journal, Kind, Side, State};

pub(super) struct Applier<'a> {
    pub journal: &'a Journal,
    pub plan: &'a Plan<'a>,
    pub disk: Disk,
    /// How many of the plan's steps may have been started.
    pub started: usize,
}

impl<'a> Applier<'a> {
    pub fn new(journal: &'a Journal, plan: &'a Plan<'a>) -> Self {
        Self { journal, plan, disk: Disk::default(), started: 0 }
    }

    /// For a plan that another process may have taken any distance.
    pub fn resume(journal: &'a Journal, plan: &'a Plan<'a>) -> Self {
        Self { started: plan.steps.len(), ..Self::new(journal, plan) }
    }

    pub fn step(&self) -> io::Result<()> {
        self.journal.options.observer.as_ref().map_or(Ok(()), |observe| observe())
    }

    pub fn flush(&mut self, paths: impl Iterator<Item = &'a Path>) -> Result<(), Error> {
        self.step().and_then(|()| self.disk.flush(paths)).at(&self.journal.folder)
    }

    pub fn park(&mut self) -> Result<(), Error> {
        for park in &self.plan.parks {
            let Side { path, state } = park.side;
            self.step().and_then(|()| self.disk.rename(path, &park.at, state.kind)).at(path)?;
            // Under its temporary name nothing else will find it, so this last look is final.
            let unsaved = match self.disk.stat(&park.at).at(path)? {
                Some(stat) if park.discard && stat.kind == Kind::Folder => {
                    !self.disk.list(&park.at).at(path)?.is_empty()
                }
                Some(stat) if park.discard => {
                    (stat.kind, stat.size, stat.mtime) != (state.kind, state.size, state.mtime)
                }
                _ => false,
            };
            if unsaved {
                return Err(Error::Conflict(vec![Conflict::new(path, Conflict::CHANGED)]));
            }
        }
        self.flush(self.plan.parked_paths())
    }

    pub fn place(&mut self) -> Result<(), Error> {
        for step in &self.plan.steps {
            self.started += 1;
            let result = self.step().and_then(|()| match step {
                Step::Rename { from, to } => self.disk.rename(from, &to.path, to.state.kind),
                Step::Make { side, original } => self.make(side, original),
                Step::Update { before, after } => self.update(&after.path, &after.state, before.state.mode),
            });
            // What is in the way belongs to someone else, and the reversal must leave it.
            if result.as_ref().is_err_and(|error| error.kind() == ErrorKind::AlreadyExists) {
                self.started -= 1;
            }
            result.at(&step.side().path)?;
        }
        self.flush(self.plan.placed_paths())
    }

    /// The bytes of a file that a step makes.
    pub fn source(&mut self, state: &State, original: &Option<PathBuf>) -> io::Result<Box<dyn Read>> {
        match (&state.content, original) {
            (Some(content), _) => self.journal.read(content),
            (None, Some(path)) => Ok(Box::new(self.disk.open(path)?)),
            (None, None) => Ok(Box::new(io::empty())),
        }
    }

    pub fn make(&mut self, Side { path, state }: &Side, original: &Option<PathBuf>) -> io::Result<()> {
        // What has a mode of its own stays private until it gets that mode.
        let mask = if state.mode.is_some() { 0o700 } else { 0o777 };
        match (&state.twin, &state.target) {
            (Some(twin), _) => return self.disk.create_hard_link(path, twin),
            (_, Some(target)) => self.disk.create_symlink(path, target)?,
            _ if state.kind == Kind::Folder => return self.disk.create_folder(path, mask),
            _ => {
                let file = self.disk.create_file(path, 0o666 & mask)?;
                self.step()?;
                file.set_len(write_over(&file, io::empty(), self.source(state, original)?)?)?;
            }
        }
        self.dress(path, state)
    }

    /// Gives a new entry its owner, attributes, mode and times.
    ///
    /// Not every user or filesystem may set all of them, and the bytes matter more than any.
    fn dress(&mut self, path: &Path, state: &State) -> io::Result<()> {
        self.step()?;
        if state.owner.is_some_and(|owner| self.disk.set_owner(path, owner).is_err()) {
            self.journal.notice(format!("{} could not be given its owner, and is now yours", path.display()));
        }
        if let Some(mode) = state.mode.filter(|_| state.kind != Kind::Link) {
            let file = self.disk.open(path)?;
            for (name, value) in &state.xattrs {
                let _ = file.set_xattr(OsStr::from_bytes(name), value);
            }
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        let _ = self.disk.set_times(path, state.atime, state.mtime);
        Ok(())
    }

    /// Writes over the old bytes before it cuts any off, so that writing them back takes no room.
    pub fn update(&mut self, path: &Path, state: &State, old_mode: Option<u32>) -> io::Result<()> {
        let Some(content) = &state.content else {
            return self.disk.set_times(path, state.atime, state.mtime);
        };
        let (file, present) = (self.disk.open_to_write(path)?, self.disk.open(path)?);
        let length = write_over(&file, present, self.journal.read(content)?)?;
        self.step()?;
        file.set_len(length)?;
        // Only the owner may set a mode or a time, though others may write.
        if let Some(mode) = state.mode.filter(|mode| Some(*mode) != old_mode || mode & 0o6000 != 0)
            && file.metadata()?.mode() & 0o7777 != mode
        {
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        if self.disk.set_times(path, state.atime, state.mtime).is_err() && is_old(state) {
            self.journal
                .notice(format!("{} could not be given its date, since it is not yours", path.display()));
        }
        Ok(())
    }

    /// Tidies up after a commit that stands. Safe to repeat.
    pub fn finish(&mut self) -> Result<(), Error> {
        let plan = self.plan;
        for park in plan.parks.iter().filter(|park| park.discard) {
            match self.step().and_then(|()| self.disk.remove(&park.at, park.side.state.kind)) {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::DirectoryNotEmpty) => {}
                result => result.at(&park.at)?,
            }
        }
        // Last, because any write in a folder changes its time, and its mode may forbid writes.
        let mut dressed = false;
        for step in plan.steps.iter().rev().filter(|step| step.side().state.kind == Kind::Folder) {
            let Side { path, state } = step.side();
            if !self.disk.stat(path).is_ok_and(|stat| stat.is_some_and(|stat| stat.kind == Kind::Folder)) {
                continue;
            } else if let Step::Make { .. } = step {
                dressed |= state.mode.is_some();
                match self.dress(path, state) {
                    Err(error) if error.kind() == ErrorKind::PermissionDenied => {}
                    result => result.at(path)?,
                }
            } else if let Step::Update { .. } = step {
                let _ = self.disk.set_times(path, state.atime, state.mtime);
            }
        }
        self.set_folder_times(plan.diff.folders.iter().filter_map(|edit| edit.after.as_ref()));
        if dressed || plan.parks.iter().any(|park| park.discard) {
            self.flush(plan.parked_paths().chain(plan.placed_paths()))?;
        }
        Ok(())
    }

    /// Only a folder's owner may set its time, so a failure is no error.
    pub fn set_folder_times(&mut self, folders: impl Iterator<Item = &'a Side>) {
        for Side { path, state } in folders.filter(|side| side.state.kind == Kind::Folder) {
            let _ = self.disk.set_times(path, None, state.mtime);
        }
    }
}

/// A date that was just made is as good as the one that writing gives.
fn is_old(state: &State) -> bool {
    std::time::UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_nanos() as i128 - state.mtime > 60_000_000_000)
}
