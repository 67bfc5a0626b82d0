//! Stages that await approval: saving, approving and rejecting them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

use crate::error::nothing;
use crate::history::Entry;
use crate::journal::Lock;
use crate::replay::{Replay, Replayed, Rules, Subject};
use crate::select::{at_paths, choose, their_folders};
use crate::steps::{Instead, Step};
use crate::{
    Author, Change, ChangeKind, Content, Diff, Direction, Edit, Error, Id, Journal, Outcome, Status,
};

/// The user's word on one part of a proposal.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Pick {
    Take,
    Leave,
    /// For each of its [hunks](Journal::hunks), whether it is taken.
    Hunks(Vec<bool>),
}

impl Pick {
    /// Whether each piece is taken.
    fn pieces(&self) -> &[bool] {
        match self {
            Self::Take => &[true],
            Self::Leave => &[false],
            Self::Hunks(hunks) => hunks,
        }
    }

    pub fn takes_any(&self) -> bool {
        self.pieces().contains(&true)
    }
}

/// By part. One that is not here stays pending.
pub type Picks = BTreeMap<usize, Pick>;

/// What came of some [`Picks`].
#[derive(Debug)]
pub struct Decided {
    pub approved: Option<Outcome>,
    pub rejection: Option<Change>,
}

/// `left`, and the folders among the `pending` parts that lose their point with it.
fn with_pointless_folders(
    diff: &Diff,
    pending: &BTreeSet<usize>,
    mut left: BTreeSet<usize>,
) -> BTreeSet<usize> {
    let folders: BTreeSet<_> = their_folders(diff, pending, &left).into_iter().collect();
    let rest = &(pending - &left) - &folders;
    let needed: BTreeSet<_> = their_folders(diff, &folders, &rest).into_iter().collect();
    // One that was to be removed keeps what is left in it, and one that was to be made may still get something else.
    left.extend(
        folders.into_iter().filter(|part| diff.edits[*part].after.is_none() || !needed.contains(part)),
    );
    left
}

fn rejection(links: BTreeMap<u64, BTreeSet<usize>>, edits: Vec<Edit>) -> (Entry, Diff) {
    (
        Entry { links, ..Entry::new(ChangeKind::Rejection, Author::default()) },
        Diff { edits, ..Diff::default() },
    )
}

impl Journal {
    /// Saves a diff for [`Self::approve`], and changes no file.
    pub fn propose(&self, diff: &mut Diff, author: Author) -> Result<Change, Error> {
        let lock = self.lock()?;
        self.check_and_save(diff, true, &lock).map_err(|error| self.explained(error))?;
        let entry = Entry::new(ChangeKind::Proposal, author);
        self.change(self.append(&entry, diff, &serde_json::to_string(diff)?, None)?)
    }

    /// As [`Self::propose`], but leaves out what later work is in the way of, with a notice.
    pub fn propose_rest(&self, diff: &mut Diff, author: Author) -> Result<Change, Error> {
        loop {
            let conflicts = match self.propose(diff, author.clone()) {
                Err(Error::Conflict(conflicts)) => conflicts,
                other => return other,
            };
            let is_spoiled =
                |path: &PathBuf| conflicts.iter().any(|conflict| path.starts_with(&conflict.path));
            let count = diff.edits.len();
            diff.edits.retain(|edit| !edit.sides().any(|side| is_spoiled(&side.path)));
            diff.seen.retain(|(path, _)| !is_spoiled(path));
            if diff.edits.is_empty() || diff.edits.len() == count {
                return Err(Error::Conflict(conflicts));
            }
            for conflict in &conflicts {
                self.notice(format!("left out {}, which {}", conflict.path.display(), conflict.reason));
            }
        }
    }

