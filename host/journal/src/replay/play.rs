//! One try at playing a step onto a stage.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::fit::{Fit, Meeting, Sides};
use super::{Leftovers, Script};
use crate::error::At;
use crate::stage::{EntryId, ROOT};
use crate::steps::{Instead, edits_of};
use crate::{Conflict, Direction, Edit, Error, Kind, OnConflict, Side, Stage, State, Time};

/// One edit on its way.
struct Task<'a> {
    part: usize,
    edit: &'a Edit,
    /// The entry that it takes, and where that is.
    source: Option<(EntryId, Cow<'a, Path>)>,
    /// Its sides as they turn out, where not as recorded.
    sides: Option<Box<Sides>>,
    /// Whether its first side, and its second, turn out to be none of its doing.
    lacks: (bool, bool),
    /// What it forces out of its way.
    displaced: Vec<Side>,
}

pub(super) struct Play<'a> {
    script: &'a Script<'a>,
    pub stage: Stage,
    pub leftovers: Leftovers,
    /// Each with the part that it keeps from being played.
    pub conflicts: Vec<(usize, Conflict)>,
    /// The folders that were to go and are not empty, each with its part.
    pub kept: Vec<(usize, PathBuf)>,
    /// What was played, where that is not what the step said.
    pub did: Instead,
    /// The parts that met later work, and were played all the same.
    pub overrode: BTreeSet<usize>,
    pub merged: Vec<EntryId>,
    folder_times: Vec<(EntryId, Time)>,
}

impl<'a> Play<'a> {
    pub fn new(script: &'a Script<'a>, stage: Stage, leftovers: Leftovers) -> Self {
        Self {
            script,
            stage,
            leftovers,
            conflicts: Vec::new(),
            kept: Vec::new(),
            did: Instead::new(),
            overrode: BTreeSet::new(),
            merged: Vec::new(),
            folder_times: Vec::new(),
        }
    }

    pub fn run(mut self) -> Result<Self, Error> {
        let Script { diff, step, direction, .. } = self.script;
        if step.parts.len() == diff.edits.len() {
            self.note_folder_times()?;
        }
        // Every entry is found before any moves, so that swaps and cycles need no special care.
        let mut tasks = Vec::with_capacity(step.parts.len());
        for &part in &step.parts {
            for edit in edits_of(diff, &step.did, part) {
                tasks.extend(self.meet(part, edit)?);
            }
        }
        tasks.sort_by(|one, other| other.path().cmp(&one.path()));
        for task in &mut tasks {
            self.take(task)?;
        }
        let mut arrivals = Vec::new();
        for task in &mut tasks {
            if let Some(to) =
                direction.sides(task.edit).1.filter(|_| task.source.is_none() || task.edit.moved)
            {
                // A hard link needs its twin in place.
                arrivals.push(((to.state.twin.is_some(), self.script.target(&to.path)), to, task));
            }
        }
        arrivals.sort_by(|one, other| one.0.cmp(&other.0));
        for ((_, path), to, task) in arrivals {
            self.put(task, to, &path)?;
        }
        self.remove_leftovers(&tasks)?;
        for (id, mtime) in std::mem::take(&mut self.folder_times) {
            self.stage.set_folder_time(id, mtime);
        }
        self.note_deeds(tasks);
        Ok(self)
    }

    /// A folder that nothing else has touched since gets the date that it had.
    fn note_folder_times(&mut self) -> Result<(), Error> {
        for edit in &self.script.diff.folders {
            if let (Some(from), Some(to)) = self.script.direction.sides(edit)
                && let Some(id) = self.stage.find(&from.path).at(&from.path)?
                && self.stage.kind(id) == Kind::Folder
                && from.state.is_stamp_of(&self.stage.stat(id))
            {
                self.folder_times.push((id, to.state.mtime));
            }
        }
        Ok(())
    }

