//! Plays steps onto one stage, and finds where they no longer fit. Undo, redo and approval all do this.

mod fit;
mod folders;
mod git;
mod places;
mod play;
mod siblings;

use std::borrow::Cow;
use std::cell::OnceCell;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};

pub(crate) use folders::Leftovers;
use folders::Removed;
pub(crate) use places::Places;
use play::Play;
use siblings::{Drift, FolderMove};

use crate::error::At;
use crate::history::Entry;
use crate::journal::Lock;
use crate::os_bytes::StoredPath;
use crate::stage::EntryId;
use crate::steps::{Step, edits_of};
use crate::{Change, Conflict, Diff, Direction, Edit, Error, Journal, Kind, Stage, Status};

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

/// What an undo, redo or approval did.
#[derive(Debug)]
pub struct Outcome {
    pub change: Change,
    pub diff: Diff,
    pub skipped: Vec<Conflict>,
    /// Folders that would have been removed, had they been empty.
    pub kept: Vec<PathBuf>,
    /// Files in which later edits stay.
    pub merged: Vec<PathBuf>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    /// Everything must be as the call saw it.
    pub is_approval: bool,
    pub merges: bool,
    pub on_conflict: OnConflict,
}

/// A change or a proposal, of which some parts are being played.
pub(crate) struct Subject {
    pub change: Change,
    pub diff: Diff,
    /// By part, as the steps so far leave it.
    is_applied: Vec<bool>,
    /// Whether parts that could be played are not going to be.
    pub is_partial: bool,
}

impl Subject {
    pub fn load(journal: &Journal, change: Change) -> Result<Self, Error> {
        let diff = journal.diff(change.id)?;
        let is_applied = |part| {
            matches!(change.fate(part), Some(Status::Applied | Status::Approved | Status::PartlyApproved))
        };
        Ok(Self {
            is_applied: (0..diff.edits.len()).map(is_applied).collect(),
            change,
            diff,
            is_partial: false,
        })
    }
}

/// All that one try at a step goes by.
struct Script<'a> {
    journal: &'a Journal,
    rules: Rules,
    direction: Direction,
    /// The entry that this is to become.
    entry: u64,
    diff: &'a Diff,
    step: &'a Step,
    is_applied: &'a [bool],
    places: &'a Places<'a>,
    drift: &'a Drift,
    removed_folders: &'a OnceCell<Removed>,
    known: OnceCell<HashSet<&'a Path>>,
}

