//! The last look at the disk before a commit writes to it.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use crate::disk::Disk;
use crate::error::At;
use crate::stage::state_of;
use crate::{Conflict, Diff, Edit, EditKind, Error, Kind, Side, Stat};

/// Checks that each path is still as the stage saw it.
pub(super) fn check(diff: &Diff) -> Result<(), Error> {
    let mut disk = Disk::default();
    let known: HashSet<_> =
        diff.seen.iter().filter(|(_, seen)| seen.is_some()).map(|(path, _)| path.as_os_str()).collect();
    let compare = |seen: &[(PathBuf, Option<Stat>)]| {
        let (mut disk, mut conflicts) = (Disk::default(), Vec::new());
        for (path, seen) in seen {
            let reason = match (seen, disk.stat(path).at(path)?) {
                (Some(_), None) => Conflict::GONE,
                (Some(seen), Some(now)) if !now.is_still(seen) => Conflict::CHANGED,
                (None, Some(_)) if !known.contains(path.as_os_str()) => Conflict::TAKEN,
                _ => continue,
            };
            conflicts.push(Conflict::new(path, reason));
        }
        Ok::<_, Error>(conflicts)
    };
    let mut conflicts = match diff.seen.split_at(diff.seen.len() / 2) {
        (first, second) if first.len() > 1000 => std::thread::scope(|scope| {
            let (other, own) = (scope.spawn(|| compare(first)), compare(second));
            Ok::<_, Error>(
                [other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?, own?].concat(),
            )
        }),
        _ => compare(&diff.seen),
    }?;
    let removed =
        diff.edits.iter().filter(|edit| edit.kind() == EditKind::Delete || edit.across).chain(&diff.carried);
    for side in removed.filter_map(|edit| edit.before.as_ref()).filter(|side| side.state.kind == Kind::Folder)
    {
        let mut inside = disk.list(&side.path).unwrap_or_default().into_iter();
        if inside.any(|listed| !known.contains(side.path.join(listed.name).as_os_str())) {
            conflicts.push(Conflict::new(&side.path, Conflict::FILLED));
        }
    }
    Conflict::sort(&mut conflicts);
    if conflicts.is_empty() { Ok(()) } else { Err(Error::Conflict(conflicts)) }
}

/// Has the commit restore the date of each folder in which it only rewrites files, since that takes a spare name.
pub(super) fn keep_folder_times(diff: &mut Diff) {
    let dated = diff.folders.iter().chain(diff.edits.iter().filter(|edit| edit.retimed));
    let mut dated: HashSet<_> = dated.filter_map(|edit| Some(edit.before.as_ref()?.path.clone())).collect();
    let mut disk = Disk::default();
    for edit in diff.edits.iter().filter(|edit| edit.rewrites() && !edit.moved) {
        let folder = |side: &Option<Side>| side.as_ref()?.path.parent().map(Path::to_owned);
        let Some((before, after)) = folder(&edit.before).zip(folder(&edit.after)) else { continue };
        if dated.insert(before.clone())
            && let Ok(Some(stat)) = disk.stat(&before)
        {
            let side = |path| Some(Side { path, state: state_of(&stat, &None) });
            diff.folders.push(Edit::between(side(before), side(after)));
        }
    }
}