    /// The pending proposals of `id`, by default of the latest run or lone call that has any.
    pub fn pending(&self, id: Option<Id>) -> Result<Vec<Change>, Error> {
        let latest = || self.newest(|change| Ok((change.status == Status::Pending).then(|| change.whole())));
        let id = id.map_or_else(latest, |id| Ok(Some(id)))?;
        let id = id.ok_or_else(|| Error::NothingToDo("no change awaits approval".into()))?;
        let mut changes = self.changes(id)?;
        changes.retain(|change| change.status == Status::Pending);
        if changes.is_empty() {
            return Err(Error::NothingToDo(format!("{id} does not await approval")));
        }
        Ok(changes)
    }

    /// Whatever awaits approval, newest first.
    pub fn all_pending(&self) -> Result<Vec<Change>, Error> {
        // Only a proposal can be settled in part. Its links may overlap, where a file is approved in part.
        let sql = "SELECT id FROM changes WHERE kind IN ('proposal', 'request') AND max(edits, 1) > \
                   (SELECT count(DISTINCT coalesce(value, 0)) FROM links LEFT JOIN json_each(links.edits) \
                   WHERE target = changes.id) ORDER BY id DESC";
        let mut changes =
            self.ids(sql, [])?.into_iter().map(|id| self.change(id)).collect::<Result<Vec<_>, _>>()?;
        changes.retain(|change| change.status == Status::Pending);
        Ok(changes)
    }

    /// Applies exactly what was saved, or the part of it at `only`. The rest stays pending.
    pub fn approve(&self, id: Option<Id>, only: Vec<PathBuf>) -> Result<Outcome, Error> {
        let lock = self.lock()?;
        let mut pending = self.pending(id)?;
        pending.retain(|change| change.kind == ChangeKind::Proposal);
        if pending.is_empty() {
            return Err(nothing("only a send awaits approval there"));
        }
        let mut only = only.into_iter().collect();
        let mut steps = Vec::new();
        for proposal in pending {
            let subject = Subject::load(self, proposal)?;
            let parts =
                choose(&subject.diff, &subject.change.parts(Status::Pending), &mut only, Direction::Redo);
            steps.push((subject, parts, Instead::new()));
        }
        let (replayed, entry) = self.approval(steps, &lock)?;
        replayed.commit(self, entry, &lock)
    }

    /// These parts of these proposals as one change, some with other edits in place of their own.
    fn approval(
        &self,
        steps: Vec<(Subject, BTreeSet<usize>, Instead)>,
        lock: &Lock,
    ) -> Result<(Replayed, Entry), Error> {
        let mut replay =
            Replay::new(self, Direction::Redo, Rules { is_approval: true, ..Rules::default() }, lock)?;
        let author = steps.first().map(|(subject, ..)| subject.change.author.clone());
        for (mut subject, parts, did) in steps {
            subject.is_partial = parts.len() < subject.change.parts(Status::Pending).len();
            let step = Step { change: subject.change.id, parts, did, means: Instead::new() };
            replay.play(&mut subject, step)?;
        }
        let replayed = replay.finish()?;
        let mut entry = Entry::new(ChangeKind::Change, author.unwrap_or_default());
        entry.links = replayed.steps.iter().map(|step| (step.change, step.parts.clone())).collect();
        Ok((replayed, entry))
    }

    /// Turns down what is pending of `id`, or the part of it at `only`.
    pub fn reject(&self, id: Option<Id>, only: Vec<PathBuf>) -> Result<Change, Error> {
        let lock = self.lock()?;
        let mut only: std::collections::HashSet<_> = only.into_iter().collect();
        let mut links = BTreeMap::new();
        let mut edits = Vec::new();
        for proposal in self.pending(id)? {
            let diff = self.diff(proposal.id)?;
            let mut parts = proposal.parts(Status::Pending);
            if !only.is_empty() {
                parts = with_pointless_folders(&diff, &parts, at_paths(&diff, &parts, &mut only));
            }
            if only.is_empty() || !parts.is_empty() {
                edits.extend(parts.iter().map(|part| diff.edits[*part].clone()));
                links.insert(proposal.id, parts);
            }
        }
        if links.is_empty() {
            return Err(Error::NoSuchChange(
                "nothing that is pending lies at the path given with --only".into(),
            ));
        }
        self.append_rejection(rejection(links, edits), &lock)
    }

