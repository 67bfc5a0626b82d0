//! From format 2 to 3: works out the steps of each undo and redo.
//!
//! Format 2 has one diff for all that such an entry did. An undo links to the parts that it took, and a redo to
//! edits of the undo's diff. What force replaced is in that diff alone, and is given here to the part at its path.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;

use belay_storage::DatabaseError;
use rusqlite::Connection;

use crate::select::{PartsByPath, at_paths};
use crate::steps::{Step, edits_of, latest_steps, steps_of};
use crate::{Diff, Direction, Edit, Error, Side};

struct Link {
    target: u64,
    /// Whether the target is a change. Otherwise it is an undo, or a forced redo.
    is_change: bool,
    edits: BTreeSet<usize>,
}

fn diff(db: &Connection, id: u64) -> Result<Diff, Error> {
    let json: String =
        db.query_row("SELECT json FROM diffs WHERE change = ?", [id as i64], |row| row.get(0))?;
    Ok(serde_json::from_str(&json)?)
}

/// Newest target first.
fn links(db: &Connection, entry: u64) -> Result<Vec<Link>, Error> {
    let sql = "SELECT target, kind = 'change', links.edits FROM links JOIN changes ON changes.id = target \
               WHERE change = ? ORDER BY target DESC";
    let mut query = db.prepare_cached(sql)?;
    let mut links = Vec::new();
    for row in query.query_map([entry as i64], |row| <(i64, bool, String)>::try_from(row))? {
        let (target, is_change, edits) = row?;
        links.push(Link { target: target as u64, is_change, edits: serde_json::from_str(&edits)? });
    }
    Ok(links)
}

pub(crate) fn to_steps(db: &Connection) -> Result<(), DatabaseError> {
    db.execute_batch(include_str!("schema/3.sql"))?;
    let mut query =
        db.prepare("SELECT id, kind = 'undo' FROM changes WHERE kind IN ('undo', 'redo') ORDER BY id")?;
    // By undo, the edits of its diff that redos have taken.
    let mut redone = HashMap::new();
    for row in query.query_map([], |row| <(i64, bool)>::try_from(row))? {
        let (entry, is_undo) = row?;
        // One record that cannot be read must not lock the user out of all the others.
        if let Err(Error::Database(DatabaseError::Sql(error))) =
            convert(db, entry as u64, is_undo, &mut redone)
        {
            return Err(error.into());
        }
    }
    Ok(())
}

fn convert(
    db: &Connection,
    entry: u64,
    is_undo: bool,
    redone: &mut HashMap<u64, BTreeSet<usize>>,
) -> Result<(), Error> {
    let links = links(db, entry)?;
    let mut steps = match links.first() {
        Some(link) if !is_undo => steps_of_redo(db, link, redone.entry(link.target).or_default())?,
        _ => steps_of_undo(db, &links)?,
    };
    let direction = if is_undo { Direction::Undo } else { Direction::Redo };
    let whole = diff(db, entry)?;
    let sides = steps
        .iter()
        .flat_map(|(step, diff)| step.parts.iter().flat_map(|part| edits_of(diff, &step.did, *part)));
    let expected: HashSet<_> = sides
        .filter_map(|edit| direction.sides(edit).0)
        .map(|side| (side.path.clone(), side.state.hash()))
        .collect();
    let index = |(step, diff): &(Step, Diff)| {
        let sides = |part: usize| edits_of(diff, &step.did, part).iter().flat_map(Edit::sides);
        PartsByPath::new(
            step.parts.iter().flat_map(|part| sides(*part).map(|side| (*part, side.path.clone()))),
        )
    };
    let indexes: Vec<_> = steps.iter().map(index).collect();
    for edit in &whole.edits {
        let replaced = edit.before.as_ref().filter(|_| edit.after.is_none() || edit.rewrites());
        if let Some(side) =
            replaced.filter(|side| !expected.contains(&(side.path.clone(), side.state.hash())))
        {
            assign(&mut steps, &indexes, side, direction);
        }
    }
    steps.iter().try_for_each(|(step, _)| step.insert(db, entry))
}

