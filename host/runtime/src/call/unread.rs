//! Finds a file whose text a model is about to replace without having seen it as it is.

use std::io::{self, Read};
use std::path::PathBuf;

use belay_journal::{ChangeKind, Edit, Journal, Side, hash_of};

use crate::call::Guest;
use crate::failure::Failure;

/// How many of the journal's entries are searched for a job's earlier output.
const RECENT: usize = 2000;

/// A file of one line and at most so many bytes, such as a version or a count, is meant to be replaced whole.
const WORD: u64 = 16;

/// The first such file among the edits.
pub(super) fn replaced(guest: &Guest, edits: &[&Edit]) -> Result<Option<PathBuf>, Failure> {
    let scope = guest.gate.scope;
    // A program works from the files as they are.
    if !scope.options.by_model || guest.has_run_program || !edits.iter().any(|edit| edit.rewrites()) {
        return Ok(None);
    }
    let journal = &guest.runtime.journal;
    let read = worked_from(guest);
    for edit in edits.iter().filter(|edit| edit.rewrites()) {
        let (Some(before), Some(after)) = (&edit.before, &edit.after) else { continue };
        let failed = |error| Failure::io(&before.path, &error);
        if read.binary_search(&before.path).is_ok() || is_a_word(journal, before).map_err(failed)? {
            continue;
        }
        let old = hash_of_start(journal, before, before.state.size).map_err(failed)?;
        let only_appends = || hash_of_start(journal, after, before.state.size).map(|start| start == old);
        if guest.gate.ledger.knowledge.has_seen(&before.path, &old) || only_appends().map_err(failed)? {
            continue;
        }
        if scope.job().is_none() || !is_belays_own(journal, before)? {
            return Ok(Some(before.path.clone()));
        }
    }
    Ok(None)
}

/// The first file that the edits replace or delete, and that someone else has saved since the model read or wrote it.
pub(super) fn saved_since(guest: &Guest, edits: &[&Edit]) -> Result<Option<PathBuf>, Failure> {
    let scope = guest.gate.scope;
    // A dry run keeps one stage, which itself leaves out whatever has changed under it.
    if !scope.options.by_model || scope.is_dry_run() || guest.has_run_program {
        return Ok(None);
    }
    let journal = &guest.runtime.journal;
    let knowledge = &guest.gate.ledger.knowledge;
    let read = worked_from(guest);
    for edit in edits {
        let Some(before) = edit.before.as_ref().filter(|before| before.state.content.is_some()) else {
            continue;
        };
        let Some(had) = knowledge.latest(&before.path) else { continue };
        let start = |side| {
            hash_of_start(journal, side, before.state.size).map_err(|error| Failure::io(&before.path, &error))
        };
        let now = start(before)?;
        let keeps_it = match &edit.after {
            Some(after) => read.binary_search(&before.path).is_ok() || start(after)? == now,
            None => false,
        };
        if now != had && !keeps_it {
            return Ok(Some(before.path.clone()));
        }
    }
    Ok(None)
}

/// A tool that works from a file's text keeps what it does not mean to change. Of a stranger's or a script, that is
/// assumed.
fn worked_from(guest: &Guest) -> Vec<PathBuf> {
    let works_from_text =
        !guest.plugin.is_own_code() || guest.plugin.privileges().edits.contains(&guest.tool.name.as_str());
    if works_from_text { guest.files_read() } else { Vec::new() }
}

fn is_a_word(journal: &Journal, side: &Side) -> io::Result<bool> {
    let Some(content) = side.state.content.as_ref().filter(|_| side.state.size <= WORD) else {
        return Ok(false);
    };
    let mut bytes = Vec::new();
    journal.read(content)?.take(WORD).read_to_end(&mut bytes)?;
    Ok(!bytes.trim_ascii_end().contains(&b'\n'))
}

fn hash_of_start(journal: &Journal, side: &Side, length: u64) -> io::Result<blake3::Hash> {
    match &side.state.content {
        Some(content) => hash_of(journal.read(content)?.take(length)),
        None => hash_of(io::empty()),
    }
}

/// Whether a run left the file as it is, as when a job writes the same report each day.
fn is_belays_own(journal: &Journal, file: &Side) -> Result<bool, Failure> {
    let is_it = |side: &Side| {
        side.path == file.path && side.state.size == file.state.size && side.state.mtime == file.state.mtime
    };
    for change in journal.log()?.take(RECENT) {
        let change = change?;
        if change.kind == ChangeKind::Change && change.author.run.is_some() {
            let edits = journal.diff(change.id)?.edits;
            if edits
                .iter()
                .filter_map(|edit| edit.after.as_ref())
                .any(|side| side.state.content.is_some() && is_it(side))
            {
                return Ok(true);
            }
        }
    }
    Ok(false)
}
