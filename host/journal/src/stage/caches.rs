//! Takes what a program wrote in caches off a stage, and puts it on another.

use std::collections::HashSet;
use std::io;
use std::path::{Path, PathBuf};

use super::{EntryId, ROOT, Stage, joined};
use crate::caches::{CacheWrites, TAG, Write};
use crate::{Kind, State, Time, is_in_git};

impl Stage {
    /// Whether the disk marks the folder as a cache.
    fn is_tagged(&mut self, id: EntryId) -> bool {
        let Some((_, path)) = &self.entries[id.0].origin else { return false };
        let mut has = |name| self.disk.stat(&path.join(name)).ok().flatten();
        has(TAG).is_some_and(|tag| tag.kind == Kind::File) && has(".git").is_none()
    }

    /// The nearest such folder at or above this one.
    pub(crate) fn tagged_above(&mut self, mut id: EntryId) -> Option<EntryId> {
        while !self.is_tagged(id) {
            id = self.holder(id).filter(|above| *above != id)?;
        }
        Some(id)
    }

    fn differs(&self, id: EntryId) -> bool {
        let node = self.node(id);
        node.seen.as_ref().is_none_or(|(_, seen)| *seen != node.stat) || !self.stays(id, id)
    }

    /// The entries that differ from the disk, with the folders above them.
    fn changed(&self) -> HashSet<EntryId> {
        let mut changed = HashSet::new();
        for id in (1..self.entries.len()).map(EntryId).filter(|id| self.differs(*id)) {
            let mut next = Some(id);
            while let Some(id) = next.filter(|id| changed.insert(*id)) {
                next = self.holder(id);
            }
        }
        changed
    }

    /// What has been written in each tagged folder that is in its place and `is_cache`, and if `with_new`, in each
    /// new one. `since` tells a program's own edits of other files from those before it.
    pub(crate) fn cache_writes(
        &mut self,
        is_cache: &dyn Fn(&Path) -> bool,
        with_new: bool,
        since: Time,
    ) -> io::Result<CacheWrites> {
        let mut all = CacheWrites::default();
        let changed = if self.is_changed() { self.changed() } else { HashSet::new() };
        let mut rest = vec![(ROOT, PathBuf::from("/"))];
        while let Some((folder, above)) = rest.pop() {
            for (name, id) in self.entries[folder.0].children.clone() {
                let Some(id) = id.filter(|id| changed.contains(id) && self.kind(*id) == Kind::Folder) else {
                    continue;
                };
                let path = joined(&above, &name);
                let is_new = !self.is_from_disk(id) && self.node(id).by_program;
                if is_new && with_new && self.lookup(id, TAG.as_ref())?.is_some()
                    || self.stays(id, id) && self.is_tagged(id) && is_cache(&path)
                {
                    self.list_writes(id, path.clone(), !is_new, &changed, &mut all.writes)?;
                    all.folders.push(path);
                } else if self.stays(id, id) {
                    rest.push((id, path));
                }
            }
        }
        let is_altered_source = |id: &EntryId| {
            let node = self.node(*id);
            let is_elsewhere =
                |path: &Path| !is_in_git(path) && !all.folders.iter().any(|it| path.starts_with(it));
            let path = self.origin(*id).map(Path::to_owned).or_else(|| self.path(*id));
            node.stat.kind == Kind::File
                && node.stat.ctime >= since
                && (node.seen.is_some() || !node.by_program)
                && path.is_some_and(|path| is_elsewhere(&path))
        };
        all.rest_on_edits = !all.is_empty() && changed.iter().any(is_altered_source);
        Ok(all)
    }

    fn list_writes(
        &mut self,
        id: EntryId,
        path: PathBuf,
        is_in_place: bool,
        changed: &HashSet<EntryId>,
        writes: &mut Vec<Write>,
    ) -> io::Result<()> {
        let mut rest = vec![(id, path, is_in_place)];
        while let Some((id, path, is_in_place)) = rest.pop() {
            let is_folder = self.kind(id) == Kind::Folder;
            if is_in_place && !changed.contains(&id) {
                continue;
            } else if !is_folder || !is_in_place {
                let state =
                    State { content: self.content(id), identity: None, shared: false, ..self.state(id) };
                writes.push(Write { path: path.clone(), state: Some(state) });
            }
            if is_folder && !is_in_place {
                self.children(id)?;
            }
            for (name, child) in &self.entries[id.0].children {
                match child {
                    Some(child) => {
                        rest.push((*child, joined(&path, name), is_in_place && self.stays(*child, *child)))
                    }
                    None if is_in_place => writes.push(Write { path: joined(&path, name), state: None }),
                    None => {}
                }
            }
        }
        Ok(())
    }

    pub(crate) fn put_cache_writes(&mut self, caches: &CacheWrites) -> io::Result<()> {
        for Write { path, state } in &caches.writes {
            let (Some(above), Some(name)) = (path.parent(), path.file_name()) else { continue };
            let Some(folder) = self.find(above)?.filter(|id| self.kind(*id) == Kind::Folder) else {
                continue;
            };
            if let Some(old) = self.lookup(folder, name)? {
                self.detach(old);
            }
            if let Some(state) = state {
                self.restore(folder, name, state, None)?;
            }
        }
        Ok(())
    }

    /// Makes it as if nothing in the folder had been looked at. No checkpoint can take that back.
    pub(crate) fn forget_inside(&mut self, folder: &Path) -> io::Result<()> {
        let Some(top) = self.find(folder)? else { return Ok(()) };
        let mut rest = vec![top];
        while let Some(id) = rest.pop() {
            for child in self.entries[id.0].children.clone().into_values().flatten() {
                self.detach(child);
                rest.push(child);
            }
        }
        let mut nodes = HashSet::new();
        for id in (0..self.entries.len()).map(EntryId).filter(|id| *id != top) {
            if self.holder(id).is_none() && self.origin(id).is_some_and(|path| path.starts_with(folder)) {
                self.entries[id.0].origin = None;
                nodes.insert(self.entries[id.0].node);
            }
        }
        self.shared.retain(|_, node| !nodes.contains(node));
        self.entries[top.0].children.clear();
        let node = self.node_mut(top);
        if let Some((_, seen)) = node.seen {
            node.stat = seen;
        }
        Ok(())
    }
}
