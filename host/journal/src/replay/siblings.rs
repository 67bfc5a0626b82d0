//! A proposal that is approved in parts becomes several changes, and one may move the folder that another worked in.

use std::borrow::Cow;
use std::path::{Path, PathBuf};

use crate::steps::{Recorded, Step, steps_of};
use crate::{Change, ChangeKind, Direction, Error, Journal, Kind};

/// A folder that one of them moved.
pub(crate) struct FolderMove {
    change: u64,
    part: usize,
    pub before: PathBuf,
    pub after: PathBuf,
    steps: Vec<(u64, Direction)>,
}

impl Change {
    /// The proposals that it is, or comes from.
    pub(crate) fn proposals(&self) -> &[u64] {
        match self.kind {
            ChangeKind::Proposal => std::slice::from_ref(&self.id),
            _ => &self.targets,
        }
    }
}

impl Journal {
    /// Those of the changes that `proposal` has become.
    pub(crate) fn folder_moves(&self, proposal: u64) -> Result<Vec<FolderMove>, Error> {
        let sql = "SELECT change FROM links JOIN changes ON changes.id = change WHERE target = ? AND kind = 'change'";
        let mut moves = Vec::new();
        for change in self.ids(sql, [proposal as i64])? {
            let steps = steps_of(self.db()?, change)?;
            for (part, edit) in self.diff(change)?.edits.into_iter().enumerate() {
                if let (true, Some(before), Some(after)) = (edit.moved, edit.before, edit.after)
                    && before.state.kind == Kind::Folder
                {
                    let own = steps.iter().filter(|it| it.step.parts.contains(&part));
                    let steps = own.map(|Recorded { entry, direction, .. }| (*entry, *direction)).collect();
                    moves.push(FolderMove { change, part, before: before.path, after: after.path, steps });
                }
            }
        }
        Ok(moves)
    }
}

impl FolderMove {
    fn was_applied_before(&self, entry: u64) -> bool {
        let latest = self.steps.iter().rfind(|(at, _)| *at < entry);
        self.change < entry && latest.is_none_or(|(_, direction)| *direction == Direction::Redo)
    }
}

/// The folders that are no longer where a change found them: from there, to where they are.
pub(super) struct Drift(Vec<(PathBuf, PathBuf)>);

impl Drift {
    /// `played` are the steps that are on the stage already, all in that `direction`.
    pub fn of<'a>(
        change: &Change,
        moves: impl Iterator<Item = &'a FolderMove>,
        played: &[Step],
        direction: Direction,
    ) -> Self {
        let mut drift = Vec::new();
        for moved in moves.filter(|moved| moved.change != change.id) {
            // A proposal's paths are placed as if all that is approved of it still stood.
            let then = change.kind == ChangeKind::Proposal || moved.was_applied_before(change.id);
            let is_played =
                played.iter().any(|it| it.change == moved.change && it.parts.contains(&moved.part));
            let now =
                if is_played { direction == Direction::Redo } else { moved.was_applied_before(u64::MAX) };
            match (then, now) {
                (false, true) => drift.push((moved.before.clone(), moved.after.clone())),
                (true, false) => drift.insert(0, (moved.after.clone(), moved.before.clone())),
                _ => {}
            }
        }
        Self(drift)
    }

    pub fn follow<'p>(&self, path: Cow<'p, Path>) -> Cow<'p, Path> {
        self.0.iter().fold(path, |path, (from, to)| match path.strip_prefix(from) {
            Ok(rest) if path != **from => to.join(rest).into(),
            _ => path,
        })
    }
}
