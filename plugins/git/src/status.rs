//! What differs between HEAD, the index and the files.

use belay_sdk::Result;

use crate::repository::{Repository, within};
use crate::{State, cap, some, text};

#[derive(Default)]
pub struct Change {
    pub path: String,
    /// The path as git needs it back, which may not be UTF-8.
    pub bytes: Vec<u8>,
    /// Git's letters for the index and the file, with `.` for no change. Untracked is `.?`, a conflict `UU`.
    pub staged: u8,
    pub unstaged: u8,
    /// The mode and object that HEAD has, and that the index has.
    pub in_head: String,
    pub in_index: String,
    pub hidden: bool,
}

#[derive(Default)]
pub struct Status {
    pub branch: Option<String>,
    upstream: String,
    /// Such as "+1 -2".
    distance: Option<String>,
    pub changes: Vec<Change>,
}

pub fn read(repo: &Repository) -> Result<Status> {
    let words =
        "status --porcelain=v2 -z --branch --ahead-behind --no-renames -uall --ignore-submodules=dirty";
    let mut status = Status::default();
    for line in repo.look(words, &[], b"")?.split(|byte| *byte == 0) {
        let count = match line.first() {
            Some(b'1') => 9,
            Some(b'u') => 11,
            Some(b'#') => 3,
            _ => 2,
        };
        let mut fields: Vec<_> = line.splitn(count, |byte| *byte == b' ').collect();
        let last = fields.pop().unwrap_or_default();
        let mut change = Change { path: text(last), bytes: last.into(), ..Change::default() };
        match fields[..] {
            [b"#", b"branch.head"] if last != b"(detached)" => status.branch = Some(text(last)),
            [b"#", b"branch.upstream"] => status.upstream = text(last),
            [b"#", b"branch.ab"] => status.distance = Some(text(last)),
            [b"?"] => status.changes.push(Change { staged: b'.', unstaged: b'?', ..change }),
            [b"u", ..] => status.changes.push(Change { staged: b'U', unstaged: b'U', ..change }),
            [b"1", &[staged, unstaged], _, head_mode, index_mode, _, head_id, index_id] => {
                change.in_head = format!("{} {}", text(head_mode), text(head_id));
                change.in_index = format!("{} {}", text(index_mode), text(index_id));
                status.changes.push(Change { staged, unstaged, ..change });
            }
            _ => {}
        }
    }
    let hidden = repo.hidden(status.changes.iter().map(|change| change.path.as_str()));
    status.changes.iter_mut().for_each(|change| change.hidden = hidden.contains(&change.path));
    Ok(status)
}

impl Status {
    /// A sentence on the conflicts, if there are any.
    pub fn conflicts(&self) -> Option<String> {
        let conflicts = self.changes.iter().filter(|change| change.staged == b'U');
        let names: Vec<_> = conflicts.map(|it| if it.hidden { "a hidden file" } else { &it.path }).collect();
        (!names.is_empty()).then(|| format!("there are conflicts in {}", some(&names)))
    }
}

/// What the user has begun and not finished.
pub fn unfinished(repo: &Repository) -> Option<&'static str> {
    let marks = [
        ("MERGE_HEAD", "merge"),
        ("CHERRY_PICK_HEAD", "cherry-pick"),
        ("REVERT_HEAD", "revert"),
        ("rebase-merge", "rebase"),
        ("rebase-apply", "rebase"),
    ];
    marks.into_iter().find(|(mark, _)| repo.own.join(mark).exists()).map(|(_, name)| name)
}

pub fn show(repo: &Repository, paths: &[String]) -> Result<State> {
    let status = read(repo)?;
    let (mut staged, mut unstaged, mut untracked) = (vec![], vec![], vec![]);
    for change in status.changes.iter().filter(|change| !change.hidden && within(paths, &change.path)) {
        let line = |letter| match letter {
            b'A' => Some(format!("added: {}", change.path)),
            b'D' => Some(format!("deleted: {}", change.path)),
            b'M' | b'T' => Some(format!("modified: {}", change.path)),
            _ => None,
        };
        staged.extend(line(change.staged));
        unstaged.extend(line(change.unstaged));
        untracked.extend((change.unstaged == b'?').then(|| change.path.clone()));
    }
    let distance =
        status.distance.as_deref().and_then(|distance| distance.strip_prefix('+')?.split_once(" -"));
    let notes = [
        repo.head.is_none().then(|| "there are no commits yet".into()),
        repo.head
            .as_ref()
            .filter(|_| status.branch.is_none())
            .map(|id| format!("HEAD is detached at {id:.10}")),
        distance.map(|(ahead, behind)| format!("{ahead} ahead of {} and {behind} behind", status.upstream)),
        unfinished(repo).map(|name| format!("a {name} is in progress")),
        status.conflicts(),
        cap([&mut staged, &mut unstaged, &mut untracked]).map(|more| more + ": narrow it with paths"),
    ];
    Ok(State {
        branch: status.branch,
        staged,
        unstaged,
        untracked,
        notes: notes.into_iter().flatten().collect(),
    })
}