    /// Finds what the edit takes. `None` if that is a conflict.
    fn meet(&mut self, part: usize, edit: &'a Edit) -> Result<Option<Task<'a>>, Error> {
        let Script { journal, rules, direction, .. } = *self.script;
        let mut task =
            Task { part, edit, source: None, sides: None, lacks: (false, false), displaced: Vec::new() };
        let (Some(from), to) = direction.sides(edit) else { return Ok(Some(task)) };
        let path = self.script.source(&from.path);
        let found = self.stage.find(&path).at(&path)?;
        if from.state.content.is_some() && found.is_some_and(|id| self.stage.stat(id).is_placeholder) {
            return Err(Error::Placeholder(path.into()));
        }
        if let Some(twin) = &from.state.twin {
            // Loading it lets the new diff record the link.
            self.stage.find(&self.script.source(twin)).at(twin)?;
        }
        let is_other_folder = |id: &EntryId| {
            edit.moved && self.stage.kind(*id) == Kind::Folder && !self.stage.is_same_object(*id, &from.state)
        };
        let is_remade = match from.state.identity.filter(|_| found.as_ref().is_some_and(is_other_folder)) {
            Some(identity) => self.script.removed_folders()?.identities.contains(&identity),
            None => false,
        };
        let to = to.map(|to| &to.state);
        let meeting = Meeting { journal, rules, edit, from, to, path: &path, found, is_remade };
        match meeting.fit(&mut self.stage).at(&path)? {
            Fit::Exactly => {}
            Fit::Near(sides) => task.sides = Some(sides),
            Fit::Forced(sides) => {
                task.sides = Some(sides);
                self.overrode.insert(part);
            }
            Fit::Merged(sides) => {
                task.sides = Some(sides);
                self.overrode.insert(part);
                self.merged.extend(found);
            }
            Fit::Anew => {
                task.lacks.0 = true;
                self.overrode.insert(part);
            }
            Fit::Needless => task.lacks.0 = true,
            Fit::Not(conflict) => {
                self.conflicts.push((part, conflict));
                return Ok(None);
            }
        }
        task.source = found.filter(|_| !task.lacks.0 || to.is_none()).map(|id| (id, path));
        Ok(Some(task))
    }

    /// Changes the task's entry where it is, and takes it out of its folder if it is to move or go.
    fn take(&mut self, task: &mut Task<'a>) -> Result<(), Error> {
        let (Some((id, path)), (Some(from), to)) = (&task.source, self.script.direction.sides(task.edit))
        else {
            return Ok(());
        };
        let id = *id;
        if let Some(to) = to {
            let (old, new) = match task.sides.as_deref() {
                Some(Sides { from, to: Some(to) }) => (from, to),
                _ => (&from.state, &to.state),
            };
            if new.content.is_some() || task.edit.retimed {
                self.stage.update(id, old, new);
            }
            if task.edit.remoded {
                self.stage.remode(id, old, new).at(path)?;
            }
            if task.edit.retimed {
                self.folder_times.push((id, new.mtime));
            }
            if task.edit.moved {
                self.stage.detach(id);
            }
            return Ok(());
        }
        if task.lacks.0 {
            task.displaced = self.displace(id, &from.path).at(path)?;
            return Ok(());
        }
        if from.state.kind == Kind::Folder {
            let inside = self.stage.list(id).at(path)?;
            if self.script.rules.is_approval
                && !inside.keys().all(|name| self.script.knows(&from.path.join(name)))
            {
                self.conflicts.push((task.part, Conflict::new(path, Conflict::FILLED)));
                return Ok(());
            } else if !inside.is_empty() {
                self.leftovers.0.insert(path.to_path_buf(), self.script.entry);
                self.kept.push((task.part, path.to_path_buf()));
                return Ok(());
            }
            self.leftovers.0.remove(&**path);
        }
        self.stage.detach(id);
        Ok(())
    }

    /// Removes an entry with all that it holds, and gives what it takes to make that again at `path`.
    fn displace(&mut self, id: EntryId, path: &Path) -> io::Result<Vec<Side>> {
        let mut first_names = HashMap::new();
        let mut sides = Vec::new();
        let top = path;
        let real = self.stage.path(id).unwrap_or_default();
        let mut rest = vec![(id, path.to_owned())];
        while let Some((id, path)) = rest.pop() {
            let mut state = self.stage.whole_state(id)?;
            if state.kind == Kind::Folder {
                state.leftover_since =
                    self.leftovers.0.remove(&real.join(path.strip_prefix(top).unwrap_or(&path)));
                rest.extend(
                    self.stage.children(id)?.into_iter().map(|(name, child)| (child, path.join(name))),
                );
            }
            let first = first_names.entry(self.stage.serial(id)).or_insert_with(|| path.clone());
            state.twin = (*first != path).then(|| first.clone());
            sides.push(Side { path, state });
            self.stage.detach(id);
        }
        Ok(sides)
    }

    /// Whether force has cleared the task's way of the entry that is at `path`, and is `up` folders above `to`.
    fn clear(
        &mut self,
        task: &mut Task,
        to: &Side,
        up: usize,
        id: EntryId,
        path: &Path,
    ) -> Result<bool, Error> {
        let above = to.path.ancestors().nth(up).unwrap_or(path);
        // What stands where a moved folder should be has no path in the change, so the way back could not return it.
        if self.script.rules.on_conflict != OnConflict::Force || self.script.target(above) != path {
            let reason = if up == 0 { Conflict::TAKEN } else { Conflict::REPLACED };
            self.conflicts.push((task.part, Conflict::new(path, reason)));
            return Ok(false);
        }
        let recorded = self.script.as_source(above);
        task.displaced.extend(self.displace(id, &recorded).at(path)?);
        self.overrode.insert(task.part);
        Ok(true)
    }

    /// The folder that is to hold `path`, which is made if it is missing. `None` if that is a conflict.
    fn holder(&mut self, task: &mut Task, to: &Side, path: &Path) -> Result<Option<EntryId>, Error> {
        let above = path.parent().unwrap_or(path);
        let depth = above.iter().count();
        let mut folder = ROOT;
        for (level, name) in above.iter().enumerate().skip(1) {
            let found = self.stage.lookup(folder, name).at(path)?;
            if let Some(next) = found.filter(|next| self.stage.kind(*next) == Kind::Folder) {
                folder = next;
                continue;
            }
            let missing: PathBuf = above.iter().take(level + 1).collect();
            if let Some(other) = found
                && !self.clear(task, to, depth - level, other, &missing)?
            {
                return Ok(None);
            }
            folder = match self.script.removed_folders()?.by_path.get(&missing) {
                Some(state) => self.stage.restore(folder, name, state, None).at(&missing)?,
                None if self.script.rules.is_approval => {
                    self.conflicts.push((task.part, Conflict::new(&missing, Conflict::GONE)));
                    return Ok(None);
                }
                None => self.stage.create(folder, name, Kind::Folder, None),
            };
            if found.is_some() {
                // The way back must remove it before what it displaced can return.
                let path = to.path.ancestors().nth(depth - level).unwrap_or(&missing).into();
                let made = Side { path, state: self.stage.state(folder) };
                self.note_extra(task.part, None, Some(made));
            } else if !self.script.rules.is_approval {
                self.leftovers.0.insert(missing, self.script.entry);
            }
        }
        Ok(Some(folder))
    }

    /// Puts the task's entry at `path`, or if it has none, makes `to` there.
    fn put(&mut self, task: &mut Task, to: &Side, path: &Path) -> Result<(), Error> {
        let Some(folder) = self.holder(task, to, path)? else { return Ok(()) };
        let name = path.file_name().unwrap_or_default();
        if let Some(there) = self.stage.lookup(folder, name).at(path)? {
            if task.source.is_none()
                && (self.stage.kind(there), to.state.kind) == (Kind::Folder, Kind::Folder)
            {
                // A leftover becomes this part's folder. Any other is someone else's, and the way back leaves it.
                task.lacks.1 = self.leftovers.0.remove(path).is_none();
                self.kept.retain(|(_, kept)| kept != path);
                return Ok(());
            }
            if !self.clear(task, to, 0, there, path)? {
                return Ok(());
            }
        }
        if let Some((id, _)) = task.source {
            self.stage.attach(id, folder, name);
            return Ok(());
        }
        let twin = to.state.twin.as_deref().map(|twin| self.script.target(twin));
        let made = self.stage.restore(folder, name, &to.state, twin.as_deref()).at(path)?;
        if to.state.kind == Kind::Folder {
            self.folder_times.push((made, to.state.mtime));
            self.leftovers.0.extend(to.state.leftover_since.map(|since| (path.into(), since)));
        }
        Ok(())
    }

    /// Removes the leftovers that the tasks have emptied.
    fn remove_leftovers(&mut self, tasks: &[Task]) -> Result<(), Error> {
        if self.leftovers.0.is_empty() || self.script.rules.is_approval {
            return Ok(());
        }
        let folders: HashSet<_> =
            tasks.iter().filter_map(Task::path).flat_map(|path| path.ancestors().skip(1)).collect();
        let emptied =
            folders.into_iter().filter(|folder| self.leftovers.goes_with(folder, self.script.step.change));
        for folder in emptied.collect::<BTreeSet<_>>().into_iter().rev() {
            if let Some(id) = self.stage.find(folder).at(folder)?
                && self.stage.kind(id) == Kind::Folder
                && self.stage.list(id).at(folder)?.is_empty()
            {
                self.stage.detach(id);
                self.leftovers.0.remove(folder);
            }
        }
        Ok(())
    }

    fn note_extra(&mut self, part: usize, from: Option<Side>, to: Option<Side>) {
        let (before, after) = self.script.direction.orient(from, to);
        self.did.entry(part).or_default().push(Edit::between(before, after));
    }

    /// Notes all the edits of each part of which any has not gone as recorded.
    fn note_deeds(&mut self, tasks: Vec<Task>) {
        let direction = self.script.direction;
        let differs =
            |task: &&Task| task.sides.is_some() || task.lacks != (false, false) || !task.displaced.is_empty();
        let mut deeds: BTreeMap<_, _> =
            tasks.iter().filter(differs).map(|task| (task.part, Vec::new())).collect();
        for task in tasks {
            if let Some(deeds) = deeds.get_mut(&task.part) {
                deeds.extend(task.deeds(direction));
            }
        }
        for (part, deeds) in deeds {
            self.did.entry(part).or_default().extend(deeds);
        }
    }
}

impl Task<'_> {
    fn path(&self) -> Option<&Path> {
        self.source.as_ref().map(|(_, path)| &**path)
    }

    /// What it has done, as edits.
    fn deeds(self, direction: Direction) -> impl Iterator<Item = Edit> {
        let (from, to) = direction.sides(self.edit);
        let (old, new) = self.sides.map_or((None, None), |sides| (Some(sides.from), sides.to));
        let side = |side: Option<&Side>, state: Option<State>| {
            side.map(|side| Side {
                path: side.path.clone(),
                state: state.unwrap_or_else(|| side.state.clone()),
            })
        };
        let own = (side(from.filter(|_| !self.lacks.0), old), side(to.filter(|_| !self.lacks.1), new));
        let pairs = self.displaced.into_iter().map(|side| (Some(side), None)).chain([own]);
        pairs.filter(|(from, to)| from.is_some() || to.is_some()).map(move |(from, to)| {
            match direction.orient(from, to) {
                (before @ Some(_), after @ Some(_)) => Edit { before, after, ..self.edit.clone() },
                (before, after) => Edit::between(before, after),
            }
        })
    }
}
