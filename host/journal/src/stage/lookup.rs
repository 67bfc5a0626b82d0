//! Finds the entry that a name leads to, by the rules of the drive that it is on.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use super::{EntryId, ROOT, Stage, joined};
use crate::Kind;
use crate::disk::Disk;
use crate::names::likeness;

impl Stage {
    /// The entry that `name` leads to in `folder`. Its own [name](Self::name) may be spelled otherwise.
    pub(crate) fn lookup(&mut self, folder: EntryId, name: &OsStr) -> io::Result<Option<EntryId>> {
        let known = self.entries[folder.0].children.get(name).copied();
        if let Some(id) = known.flatten() {
            return Ok(Some(id));
        }
        if let Some(id) = self.staged_twin_name(folder, name)? {
            return Ok(Some(id));
        }
        let Some(path) = self.origin(folder).filter(|_| known.is_none()).map(|path| joined(path, name))
        else {
            return Ok(None);
        };
        let Some(stat) = self.disk.stat(&path)? else { return Ok(None) };
        let names = self.names.entry(folder).or_default();
        match names.spelling(&mut self.disk, path.parent().unwrap_or(&path), name)? {
            Some(spelled) if spelled == name => self.load(folder, path, stat).map(Some),
            Some(spelled) => self.lookup_exactly(folder, &spelled, Disk::stat),
            None => Ok(None),
        }
    }

    /// What the disk has under exactly this name, if that is a file which need not be loaded to be told apart.
    pub(crate) fn peek(&mut self, folder: EntryId, name: &OsStr) -> Option<crate::Stat> {
        if self.entries[folder.0].children.contains_key(name)
            || self.staged_twin_name(folder, name).ok()?.is_some()
        {
            return None;
        }
        let (_, above) = self.entries[folder.0].origin.as_ref()?;
        let stat = self.disk.stat(&joined(above, name)).ok()??;
        if stat.kind != Kind::File || stat.links > 1 {
            return None;
        }
        let spelled = self.names.entry(folder).or_default().spelling(&mut self.disk, above, name).ok()??;
        (spelled == name).then_some(stat)
    }

    /// As [`Self::lookup`], for a name that is spelled as the drive spells it.
    fn lookup_exactly(
        &mut self,
        folder: EntryId,
        name: &OsStr,
        stat: fn(&mut Disk, &Path) -> io::Result<Option<crate::Stat>>,
    ) -> io::Result<Option<EntryId>> {
        if let Some(known) = self.entries[folder.0].children.get(name) {
            return Ok(*known);
        }
        let Some(path) = self.origin(folder).map(|path| joined(path, name)) else { return Ok(None) };
        stat(&mut self.disk, &path)?.map(|stat| self.load(folder, path, stat)).transpose()
    }

    /// The entry that this stage has put in `folder` under another spelling of `name`.
    fn staged_twin_name(&mut self, folder: EntryId, name: &OsStr) -> io::Result<Option<EntryId>> {
        if self.attached.is_empty() {
            return Ok(None);
        }
        let key = (folder, likeness(name));
        let alike: Vec<_> = self.attached.range((key, ROOT)..=(key, EntryId(usize::MAX))).copied().collect();
        for (_, id) in alike {
            let Some((_, staged)) = self.entries[id.0].at.clone() else { continue };
            // A new folder has the rules of the one that it is made in.
            let mut holder = folder;
            while let (None, Some((above, _))) = (self.origin(holder), &self.entries[holder.0].at) {
                holder = *above;
            }
            let Some(path) = self.origin(holder).map(Path::to_owned) else { continue };
            if self.names.entry(holder).or_default().are_one(&mut self.disk, &path, &staged, name)? {
                return Ok(Some(id));
            }
        }
        Ok(None)
    }

    /// The entry at an absolute path that leads through folders only.
    pub(crate) fn find(&mut self, path: &Path) -> io::Result<Option<EntryId>> {
        self.descend(path, |stage, folder, name, _| stage.lookup(folder, name))
    }

    /// As [`Self::find`], for a path that is [as on the disk](crate::as_on_disk), which takes far fewer looks.
    pub(crate) fn find_exactly(&mut self, path: &Path) -> io::Result<Option<EntryId>> {
        self.descend(path, |stage, folder, name, is_last| {
            stage.lookup_exactly(folder, name, if is_last { Disk::stat } else { Disk::stat_on_the_way })
        })
    }

    fn descend(
        &mut self,
        path: &Path,
        lookup: impl Fn(&mut Self, EntryId, &OsStr, bool) -> io::Result<Option<EntryId>>,
    ) -> io::Result<Option<EntryId>> {
        let mut id = ROOT;
        let mut names = path.iter().skip(1).peekable();
        while let Some(name) = names.next() {
            if self.kind(id) != Kind::Folder {
                return Ok(None);
            }
            let Some(next) = lookup(self, id, name, names.peek().is_none())? else { return Ok(None) };
            id = next;
        }
        Ok(Some(id))
    }

    /// Its name now, or if it is removed, on the disk.
    pub(crate) fn name(&self, id: EntryId) -> &OsStr {
        let now = self.entries[id.0].at.as_ref().map(|(_, name)| name.as_os_str());
        now.or_else(|| self.origin(id)?.file_name()).unwrap_or_default()
    }

    /// The path on the disk that the entry's present name stands for, if its folder is there.
    pub(super) fn name_on_disk(&self, id: EntryId) -> Option<PathBuf> {
        let (folder, name) = self.entries[id.0].at.as_ref()?;
        let has_left = |listed: &&OsStr| self.entries[folder.0].children.get(*listed) == Some(&None);
        let listed = self.names.get(folder).and_then(|names| names.listed_as(name)).filter(has_left);
        Some(joined(self.origin(*folder)?, listed.unwrap_or(name)))
    }
}
