//! The folders that a call has to itself, such as `/tmp`. They count against its quota, and are thrown away at its end.

use std::path::Path;

use super::{FsError, Handle, Mount, Target, View, names};
use crate::stage::EntryId;
use crate::{Kind, is_private};

const TEMPORARY: &str = "tmp";

impl View {
    fn private_folder(&mut self, name: &str) -> EntryId {
        let folder = self.stage.private_folder(name);
        self.private.push(folder);
        folder
    }

    /// Adds an empty folder of this name to the top.
    pub fn mount_private(&mut self, name: &str) {
        let entry = self.private_folder(name);
        self.mounts.push(Mount { guest: vec![name.into()], entry });
    }

    /// Adds `/tmp`. It gives way to every mount, and is no preopen, since a libc would send `tmp/a` there too.
    pub fn add_temporary(&mut self) {
        self.temporary = Some(self.private_folder(TEMPORARY));
    }

    /// The one preopen of a guest that has no others.
    pub fn temporary_preopen(&self) -> Option<(Handle, String)> {
        Some((Handle(Target::Entry(self.temporary?)), format!("/{TEMPORARY}")))
    }

    /// The call's `/tmp`, if this guest path leads into it.
    pub(super) fn temporary_for(
        &mut self,
        guest: &[String],
        writing: bool,
    ) -> Result<Option<EntryId>, FsError> {
        let Some(folder) = self.temporary.filter(|_| guest.first().is_some_and(|top| top == TEMPORARY))
        else {
            return Ok(None);
        };
        let Some(name) = guest.get(1) else { return Ok(Some(folder)) };
        let is_elsewhere = self.mounts.iter().any(|mount| mount.guest.starts_with(&guest[..2]))
            || self.stage.lookup(folder, &names::from_guest(name))?.is_none()
                && self.rules.means_real_temporary(name, writing);
        Ok((!is_elsewhere).then_some(folder))
    }

    /// Whether the entry at `from` can only be copied to `to`. Of what is private, only a file can leave, since no rule
    /// has judged what a folder holds or where a link leads.
    pub(super) fn are_apart(&self, from: &Path, to: &Path, moved: Option<EntryId>) -> bool {
        match (is_private(from), is_private(to)) {
            (true, true) => false,
            (true, false) => moved.is_none_or(|entry| self.stage.kind(entry) != Kind::File),
            (false, true) => true,
            (false, false) => self.rules.are_apart(from, to),
        }
    }

    pub(super) fn discard_private(&mut self) -> Result<(), FsError> {
        for folder in std::mem::take(&mut self.private) {
            if Some(folder) == self.temporary {
                for name in self.stage.list(folder)?.keys() {
                    self.rules.was_discarded(&names::to_guest(name));
                }
            }
            self.stage.discard(folder);
        }
        Ok(())
    }
}