    fn append_rejection(&self, (entry, diff): (Entry, Diff), _: &Lock) -> Result<Change, Error> {
        self.change(self.append(&entry, &diff, &serde_json::to_string(&diff)?, None)?)
    }

    /// Applies what is taken of the proposal `id`, and rejects what is left.
    pub fn decide(&self, id: u64, picks: &Picks) -> Result<Decided, Error> {
        let lock = self.lock()?;
        let subject = Subject::load(self, self.change(id)?)?;
        let diff = subject.diff.clone();
        let pending = subject.change.parts(Status::Pending);
        let mut taken = BTreeSet::new();
        let mut left = BTreeSet::new();
        let mut instead = Instead::new();
        for (&part, pick) in picks {
            if !pending.contains(&part) {
                return Err(nothing(format!("a part of change {id} has been decided meanwhile")));
            }
            let hunks = pick.pieces();
            if hunks.contains(&true) {
                taken.insert(part);
            }
            if hunks.contains(&false) {
                left.insert(part);
            }
            if taken.contains(&part) && left.contains(&part) {
                instead.insert(part, vec![self.edit_with_hunks(&diff.edits[part], hunks)?]);
            }
        }
        taken.extend(their_folders(&diff, &(&pending - &left), &taken));
        self.save_contents(instead.values_mut().flatten(), self.options.max_size, &lock)?;

        let steps = (!taken.is_empty()).then(|| vec![(subject, taken, instead.clone())]);
        let approval = steps.map(|steps| self.approval(steps, &lock)).transpose()?;
        let settled = approval.as_ref().and_then(|(_, entry)| entry.links.get(&id));
        let left = with_pointless_folders(&diff, &(&pending - settled.unwrap_or(&BTreeSet::new())), left);
        let rest = |part: &usize| match instead.get(part) {
            Some(applied) => Edit::between(applied[0].after.clone(), diff.edits[*part].after.clone()),
            None => diff.edits[*part].clone(),
        };
        let edits: Vec<_> = left.iter().map(rest).collect();
        let rejection = (!left.is_empty()).then(|| rejection([(id, left)].into(), edits));
        let Some((replayed, entry)) = approval else {
            let rejection = rejection.map(|rejection| self.append_rejection(rejection, &lock));
            return Ok(Decided { approved: None, rejection: rejection.transpose()? });
        };
        let has_rejection = rejection.is_some();
        let outcome = replayed.commit(self, Entry { rejection: rejection.map(Box::new), ..entry }, &lock)?;
        let rejection = has_rejection.then(|| self.change(outcome.change.id + 1)).transpose()?;
        Ok(Decided { approved: Some(outcome), rejection })
    }

    fn edit_with_hunks(&self, edit: &Edit, taken: &[bool]) -> Result<Edit, Error> {
        let bytes =
            self.with_hunks(edit, taken).ok_or_else(|| Error::Damaged(edit.subject().path.clone()))?;
        let mut edit = edit.clone();
        if let Some(after) = &mut edit.after {
            after.state.size = bytes.len() as u64;
            after.state.content = Some(Content::Memory(Arc::new(bytes)));
        }
        Ok(edit)
    }

    /// What the user has turned down of the proposal `id`. A file that was taken in part has the edit that is left of it.
    pub fn left_out(&self, id: u64) -> Result<Vec<Edit>, Error> {
        let sql = "SELECT change FROM links JOIN changes ON changes.id = change WHERE target = ? AND kind = 'rejection'";
        let mut edits = Vec::new();
        for rejection in self.ids(sql, [id as i64])? {
            edits.extend(self.diff(rejection)?.edits);
        }
        Ok(edits)
    }
}
