//! Undo and redo: recorded changes replayed backwards, as one new change.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use crate::history::Entry;
use crate::journal::Lock;
use crate::stage::{Direction, Replay};
use crate::{Author, Change, ChangeKind, Conflict, Diff, Edit, Error, Id, Journal, Kind, Side, Status};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum OnConflict {
    /// Write nothing.
    #[default]
    Stop,
    /// Leave out the edits in conflict.
    Skip,
    /// Save the newer content in the store, then replace it.
    Force,
}

/// Which part of a change to act on.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Real paths of files or folders. None means all of it.
    pub only: Vec<PathBuf>,
    pub on_conflict: OnConflict,
}

/// What an undo, redo or approval did.
#[derive(Debug)]
pub struct Outcome {
    pub change: Change,
    pub diff: Diff,
    pub skipped: Vec<Conflict>,
    /// Folders that would have been removed, had they been empty.
    pub kept: Vec<PathBuf>,
}

impl Journal {
    /// Reverses `id`, by default the latest run or lone call that is still applied.
    pub fn undo(&self, id: Option<Id>, selection: &Selection) -> Result<Outcome, Error> {
        let lock = self.lock()?;
        let id = match id {
            Some(id) => id,
            None => self.latest_to_undo()?,
        };
        let mut changes = self.changes(id)?;
        match changes.first().map(|change| (change.kind, change.targets.clone())) {
            Some((ChangeKind::Undo, _)) => return self.reverse_undo(changes.remove(0), selection, &lock),
            // Only the redo's own diff holds the later work that it replaced.
            Some((ChangeKind::Redo, _)) if self.replaced_work(&changes[0])? => {
                if changes[0].status == Status::Undone {
                    return Err(nothing(format!("{id} is already undone")));
                }
                return self.replay(&changes, ChangeKind::Undo, Author::default(), selection, &lock);
            }
            Some((ChangeKind::Redo, undo)) => {
                changes = self
                    .change(undo[0])?
                    .targets
                    .into_iter()
                    .map(|id| self.change(id))
                    .collect::<Result<_, _>>()?;
            }
            _ => {}
        }
        if changes.iter().all(|change| change.kind != ChangeKind::Change) {
            return Err(nothing(match changes.iter().any(|change| change.kind == ChangeKind::Send) {
                true => format!("{id} changed no files, and what it sent or ran cannot be undone"),
                false => format!("{id} applied nothing, so there is nothing to undo"),
            }));
        }
        changes.retain(|change| change.kind == ChangeKind::Change && change.status != Status::Undone);
        if changes.is_empty() {
            return Err(nothing(format!("{id} is already undone")));
        }
        changes.reverse();
        self.replay(&changes, ChangeKind::Undo, Author::default(), selection, &lock)
    }

    /// Whether `entry` is a redo that wrote over something which none of the changes that it brought back had met.
    pub fn replaced_work(&self, entry: &Change) -> Result<bool, Error> {
        if entry.kind != ChangeKind::Redo {
            return Ok(false);
        }
        let met = |id| -> Result<HashSet<_>, Error> {
            let written = self.diff(id)?.edits.into_iter().filter(|edit| !edit.moved || edit.rewrites());
            let sides = written.filter_map(|edit| edit.before);
            Ok(sides
                .map(|Side { path, state }| (path, state.content.and_then(|it| it.hash()), state.target))
                .collect())
        };
        let mut own = met(entry.id)?;
        for id in self.change(entry.targets[0])?.targets {
            if self.change(id)?.kind == ChangeKind::Change {
                own = &own - &met(id)?;
            }
        }
        Ok(!own.is_empty())
    }

    /// The edits of earlier entries that `redo` brought back, as far as its own `chosen` edits reach.
    fn brought_back(
        &self,
        redo: &Change,
        diff: &Diff,
        chosen: &BTreeSet<usize>,
    ) -> Result<Vec<(u64, BTreeSet<usize>)>, Error> {
        let part =
            chosen.iter().filter(|_| *chosen != redo.open).flat_map(|index| diff.edits[*index].sides());
        let (mut only, mut links) = (part.map(|side| side.path.clone()).collect(), Vec::new());
        for (id, edits) in self.links(redo.targets[0])?.into_iter().rev() {
            let edits = choose(&self.diff(id)?, &(&edits & &self.change(id)?.open), &mut only);
            links.extend((!edits.is_empty()).then_some((id, edits)));
        }
        Ok(links)
    }

