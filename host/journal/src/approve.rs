//! Stages that await approval: saving, approving and rejecting them.

use std::path::PathBuf;

use crate::history::Entry;
use crate::{Author, Change, ChangeKind, Diff, Error, Id, Journal, OnConflict, Outcome, Selection, Status};

impl Journal {
    /// Saves a diff for [`Self::approve`], and changes no file.
    pub fn propose(&self, diff: &mut Diff, author: Author) -> Result<Change, Error> {
        let lock = self.lock()?;
        self.check_and_save(diff, true, &lock)?;
        let entry = Entry { kind: ChangeKind::Proposal, author, links: Vec::new() };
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
        // A proposal that is settled in part has links, and fewer edits in them than it has.
        let sql = "SELECT id FROM changes WHERE kind IN ('proposal', 'request') AND max(edits, 1) > \
                   (SELECT total(max(json_array_length(links.edits), 1)) FROM links WHERE target = id) ORDER BY id DESC";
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
            return Err(Error::NothingToDo("only a send awaits approval there".into()));
        }
        let selection = Selection { only, on_conflict: OnConflict::Stop };
        self.replay(&pending, ChangeKind::Change, pending[0].author.clone(), &selection, &lock)
    }

    pub fn reject(&self, id: Option<Id>) -> Result<Change, Error> {
        let _lock = self.lock()?;
        let links = self.pending(id)?.into_iter().map(|change| (change.id, change.open)).collect();
        let (entry, diff) =
            (Entry { kind: ChangeKind::Rejection, author: Author::default(), links }, Diff::default());
        self.change(self.append(&entry, &diff, &serde_json::to_string(&diff)?, None)?)
    }
}
