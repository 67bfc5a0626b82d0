//! Gives a file new bytes in place, where no editor can save into it meanwhile.
//!
//! A look before the write would leave a moment in which a save is lost. So the file first goes to a spare name,
//! and a stand-in with its old bytes takes its place. There it is compared and written, and then it comes back.
//! A save by name meets one of the two, and either is looked at again once nothing can reach it by name.
//!
//! Where a drive cannot swap two files, the name is empty meanwhile. Where the file cannot be renamed, it stays.

use std::ffi::OsStr;
use std::fs::Permissions;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::time::Duration;

use xattr::FileExt;

use super::apply::Applier;
use super::blocks::{is_blend, is_length_between, write_over};
use super::writers::has_writers;
use crate::content::hash_of;
use crate::{Kind, Side, Stat, State};

/// A larger file is not worth copying for a stand-in, nor reading once more.
pub(super) const LARGE: u64 = 64 << 20;

/// One file's way from old bytes to new.
pub(super) struct Rewrite<'a> {
    pub path: &'a Path,
    pub spare: &'a Path,
    pub old: &'a State,
    pub new: &'a State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Cover {
    StandIn,
    Vacant,
    None,
}

/// How a step ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Done,
    /// A save is in the way, and holds nothing that the step wrote.
    Preceded,
    /// What is there may lack the old bytes, though nobody meant to replace them: a program that has the file open
    /// wrote to it at the same time, or one found the name empty and made a file of its own.
    Mixed,
}