    /// Whoever has just sent something means that, so an older change is not undone in its place.
    fn latest_to_undo(&self) -> Result<Id, Error> {
        let standing = self.newest(|change| self.in_effect_through(&change))?;
        let is_done = |change: &Change| {
            matches!(change.status, Status::Applied | Status::Undone | Status::PartlyUndone)
        };
        let newest = self.newest(|change| {
            Ok((change.kind != ChangeKind::Rejection && is_done(&change)).then_some(change))
        })?;
        if let Some(redo) = &newest
            && self.replaced_work(redo)?
        {
            return Ok(Id::Change(redo.id));
        }
        match (newest.filter(|change| change.kind == ChangeKind::Send), standing) {
            (Some(send), Some(id)) if send.whole() != id => Err(nothing(format!(
                "the latest step was a send or a command, which cannot be undone; before it came {id}, which you can name"
            ))),
            (_, Some(id)) => Ok(id),
            (Some(send), None) => Ok(send.whole()),
            (None, None) => Err(nothing("there is nothing to undo")),
        }
    }

    /// Reverses the latest undo, or the latest one of `id`.
    pub fn redo(&self, id: Option<Id>, on_conflict: OnConflict) -> Result<Outcome, Error> {
        let lock = self.lock()?;
        let wanted: Option<Vec<_>> = id.map(|id| self.changes(id)).transpose()?;
        let is_wanted = |undo: &Change| {
            wanted
                .as_ref()
                .is_none_or(|all| all.iter().any(|one| one.id == undo.id || undo.targets.contains(&one.id)))
        };
        let undo = self.newest(|change| {
            Ok((change.kind == ChangeKind::Undo && change.status == Status::Applied && is_wanted(&change))
                .then_some(change))
        })?;
        let undo = undo.ok_or_else(|| nothing("there is nothing to redo"))?;
        self.reverse_undo(undo, &Selection { only: Vec::new(), on_conflict }, &lock)
    }

    fn reverse_undo(&self, undo: Change, selection: &Selection, lock: &Lock) -> Result<Outcome, Error> {
        if undo.status != Status::Applied {
            return Err(nothing(format!("undo {} is already redone", undo.id)));
        } else if !selection.only.is_empty() {
            return Err(nothing(
                "an undo is redone as a whole: redo it, then undo the part that you do not want",
            ));
        }
        self.replay(&[undo], ChangeKind::Redo, Author::default(), selection, lock)
    }

