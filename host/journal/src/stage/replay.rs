//! Plays a recorded diff onto a stage, forwards or backwards, and finds where it no longer fits.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{EntryId, ROOT, Stage};
use crate::content::hash_of;
use crate::error::At;
use crate::{Conflict, Content, Diff, Edit, Error, Kind, Side, State};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Direction {
    /// Approval: everything must be as the call saw it.
    Forward,
    /// Undo and redo: a move carries later edits along, and a folder with new entries stays.
    Backward,
}

pub(crate) struct Replay<'a> {
    pub diff: &'a Diff,
    pub direction: Direction,
    /// Take the place of whatever conflicts. The commit saves what is lost that way.
    pub force: bool,
}

#[derive(Default)]
pub(crate) struct Replayed {
    /// Each with the index of the edit that was left out for it.
    pub conflicts: Vec<(usize, Conflict)>,
    /// Folders that were to go, but are not empty.
    pub kept: Vec<PathBuf>,
}

impl Replay<'_> {
    fn sides<'e>(&self, edit: &'e Edit) -> (Option<&'e Side>, Option<&'e Side>) {
        let (before, after) = (edit.before.as_ref(), edit.after.as_ref());
        if self.direction == Direction::Forward { (before, after) } else { (after, before) }
    }
}

impl Stage {
    /// Plays those of the `chosen` edits that fit, and takes the others out of `chosen`.
    pub(crate) fn replay(
        &mut self,
        replay: &Replay,
        chosen: &mut BTreeSet<usize>,
    ) -> Result<Replayed, Error> {
        let mut conflicts = Vec::new();
        // Leaving out one edit can put another in conflict, as when it would have freed a name.
        loop {
            let mut trial = self.clone();
            let played = trial.play(replay, chosen)?;
            if played.conflicts.is_empty() {
                *self = trial;
                return Ok(Replayed { conflicts, kept: played.kept });
            }
            for (index, _) in &played.conflicts {
                chosen.remove(index);
            }
            conflicts.extend(played.conflicts);
        }
    }

    fn play(&mut self, replay: &Replay, chosen: &BTreeSet<usize>) -> Result<Replayed, Error> {
        let mut played = Replayed::default();
        let mut folder_times = Vec::new();
        for edit in replay.diff.folders.iter().filter(|_| chosen.len() == replay.diff.edits.len()) {
            if let (Some(from), Some(to)) = replay.sides(edit)
                && let Some(id) = self.find(&from.path).at(&from.path)?
                && (self.kind(id), self.stat(id).mtime) == (Kind::Folder, from.state.mtime)
            {
                folder_times.push((id, to.state.mtime));
            }
        }

        // Every entry is found before any moves, so that swaps and cycles need no special care.
        let mut steps = Vec::new();
        for &index in chosen {
            let edit = &replay.diff.edits[index];
            let (from, to) = replay.sides(edit);
            let Some(from) = from else {
                steps.push((index, None, None, to));
                continue;
            };
            let found = self.find(&from.path).at(&from.path)?;
            if let Some(twin) = &from.state.twin {
                // Loading it lets the new diff record the link, for the way back.
                self.find(twin).at(twin)?;
            }
            let reason = match found {
                Some(id) => self.mismatch(id, edit, &from.state, replay.direction).at(&from.path)?,
                None if to.is_none() && from.state.kind == Kind::Folder => continue,
                None => Some(Conflict::GONE),
            };
            // Force cannot bring back a moved file that is gone, because its bytes were never saved.
            let can_remake = to.is_none_or(|to| to.state.content.is_some());
            let same_kind = found.filter(|id| self.kind(*id) == from.state.kind);
            match reason {
                Some(reason) if !(replay.force && (same_kind.is_some() || can_remake)) => {
                    played.conflicts.push((index, Conflict::new(&from.path, reason)));
                }
                _ => steps.push((index, if to.is_some() { same_kind } else { found }, Some(from), to)),
            }
        }

        steps.sort_by_key(|(_, _, from, _)| std::cmp::Reverse(from.map(|from| &from.path)));
        for &(index, found, from, to) in &steps {
            let (Some(id), Some(from), edit) = (found, from, &replay.diff.edits[index]) else { continue };
            let is_folder = self.kind(id) == Kind::Folder && from.state.kind == Kind::Folder;
            match to {
                Some(to) => {
                    self.update(id, edit, &from.state, &to.state);
                    if edit.retimed {
                        folder_times.push((id, to.state.mtime));
                    }
                    if edit.moved {
                        self.detach(id);
                    }
                }
                None if is_folder && !self.list(id).at(&from.path)?.is_empty() => match replay.direction {
                    Direction::Forward => {
                        played.conflicts.push((index, Conflict::new(&from.path, Conflict::FILLED)))
                    }
                    Direction::Backward => played.kept.push(from.path.clone()),
                },
                None => self.remove_tree(id).at(&from.path)?,
            }
        }

        steps.sort_by_key(|(_, _, _, to)| to.map(|to| (to.state.twin.is_some(), &to.path)));
        for &(index, found, _, to) in &steps {
            let Some(to) = to.filter(|_| found.is_none() || replay.diff.edits[index].moved) else { continue };
            match self.put(replay, found, to).at(&to.path)? {
                Ok(Some(made)) if to.state.kind == Kind::Folder => folder_times.push((made, to.state.mtime)),
                Ok(_) => {}
                Err(conflict) => played.conflicts.push((index, conflict)),
            }
        }
        for (id, mtime) in folder_times {
            self.node_mut(id).stat.mtime = mtime;
        }
        Ok(played)
    }

