//! The requests that take more than one step on the view.

use std::ffi::OsStr;

use belay_journal::{FsError, Handle, Time, View};
use rustix::io::Errno;

use super::inodes::{Inodes, Known};

/// One request's hold on the view.
pub struct Tree<'a> {
    pub view: &'a mut View,
    pub inodes: &'a mut Inodes,
}

/// A name in the folder with that number.
pub type Place<'a> = (u64, &'a OsStr);

#[derive(Default)]
pub struct Attributes {
    pub mode: Option<u32>,
    pub size: Option<u64>,
    pub atime: Option<Time>,
    pub mtime: Option<Time>,
}

impl Tree<'_> {
    pub fn handle(&mut self, number: u64) -> Result<Handle, FsError> {
        self.inodes.bind(self.view, number)
    }

    pub fn handle_to_write(&mut self, number: u64) -> Result<Handle, FsError> {
        self.inodes.bind_to_write(self.view, number)
    }

    pub fn look_up(&mut self, (folder, name): Place) -> Result<Known, FsError> {
        self.inodes.look_up(self.view, folder, name)
    }

    /// `make` is given the folder.
    pub fn make(
        &mut self,
        place: Place,
        make: impl FnOnce(&mut View, &Handle) -> Result<Handle, FsError>,
    ) -> Result<Known, FsError> {
        let folder = self.handle_to_write(place.0)?;
        make(self.view, &folder)?;
        let known = self.look_up(place)?;
        self.handle_to_write(known.number)?;
        Ok(known)
    }

    /// Binds what has the name while that still leads to it, and gives its folder.
    fn leave(&mut self, (folder, name): Place) -> Result<Handle, FsError> {
        if let Some(number) = self.inodes.child(folder, name) {
            self.handle_to_write(number)?;
        }
        self.handle_to_write(folder)
    }

    fn unname(&mut self, (folder, name): Place) {
        if let Some(number) = self.inodes.unname(folder, name) {
            self.inodes.count_opens(self.view, number, 0);
        }
    }

    pub fn remove(&mut self, place: Place, is_folder: bool) -> Result<(), FsError> {
        let folder = self.leave(place)?;
        self.view.remove_name(&folder, place.1, is_folder)?;
        self.unname(place);
        Ok(())
    }

    pub fn rename(&mut self, from: Place, to: Place, may_replace: bool) -> Result<(), FsError> {
        let old = self.leave(from)?;
        let new = self.leave(to)?;
        if !may_replace && self.view.child(&new, to.1).is_ok() {
            return Err(Errno::EXIST.into());
        }
        self.view.move_name((&old, from.1), (&new, to.1))?;
        let moved = self.inodes.unname(from.0, from.1);
        self.unname(to);
        if let Some(number) = moved {
            self.inodes.name(to.0, to.1.into(), number);
        }
        Ok(())
    }

    /// Three renames, which nothing else can see one by one.
    pub fn exchange(&mut self, one: Place, other: Place) -> Result<(), FsError> {
        let spare = (one.0, OsStr::new(".belay-exchange"));
        let steps = [(one, spare), (other, one), (spare, other)];
        for (done, (from, to)) in steps.into_iter().enumerate() {
            if let Err(error) = self.rename(from, to, false) {
                for (from, to) in steps[..done].iter().rev() {
                    self.rename(*to, *from, false)?;
                }
                return Err(error);
            }
        }
        Ok(())
    }

    pub fn set(
        &mut self,
        number: u64,
        Attributes { mode, size, atime, mtime }: Attributes,
    ) -> Result<(), FsError> {
        let handle = self.handle_to_write(number)?;
        if let Some(size) = size {
            self.view.open_entry(&handle, true)?;
            self.view.set_size(&handle, size)?;
        }
        if let Some(mode) = mode.filter(|mode| mode & 0o7777 != self.view.full_stat(&handle).mode) {
            self.view.set_mode(&handle, mode)?;
        }
        if atime.is_some() || mtime.is_some() {
            self.view.set_times(&handle, atime, mtime)?;
        }
        Ok(())
    }

    /// Gives each entry from the `first` place in the listing on to `take`, with the next place, until it is full.
    pub fn list(
        &mut self,
        folder: u64,
        first: usize,
        mut take: impl FnMut(usize, &OsStr, &Known) -> bool,
    ) -> Result<(), FsError> {
        if first == 0 {
            self.inodes.list(self.view, folder)?;
        }
        let handle = self.handle(folder)?;
        let stat = self.view.full_stat(&handle);
        let dots = [(".", folder), ("..", self.inodes.parent(folder))];
        for place in first.. {
            let is_full = if let Some((name, number)) = dots.get(place) {
                take(
                    place + 1,
                    name.as_ref(),
                    &Known { number: *number, generation: 0, stat, is_alias: false },
                )
            } else if let Some(name) = self.inodes.listed(folder, place - dots.len()) {
                match self.look_up((folder, &name)) {
                    Ok(known) => !known.is_alias && take(place + 1, &name, &known),
                    Err(FsError::Os(error)) if error.kind() != std::io::ErrorKind::NotFound => {
                        return Err(error.into());
                    }
                    Err(_) => false,
                }
            } else {
                true
            };
            if is_full {
                break;
            }
        }
        Ok(())
    }
}
