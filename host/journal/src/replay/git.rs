//! A repository's objects and refs are values, which git keeps in one file today and in another tomorrow.
//!
//! Objects are only ever added, since a later commit may need what an undone one brought. A ref that git has packed
//! since is given its own file again, and is then played like any other. The formats are in gitrepository-layout(5).

use std::collections::HashSet;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use crate::disk::now;
use crate::orphans::is_undo_pack;
use crate::stage::{EntryId, ROOT};
use crate::steps::{Step, edits_of};
use crate::{Content, Diff, Direction, Edit, Journal, Kind, Stage, State};

/// The `.git` above a path, and the path inside it, if that lies in its `folder`.
fn inside<'a>(path: &'a Path, folder: &str) -> Option<(&'a Path, &'a Path)> {
    let git = path.ancestors().find(|above| above.ends_with(".git"))?;
    Some((git, path.strip_prefix(git).ok().filter(|rest| rest.starts_with(folder))?))
}

/// Has the step bring the objects that are missing, and remove none.
pub(super) fn keep_objects(
    stage: &mut Stage,
    diff: &Diff,
    step: &mut Step,
    direction: Direction,
) -> io::Result<()> {
    let is_whole_store =
        |edit: &Edit| edit.subject().path.ends_with(".git/objects") && (edit.is_of_folder() || edit.moved);
    if !diff.by_program || diff.edits.iter().any(is_whole_store) {
        return Ok(());
    }
    let removed: HashSet<_> =
        diff.edits.iter().filter(|edit| edit.after.is_none()).map(|edit| &edit.subject().path).collect();
    let made = diff.edits.iter().filter(|edit| edit.before.is_none()).map(|edit| &edit.subject().path);
    let replaced: HashSet<_> = made.filter(|path| removed.contains(path)).collect();
    for &part in &step.parts {
        let edit = &diff.edits[part];
        let path = &edit.subject().path;
        // Git never alters an object, so whatever does is taken back like any other edit.
        let is_altered = edit.moved || edit.remoded || edit.rewrites() || replaced.contains(path);
        if is_altered || inside(path, "objects").is_none() || inside(path, "objects/info").is_some() {
            continue;
        }
        let is_for_undo = inside(path, "objects").is_some_and(|(_, name)| is_undo_pack(name));
        match direction.sides(edit) {
            (Some(pack), None)
                if is_for_undo && direction == Direction::Undo && stage.find(&pack.path)?.is_none() =>
            {
                step.did.insert(part, vec![Edit::between(Some(pack.clone()), None)])
            }
            (None, Some(to)) if stage.find(&to.path)?.is_none() => step.did.remove(&part),
            _ => step.did.insert(part, Vec::new()),
        };
    }
    Ok(())
}

fn text(journal: &Journal, content: Option<&Content>) -> Option<String> {
    let mut text = String::new();
    journal.read(content?).ok()?.read_to_string(&mut text).ok().map(|_| text)
}

/// Has the step leave each log from which git has expired entries, now or before an earlier step. That is no work of
/// the user's.
pub(super) fn leave_expired_logs(
    journal: &Journal,
    stage: &mut Stage,
    diff: &Diff,
    step: &mut Step,
    direction: Direction,
) -> io::Result<()> {
    for &part in step.parts.iter().filter(|_| diff.by_program) {
        let edit = &diff.edits[part];
        let path = &edit.subject().path;
        // The stash's log is the stash.
        if edit.moved || inside(path, "logs").is_none_or(|(_, name)| name == "logs/refs/stash") {
            continue;
        }
        let Some(now) = stage.find(path)?.and_then(|log| text(journal, stage.content(log).as_ref())) else {
            continue;
        };
        let then = direction.sides(edit).0.and_then(|from| text(journal, from.state.content.as_ref()));
        if then.is_none_or(|then| !now.starts_with(&then)) {
            step.did.insert(part, Vec::new());
        }
    }
    Ok(())
}

/// The ref's value before the change, by the first line that this added to its log. It is all zeros if there was none.
fn logged_value(journal: &Journal, diff: &Diff, log: &Path) -> Option<String> {
    let edit = diff.edits.iter().find(|edit| edit.subject().path == log)?;
    let start = edit.before.as_ref().map_or(0, |before| before.state.size as usize);
    let lines = text(journal, edit.after.as_ref()?.state.content.as_ref())?;
    lines.get(start..)?.split(' ').next().map(String::from)
}

