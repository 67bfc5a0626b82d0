//! Undo and redo: choosing the [steps](crate::steps) to reverse, and reversing them as one new entry.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;

use crate::error::nothing;
use crate::history::Entry;
use crate::journal::Lock;
use crate::replay::{Replay, Replayed, Rules, Subject};
use crate::select::{at_paths, choose};
use crate::steps::{Recorded, Step, latest_steps, steps_of};
use crate::{
    Author, Change, ChangeKind, Conflict, Content, Diff, Direction, Error, Hash, Id, Journal, OnConflict,
    Outcome, Status,
};

/// What to do with a text file that was edited since, in other lines.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Merge {
    /// Count it as a conflict.
    #[default]
    No,
    /// Keep those edits.
    Yes,
    /// Keep them, if the result is still that of the [`Preview`] with this seal.
    AsShown(Hash),
}

/// Which part of a change to act on, and how.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// Real paths of files or folders. None means all of it.
    pub only: Vec<PathBuf>,
    pub merge: Merge,
    /// For what is not merged.
    pub on_conflict: OnConflict,
}

/// What an undo or a redo would do.
#[derive(Debug)]
pub struct Preview {
    /// The conflicts that it would skip.
    pub skipped: Vec<Conflict>,
    pub diff: Diff,
    pub merged: Vec<PathBuf>,
    pub seal: Hash,
}

/// A step that is wanted.
struct Wanted {
    /// When the step that it reverses was taken, as an entry and a place in it.
    reverses: (u64, u64),
    step: Step,
}

/// A change that has parts to take.
struct Candidate {
    subject: Subject,
    /// The steps of which each part is to reverse its latest.
    steps: Vec<Recorded>,
    /// Whether it plays just what that step did.
    is_exact: bool,
    open: BTreeSet<usize>,
}

/// A replay, with the entries that it reverses.
struct Planned {
    direction: Direction,
    targets: BTreeSet<u64>,
    replayed: Replayed,
}

impl Candidate {
    /// One step for those of the `parts` that each earlier step took.
    fn steps_for(&self, parts: BTreeSet<usize>) -> Vec<Wanted> {
        let Subject { change, diff, .. } = &self.subject;
        let latest = latest_steps(&self.steps, diff.edits.len());
        let mut by_step = BTreeMap::<_, Vec<_>>::new();
        for part in parts {
            by_step.entry(latest[part]).or_default().push(part);
        }
        let itself = Step { change: change.id, ..Step::default() };
        let wanted = |(at, parts): (Option<usize>, Vec<usize>)| {
            let (reverses, earlier) = match at.map(|at| &self.steps[at]) {
                Some(Recorded { id, entry, step, .. }) => ((*entry, *id), step),
                None => ((change.id, 0), &itself),
            };
            let plays = if self.is_exact { &earlier.did } else { &earlier.means };
            Wanted { reverses, step: Step::reversing(earlier, parts.into_iter().collect(), plays) }
        };
        by_step.into_iter().map(wanted).collect()
    }
}

impl Planned {
    fn seal(&self) -> Hash {
        let mut hasher = blake3::Hasher::new();
        for side in self.replayed.diff.edits.iter().filter_map(|edit| edit.after.as_ref()) {
            if let Some(Content::Memory(merged)) = &side.state.content {
                hasher.update(blake3::hash(side.path.as_os_str().as_encoded_bytes()).as_bytes());
                hasher.update(blake3::hash(merged).as_bytes());
            }
        }
        hasher.finalize()
    }
}

impl Journal {
    /// Takes back `id`, by default the latest run or lone call that is still applied.
    pub fn undo(&self, id: Option<Id>, selection: &Selection) -> Result<Outcome, Error> {
        self.reverse_steps(Direction::Undo, id, selection)
    }

    /// Applies again all that is undone of `id`, or by default, what the latest undo took.
    pub fn redo(&self, id: Option<Id>, selection: &Selection) -> Result<Outcome, Error> {
        self.reverse_steps(Direction::Redo, id, selection)
    }

    /// What an undo or a redo that names nothing would act on.
    pub fn next_to(&self, direction: Direction) -> Result<Id, Error> {
        match direction {
            Direction::Undo => self.latest_to_undo(),
            Direction::Redo => self.latest_to_redo(),
        }
    }

    /// Changes nothing.
    pub fn preview(
        &self,
        direction: Direction,
        id: Option<Id>,
        selection: &Selection,
    ) -> Result<Preview, Error> {
        let planned = self.plan(direction, id, selection, &self.lock()?)?;
        let seal = planned.seal();
        let Replayed { diff, merged, skipped, .. } = planned.replayed;
        Ok(Preview { skipped, diff, merged, seal })
    }

