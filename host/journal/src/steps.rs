//! The model under undo and redo.
//!
//! Each edit of a change is a *part*, which is either applied or undone. A *step* takes some parts of one change
//! from one of those states to the other, and records what it really did to the disk. Every undo and every redo
//! reverses earlier steps, so whatever a step replaced, with force or by a merge, comes back with its reversal.

use std::collections::{BTreeMap, BTreeSet};

use rusqlite::Connection;

use crate::{ChangeKind, Diff, Edit, Error, Side};

/// Which way a part goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Undo,
    /// From `before` to `after`, which is also the way of an approval.
    Redo,
}

impl Direction {
    /// The side that should be on the disk, and the one that takes its place.
    pub(crate) fn sides(self, edit: &Edit) -> (Option<&Side>, Option<&Side>) {
        self.orient(edit.before.as_ref(), edit.after.as_ref())
    }

    /// Turns before and after into from and to, and back.
    pub(crate) fn orient<T>(self, one: T, other: T) -> (T, T) {
        if self == Self::Redo { (one, other) } else { (other, one) }
    }

    pub(crate) fn kind(self) -> ChangeKind {
        if self == Self::Redo { ChangeKind::Redo } else { ChangeKind::Undo }
    }
}

/// By part, the edits that stand in for the change's own. They have its paths, and face the way that it does.
pub(crate) type Instead = BTreeMap<usize, Vec<Edit>>;

#[derive(Clone, Default)]
pub(crate) struct Step {
    pub change: u64,
    pub parts: BTreeSet<usize>,
    /// What it played.
    pub did: Instead,
    /// What an undo of the change is to play. A redo that replaces later work sets this, and other steps pass it on.
    pub means: Instead,
}

/// A step in the journal.
pub(crate) struct Recorded {
    pub id: u64,
    pub entry: u64,
    pub direction: Direction,
    pub step: Step,
}

/// The edits that stand for this part of `diff`.
pub(crate) fn edits_of<'a>(diff: &'a Diff, instead: &'a Instead, part: usize) -> &'a [Edit] {
    instead.get(&part).map_or(&diff.edits[part..=part], Vec::as_slice)
}

impl Step {
    /// The step that reverses `earlier` for these parts, as far as can be said before it is played.
    pub fn reversing(earlier: &Self, parts: BTreeSet<usize>, plays: &Instead) -> Self {
        let of_parts = |instead: &Instead| {
            let wanted = instead.iter().filter(|(part, _)| parts.contains(part));
            wanted.map(|(part, edits)| (*part, edits.clone())).collect()
        };
        Self { change: earlier.change, did: of_parts(plays), means: of_parts(&earlier.means), parts }
    }

    /// Takes on other parts of the same change.
    pub fn absorb(&mut self, mut other: Self) {
        self.parts.append(&mut other.parts);
        self.did.append(&mut other.did);
        self.means.append(&mut other.means);
    }

    pub fn retain(&mut self, is_kept: impl Fn(usize) -> bool) {
        self.parts.retain(|part| is_kept(*part));
        self.did.retain(|part, _| is_kept(*part));
        self.means.retain(|part, _| is_kept(*part));
    }

    pub fn edits(&self) -> impl Iterator<Item = &Edit> {
        self.did.values().chain(self.means.values()).flatten()
    }

    pub fn insert(&self, db: &Connection, entry: u64) -> Result<(), Error> {
        let row = (
            entry as i64,
            self.change as i64,
            serde_json::to_string(&self.parts)?,
            serde_json::to_string(&self.did)?,
            serde_json::to_string(&self.means)?,
        );
        db.prepare_cached("INSERT INTO steps VALUES (NULL, ?, ?, ?, ?, ?)")?.execute(row)?;
        Ok(())
    }
}

/// The steps that were taken on the change `id`, or by the undo or redo `id`, oldest first.
pub(crate) fn steps_of(db: &Connection, id: u64) -> Result<Vec<Recorded>, Error> {
    let sql = "SELECT steps.id, entry, kind = 'undo', change, parts, did, means FROM steps \
               JOIN changes ON changes.id = entry WHERE change = ?1 OR entry = ?1 ORDER BY steps.id";
    let mut query = db.prepare_cached(sql)?;
    let mut steps = Vec::new();
    for row in
        query.query_map([id as i64], |row| <(i64, i64, bool, i64, String, String, String)>::try_from(row))?
    {
        let (id, entry, is_undo, change, parts, did, means) = row?;
        let step = Step {
            change: change as u64,
            parts: serde_json::from_str(&parts)?,
            did: serde_json::from_str(&did)?,
            means: serde_json::from_str(&means)?,
        };
        let direction = if is_undo { Direction::Undo } else { Direction::Redo };
        steps.push(Recorded { id: id as u64, entry: entry as u64, direction, step });
    }
    Ok(steps)
}

/// For each of a change's `count` parts, the place in its `steps` of the latest that took it.
pub(crate) fn latest_steps(steps: &[Recorded], count: usize) -> Vec<Option<usize>> {
    let mut latest = vec![None; count];
    for (at, recorded) in steps.iter().enumerate() {
        for part in recorded.step.parts.range(..count) {
            latest[*part] = Some(at);
        }
    }
    latest
}