impl Applier<'_> {
    /// Writes the new bytes, if the file holds the old ones.
    pub fn write_new(&mut self, file: &Rewrite) -> io::Result<Ending> {
        self.rewrite(file, file.old, file.new, |applier, at| applier.holds(at, file.old))
    }

    /// Writes the old bytes back, if the file holds nothing but what the commit wrote.
    pub fn write_old(&mut self, file: &Rewrite) -> io::Result<Ending> {
        self.rewrite(file, file.new, file.old, |applier, at| applier.is_ours(at, file))
    }

    /// Leaves the spare name for [`Self::uncover`] to clear.
    fn rewrite(
        &mut self,
        file: &Rewrite,
        from: &State,
        to: &State,
        is_expected: impl Fn(&mut Self, &Path) -> io::Result<bool>,
    ) -> io::Result<Ending> {
        let cover = self.withdraw(file)?;
        let at = if cover == Cover::None { file.path } else { file.spare };
        self.step()?;
        if !is_expected(self, at)? {
            return Ok(Ending::Preceded);
        }
        if !self.write(file.path, at, to, from.mode)? {
            return Ok(Ending::Mixed);
        }
        self.step()?;
        let result = match cover {
            Cover::StandIn => self.disk.exchange(file.spare, file.path),
            Cover::Vacant => self.disk.rename(file.spare, file.path, Kind::File),
            Cover::None => Ok(()),
        };
        match result {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(Ending::Preceded),
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(Ending::Mixed),
            result => result.map(|()| Ending::Done),
        }
    }

    /// Takes the file to its spare name, if it can go there.
    fn withdraw(&mut self, file: &Rewrite) -> io::Result<Cover> {
        if file.old.size <= LARGE {
            let made = self.make_stand_in(file);
            self.step()?;
            if made.and_then(|()| self.disk.exchange(file.spare, file.path)).is_ok() {
                return Ok(Cover::StandIn);
            }
            let _ = self.disk.remove(file.spare, Kind::File);
        }
        Ok(self.disk.rename(file.path, file.spare, Kind::File).map_or(Cover::None, |()| Cover::Vacant))
    }

    fn make_stand_in(&mut self, Rewrite { path, spare, old, .. }: &Rewrite) -> io::Result<()> {
        let stand_in = self.disk.create_file(spare, 0o600)?;
        stand_in.set_len(write_over(&stand_in, io::empty(), self.source(old, None)?)?)?;
        if let Some(owner) = old.owner {
            let _ = self.disk.set_owner(spare, owner);
        }
        for (name, value) in self.disk.xattrs(path).unwrap_or_default() {
            let _ = stand_in.set_xattr(OsStr::from_bytes(&name), &value);
        }
        if let Some(mode) = old.mode {
            let _ = stand_in.set_permissions(Permissions::from_mode(mode & 0o777));
        }
        self.disk.set_times(spare, None, old.mtime)
    }

    /// Writes over the old bytes before it cuts any off, so that writing them back takes no room.
    /// False if a program that has the file open has made it longer meanwhile. The user knows it by `name`.
    fn write(&mut self, name: &Path, path: &Path, state: &State, old_mode: Option<u32>) -> io::Result<bool> {
        let file = self.disk.open_to_write(path)?;
        let old_length = file.metadata()?.len();
        let length = write_over(&file, self.disk.open(path)?, self.source(state, None)?)?;
        self.step()?;
        let written = file.metadata()?;
        if written.len() > old_length.max(length) {
            return Ok(false);
        }
        if written.len() != length {
            file.set_len(length)?;
        }
        // Only the owner may set a mode or a time, though others may write.
        if let Some(mode) = state.mode.filter(|mode| Some(*mode) != old_mode || mode & 0o6000 != 0)
            && file.metadata()?.mode() & 0o7777 != mode
        {
            let _ = file.set_permissions(Permissions::from_mode(mode));
        }
        if self.disk.set_times(path, state.atime, state.mtime).is_err() && is_old(state) {
            let name = name.display();
            self.journal.notice(format!("{name} could not be given its date, since it is not yours"));
        }
        Ok(true)
    }

    /// Gives a writer a moment to finish. A child that another thread is starting has our own files for that long.
    pub fn is_being_written(&mut self, path: &Path) -> bool {
        [0, 1, 10, 50].into_iter().all(|wait| {
            std::thread::sleep(Duration::from_millis(wait));
            self.disk.open(path).is_ok_and(has_writers)
        })
    }

    /// Whether a file is at `path` with exactly the bytes of `state`.
    pub fn holds(&mut self, path: &Path, state: &State) -> io::Result<bool> {
        Ok(self.length(path)? == Some(state.size) && Some(hash_of(self.disk.open(path)?)?) == state.hash())
    }

    pub fn length(&mut self, path: &Path) -> io::Result<Option<u64>> {
        Ok(self.disk.stat(path)?.filter(|stat| stat.kind == Kind::File).map(|stat| stat.size))
    }

    /// Whether what is at `path` holds nothing but the file's old and new bytes.
    pub fn is_ours(&mut self, path: &Path, file: &Rewrite) -> io::Result<bool> {
        let Some(length) = self.length(path)? else { return Ok(false) };
        // A kill can leave a stand-in unfinished, and a power cut can do so after it has taken the file's name.
        let is_cut_short = self.is_resumed
            && (path == file.spare
                || is_length_between(length, 0, file.old.size)
                    && self.disk.stat(file.spare)?.is_some_and(|stat| file.is_original(&stat)));
        Ok((is_cut_short || is_length_between(length, file.old.size, file.new.size))
            && is_blend(self.disk.open(path)?, self.source(file.old, None)?, self.source(file.new, None)?)?)
    }

    /// Clears the spare name, however far a rewrite got. A save keeps or takes the file's own name.
    pub fn uncover(&mut self, file: &Rewrite) -> io::Result<()> {
        let Rewrite { path, spare, old, new } = file;
        let Some(at_spare) = self.disk.stat(spare)? else { return Ok(()) };
        if self.disk.stat(path)?.is_none() {
            return self.put_back(spare, path, at_spare.kind);
        }
        let is_wanted = match file.is_original(&at_spare) {
            true => !self.is_being_written(path),
            false => self.is_being_written(spare) || !self.is_ours(spare, file)?,
        };
        if is_wanted && self.is_ours(path, file)? {
            self.step()?;
            // If they cannot be swapped, a save goes beside the file.
            let _ = self.disk.exchange(spare, path);
        }
        self.step()?;
        let Some(at_spare) = self.disk.stat(spare)? else { return Ok(()) };
        let is_open = self.is_being_written(spare);
        if !self.is_ours(spare, file)? {
            return self.put_back(spare, path, at_spare.kind);
        }
        // A save has taken this name from the file. Whatever can still reach it must not find the new bytes.
        if file.is_original(&at_spare) && (at_spare.links > 1 || is_open) {
            self.write(file.path, spare, old, new.mode)?;
            if at_spare.links > 1 {
                self.journal.notice(format!(
                    "{} was saved meanwhile, and is no longer linked to its other names",
                    path.display()
                ));
            }
        }
        if is_open {
            return self.put_back(spare, path, at_spare.kind);
        }
        self.disk.remove(spare, Kind::File)
    }
}

impl<'a> Rewrite<'a> {
    pub fn new(before: &'a Side, after: &'a Side, spare: &'a Path) -> Self {
        Self { path: &after.path, spare, old: &before.state, new: &after.state }
    }

    fn is_original(&self, stat: &Stat) -> bool {
        Some(stat.identity) == self.old.identity
    }
}

/// A date that was just made is as good as the one that writing gives.
fn is_old(state: &State) -> bool {
    crate::disk::now() - state.mtime > 60_000_000_000
}
