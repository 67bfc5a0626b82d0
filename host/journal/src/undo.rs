//! Undo: recorded changes replayed backwards, as one new change.

use std::collections::{BTreeSet, HashSet};
use std::path::PathBuf;

use crate::history::Entry;
use crate::journal::Lock;
use crate::redo::Parts;
use crate::stage::{Direction, Replay};
use crate::{Author, Change, ChangeKind, Conflict, Diff, Edit, Error, Id, Journal, Kind, Status};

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
        match changes.first() {
            Some(undo) if undo.kind == ChangeKind::Undo => {
                return self.reverse_undo(changes.remove(0), selection, &lock);
            }
            Some(redo) if redo.is_forced_redo() => changes.retain(|redo| redo.status != Status::Undone),
            Some(redo) if redo.kind == ChangeKind::Redo => {
                let parts = self.brought_back(redo, &self.diff(redo.id)?, &BTreeSet::new())?.into_iter();
                let parts = parts.map(|(id, open)| Ok(Change { open, ..self.change(id)? }));
                changes = self.to_play(parts.collect::<Result<_, Error>>()?)?;
            }
            _ if changes.iter().all(|change| change.kind != ChangeKind::Change) => {
                return Err(nothing(match changes.iter().any(|change| change.kind == ChangeKind::Send) {
                    true => format!("{id} changed no files, and what it sent or ran cannot be undone"),
                    false => format!("{id} applied nothing, so there is nothing to undo"),
                }));
            }
            _ => changes = self.to_play(changes)?,
        }
        if changes.is_empty() {
            return Err(nothing(format!("{id} is already undone")));
        }
        self.replay(&changes, ChangeKind::Undo, Author::default(), selection, &lock)
    }

    /// Those of `entries` that are applied changes, with the forced redos that stand for them, newest first.
    fn to_play(&self, mut entries: Vec<Change>) -> Result<Vec<Change>, Error> {
        entries.retain(|change| change.kind == ChangeKind::Change && change.status != Status::Undone);
        for redo in self.forced_redos(entries.iter().map(|change| change.id))? {
            if self.stands_for(&redo, &entries)? {
                entries.push(redo);
            }
        }
        entries.sort_by_key(|entry| std::cmp::Reverse(entry.id));
        Ok(entries)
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
        match (newest.filter(|change| change.kind == ChangeKind::Send), standing) {
            (Some(send), Some(id)) if send.whole() != id => Err(nothing(format!(
                "the latest step was a send or a command, which cannot be undone; before it came {id}, which you can name"
            ))),
            (_, Some(id)) => Ok(id),
            (Some(send), None) => Ok(send.whole()),
            (None, None) => Err(nothing("there is nothing to undo")),
        }
    }

    /// The edits of `change` that are in [`crate::Options::records`], if its call sent anything.
    fn records_of_sends(&self, change: &Change, diff: &Diff) -> Result<Vec<usize>, Error> {
        let Some(folder) = &self.options.records else { return Ok(Vec::new()) };
        let is_record = |index: &usize| diff.edits[*index].subject().path.starts_with(folder);
        let records: Vec<_> = (0..diff.edits.len()).filter(is_record).collect();
        Ok(if records.is_empty() || !self.came_with_send(change)? { Vec::new() } else { records })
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
        let (mut links, mut skipped, mut kept) = (Parts::new(), Vec::new(), Vec::new());
        let (mut held, mut stood_for) = (Held::default(), Parts::new());
        for change in changes {
            let mut diff = self.diff(change.id)?;
            if direction == Direction::Backward {
                self.accept_refreshed_indexes(&mut diff, &mut stage);
            }
            let open =
                stood_for.get(&change.id).map_or_else(|| change.open.clone(), |edits| &change.open - edits);
            let mut wanted = choose(&diff, &open, &mut only);
            if kind == ChangeKind::Undo {
                for record in self.records_of_sends(change, &diff)? {
                    if wanted.remove(&record) {
                        links.entry(change.id).or_default().insert(record);
                    }
                }
            }
            let mut chosen = wanted.clone();
            // What a later change must leave as it is, an earlier one must leave too.
            chosen.retain(|index| !held.meets(&diff.edits[*index]));
            let replay = Replay { diff: &diff, direction, force: selection.on_conflict == OnConflict::Force };
            let played = stage.replay(&replay, &mut chosen)?;
            held.add(wanted.difference(&chosen).map(|index| &diff.edits[*index]));
            skipped.extend(played.conflicts.into_iter().map(|(_, conflict)| conflict));
            // A folder that holds skipped or unchosen edits is left for the undo that takes those.
            if chosen.len() < open.len() {
                chosen.retain(|index| !played.kept.contains(&diff.edits[*index].subject().path));
            }
            kept.extend(played.kept);
            if !chosen.is_empty() || kind == ChangeKind::Redo && skipped.is_empty() {
                links.entry(change.id).or_default().extend(chosen);
            }
            // What a redo brought back is not played again, and is undone when no part of the redo holds it.
            if change.kind == ChangeKind::Redo {
                join(&mut stood_for, self.brought_back(change, &diff, &BTreeSet::new())?);
                if let Some(left) = links.get(&change.id).map(|taken| &change.open - taken) {
                    join(&mut links, self.brought_back(change, &diff, &left)?);
                }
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
        match self.commit_as(&Entry { kind, author, links: links.into_iter().collect() }, &mut diff, lock) {
            Ok(change) => Ok(Outcome { change, diff, skipped, kept }),
            Err(Error::Damaged(path)) => Err(match changes.iter().find(|change| change.id <= expired) {
                Some(change) if direction == Direction::Backward => Error::Expired(change.id),
                _ => Error::Damaged(path),
            }),
            Err(error) => Err(error),
        }
    }
}

fn join(parts: &mut Parts, more: Parts) {
    for (id, edits) in more {
        parts.entry(id).or_default().extend(edits);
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

pub(crate) fn nothing(message: impl Into<String>) -> Error {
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
pub(crate) fn choose(diff: &Diff, open: &BTreeSet<usize>, only: &mut HashSet<PathBuf>) -> BTreeSet<usize> {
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