    fn reverse_steps(
        &self,
        direction: Direction,
        id: Option<Id>,
        selection: &Selection,
    ) -> Result<Outcome, Error> {
        let lock = self.lock()?;
        let planned = self.plan(direction, id, selection, &lock)?;
        if matches!(selection.merge, Merge::AsShown(seal) if seal != planned.seal())
            && !planned.replayed.merged.is_empty()
        {
            let changed = planned.replayed.merged.iter().map(|path| Conflict {
                can_merge: true,
                ..Conflict::new(path, "has changed since it was shown")
            });
            return Err(self.explained(Error::Conflict(changed.collect())));
        }
        let Planned { direction, targets, mut replayed, .. } = planned;
        let mut entry = Entry::new(direction.kind(), Author::default());
        entry.links = targets.into_iter().map(|target| (target, BTreeSet::new())).collect();
        entry.steps = std::mem::take(&mut replayed.steps);
        let oldest = entry.steps.iter().map(|step| step.change).min().unwrap_or_default();
        let edits =
            entry.steps.iter_mut().flat_map(|step| step.did.values_mut().chain(step.means.values_mut()));
        let unsaved = edits.flatten().filter(|edit| {
            edit.sides().any(|side| side.state.content.is_some() && side.state.hash().is_none())
        });
        let outcome =
            self.save_contents(unsaved, u64::MAX, &lock).and_then(|()| replayed.commit(self, entry, &lock));
        match outcome {
            Err(Error::Damaged(_)) if oldest <= self.expired()? => Err(Error::Expired(oldest)),
            outcome => outcome,
        }
    }

    fn plan(
        &self,
        direction: Direction,
        id: Option<Id>,
        selection: &Selection,
        lock: &Lock,
    ) -> Result<Planned, Error> {
        let id = id.map_or_else(|| self.next_to(direction), Ok)?;
        let mut entries = self.changes(id)?;
        // Naming an undo reverses it, with either command.
        let is_undo = entries.first().is_some_and(|first| first.kind == ChangeKind::Undo);
        let direction = if is_undo { Direction::Redo } else { direction };
        let named =
            entries.first().filter(|first| is_undo || first.kind == ChangeKind::Redo).map(|first| first.id);
        if let Some(named) = named {
            entries = self
                .changes_reversed_by(named)?
                .into_iter()
                .map(|id| self.change(id))
                .collect::<Result<_, _>>()?;
        } else if entries.iter().all(|entry| entry.kind != ChangeKind::Change) {
            return Err(nothing(match entries.iter().any(|entry| entry.kind == ChangeKind::Send) {
                true => format!("{id} changed no files, and what it sent or ran cannot be undone"),
                false if direction == Direction::Redo => {
                    format!("{id} applied nothing, so there is nothing to redo")
                }
                false => format!("{id} applied nothing, so there is nothing to undo"),
            }));
        }
        entries.retain(|entry| entry.kind == ChangeKind::Change);

        let mut only = self.with_other_names(&selection.only, &entries)?;
        let mut candidates = Vec::new();
        for change in entries {
            candidates.extend(self.candidate(change, direction, named)?);
        }
        if candidates.is_empty() {
            return Err(nothing(match (direction, named) {
                (Direction::Undo, _) => format!("{id} is already undone"),
                (Direction::Redo, Some(undo)) if is_undo => format!("undo {undo} is already redone"),
                (Direction::Redo, _) => format!("{id} is not undone, so there is nothing to redo"),
            }));
        }

        // A file is followed through all the names that it has in a run.
        let mut followed = 0;
        while only.len() > followed && candidates.len() > 1 {
            followed = only.len();
            for Candidate { subject, open, .. } in &candidates {
                at_paths(&subject.diff, open, &mut only);
            }
        }
        let mut subjects = BTreeMap::new();
        let mut wanted = Vec::new();
        for mut candidate in candidates {
            let chosen = choose(&candidate.subject.diff, &candidate.open, &mut only, direction);
            candidate.subject.is_partial |= chosen.len() < candidate.open.len();
            wanted.extend(candidate.steps_for(chosen));
            subjects.insert(candidate.subject.change.id, candidate.subject);
        }
        wanted.sort_by_key(|wanted| std::cmp::Reverse(wanted.reverses));

        let rules = Rules {
            is_approval: false,
            merges: selection.merge != Merge::No,
            on_conflict: selection.on_conflict,
        };
        let mut replay = Replay::new(self, direction, rules, lock)?;
        let mut targets = BTreeSet::new();
        for together in wanted.chunk_by_mut(|one, next| one.step.change == next.step.change) {
            let mut step = Step { change: together[0].step.change, ..Step::default() };
            for wanted in together.iter_mut() {
                step.absorb(std::mem::take(&mut wanted.step));
            }
            let Some(subject) = subjects.get_mut(&step.change) else { continue };
            self.spare_records_of_sends(&mut step, &subject.diff)?;
            if replay.play(subject, step)? {
                let target = |wanted: &Wanted| {
                    if direction == Direction::Undo { subject.change.id } else { wanted.reverses.0 }
                };
                targets.extend(together.iter().map(target));
            }
        }
        Ok(Planned { direction, targets, replayed: replay.finish()? })
    }

