//! Later work that is in the way, and whose it is.

use std::path::{Path, PathBuf};

use crate::content::hash_of;
use crate::disk::Disk;
use crate::stage::state_of;
use crate::{Change, ChangeKind, Content, Diff, Edit, Error, Journal, Kind, Side, Stat, Status};

/// How many of the entries since are searched for the later work.
const SEARCHED: u32 = 200;

/// A path that is no longer as a change left it, or as a call saw it.
#[derive(Clone, Debug)]
pub struct Conflict {
    pub path: PathBuf,
    pub reason: &'static str,
    /// Known for the first [`Self::EXPLAINED`] of a list.
    pub later: Option<LaterWork>,
    /// Whether the later edit and the one in hand are in different lines.
    pub can_merge: bool,
    /// The file that should have been there, where the store has its bytes.
    pub(crate) expected: Option<Box<Side>>,
    /// The change that met it.
    pub(crate) change: Option<u64>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum LaterWork {
    /// An entry of the journal, and what it did there, such as "moved it to /x".
    Entry { id: u64, kind: ChangeKind, tool: String, did: String },
    /// Anything but Belay. The time is the file's own, in seconds since 1970.
    Outside { time: i64 },
    /// This folder above the path is missing too, and no entry says why.
    FolderGone(PathBuf),
}

impl Conflict {
    pub const EXPLAINED: usize = 50;
    pub(crate) const GONE: &str = "is no longer there";
    pub(crate) const CHANGED: &str = "has changed since";
    pub(crate) const REPLACED: &str = "was replaced by something else";
    pub(crate) const TAKEN: &str = "now exists, and is in the way";
    pub(crate) const FILLED: &str = "has new entries";
    /// Of an entry that is as it should be, but that another conflict keeps from moving on.
    pub(crate) const STAYS: &str = "cannot make way, because of that";

    pub(crate) fn new(path: &Path, reason: &'static str) -> Self {
        Self { path: path.into(), reason, later: None, can_merge: false, expected: None, change: None }
    }

    /// Leaves one for each path.
    pub(crate) fn sort(conflicts: &mut Vec<Self>) {
        conflicts.sort_by(|one, other| one.path.cmp(&other.path));
        conflicts.dedup_by(|one, other| one.path == other.path);
        conflicts.sort_by_key(|conflict| conflict.reason == Self::STAYS);
    }

    /// The later work as an edit of the file that should have been there, if it is one.
    pub fn later_edit(&self) -> Option<Edit> {
        let stat = Disk::default().stat(&self.path).ok()?.filter(|stat| stat.kind == Kind::File)?;
        let mut now = Side { path: self.path.clone(), state: state_of(&stat, &None) };
        now.state.content = Some(Content::Disk(self.path.clone()));
        let expected = Side { path: self.path.clone(), state: self.expected.as_ref()?.state.clone() };
        Some(Edit::between(Some(expected), Some(now)))
    }
}

/// What `edit` did to `path`, if the disk is still as that left it.
fn deed(edit: &Edit, path: &Path, now: Option<&Stat>) -> Option<String> {
    let Some(now) = now else {
        let rest = path.strip_prefix(&edit.before.as_ref()?.path).ok()?;
        return match edit.destination() {
            Some(to) => Some(format!("moved it to {}", to.join(rest).components().as_path().display())),
            None => edit.after.is_none().then(|| "deleted it".into()),
        };
    };
    let after = edit.after.as_ref().filter(|after| after.path == path && after.state.kind == now.kind)?;
    let is_as_left = match after.state.hash() {
        Some(hash) => {
            now.size == after.state.size
                && !now.is_placeholder
                && Disk::default().open(path).and_then(hash_of).ok() == Some(hash)
        }
        None => now.kind != Kind::File || after.state.is_stamp_of(now),
    };
    is_as_left.then(|| match &edit.before {
        None => "made it".into(),
        Some(before) if edit.moved => format!("moved {} there", before.path.display()),
        Some(_) => "edited it".into(),
    })
}

/// What `edit` did to `path`, if it moved a folder above it there.
fn carriage(edit: &Edit, path: &Path) -> Option<String> {
    let folder = edit.destination().filter(|folder| path.starts_with(folder) && path != *folder)?;
    Some(format!("moved {} to {}", edit.subject().path.display(), folder.display()))
}

impl Journal {
    pub(crate) fn explained(&self, error: Error) -> Error {
        match error {
            Error::Conflict(mut conflicts) => {
                self.explain(&mut conflicts);
                Error::Conflict(conflicts)
            }
            other => other,
        }
    }

