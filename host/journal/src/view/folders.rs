//! Operations on the names in a folder: making, linking, renaming and removing.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::resolve::{Found, Last, Resolved};
use super::{Access, FsError, Handle, Refusal, Target, View, deny, names};
use crate::Kind;
use crate::stage::EntryId;

impl View {
    /// Checks that a new entry may be made at `path` in `folder`.
    pub(super) fn admit(&mut self, folder: EntryId, path: &Path, is_folder: bool) -> Result<(), FsError> {
        self.check_write(path, is_folder)?;
        // Belay's own folders may not exist yet, and nothing but a folder may stand in their way.
        if !is_folder {
            self.check_unpinned(path)?;
        }
        self.stage.check_writable(folder)?;
        Ok(self.stage.charge_entry()?)
    }

    /// Checks that nothing depends on what stands at `path`.
    fn check_unpinned(&self, path: &Path) -> Result<(), FsError> {
        if self.rules.is_pinned(path) {
            deny(Refusal::Pinned, path, true)
        } else if self.rules.steers_link(path) {
            deny(Refusal::Protected, path, true)
        } else {
            Ok(())
        }
    }

    /// The folder, name and real path for a new entry.
    pub(super) fn free_name(
        &mut self,
        base: &Handle,
        path: &str,
        is_folder: bool,
    ) -> Result<(EntryId, OsString, PathBuf), FsError> {
        let Resolved::Found(found) = self.resolve(base, path, Last::Name, true)? else {
            return Err(Errno::EXIST.into());
        };
        let (folder, name) = match (found.place, found.entry) {
            (Some(_), None) if found.slash && !is_folder => return Err(Errno::NOENT.into()),
            (Some(place), None) => place,
            _ => return Err(Errno::EXIST.into()),
        };
        self.admit(folder, &found.path, is_folder)?;
        Ok((folder, name, found.path))
    }

    pub fn create_folder(&mut self, base: &Handle, path: &str) -> Result<(), FsError> {
        let (folder, name, _) = self.free_name(base, path, true)?;
        self.uses.make_folder(self.stage.create(folder, &name, Kind::Folder, None));
        Ok(())
    }

    pub fn symlink(&mut self, base: &Handle, path: &str, target: &str) -> Result<(), FsError> {
        let target = match target {
            "" => return Err(Errno::NOENT.into()),
            _ if target.contains('\0') => return Err(Errno::INVAL.into()),
            _ if target.len() >= 1024 => return Err(Errno::NAMETOOLONG.into()),
            _ => PathBuf::from(names::from_guest(target)),
        };
        let (folder, name, path) = self.free_name(base, path, false)?;
        self.check_link(&path, &target)?;
        self.stage.create(folder, &name, Kind::Link, Some(target));
        Ok(())
    }

    /// Needs write access to the source, which could be written through the new name.
    pub fn hard_link(
        &mut self,
        from_base: &Handle,
        from: &str,
        to_base: &Handle,
        to: &str,
    ) -> Result<(), FsError> {
        let Target::Entry(source) = self.locate(from_base, from, false)?.0 else {
            return Err(Errno::PERM.into());
        };
        let (folder, name, path) = self.free_name(to_base, to, false)?;
        if !matches!(self.stage.kind(source), Kind::File | Kind::Link) {
            return Err(Errno::PERM.into());
        }
        let source_path = self.stage.path(source).ok_or(Errno::NOENT)?;
        self.check_write(&source_path, false)?;
        if self.stage.mount(source) != self.stage.mount(folder) || self.are_apart(&source_path, &path, None) {
            return Err(Errno::XDEV.into());
        }
        if let Some(target) = self.stage.target(source).map(Path::to_owned) {
            self.check_link(&path, &target)?;
        }
        self.stage.link(source, folder, &name);
        Ok(())
    }

    /// Checks that the entry may leave its folder.
    fn check_leave(&mut self, found: &Found, entry: EntryId) -> Result<(), FsError> {
        self.check_write_to(found, self.stage.kind(entry) == Kind::Folder)?;
        self.check_unpinned(&found.path)?;
        let (folder, _) = found.place.as_ref().ok_or(Errno::INVAL)?;
        if self.stage.is_mount_point(entry) {
            return Err(Errno::BUSY.into());
        }
        Ok(self.stage.check_writable(*folder)?)
    }

    /// Checks that the entry may cease to exist.
    fn check_remove(&mut self, found: &Found, entry: EntryId) -> Result<(), FsError> {
        self.check_leave(found, entry)?;
        match self.stage.kind(entry) {
            Kind::File | Kind::Link => Ok(()),
            Kind::Folder => {
                if self.is_package(&found.path) && self.names(&Handle(Target::Entry(entry)))?.is_empty() {
                    return self.empty(entry, &found.path);
                }
                let inside = self.stage.list(entry)?;
                let hidden = |(name, kind): (&OsString, &Kind)| {
                    self.rules.access(&found.path.join(name), *kind == Kind::Folder) == Access::Hidden
                };
                match inside.is_empty() {
                    true => Ok(()),
                    false if inside.iter().all(hidden) => deny(Refusal::Hidden, &found.path, true),
                    false => Err(Errno::NOTEMPTY.into()),
                }
            }
            Kind::Fifo | Kind::Socket if self.stage.is_native => Ok(()),
            _ => deny(Refusal::Special, &found.path, true),
        }
    }

