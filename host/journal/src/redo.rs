//! Redo, and what an undo must know of the redos that came before it.
//!
//! A forced redo writes over later work, which then lies in that redo's diff alone. So an undo of what it
//! brought back plays that diff, in place of the first one.

use std::collections::{BTreeMap, BTreeSet};

use crate::journal::Lock;
use crate::undo::{choose, nothing};
use crate::{Author, Change, ChangeKind, Diff, Error, Id, Journal, OnConflict, Outcome, Selection, Status};

/// The source that marks a forced redo.
const FORCED: &str = "redo --force";

/// Some edits of each of several entries, by index.
pub(crate) type Parts = BTreeMap<u64, BTreeSet<usize>>;

impl Change {
    /// Whether this is a redo that may have replaced later work. One with no files has not.
    pub fn is_forced_redo(&self) -> bool {
        self.kind == ChangeKind::Redo && self.author.source == FORCED && self.summary != Default::default()
    }
}

impl Journal {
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
            Ok((change.kind == ChangeKind::Undo && change.status != Status::Undone && is_wanted(&change))
                .then_some(change))
        })?;
        let undo = undo.ok_or_else(|| nothing("there is nothing to redo"))?;
        self.reverse_undo(undo, &Selection { only: Vec::new(), on_conflict }, &lock)
    }

    pub(crate) fn reverse_undo(
        &self,
        undo: Change,
        selection: &Selection,
        lock: &Lock,
    ) -> Result<Outcome, Error> {
        if undo.status == Status::Undone {
            return Err(nothing(format!("undo {} is already redone", undo.id)));
        } else if !selection.only.is_empty() {
            return Err(nothing(
                "an undo is redone as a whole: redo it, then undo the part that you do not want",
            ));
        }
        let source = if selection.on_conflict == OnConflict::Force { FORCED } else { "" };
        self.replay(&[undo], ChangeKind::Redo, Author { run: None, source: source.into() }, selection, lock)
    }

    /// The forced redos that brought back any of `changes`, and have not been undone themselves.
    pub fn forced_redos(&self, changes: impl IntoIterator<Item = u64>) -> Result<Vec<Change>, Error> {
        let sql = "SELECT changes.id FROM links AS undo JOIN links AS redo ON redo.target = undo.change \
                   JOIN changes ON changes.id = redo.change \
                   WHERE undo.target = ? AND changes.kind = 'redo' AND changes.source = ?";
        let mut ids = BTreeSet::new();
        for id in changes {
            ids.extend(self.ids(sql, (id as i64, FORCED))?);
        }
        let mut redos = ids.into_iter().map(|id| self.change(id)).collect::<Result<Vec<_>, _>>()?;
        redos.retain(|redo| redo.is_forced_redo() && redo.status != Status::Undone);
        Ok(redos)
    }

    /// Whether `redo` can be played in place of `changes`: it brought back nothing else, and nothing that
    /// has been undone without it.
    pub(crate) fn stands_for(&self, redo: &Change, changes: &[Change]) -> Result<bool, Error> {
        for (id, edits) in self.taken_at(redo.targets[0], &self.diff(redo.id)?, &redo.open)? {
            let is_among = changes.iter().any(|change| change.id == id && edits.is_subset(&change.open));
            if !is_among && self.change(id)?.kind == ChangeKind::Change {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The edits that `redo` brought back and that are still applied, but for those at its own `left` edits.
    pub(crate) fn brought_back(
        &self,
        redo: &Change,
        diff: &Diff,
        left: &BTreeSet<usize>,
    ) -> Result<Parts, Error> {
        let skipped_none = self.links(redo.id)?[0].1.len() == self.diff(redo.targets[0])?.edits.len();
        // All of it takes along what came and went within a run, and so has no path in the diff.
        let none = BTreeSet::new();
        let mut parts =
            self.taken_at(redo.targets[0], diff, if skipped_none { &none } else { &redo.open })?;
        let left = if left.is_empty() { Parts::new() } else { self.taken_at(redo.targets[0], diff, left)? };
        for (id, edits) in &mut parts {
            *edits = &(&*edits & &self.change(*id)?.open) - left.get(id).unwrap_or(&none);
        }
        parts.retain(|_, edits| !edits.is_empty());
        Ok(parts)
    }

    /// What stays undone of all that `undo` took, where redos skipped it. None if it was never redone.
    pub(crate) fn left_by_redos(&self, undo: u64) -> Result<Option<Parts>, Error> {
        let undo = self.change(undo)?;
        if undo.status != Status::PartlyUndone {
            return Ok((undo.status == Status::Undone).then(Parts::new));
        }
        let diff = self.diff(undo.id)?;
        let redone = (0..diff.edits.len()).filter(|index| !undo.is_open(*index)).collect();
        let mut left = self.taken_at(undo.id, &diff, &undo.open)?;
        for (id, edits) in self.taken_at(undo.id, &diff, &redone)? {
            left.entry(id).and_modify(|left| *left = &*left - &edits);
        }
        left.retain(|_, edits| !edits.is_empty());
        Ok(Some(left))
    }

    /// What `undo` took at the paths of these `edits` of `diff`, or with none, at all.
    fn taken_at(&self, undo: u64, diff: &Diff, edits: &BTreeSet<usize>) -> Result<Parts, Error> {
        let sides = edits.iter().flat_map(|index| diff.edits[*index].sides());
        let (mut only, mut parts) = (sides.map(|side| side.path.clone()).collect(), Parts::new());
        for (id, taken) in self.links(undo)?.into_iter().rev() {
            let edits = choose(&self.diff(id)?, &taken, &mut only);
            parts.extend((!edits.is_empty()).then_some((id, edits)));
        }
        Ok(parts)
    }
}