    /// Finds out whose the later work is. A conflict that cannot be explained is one all the same.
    pub(crate) fn explain(&self, conflicts: &mut [Conflict]) {
        let causes = conflicts.iter().take_while(|conflict| conflict.reason != Conflict::STAYS);
        let count = causes.count().min(Conflict::EXPLAINED);
        let conflicts = &mut conflicts[..count];
        if conflicts.is_empty() {
            return;
        }
        let mut disk = Disk::default();
        let stats: Vec<_> =
            conflicts.iter().map(|conflict| disk.stat(&conflict.path).ok().flatten()).collect();
        let _ = self.find_entries(conflicts, &stats);
        for (conflict, stat) in conflicts.iter_mut().zip(stats) {
            conflict.later = conflict.later.take().or_else(|| match stat {
                Some(stat) => Some(LaterWork::Outside { time: stat.mtime.div_euclid(1_000_000_000) as i64 }),
                None => {
                    let missing = conflict.path.ancestors().skip(1).take_while(|folder| !folder.exists());
                    missing.last().map(|folder| LaterWork::FolderGone(folder.into()))
                }
            });
        }
    }

    fn find_entries(&self, conflicts: &mut [Conflict], stats: &[Option<Stat>]) -> Result<(), Error> {
        let since = conflicts.iter().map(|conflict| conflict.change.unwrap_or(0)).min().unwrap_or(0);
        let sql = "SELECT id FROM changes WHERE id > ? AND kind IN ('change', 'undo', 'redo') ORDER BY id DESC LIMIT ?";
        for id in self.ids(sql, (since as i64, SEARCHED))? {
            if conflicts.iter().all(|conflict| conflict.later.is_some()) {
                break;
            }
            let entry = self.change(id)?;
            let Diff { edits, .. } = self.diff(id)?;
            let oldest_reversed = self.changes_reversed_by(id)?.first().copied();
            let reversed = oldest_reversed.map(|id| self.change(id)).transpose()?;
            for (conflict, stat) in conflicts.iter_mut().zip(stats) {
                // What a later change did is its own work, however often that was undone and redone.
                // But a part of the same proposal that is undone is missed for that very reason.
                let is_later = conflict.change.is_none_or(|change| {
                    let is_kin = |reversed: &Change| {
                        let own = self.change(change);
                        own.is_ok_and(|own| own.proposals().iter().any(|it| reversed.targets.contains(it)))
                    };
                    id > change && reversed.as_ref().is_none_or(|it| it.id < change || is_kin(it))
                });
                if conflict.later.is_some() || !is_later {
                    continue;
                }
                let mut standing =
                    edits.iter().enumerate().filter(|(part, _)| entry.fate(*part) != Some(Status::Undone));
                let is_older =
                    stat.as_ref().is_some_and(|stat| stat.mtime / 1_000_000_000 <= entry.time.into());
                let may_be_carried = is_older && conflict.reason == Conflict::TAKEN;
                let did = standing.find_map(|(_, edit)| {
                    let carried = || carriage(edit, &conflict.path).filter(|_| may_be_carried);
                    deed(edit, &conflict.path, stat.as_ref()).or_else(carried)
                });
                conflict.later = did.map(|did| LaterWork::Entry {
                    id,
                    kind: entry.kind,
                    tool: entry.author.source.clone(),
                    did,
                });
            }
        }
        Ok(())
    }
}