/// In the order of playing, each with its change's diff.
fn steps_of_undo(db: &Connection, links: &[Link]) -> Result<Vec<(Step, Diff)>, Error> {
    let has_played_a_redo = links.iter().any(|link| !link.is_change);
    let mut steps = Vec::new();
    for link in links.iter().filter(|link| link.is_change) {
        let diff = diff(db, link.target)?;
        let earlier = steps_of(db, link.target)?;
        let latest = latest_steps(&earlier, diff.edits.len());
        let means = link
            .edits
            .iter()
            .filter_map(|part| Some((*part, earlier[(*latest.get(*part)?)?].step.means.get(part)?.clone())));
        let means: BTreeMap<_, _> = means.collect();
        let did = if has_played_a_redo { means.clone() } else { BTreeMap::new() };
        let parts = link.edits.range(..diff.edits.len()).copied().collect();
        steps.push((Step { change: link.target, parts, did, means }, diff));
    }
    Ok(steps)
}

/// As [`steps_of_undo`]. `redone` has the edits of the undo that earlier redos took.
fn steps_of_redo(
    db: &Connection,
    link: &Link,
    redone: &mut BTreeSet<usize>,
) -> Result<Vec<(Step, Diff)>, Error> {
    redone.extend(&link.edits);
    let undone = diff(db, link.target)?;
    let paths = |is_redone: bool| -> HashSet<PathBuf> {
        let edits = undone.edits.iter().enumerate().filter(|(at, _)| redone.contains(at) == is_redone);
        edits.flat_map(|(_, edit)| edit.sides()).map(|side| side.path.clone()).collect()
    };
    let [mut skipped, mut taken] = [false, true].map(paths);
    let mut steps = Vec::new();
    for undo in steps_of(db, link.target)? {
        let diff = diff(db, undo.step.change)?;
        let stays =
            &at_paths(&diff, &undo.step.parts, &mut skipped) - &at_paths(&diff, &undo.step.parts, &mut taken);
        let earlier = steps_of(db, undo.step.change)?;
        let latest = latest_steps(&earlier, diff.edits.len());
        let is_undone =
            |part: &usize| latest[*part].is_some_and(|at| earlier[at].direction == Direction::Undo);
        let parts: BTreeSet<_> = undo.step.parts.difference(&stays).copied().filter(is_undone).collect();
        if !parts.is_empty() {
            steps.push((Step::reversing(&undo.step, parts, &undo.step.did), diff));
        }
    }
    steps.reverse();
    Ok(steps)
}

/// Has a step say that it replaced `side`: the first that writes to that file, or else the first that takes its name.
fn assign(steps: &mut [(Step, Diff)], indexes: &[PartsByPath], side: &Side, direction: Direction) {
    let mut side = side.clone();
    for ((step, diff), index) in steps.iter_mut().zip(indexes) {
        let mut moved_to = None;
        let near: BTreeSet<_> = index.above(&side.path).chain(index.under(&side.path)).collect();
        for part in near {
            let mut edits = edits_of(diff, &step.did, part).to_vec();
            let own = edits
                .iter()
                .position(|edit| direction.sides(edit).0.is_some_and(|from| from.path == side.path));
            let is_in_the_way = |edit: &Edit| match direction.sides(edit) {
                (from, Some(to)) => {
                    (from.is_none() || edit.moved) && side.path.starts_with(&to.path)
                        || to.path.starts_with(&side.path)
                }
                (from, None) => {
                    from.is_some_and(|from| side.path.starts_with(&from.path) && from.state.content.is_some())
                }
            };
            let (from, to) = own.map_or((None, None), |at| direction.sides(&edits[at]));
            let (before, after) = match (from, to) {
                (Some(from), _) if from.state.hash().is_some() && from.state.hash() == side.state.hash() => {
                    return;
                }
                (Some(from), Some(to)) if from.state.content.is_none() => {
                    moved_to = Some(to.path.clone());
                    continue;
                }
                (Some(_), to) if side.state.content.is_some() || to.is_none() => {
                    direction.orient(Some(side), to.cloned())
                }
                _ if edits.iter().any(is_in_the_way) => direction.orient(Some(side), None),
                _ => continue,
            };
            match own.filter(|_| before.is_some() && after.is_some() || to.is_none()) {
                Some(at) => edits[at] = Edit { before, after, ..edits[at].clone() },
                None => edits.push(Edit::between(before, after)),
            }
            if direction == Direction::Redo {
                step.means.insert(part, edits.clone());
            }
            step.did.insert(part, edits);
            return;
        }
        side.path = moved_to.unwrap_or(side.path);
    }
}
