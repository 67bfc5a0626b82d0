//! What a native program can do beyond a guest of WASI: modes, attributes, pipes, links that lead anywhere, and
//! operations on an entry that it holds. Its kernel resolves paths, so each name here is a single one.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};

use rustix::io::Errno;

use super::names::to_guest;
use super::{Access, FsError, Handle, Refusal, Target, View, deny};
use crate::disk::now;
use crate::stage::{EntryId, joined};
use crate::{CacheWrites, Kind, Stat, Time, Xattrs};

/// What a view keeps for the programs of its call.
pub(super) struct Programs {
    /// No other view of this process has it.
    number: u64,
    /// When the first began.
    since: Option<Time>,
    /// The bytes that could be staged from then on.
    pub quota: u64,
    /// The folders that are to be taken off the stage at the end.
    pub caches: Vec<PathBuf>,
}

impl Default for Programs {
    fn default() -> Self {
        static VIEWS: AtomicU64 = AtomicU64::new(0);
        Self { number: VIEWS.fetch_add(1, Ordering::Relaxed), since: None, quota: 0, caches: Vec::new() }
    }
}

impl Programs {
    pub fn have_run(&self) -> bool {
        self.since.is_some()
    }
}

/// An entry that has been looked at.
pub struct Peeked {
    pub stat: Stat,
    /// `None` for a plain file that the stage has no need to remember yet.
    pub handle: Option<Handle>,
    /// Whether the drive spells its name otherwise.
    pub is_alias: bool,
}

fn entry_of(handle: &Handle) -> Result<EntryId, FsError> {
    match handle.0 {
        Target::Entry(entry) => Ok(entry),
        Target::Above(_) => Err(Errno::BADF.into()),
    }
}

impl View {
    /// Hands the view to a program. The first of a call starts from what `earlier` ones left in caches, and from
    /// then on the call may stage `quota` bytes more, less what the programs of inner calls have.
    pub fn begin_program(&mut self, earlier: &CacheWrites, quota: u64) -> std::io::Result<()> {
        self.stage.is_native = true;
        self.stage.by_program = true;
        self.shortcuts.clear();
        if self.programs.since.is_none() {
            self.programs.since = Some(now());
            self.programs.quota = quota.saturating_sub(self.staged_by_inner_programs);
            self.stage.allow(self.programs.quota);
            self.stage.put_cache_writes(earlier)?;
        }
        Ok(())
    }

    pub fn end_program(&mut self) {
        self.stage.is_native = false;
        self.shortcuts.clear();
    }

    /// What its programs have written in the tagged folders that `is_cache`, which is then no part of its change.
    /// `with_new` adds the folders that they have made and tagged.
    pub fn cache_writes(
        &mut self,
        is_cache: &dyn Fn(&Path) -> bool,
        with_new: bool,
    ) -> std::io::Result<CacheWrites> {
        let writes = self.stage.cache_writes(is_cache, with_new, self.programs.since.unwrap_or_default())?;
        self.programs.caches.clone_from(&writes.folders);
        Ok(writes)
    }

    /// By `.git` folder, the commits that refs have left so far.
    pub fn former_ref_values(&mut self) -> Result<BTreeMap<PathBuf, BTreeSet<String>>, crate::Error> {
        Ok(crate::orphans::former_values(&self.stage.diff()?))
    }

    /// Equal only for the same view with no change in between.
    pub fn revision(&self) -> (u64, u64) {
        (self.programs.number, self.stage.revision())
    }

    pub fn bytes_left(&self) -> u64 {
        self.stage.bytes_left()
    }

    pub(super) fn is_package(&self, path: &Path) -> bool {
        self.stage.is_native && self.rules.is_in_packages(path)
    }

    /// By the rules, except that among packages a program may write any name. What is hidden on the disk stays so.
    pub(super) fn access(&self, path: &Path, is_folder: bool, entry: Option<EntryId>) -> Access {
        match self.rules.access(path, is_folder) {
            _ if crate::is_private(path) => Access::Write,
            Access::Hidden if entry.is_some_and(|entry| self.stage.is_from_disk(entry)) => Access::Hidden,
            Access::Hidden | Access::Protected if self.is_package(path) => Access::Write,
            access => access,
        }
    }