    /// The paths, and what they are called on the other side of a folder's move that was approved by itself.
    fn with_other_names(&self, paths: &[PathBuf], changes: &[Change]) -> Result<HashSet<PathBuf>, Error> {
        let mut all: HashSet<_> = paths.iter().cloned().collect();
        let proposals = changes.iter().flat_map(Change::proposals).filter(|_| !paths.is_empty());
        for proposal in proposals.collect::<BTreeSet<_>>() {
            let diff = self.diff(*proposal)?;
            let arrivals: HashSet<_> =
                diff.edits.iter().filter_map(|edit| Some(&edit.after.as_ref()?.path)).collect();
            // Where something else takes the folder's old name, a path under that name is another file's.
            for moved in
                self.folder_moves(*proposal)?.iter().filter(|moved| !arrivals.contains(&moved.before))
            {
                for [from, to] in [[&moved.before, &moved.after], [&moved.after, &moved.before]] {
                    all.extend(paths.iter().filter_map(|path| Some(to.join(path.strip_prefix(from).ok()?))));
                }
            }
        }
        Ok(all)
    }

    /// `None` if the change has no part to take this way. If an undo or a redo is `named`, only its parts count.
    fn candidate(
        &self,
        change: Change,
        direction: Direction,
        named: Option<u64>,
    ) -> Result<Option<Candidate>, Error> {
        let mut open =
            change.parts(if direction == Direction::Undo { Status::Applied } else { Status::Undone });
        let count = open.len();
        let mut steps = if count == 0 { Vec::new() } else { steps_of(self.db()?, change.id)? };
        // A redo that has put the user's own work back has not made that a part of the change.
        let mut is_exact = direction == Direction::Redo;
        if let Some(named) = named {
            let own: HashSet<_> =
                steps.iter().filter(|it| it.entry == named).flat_map(|it| &it.step.parts).collect();
            open.retain(|part| own.contains(part));
            if steps.iter().any(|it| it.entry == named && it.direction != direction) {
                steps.retain(|it| it.entry == named);
                is_exact = true;
            }
        }
        if open.is_empty() {
            return Ok(None);
        }
        let mut subject = Subject::load(self, change)?;
        subject.is_partial = open.len() < count;
        Ok(Some(Candidate { subject, steps, is_exact, open }))
    }

    /// Has the step do nothing in [`crate::Options::records`], if its change's call sent anything.
    fn spare_records_of_sends(&self, step: &mut Step, diff: &Diff) -> Result<(), Error> {
        let Some(folder) = &self.options.records else { return Ok(()) };
        let is_record = |part: &&usize| diff.edits[**part].subject().path.starts_with(folder);
        let records: Vec<_> = step.parts.iter().filter(is_record).map(|part| (*part, Vec::new())).collect();
        if !records.is_empty() && self.came_with_send(step.change)? {
            step.did.extend(records);
        }
        Ok(())
    }

    /// For each of the change's edits, whether it is in [`crate::Options::records`].
    fn edits_of_records(&self, change: &Change) -> Result<Vec<bool>, Error> {
        let Some(folder) = self.options.records.as_ref().filter(|_| change.kind == ChangeKind::Change) else {
            return Ok(Vec::new());
        };
        Ok(self.diff(change.id)?.edits.iter().map(|edit| edit.subject().path.starts_with(folder)).collect())
    }

    /// The user knows of no change that touched only records, so those are passed over, unless they may rest on the
    /// change before them.
    fn latest_standing(&self) -> Result<Option<Id>, Error> {
        let mut newest = None;
        for change in self.log()? {
            let change = change?;
            let Some(id) = self.in_effect_through(&change)? else { continue };
            let records = self.edits_of_records(&change)?;
            if !records.contains(&true) {
                return Ok(Some(id));
            }
            newest.get_or_insert(id);
            if records.contains(&false) || matches!(id, Id::Run(_)) {
                break;
            }
        }
        Ok(newest)
    }

    /// If the latest entry is a send, this refuses: undoing an older change would surprise the user.
    fn latest_to_undo(&self) -> Result<Id, Error> {
        let standing = self.latest_standing()?;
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

    fn latest_to_redo(&self) -> Result<Id, Error> {
        let is_standing = |entry: &Change| entry.kind == ChangeKind::Undo && entry.status != Status::Undone;
        let undo = self.newest(|entry| Ok(is_standing(&entry).then_some(Id::Change(entry.id))))?;
        undo.ok_or_else(|| nothing("there is nothing to redo"))
    }
}
