//! Between recorded states and staged entries: comparing them, and making one from the other.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::{EntryId, Stage, state_of};
use crate::content::hash_of;
use crate::{Content, Hash, Kind, State, Time};

impl Stage {
    /// Where a file's bytes are now.
    pub(crate) fn content(&self, id: EntryId) -> Option<Content> {
        let node = self.node(id);
        let on_disk = || node.seen.as_ref().map(|(path, _)| Content::Disk(path.clone()));
        node.content.clone().or_else(on_disk).filter(|_| node.stat.kind == Kind::File)
    }

    pub(crate) fn hash(&mut self, id: EntryId) -> io::Result<Hash> {
        match self.content(id).ok_or(io::ErrorKind::InvalidInput)? {
            Content::Stored(hash) => Ok(hash),
            Content::Memory(bytes) => Ok(blake3::hash(&bytes)),
            Content::Spilled(path) => hash_of(std::fs::File::open(&**path)?),
            Content::Disk(path) => hash_of(self.disk.open(&path)?),
        }
    }

    /// Whether the file has the bytes of `state`.
    pub(crate) fn holds(&mut self, id: EntryId, state: &State) -> io::Result<bool> {
        Ok(self.stat(id).size == state.size && Some(self.hash(id)?) == state.hash())
    }

    /// Whether it is the entry that `state` describes, whatever has been written to it since.
    pub(crate) fn is_same_object(&self, id: EntryId, state: &State) -> bool {
        // Undo and a copy between filesystems make a file anew, but with the same size and time.
        state.is_stamp_of(&self.stat(id))
            || state.identity.is_some() && self.state(id).identity == state.identity
    }

    /// The entry as it is now, without its bytes and its attributes.
    pub(crate) fn state(&self, id: EntryId) -> State {
        let node = self.node(id);
        let mut state = state_of(&node.stat, &node.target);
        if node.seen.is_none() {
            state.mode = node.mode();
            state.owner = node.restored.as_ref().and_then(|was| was.owner);
            state.identity = node.restored.as_ref().and_then(|was| was.identity);
        }
        state
    }

    /// All that it takes to make the entry again.
    pub(crate) fn whole_state(&mut self, id: EntryId) -> io::Result<State> {
        Ok(State { xattrs: self.xattrs(id)?, content: self.content(id), ..self.state(id) })
    }

    /// Gives the entry the bytes or the date of `to`. Only a mode that the edit changed is set, so that a later `chmod` survives.
    pub(crate) fn update(&mut self, id: EntryId, from: &State, to: &State) {
        if let Some(content) = &to.content {
            self.set_content(id, content.clone());
            let stat = &mut self.node_mut(id).stat;
            stat.size = to.size;
            stat.mode = to.mode.filter(|_| from.mode != to.mode).unwrap_or(stat.mode);
        }
        self.set_times(id, to.atime, Some(to.mtime));
    }

    /// Sets a folder's date as a side effect, which no diff lists as an edit.
    pub(crate) fn set_folder_time(&mut self, id: EntryId, mtime: Time) {
        self.node_mut(id).stat.mtime = mtime;
    }

    /// Makes the entry that `state` describes under a free name: as another name of the file at `twin`, or of one
    /// in the same folder, if that still has the same bytes.
    pub(crate) fn restore(
        &mut self,
        folder: EntryId,
        name: &std::ffi::OsStr,
        state: &State,
        twin: Option<&Path>,
    ) -> io::Result<EntryId> {
        if let Some(twin) = self.twin(folder, state, twin)? {
            return Ok(self.link(twin, folder, name));
        }
        let id = self.create(folder, name, state.kind, state.target.clone());
        let node = self.node_mut(id);
        node.stat.size = state.size;
        node.stat.mtime = state.mtime;
        node.stat.mode = state.mode.unwrap_or_default();
        node.content = state.content.clone();
        node.restored = Some(Arc::new(state.clone()));
        self.set_times(id, state.atime, None);
        Ok(id)
    }

    fn twin(&mut self, folder: EntryId, state: &State, twin: Option<&Path>) -> io::Result<Option<EntryId>> {
        let found = match (twin, state.identity, &self.entries[folder.0].origin) {
            (Some(path), _, _) => self.find(path)?,
            (None, Some(identity), Some((_, path))) if state.shared => {
                let beside = self.disk.list(path)?.into_iter().find(|listed| listed.inode == identity.0);
                let beside = beside.map(|listed| self.lookup(folder, &listed.name)).transpose()?.flatten();
                beside.filter(|id| self.stat(*id).identity == identity)
            }
            _ => None,
        };
        let fits = |id: &EntryId| {
            self.kind(*id) == state.kind
                && self.node(*id).target == state.target
                && self.mount(*id) == self.mount(folder)
        };
        Ok(match found.filter(fits) {
            Some(id) if state.content.is_some() && !self.holds(id, state)? => None,
            found => found,
        })
    }
}