    /// Why the entry is not the one that `state` describes, if it is not.
    fn mismatch(
        &mut self,
        id: EntryId,
        edit: &Edit,
        state: &State,
        direction: Direction,
    ) -> std::io::Result<Option<&'static str>> {
        let (stat, node) = (self.stat(id), self.node(id));
        let identity = node
            .seen
            .as_ref()
            .map(|(_, seen)| seen.identity)
            .or(node.restored.as_ref().and_then(|was| was.identity));
        // Undo and a copy between filesystems make a file anew, but with the same size and time.
        let same_stamp = stat.mtime == state.mtime && (stat.kind == Kind::Folder || stat.size == state.size);
        let same_object = same_stamp || identity.is_some() && identity == state.identity;
        if stat.kind != state.kind || node.target != state.target {
            return Ok(Some(Conflict::REPLACED));
        }
        Ok(match (&state.content, stat.kind) {
            (Some(content), _) => (!self.holds(id, state.size, content)?).then_some(Conflict::CHANGED),
            (None, Kind::File)
                if !same_stamp && same_object && (edit.retimed || direction == Direction::Forward) =>
            {
                Some(Conflict::CHANGED)
            }
            (None, Kind::File | Kind::Folder) if (edit.moved || stat.kind == Kind::File) && !same_object => {
                Some(Conflict::REPLACED)
            }
            _ => None,
        })
    }

    fn holds(&mut self, id: EntryId, size: u64, content: &Content) -> std::io::Result<bool> {
        let node = &self.nodes[self.entries[id.0].node];
        Ok(node.stat.size == size
            && content.hash()
                == match (&node.content, &node.seen) {
                    (None, Some((path, _))) => Some(hash_of(self.disk.open(path)?)?),
                    (staged, _) => staged.as_ref().and_then(Content::hash),
                })
    }

    /// Changes only what the edit changed, so that a later `chmod` survives.
    fn update(&mut self, id: EntryId, edit: &Edit, from: &State, to: &State) {
        if let Some(content) = &to.content {
            self.set_content(id, content.clone());
            let stat = &mut self.node_mut(id).stat;
            stat.size = to.size;
            stat.mode = to.mode.filter(|_| from.mode != to.mode).unwrap_or(stat.mode);
        }
        if to.content.is_some() || edit.retimed {
            self.set_times(id, to.atime, Some(to.mtime));
        }
    }

    fn remove_tree(&mut self, id: EntryId) -> std::io::Result<()> {
        let mut rest = vec![id];
        while let Some(id) = rest.pop() {
            if self.kind(id) == Kind::Folder {
                rest.extend(self.children(id)?.into_iter().map(|(_, child)| child));
            }
            self.detach(id);
        }
        Ok(())
    }

    /// Puts the detached entry at `to`, or with none, makes one there and returns it.
    fn put(
        &mut self,
        replay: &Replay,
        entry: Option<EntryId>,
        to: &Side,
    ) -> std::io::Result<Result<Option<EntryId>, Conflict>> {
        let (mut folder, mut path) = (ROOT, PathBuf::from("/"));
        let (above, name) =
            (to.path.parent().unwrap_or(Path::new("/")), to.path.file_name().unwrap_or_default());
        for name in above.iter().skip(1) {
            path.push(name);
            folder = match self.lookup(folder, name)? {
                Some(next) if self.kind(next) == Kind::Folder => next,
                Some(_) if !replay.force => return Ok(Err(Conflict::new(&path, Conflict::REPLACED))),
                None if replay.direction == Direction::Forward => {
                    return Ok(Err(Conflict::new(&path, Conflict::GONE)));
                }
                other => {
                    other.into_iter().for_each(|other| self.detach(other));
                    self.create(folder, name, Kind::Folder, None)
                }
            };
        }
        match self.lookup(folder, name)? {
            Some(there)
                if entry.is_none() && (self.kind(there), to.state.kind) == (Kind::Folder, Kind::Folder) =>
            {
                return Ok(Ok(None));
            }
            Some(there) if replay.force => self.remove_tree(there)?,
            Some(_) => return Ok(Err(Conflict::new(&to.path, Conflict::TAKEN))),
            None => {}
        }
        if let Some(id) = entry {
            self.attach(id, folder, name);
            return Ok(Ok(None));
        }
        if let Some(twin) = self.twin(folder, &to.state)? {
            return Ok(Ok(Some(self.link(twin, folder, name))));
        }
        let id = self.create(folder, name, to.state.kind, to.state.target.clone());
        let node = self.node_mut(id);
        (node.stat.size, node.stat.mtime) = (to.state.size, to.state.mtime);
        (node.stat.mode, node.content) = (to.state.mode.unwrap_or_default(), to.state.content.clone());
        node.restored = Some(Arc::new(to.state.clone()));
        self.set_times(id, to.state.atime, None);
        Ok(Ok(Some(id)))
    }

    /// Another name of the file that `state` describes, if one still has the same content: the
    /// recorded one, or else one in the same folder.
    fn twin(&mut self, folder: EntryId, state: &State) -> std::io::Result<Option<EntryId>> {
        let found = match (&state.twin, state.identity, &self.entries[folder.0].origin) {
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
        Ok(match (found.filter(fits), &state.content) {
            (Some(id), Some(content)) if !self.holds(id, state.size, content)? => None,
            (found, _) => found,
        })
    }
}
