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
    /// One that found nothing left to do has replaced nothing.
    pub(crate) fn is_forced_redo(&self) -> bool {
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
        for (id, edits) in self.redone_at(redo, &self.diff(redo.id)?, &redo.open)? {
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
        let mut parts = self.redone_at(redo, diff, if skipped_none { &none } else { &redo.open })?;
        let left = if left.is_empty() { Parts::new() } else { self.redone_at(redo, diff, left)? };
        for (id, edits) in &mut parts {
            *edits = &(&*edits & &self.change(*id)?.open) - left.get(id).unwrap_or(&none);
        }
        parts.retain(|_, edits| !edits.is_empty());
        Ok(parts)
    }

    /// What the undo that `redo` reversed had taken, at the paths of these `edits` of the redo, or with none, at all.
    fn redone_at(&self, redo: &Change, diff: &Diff, edits: &BTreeSet<usize>) -> Result<Parts, Error> {
        let sides = edits.iter().flat_map(|index| diff.edits[*index].sides());
        let (mut only, mut parts) = (sides.map(|side| side.path.clone()).collect(), Parts::new());
        for (id, taken) in self.links(redo.targets[0])?.into_iter().rev() {
            let edits = choose(&self.diff(id)?, &taken, &mut only);
            parts.extend((!edits.is_empty()).then_some((id, edits)));
        }
        Ok(parts)
    }
}