    /// All that is in the folder, with its path, and folders before what they hold.
    fn all_inside(&mut self, folder: EntryId, path: &Path) -> Result<Vec<(PathBuf, EntryId)>, FsError> {
        let mut all = Vec::new();
        let mut rest = vec![(path.to_owned(), folder)];
        while let Some((path, folder)) = rest.pop() {
            for (name, id) in self.stage.children(folder)? {
                if self.stage.kind(id) == Kind::Folder {
                    rest.push((path.join(&name), id));
                }
                all.push((path.join(name), id));
            }
        }
        Ok(all)
    }

    /// Removes all that a package's folder still holds, which the program cannot see.
    pub(super) fn empty(&mut self, folder: EntryId, path: &Path) -> Result<(), FsError> {
        let inside = self.all_inside(folder, path)?;
        if !inside.iter().all(|(path, _)| self.is_package(path)) {
            return deny(Refusal::Hidden, path, true);
        }
        for (_, id) in inside.into_iter().rev() {
            self.stage.detach(id);
        }
        Ok(())
    }

    /// Refuses to move a folder into or out of the packages, if a pattern covers anything in it.
    pub(super) fn check_keeps_to_packages(
        &mut self,
        folder: EntryId,
        from: &Path,
        to: &Path,
    ) -> Result<(), FsError> {
        let holds_packages = |path: &Path| self.rules.is_in_packages(&path.join("any"));
        if holds_packages(from) == holds_packages(to) {
            return Ok(());
        }
        for (path, id) in self.all_inside(folder, to)? {
            match self.rules.access(&path, self.stage.kind(id) == Kind::Folder) {
                Access::Write => {}
                Access::Hidden => return deny(Refusal::Hidden, from, true),
                _ => return deny(Refusal::Protected, &path, true),
            }
        }
        Ok(())
    }

    /// Whether the entry would enter or leave a cache. It must then be copied, as if to another drive, since a cache
    /// must not take what the journal has no copy of.
    pub(super) fn crosses_a_cache(&mut self, entry: EntryId, folder: EntryId) -> bool {
        let holder = self.stage.holder(entry).unwrap_or(folder);
        holder != folder && self.stage.tagged_above(holder) != self.stage.tagged_above(folder)
    }

    /// A granted folder or file, by its real path.
    pub fn root(&mut self, real: &Path) -> Result<Handle, FsError> {
        Ok(Handle(Target::Entry(self.stage.find_exactly(real)?.ok_or(Errno::NOENT)?)))
    }

    /// Its folder and its name, unless it is removed.
    pub fn place_of(&self, handle: &Handle) -> Option<(Handle, OsString)> {
        let entry = entry_of(handle).ok()?;
        Some((Handle(Target::Entry(self.stage.holder(entry)?)), self.stage.name(entry).into()))
    }

    /// As [`Self::stat`], and a new entry has a mode too.
    pub fn full_stat(&self, handle: &Handle) -> Stat {
        entry_of(handle).map_or_else(|_| self.stat(handle), |entry| self.stage.stat_with_mode(entry))
    }

    /// A hidden entry that git tracks can be found by its name, and never opened. Git would otherwise commit its
    /// deletion, and its index tells the name and the size anyway.
    pub fn child(&mut self, folder: &Handle, name: &OsStr) -> Result<Handle, FsError> {
        match self.locate(folder, &to_guest(name), false) {
            Err(FsError::Denied(denial)) if denial.refusal == Refusal::Hidden => {
                let entry = self.stage.lookup(entry_of(folder)?, name)?;
                let tracked = entry.filter(|entry| self.stage.is_tracked(*entry));
                tracked.map(|entry| Handle(Target::Entry(entry))).ok_or(FsError::Denied(denial))
            }
            result => result,
        }
    }