    /// Plays the open edits of `changes`, in order, onto one stage, and commits it as `kind`.
    pub(crate) fn replay(
        &self,
        changes: &[Change],
        kind: ChangeKind,
        author: Author,
        selection: &Selection,
        lock: &Lock,
    ) -> Result<Outcome, Error> {
        let direction = if kind == ChangeKind::Change { Direction::Forward } else { Direction::Backward };
        let mut stage = self.stage()?;
        let mut only: HashSet<PathBuf> = selection.only.iter().cloned().collect();
        let (mut links, mut skipped, mut kept) = (Vec::new(), Vec::new(), Vec::new());
        let mut held = Held::default();
        for change in changes {
            let mut diff = self.diff(change.id)?;
            if direction == Direction::Backward {
                self.accept_refreshed_indexes(&mut diff, &mut stage);
            }
            let wanted = choose(&diff, &change.open, &mut only);
            let mut chosen = wanted.clone();
            // What a later change must leave as it is, an earlier one must leave too.
            chosen.retain(|index| !held.meets(&diff.edits[*index]));
            let replay = Replay { diff: &diff, direction, force: selection.on_conflict == OnConflict::Force };
            let played = stage.replay(&replay, &mut chosen)?;
            held.add(wanted.difference(&chosen).map(|index| &diff.edits[*index]));
            skipped.extend(played.conflicts.into_iter().map(|(_, conflict)| conflict));
            // A folder that holds skipped or unchosen edits is left for the undo that takes those.
            if chosen.len() < change.open.len() {
                chosen.retain(|index| !played.kept.contains(&diff.edits[*index].subject().path));
            }
            kept.extend(played.kept);
            if change.kind == ChangeKind::Redo && !chosen.is_empty() {
                links.extend(self.brought_back(change, &diff, &chosen)?);
            }
            if kind == ChangeKind::Redo && (!chosen.is_empty() || skipped.is_empty()) {
                links.push((change.id, change.open.clone()));
            } else if !chosen.is_empty() {
                links.push((change.id, chosen));
            }
        }
        skipped.sort();
        skipped.dedup_by(|a, b| a.path == b.path);
        if !skipped.is_empty() && (selection.on_conflict == OnConflict::Stop || links.is_empty()) {
            return Err(Error::Conflict(skipped));
        } else if links.is_empty() {
            return Err(Error::NoSuchChange(
                "no part of that change lies at the path given with --only".into(),
            ));
        }

        let mut diff = stage.diff()?;
        drop(stage);
        let expired = self.expired()?;
        match self.commit_as(&Entry { kind, author, links }, &mut diff, lock) {
            Ok(change) => Ok(Outcome { change, diff, skipped, kept }),
            Err(Error::Damaged(path)) => Err(match changes.iter().find(|change| change.id <= expired) {
                Some(change) if direction == Direction::Backward => Error::Expired(change.id),
                _ => Error::Damaged(path),
            }),
            Err(error) => Err(error),
        }
    }
}

/// The paths of edits that were left out, and the folders above them.
#[derive(Default)]
struct Held {
    paths: HashSet<PathBuf>,
    above: HashSet<PathBuf>,
}

impl Held {
    fn add<'a>(&mut self, edits: impl Iterator<Item = &'a Edit>) {
        for side in edits.flat_map(Edit::sides) {
            self.above.extend(side.path.ancestors().skip(1).map(PathBuf::from));
            self.paths.insert(side.path.clone());
        }
    }

    fn meets(&self, edit: &Edit) -> bool {
        edit.sides().any(|side| {
            side.path.ancestors().any(|path| self.paths.contains(path))
                || edit.moved && self.above.contains(&side.path)
        })
    }
}

fn nothing(message: impl Into<String>) -> Error {
    Error::NothingToDo(message.into())
}

impl Change {
    /// The edits of its `diff`, by index, that a selection of these paths would take.
    pub fn part_at(&self, diff: &Diff, only: &[PathBuf]) -> BTreeSet<usize> {
        choose(diff, &self.open, &mut only.iter().cloned().collect())
    }
}

/// The `open` edits at or under a path in `only`, with those that they cannot do without.
///
/// Both ends of each chosen move join `only`, so that a file is followed through a run.
fn choose(diff: &Diff, open: &BTreeSet<usize>, only: &mut HashSet<PathBuf>) -> BTreeSet<usize> {
    if only.is_empty() {
        return open.clone();
    }
    let paths = |index: &usize| diff.edits[*index].sides().map(|side| &side.path);
    let mut chosen = BTreeSet::new();
    loop {
        let under_only =
            |index: &usize| paths(index).any(|path| path.ancestors().any(|above| only.contains(above)));
        let more: Vec<_> = open.difference(&chosen).copied().filter(under_only).collect();
        if more.is_empty() {
            break;
        }
        only.extend(more.iter().flat_map(paths).cloned());
        chosen.extend(more);
    }
    let above: HashSet<_> = chosen.iter().flat_map(paths).flat_map(|path| path.ancestors()).collect();
    let makes_or_removes_their_folder = |index: &&usize| {
        let edit = &diff.edits[**index];
        edit.sides().count() == 1
            && edit.subject().state.kind == Kind::Folder
            && above.contains(&*edit.subject().path)
    };
    let folders: Vec<_> = open.iter().filter(makes_or_removes_their_folder).copied().collect();
    chosen.extend(folders);
    chosen
}
