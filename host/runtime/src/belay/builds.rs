//! Undo gives files their old dates, and then cargo or make would take what a run built for up to date.

use std::fs::File;
use std::time::SystemTime;

use belay_agent::Test;
use belay_journal::{Change, ChangeKind, Id, Outcome, SendKind, is_in_git};

use crate::failure::Failure;
use crate::home::Runtime;

/// Whether the entry is, or reverses, a change that was built from, or part of a run that ran a program.
fn may_have_built(runtime: &Runtime, change: &Change) -> Result<bool, Failure> {
    let Some(run) = change.author.run else {
        if change.kind == ChangeKind::Change {
            return Ok(runtime.journal.diff(change.id)?.fed_caches);
        }
        return change
            .targets
            .first()
            .map_or(Ok(false), |id| may_have_built(runtime, &runtime.journal.change(*id)?));
    };
    let is_program = |entry: &Change| entry.send.as_ref().is_some_and(|send| send.kind == SendKind::Program);
    // The undo has happened, so a record of runs that cannot be read is no reason to report a failure.
    let state = runtime.transcript().ok().and_then(|transcript| transcript.state(run).ok());
    Ok(runtime.journal.changes(Id::Run(run))?.iter().any(is_program)
        || state.is_some_and(|state| state.goal.checks.iter().any(|check| check.test == Test::Passes)))
}

/// After an undo or a redo of such a run, dates the files that it rewrote now.
pub(super) fn outdate_builds(runtime: &Runtime, outcome: &Outcome) -> Result<(), Failure> {
    if may_have_built(runtime, &outcome.change)? {
        let rewritten =
            outcome.diff.edits.iter().filter(|edit| edit.rewrites()).filter_map(|edit| edit.after.as_ref());
        // Git judges its index by that file's date. And only a file's owner may set one.
        for side in rewritten.filter(|side| !is_in_git(&side.path)) {
            let _ = File::open(&side.path).and_then(|file| file.set_modified(SystemTime::now()));
        }
    }
    Ok(())
}