fn folder_at(stage: &mut Stage, path: &Path) -> io::Result<EntryId> {
    let mut folder = ROOT;
    for name in path.iter().skip(1) {
        folder =
            stage.lookup(folder, name)?.unwrap_or_else(|| stage.create(folder, name, Kind::Folder, None));
    }
    Ok(folder)
}

/// Unpacks each branch that the step needs as a file, and that `packed-refs` has with the expected value.
pub(super) fn unpack_refs(
    journal: &Journal,
    stage: &mut Stage,
    diff: &Diff,
    step: &Step,
    direction: Direction,
) -> io::Result<()> {
    for edit in step.parts.iter().flat_map(|part| edits_of(diff, &step.did, *part)) {
        let (Some(from), to) = direction.sides(edit) else { continue };
        let Some((git, name)) = inside(&from.path, "refs") else { continue };
        let Some(packed) = stage.find(&git.join("packed-refs"))? else { continue };
        let Ok(None) = stage.find(&from.path) else { continue };
        let texts =
            text(journal, from.state.content.as_ref()).zip(text(journal, stage.content(packed).as_ref()));
        let Some((value, all)) = texts else { continue };
        let line = |value: &str| format!("\n{} {}\n", value.trim_end(), name.display());
        let Some((head, tail)) = all.split_once(&line(&value)).filter(|(_, tail)| !tail.starts_with('^'))
        else {
            continue;
        };

        // A file that the change made may have hidden a packed value, which must show again once that file goes.
        let was_made = to.is_none() && direction == Direction::Undo;
        let earlier = if was_made {
            logged_value(journal, diff, &git.join("logs").join(name))
        } else {
            Some(String::new())
        };
        let Some(earlier) = earlier else { continue };
        let between = if earlier.trim_matches('0').is_empty() { "\n".into() } else { line(&earlier) };
        let bytes = [head, &between, tail].concat().into_bytes();
        let old = stage.state(packed);
        let new = State {
            size: bytes.len() as u64,
            mtime: now(),
            content: Some(Content::Memory(Arc::new(bytes))),
            ..old.clone()
        };
        stage.update(packed, &old, &new);
        let folder = folder_at(stage, from.path.parent().unwrap_or(git))?;
        stage.restore(folder, from.path.file_name().unwrap_or_default(), &from.state, None)?;
    }
    Ok(())
}

/// Whether the index of a pack lists the object. Version 2 has a header, 256 counts and then the names, in order.
fn lists(journal: &Journal, index: &Content, id: &[u8]) -> io::Result<bool> {
    let mut index = io::BufReader::new(journal.read(index)?);
    let mut head = [0; 8 + 256 * 4];
    index.read_exact(&mut head)?;
    let mut name = vec![0; id.len()];
    for _ in 0..head.last_chunk().map_or(0, |count| u32::from_be_bytes(*count)) {
        index.read_exact(&mut name)?;
        if *name >= *id {
            return Ok(name == id);
        }
    }
    Ok(false)
}

/// True only if it is certain.
fn lacks_object(journal: &Journal, stage: &mut Stage, git: &Path, hex: &str) -> io::Result<bool> {
    let byte = |at: usize| u8::from_str_radix(hex.get(at..at + 2)?, 16).ok();
    let Some(id) =
        (0..hex.len()).step_by(2).map(byte).collect::<Option<Vec<_>>>().filter(|id| id.len() >= 20)
    else {
        return Ok(false);
    };
    let objects = git.join("objects");
    let Some(packs) = stage.find(&objects.join("pack"))? else { return Ok(false) };
    if stage.find(&objects.join(&hex[..2]).join(&hex[2..]))?.is_some()
        || stage.find(&objects.join("info/alternates"))?.is_some()
    {
        return Ok(false);
    }
    for (name, pack) in stage.children(packs)? {
        let index =
            stage.content(pack).filter(|_| Path::new(&name).extension().is_some_and(|end| end == "idx"));
        if index.is_some_and(|index| lists(journal, &index, &id).unwrap_or(true)) {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A ref that the stage would set to a commit which git has pruned.
pub(super) fn dangling_ref(journal: &Journal, stage: &mut Stage, diff: &Diff) -> io::Result<Option<PathBuf>> {
    for side in diff.edits.iter().filter(|_| diff.by_program).filter_map(|edit| edit.after.as_ref()) {
        if let Some((git, _)) = inside(&side.path, "refs")
            && let Some(value) = text(journal, side.state.content.as_ref())
            && lacks_object(journal, stage, git, value.trim_end())?
        {
            return Ok(Some(side.path.clone()));
        }
    }
    Ok(None)
}
