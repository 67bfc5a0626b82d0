//! Whether an edit fits what is on the stage, and what it becomes if it does not.

use std::io;
use std::path::Path;
use std::sync::Arc;

use super::Rules;
use crate::disk::now;
use crate::stage::EntryId;
use crate::{Conflict, Content, Edit, Journal, Kind, OnConflict, Side, Stage, State};

/// How an edit can be played.
pub(super) enum Fit {
    /// As it was recorded. The disk has exactly its first side.
    Exactly,
    /// With these sides, which differ from the recorded ones in nothing that stands in the way, such as a mode.
    Near(Box<Sides>),
    /// With these sides, which take later work off the disk.
    Forced(Box<Sides>),
    /// With these sides, of which the second keeps the later work.
    Merged(Box<Sides>),
    /// By force: whatever has its first name is no concern of its own, and its second side is made anew.
    Anew,
    /// It has nothing to do.
    Needless,
    Not(Conflict),
}

#[derive(Clone)]
pub(super) struct Sides {
    pub from: State,
    pub to: Option<State>,
}

/// One edit, facing the way that it is played, and what is at its first path.
pub(super) struct Meeting<'a> {
    pub journal: &'a Journal,
    pub rules: Rules,
    pub edit: &'a Edit,
    pub from: &'a Side,
    pub to: Option<&'a State>,
    pub path: &'a Path,
    pub found: Option<EntryId>,
    /// Whether that is a folder in the place of one that a later entry removed, as when its undo has made it again.
    pub is_remade: bool,
}

impl Meeting<'_> {
    pub fn fit(&self, stage: &mut Stage) -> io::Result<Fit> {
        let from = &self.from.state;
        let reason = match self.found {
            Some(id) => match self.mismatch(stage, id)? {
                Some(reason) => reason,
                None => return self.near(stage, id),
            },
            None if self.to.is_none() && from.kind == Kind::Folder => return Ok(Fit::Needless),
            None => Conflict::GONE,
        };

        let same_kind = self.found.filter(|id| stage.kind(*id) == from.kind);
        if let Some(id) = same_kind.filter(|_| self.is_refreshed_index(stage)) {
            return self.sides(stage, id).map(|sides| Fit::Near(sides.into()));
        }
        if let Some(id) = same_kind.filter(|_| self.rules.merges)
            && let Some(bytes) = self.merged(stage)
        {
            let mut sides = self.sides(stage, id)?;
            if let Some(to) = &mut sides.to {
                to.size = bytes.len() as u64;
                to.mtime = now();
                to.content = Some(Content::Memory(Arc::new(bytes)));
            }
            return Ok(Fit::Merged(sides.into()));
        }
        // Force cannot bring back a moved file that is gone, because its bytes were never saved.
        let can_remake = self.to.is_none_or(|to| to.content.is_some());
        Ok(match (self.rules.on_conflict, same_kind) {
            (OnConflict::Force, Some(id)) if self.to.is_some() => Fit::Forced(self.sides(stage, id)?.into()),
            (OnConflict::Force, _) if can_remake => Fit::Anew,
            _ => Fit::Not(Conflict {
                expected: from.content.as_ref().map(|_| self.from.clone().into()),
                can_merge: !self.rules.merges && self.merged(stage).is_some(),
                ..Conflict::new(self.path, reason)
            }),
        })
    }

    /// Why the entry is not the one that the edit expects, if it is not.
    fn mismatch(&self, stage: &mut Stage, id: EntryId) -> io::Result<Option<&'static str>> {
        let expected = &self.from.state;
        let stat = stage.stat(id);
        if stat.kind != expected.kind || stage.target(id) != expected.target.as_deref() {
            return Ok(Some(Conflict::REPLACED));
        }
        if expected.content.is_some() {
            return Ok((!stage.holds(id, expected)?).then_some(Conflict::CHANGED));
        }
        let must_be_same = stat.kind == Kind::File || stat.kind == Kind::Folder && self.edit.moved;
        // Undo and redo carry a moved file's later edits along.
        let must_be_unchanged = stat.kind == Kind::File && (self.edit.retimed || self.rules.is_approval);
        Ok(if must_be_same && !self.is_remade && !stage.is_same_object(id, expected) {
            Some(Conflict::REPLACED)
        } else {
            (must_be_unchanged && !expected.is_stamp_of(&stat)).then_some(Conflict::CHANGED)
        })
    }

    fn near(&self, stage: &mut Stage, id: EntryId) -> io::Result<Fit> {
        let expected = &self.from.state;
        let now = stage.state(id);
        let essence = |state: &State| (state.size, state.mtime, state.mode, state.owner, state.identity);
        // An approval is a change of its own, and nothing reverses its steps.
        if self.rules.is_approval || self.to.is_some() && essence(&now) == essence(expected) {
            return Ok(Fit::Exactly);
        }
        let mut sides = self.sides(stage, id)?;
        sides.from.content = expected.content.clone();
        Ok(Fit::Near(sides.into()))
    }

    /// The edit's sides as they are with this entry.
    fn sides(&self, stage: &mut Stage, id: EntryId) -> io::Result<Sides> {
        let expected = &self.from.state;
        let Some(to) = self.to else {
            return Ok(Sides {
                from: State { twin: expected.twin.clone(), ..stage.whole_state(id)? },
                to: None,
            });
        };
        let mut from = State { atime: expected.atime, ..stage.state(id) };
        let mut new = State { atime: to.atime, ..from.clone() };
        if to.content.is_some() {
            from.content = stage.content(id);
            new.content = to.content.clone();
            new.size = to.size;
            if expected.mode != to.mode {
                new.mode = to.mode;
            }
        }
        if self.edit.remoded {
            from.xattrs = expected.xattrs.clone();
            new.xattrs = to.xattrs.clone();
            if expected.mode != to.mode {
                new.mode = to.mode;
            }
        }
        if to.content.is_some() || self.edit.retimed {
            new.mtime = to.mtime;
        }
        Ok(Sides { from, to: Some(new) })
    }

    fn merged(&self, stage: &Stage) -> Option<Vec<u8>> {
        let base = self.from.state.content.as_ref().filter(|_| !self.rules.is_approval)?;
        let wanted = self.to?.content.as_ref()?;
        self.journal.merge(base, &stage.content(self.found?)?, wanted)
    }

    fn is_refreshed_index(&self, stage: &Stage) -> bool {
        let contents = self.from.state.content.as_ref().zip(self.found.and_then(|id| stage.content(id)));
        !self.rules.is_approval
            && self.path.ends_with(".git/index")
            && contents.is_some_and(|(left, now)| self.journal.is_same_index(left, &now))
    }
}