    /// As [`Self::child`], but spares the stage the many files that a program only looks at.
    pub fn peek(&mut self, folder: &Handle, name: &OsStr) -> Result<Peeked, FsError> {
        let entry = entry_of(folder)?;
        if self.is_plain_in(folder, name)
            && let Some(stat) = self.stage.peek(entry, name)
        {
            return Ok(Peeked { stat, handle: None, is_alias: false });
        }
        let handle = self.child(folder, name)?;
        let is_alias = self.stage.name(entry_of(&handle)?) != name;
        Ok(Peeked { stat: self.full_stat(&handle), handle: Some(handle), is_alias })
    }

    /// Whether the folder can be read, and no rule concerns the name.
    fn is_plain_in(&mut self, folder: &Handle, name: &OsStr) -> bool {
        let is_open = self.shortcut(folder, "", false).is_some_and(|known| known.access != Access::Hidden);
        is_open && self.rules.is_plain(name)
    }

    /// The names in a folder, without the hidden ones.
    pub fn names(&mut self, folder: &Handle) -> Result<Vec<OsString>, FsError> {
        self.listed(folder, false)
    }

    /// The hidden names in a folder that [`Self::child`] finds all the same.
    pub fn tracked_hidden_names(&mut self, folder: &Handle) -> Result<Vec<OsString>, FsError> {
        let mut names = self.listed(folder, true)?;
        names.retain(|name| self.child(folder, name).is_ok());
        Ok(names)
    }

    fn listed(&mut self, folder: &Handle, hidden: bool) -> Result<Vec<OsString>, FsError> {
        let entry = entry_of(folder)?;
        let Some(path) = self.stage.path(entry) else { return Ok(Vec::new()) };
        let mut names = Vec::new();
        for (name, kind) in self.stage.list(entry)? {
            let is_hidden = !self.is_plain_in(folder, &name) && {
                let child = self.stage.lookup(entry, &name)?;
                self.access(&joined(&path, &name), kind == Kind::Folder, child) == Access::Hidden
            };
            if is_hidden == hidden {
                names.push(name);
            }
        }
        Ok(names)
    }

    /// Fails unless the rules let the entry be read, or written. One with no path was removed by this call.
    pub(super) fn check_entry(&self, handle: &Handle, writing: bool) -> Result<EntryId, FsError> {
        let entry = entry_of(handle)?;
        let Some(path) = self.stage.path(entry) else { return Ok(entry) };
        let is_folder = self.stage.kind(entry) == Kind::Folder;
        self.approach(path.parent().unwrap_or(&path), writing);
        if self.access(&path, is_folder, Some(entry)) == Access::Hidden {
            return deny(Refusal::Hidden, &path, writing);
        } else if writing {
            self.check_write(&path, is_folder)?;
        }
        Ok(entry)
    }

    pub fn may_write(&self, handle: &Handle) -> bool {
        self.check_entry(handle, true).is_ok()
    }

    /// Must come before any read or write of the file, since those check no rule.
    pub fn open_entry(&mut self, file: &Handle, writing: bool) -> Result<(), FsError> {
        let entry = self.check_entry(file, writing)?;
        if writing {
            self.stage.check_writable(entry)?;
        } else {
            self.stage.backing(entry)?;
        }
        Ok(())
    }

    /// No program has the file open any more. If it has no name either, its bytes no longer count as staged.
    pub fn release(&mut self, file: &Handle) {
        if let Ok(entry) = entry_of(file) {
            self.stage.release(entry);
        }
    }

    /// Makes anything but a link.
    pub fn make(&mut self, folder: &Handle, name: &OsStr, kind: Kind, mode: u32) -> Result<Handle, FsError> {
        if matches!(kind, Kind::Device | Kind::Link) {
            return Err(Errno::PERM.into());
        }
        let (folder, name, _) = self.free_name(folder, &to_guest(name), kind == Kind::Folder)?;
        let made = self.stage.create(folder, &name, kind, None);
        let inherited = if kind == Kind::Folder { self.stage.stat(folder).mode & 0o2000 } else { 0 };
        self.stage.set_mode(made, mode & 0o1777 | inherited);
        Ok(Handle(Target::Entry(made)))
    }