    pub fn remove_file(&mut self, base: &Handle, path: &str) -> Result<(), FsError> {
        self.remove(base, path, false)
    }

    pub fn remove_folder(&mut self, base: &Handle, path: &str) -> Result<(), FsError> {
        self.remove(base, path, true)
    }

    fn remove(&mut self, base: &Handle, path: &str, folder: bool) -> Result<(), FsError> {
        let found = self.resolve_to_write(base, path, Last::Name)?;
        let entry = found.entry.ok_or(Errno::NOENT)?;
        match self.stage.kind(entry) == Kind::Folder {
            true if !folder => return Err(Errno::ISDIR.into()),
            false if folder || found.slash => return Err(Errno::NOTDIR.into()),
            _ => self.check_remove(&found, entry)?,
        }
        self.stage.detach(entry);
        Ok(())
    }

    /// Replaces what is at `to`, as POSIX does. Works across filesystems.
    pub fn rename(
        &mut self,
        from_base: &Handle,
        from: &str,
        to_base: &Handle,
        to: &str,
    ) -> Result<(), FsError> {
        let from = self.resolve_to_write(from_base, from, Last::Name)?;
        let to = self.resolve_to_write(to_base, to, Last::Name)?;
        let (Some(_), Some((folder, name))) = (&from.place, &to.place) else {
            let unnamed = if from.place.is_none() { &from.path } else { &to.path };
            return if self.rules.is_pinned(unnamed) {
                deny(Refusal::Pinned, unnamed, true)
            } else {
                Err(Errno::BUSY.into())
            };
        };
        let entry = from.entry.ok_or(Errno::NOENT)?;
        let is_folder = self.stage.kind(entry) == Kind::Folder;
        if !is_folder && (from.slash || to.slash) {
            return Err(Errno::NOTDIR.into());
        } else if to.entry == Some(entry) && self.stage.name(entry) != name {
            // Only the spelling changes, on a drive that takes the two for one name.
            self.check_leave(&from, entry)?;
            self.stage.detach(entry);
            self.stage.attach(entry, *folder, name);
            return Ok(());
        } else if to.entry.is_some_and(|there| self.stage.serial(there) == self.stage.serial(entry)) {
            return Ok(());
        } else if is_folder && to.path.starts_with(&from.path) {
            return Err(Errno::INVAL.into());
        } else if to.entry.is_some() && from.path.starts_with(&to.path) {
            return Err(Errno::NOTEMPTY.into());
        } else if self.are_apart(&from.path, &to.path, Some(entry))
            || self.stage.is_native && self.crosses_a_cache(entry, *folder)
        {
            return Err(Errno::XDEV.into());
        }

        if is_folder {
            self.approach(&from.path, true);
        }
        self.check_leave(&from, entry)?;
        self.check_write_to(&to, is_folder)?;
        self.check_unpinned(&to.path)?;
        if self.stage.kind(entry) == Kind::Link && self.rules.shapes_contents(&to.path) {
            return deny(Refusal::Protected, &to.path, true);
        }
        self.stage.check_writable(*folder)?;
        if is_folder && (self.rules.shapes_contents(&from.path) || self.rules.shapes_contents(&to.path)) {
            self.check_contents_keep_access(entry, &from.path, &to.path)?;
        }
        if is_folder && self.stage.is_native {
            self.check_keeps_to_packages(entry, &from.path, &to.path)?;
        }
        if let Some(there) = to.entry {
            match self.stage.kind(there) == Kind::Folder {
                true if !is_folder => return Err(Errno::ISDIR.into()),
                false if is_folder => return Err(Errno::NOTDIR.into()),
                _ => self.check_remove(&to, there)?,
            }
            self.stage.hand_down_mode(there, entry);
            self.stage.detach(there);
        }
        self.stage.detach(entry);
        self.stage.attach(entry, *folder, name);
        Ok(())
    }

    /// Refuses to move a folder if that takes anything in it into or out from under a rule.
    fn check_contents_keep_access(&mut self, folder: EntryId, from: &Path, to: &Path) -> Result<(), FsError> {
        let mut rest = vec![(folder, from.to_owned(), to.to_owned())];
        while let Some((folder, old, new)) = rest.pop() {
            for (name, child) in self.stage.children(folder)? {
                let (old, new, is_folder) =
                    (old.join(&name), new.join(&name), self.stage.kind(child) == Kind::Folder);
                match (self.rules.access(&old, is_folder), self.rules.access(&new, is_folder)) {
                    _ if self.stage.kind(child) == Kind::Link
                        && self.rules.shapes_contents(&new)
                        && !self.rules.shapes_contents(&old) =>
                    {
                        return deny(Refusal::Protected, to, true);
                    }
                    (was, becomes) if was == becomes => rest.extend(is_folder.then_some((child, old, new))),
                    // The folder is named, because the entry's own name may be a secret.
                    (Access::Hidden, _) => return deny(Refusal::Hidden, from, true),
                    (_, Access::Hidden) => return deny(Refusal::Hidden, to, true),
                    (Access::Protected, _) => return deny(Refusal::Protected, &old, true),
                    _ => return deny(Refusal::Protected, &new, true),
                }
            }
        }
        Ok(())
    }
}