impl Script<'_> {
    /// Where the recorded path of a first side is before the step.
    fn source<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        self.drift.follow(
            self.places.locate(path, self.direction == Direction::Undo, &|part| self.is_applied[part]),
        )
    }

    /// Where the recorded path of a second side is after the step.
    fn target<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        let is_applied = |part| self.is_applied[part] != self.step.parts.contains(&part);
        self.drift.follow(self.places.locate(path, self.direction == Direction::Redo, &is_applied))
    }

    /// The recorded path of a second side, as a first side would have it.
    fn as_source<'p>(&self, path: &'p Path) -> Cow<'p, Path> {
        self.places.locate(path, self.direction == Direction::Redo, &|_| self.direction == Direction::Undo)
    }

    /// Whether the change has an edit of what was at this path before it.
    fn knows(&self, path: &Path) -> bool {
        let paths = || self.diff.edits.iter().filter_map(|edit| Some(&*edit.before.as_ref()?.path)).collect();
        self.known.get_or_init(paths).contains(path)
    }

    fn removed_folders(&self) -> Result<&Removed, Error> {
        match self.removed_folders.get() {
            Some(removed) => Ok(removed),
            None => {
                let removed = self.journal.removed_folders(self.step.change)?;
                Ok(self.removed_folders.get_or_init(|| removed))
            }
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
    fn add(&mut self, edits: &[Edit]) {
        for side in edits.iter().flat_map(Edit::sides) {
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

pub(crate) struct Replay<'a> {
    journal: &'a Journal,
    rules: Rules,
    direction: Direction,
    stage: Stage,
    entry: u64,
    /// As they were, and as they are now.
    leftovers: [Leftovers; 2],
    held: Held,
    /// By proposal.
    folder_moves: HashMap<u64, Vec<FolderMove>>,
    /// The steps as they have turned out.
    pub steps: Vec<Step>,
    skipped: Vec<Conflict>,
    kept: Vec<PathBuf>,
    merged: Vec<EntryId>,
}

/// A replay that is ready to be committed.
pub(crate) struct Replayed {
    pub diff: Diff,
    pub steps: Vec<Step>,
    pub skipped: Vec<Conflict>,
    pub kept: Vec<PathBuf>,
    pub merged: Vec<PathBuf>,
    leftovers: Option<Leftovers>,
}

impl<'a> Replay<'a> {
    pub fn new(journal: &'a Journal, direction: Direction, rules: Rules, _: &Lock) -> Result<Self, Error> {
        let leftovers = Leftovers::load(journal.db()?)?;
        Ok(Self {
            journal,
            rules,
            direction,
            stage: journal.stage()?,
            entry: journal.last_id()? + 1,
            leftovers: [leftovers.clone(), leftovers],
            held: Held::default(),
            folder_moves: HashMap::new(),
            steps: Vec::new(),
            skipped: Vec::new(),
            kept: Vec::new(),
            merged: Vec::new(),
        })
    }

    /// Plays those parts of the step that fit, and says whether there were any.
    pub fn play(&mut self, subject: &mut Subject, mut step: Step) -> Result<bool, Error> {
        let diff = &subject.diff;
        self.check_drives(diff, &step)?;
        self.stage.by_program |= diff.by_program;
        if !self.rules.is_approval {
            git::keep_objects(&mut self.stage, diff, &mut step, self.direction)
                .and_then(|()| git::unpack_refs(self.journal, &mut self.stage, diff, &step, self.direction))
                .and_then(|()| {
                    git::leave_expired_logs(self.journal, &mut self.stage, diff, &mut step, self.direction)
                })
                .at(".git".as_ref())?;
        }
        let places = Places::new(diff);
        let drift = self.drift(&subject.change)?;
        let removed_folders = OnceCell::new();
        // What an earlier step had to leave as it is, this one must leave too.
        let is_held =
            |part: &usize| edits_of(diff, &step.did, *part).iter().any(|edit| self.held.meets(edit));
        let mut left: BTreeSet<_> = if self.held.paths.is_empty() {
            BTreeSet::new()
        } else {
            step.parts.iter().copied().filter(is_held).collect()
        };
        // Leaving out one edit can put another in conflict, as when it would have freed a name.
        let (did, overrode, kept) = loop {
            for part in &left {
                self.held.add(edits_of(diff, &step.did, *part));
                subject.is_partial = true;
            }
            step.retain(|part| !left.contains(&part));
            let script = Script {
                journal: self.journal,
                rules: self.rules,
                direction: self.direction,
                entry: self.entry,
                diff,
                step: &step,
                is_applied: &subject.is_applied,
                places: &places,
                drift: &drift,
                removed_folders: &removed_folders,
                known: OnceCell::new(),
            };
            let play = Play::new(&script, self.stage.clone(), self.leftovers[1].clone()).run()?;
            if play.conflicts.is_empty() {
                self.stage = play.stage;
                self.leftovers[1] = play.leftovers;
                self.merged.extend(play.merged);
                break (play.did, play.overrode, play.kept);
            }
            let mut conflicts = play.conflicts;
            self.add_those_behind(&script, &mut conflicts)?;
            left = conflicts.iter().map(|(part, _)| *part).collect();
            let change = Some(step.change);
            self.skipped.extend(conflicts.into_iter().map(|(_, conflict)| Conflict { change, ..conflict }));
        };

        step.did.extend(did);
        if self.direction == Direction::Redo {
            step.means.extend(overrode.iter().filter_map(|part| Some((*part, step.did.get(part)?.clone()))));
        }
        // A folder that holds parts which stay for now is left to the step that takes those.
        let waits = subject.is_partial && (step.parts.len() > kept.len() || !self.skipped.is_empty());
        let is_alone = |part: usize| matches!(edits_of(diff, &step.did, part), [_]);
        let waiting: BTreeMap<_, _> =
            kept.iter().filter(|(part, _)| waits && is_alone(*part)).cloned().collect();
        step.retain(|part| !waiting.contains_key(&part));
        for folder in waiting.values() {
            self.leftovers[1].0.remove(folder);
        }
        self.kept.extend(kept.into_iter().map(|(_, folder)| folder));

        for part in &step.parts {
            subject.is_applied[*part] = self.direction == Direction::Redo;
        }
        let has_played = !step.parts.is_empty();
        if has_played {
            self.steps.push(step);
        }
        Ok(has_played)
    }

    fn drift(&mut self, change: &Change) -> Result<Drift, Error> {
        for proposal in change.proposals() {
            if !self.folder_moves.contains_key(proposal) {
                self.folder_moves.insert(*proposal, self.journal.folder_moves(*proposal)?);
            }
        }
        let moves = change.proposals().iter().flat_map(|proposal| &self.folder_moves[proposal]);
        Ok(Drift::of(change, moves, &self.steps, self.direction))
    }

    /// Adds each part that needs the name of a file which stays. In a chain of renames that is all the rest.
    fn add_those_behind(
        &mut self,
        script: &Script,
        conflicts: &mut Vec<(usize, Conflict)>,
    ) -> Result<(), Error> {
        if self.rules.on_conflict == OnConflict::Force {
            return Ok(());
        }
        let leavers_and_arrivals = |part: usize| {
            let edits = edits_of(script.diff, &script.step.did, part).iter();
            edits
                .filter(|edit| edit.moved || edit.sides().count() == 1)
                .map(|edit| script.direction.sides(edit))
        };
        let mut staying: Vec<_> = conflicts.iter().map(|(part, _)| *part).collect();
        let mut is_left: HashSet<_> = staying.iter().copied().collect();
        let mut arriving = HashMap::new();
        for &part in &script.step.parts {
            let targets = leavers_and_arrivals(part).filter_map(|(_, to)| to);
            arriving.extend(targets.map(|to| (script.target(&to.path), part)));
        }
        while let Some(part) = staying.pop() {
            for from in leavers_and_arrivals(part).filter_map(|(from, _)| from) {
                let path = script.source(&from.path);
                if let Some(&behind) = arriving.get(&path)
                    && self.stage.find(&path).at(&path)?.is_some_and(|id| self.stage.kind(id) != Kind::Folder)
                    && is_left.insert(behind)
                {
                    conflicts.push((behind, Conflict::new(&path, Conflict::STAYS)));
                    staying.push(behind);
                }
            }
        }
        Ok(())
    }

    /// Without its drive a step would find its files gone, or put them in the empty folder that the drive covers.
    fn check_drives(&mut self, diff: &Diff, step: &Step) -> Result<(), Error> {
        for StoredPath(drive) in &diff.drives {
            let is_there = match self.stage.find(drive).at(drive)? {
                Some(id) => {
                    self.stage.is_mount_point(id)
                        || !self.stage.list(id).is_ok_and(|inside| inside.is_empty())
                }
                None => false,
            };
            let mut sides = step.parts.iter().flat_map(|part| diff.edits[*part].sides());
            if !is_there && sides.any(|side| side.path.starts_with(drive)) {
                return Err(Error::Unmounted(drive.clone()));
            }
        }
        Ok(())
    }

    /// Fails if conflicts stop it, or if it has played nothing.
    pub fn finish(mut self) -> Result<Replayed, Error> {
        Conflict::sort(&mut self.skipped);
        self.journal.explain(&mut self.skipped);
        if !self.skipped.is_empty() && (self.rules.on_conflict == OnConflict::Stop || self.steps.is_empty()) {
            return Err(Error::Conflict(self.skipped));
        } else if self.steps.is_empty() {
            return Err(Error::NoSuchChange(
                "no such part of that change lies at the path given with --only".into(),
            ));
        }
        let merged: BTreeSet<_> = self.merged.iter().filter_map(|id| self.stage.path(*id)).collect();
        self.kept.retain(|folder| self.stage.find(folder).is_ok_and(|found| found.is_some()));
        let diff = self.stage.diff()?;
        if let Some(path) = git::dangling_ref(self.journal, &mut self.stage, &diff).at(".git".as_ref())? {
            return Err(Error::Pruned(path));
        }
        let [before, after] = self.leftovers;
        Ok(Replayed {
            diff,
            steps: self.steps,
            skipped: self.skipped,
            kept: self.kept,
            merged: merged.into_iter().collect(),
            leftovers: (before != after).then_some(after),
        })
    }
}

impl Replayed {
    pub fn commit(mut self, journal: &Journal, entry: Entry, lock: &Lock) -> Result<Outcome, Error> {
        let entry = Entry { leftovers: self.leftovers, ..entry };
        let change =
            journal.commit_as(&entry, &mut self.diff, lock).map_err(|error| journal.explained(error))?;
        Ok(Outcome { change, diff: self.diff, skipped: self.skipped, kept: self.kept, merged: self.merged })
    }
}