    /// The link may lead anywhere, as those of a virtual environment do. Belay follows none out of a grant.
    pub fn make_link(&mut self, folder: &Handle, name: &OsStr, target: &Path) -> Result<Handle, FsError> {
        let (folder, name, path) = self.free_name(folder, &to_guest(name), false)?;
        if self.rules.shapes_contents(&path) && !self.is_package(&path) {
            return deny(Refusal::Protected, &path, true);
        }
        let made = self.stage.create(folder, &name, Kind::Link, Some(target.into()));
        self.stage.set_mode(made, 0o777);
        Ok(Handle(Target::Entry(made)))
    }

    pub fn link_target(&self, link: &Handle) -> Result<&Path, FsError> {
        Ok(self.stage.target(entry_of(link)?).ok_or(Errno::INVAL)?)
    }

    /// Gives the entry one more name.
    pub fn link_entry(&mut self, source: &Handle, folder: &Handle, name: &OsStr) -> Result<Handle, FsError> {
        let source = self.check_entry(source, true)?;
        let (folder, name, path) = self.free_name(folder, &to_guest(name), false)?;
        if self.stage.kind(source) == Kind::Link && self.rules.shapes_contents(&path) {
            return deny(Refusal::Protected, &path, true);
        } else if self.stage.mount(source) != self.stage.mount(folder) || self.crosses_a_cache(source, folder)
        {
            return Err(Errno::XDEV.into());
        }
        Ok(Handle(Target::Entry(self.stage.link(source, folder, &name))))
    }

    pub fn remove_name(&mut self, folder: &Handle, name: &OsStr, is_folder: bool) -> Result<(), FsError> {
        match is_folder {
            true => self.remove_folder(folder, &to_guest(name)),
            false => self.remove_file(folder, &to_guest(name)),
        }
    }

    pub fn move_name(&mut self, from: (&Handle, &OsStr), to: (&Handle, &OsStr)) -> Result<(), FsError> {
        self.rename(from.0, &to_guest(from.1), to.0, &to_guest(to.1))
    }

    /// The entry, if the rules and its owner let its mode and attributes be changed.
    fn check_own(&self, handle: &Handle) -> Result<EntryId, FsError> {
        let entry = self.check_entry(handle, true)?;
        let stat = self.stage.stat(entry);
        if self.stage.is_from_disk(entry) && !(stat.is_own() && stat.kind.can_open()) {
            return Err(Errno::PERM.into());
        }
        Ok(entry)
    }

    /// No file becomes one that runs as the user for others.
    pub fn set_mode(&mut self, handle: &Handle, mode: u32) -> Result<(), FsError> {
        let entry = self.check_own(handle)?;
        let stat = self.stage.stat(entry);
        let barred = if stat.kind == Kind::File { 0o6000 & !stat.mode } else { 0 };
        self.stage.set_mode(entry, mode & !barred);
        Ok(())
    }

    /// Only the user's own attributes. The others hold permissions.
    pub fn xattrs(&mut self, handle: &Handle) -> Result<Xattrs, FsError> {
        let mut all = self.stage.xattrs(self.check_entry(handle, false)?).unwrap_or_default();
        all.retain(|(name, _)| name.starts_with(b"user."));
        Ok(all)
    }

    /// With no value, removes it.
    pub fn set_xattr(&mut self, handle: &Handle, name: &[u8], value: Option<&[u8]>) -> Result<(), FsError> {
        /// About what ext4 holds for one file.
        const MOST: usize = 4000;
        if !name.starts_with(b"user.") {
            return Err(Errno::OPNOTSUPP.into());
        }
        let entry = self.check_own(handle)?;
        let others = self.stage.xattrs(entry)?.into_iter().filter(|(own, _)| own != name);
        let taken: usize = others.map(|(name, value)| name.len() + value.len()).sum();
        if value.is_some_and(|value| taken + name.len() + value.len() > MOST) {
            return Err(Errno::NOSPC.into());
        }
        Ok(self.stage.set_xattr(entry, name, value)?)
    }
}
