//! What a call's programs changed. It has happened already, so what is not allowed is taken back.

use belay_journal::{Edit, Id, Kind, OnConflict, Selection, Turn, is_in_git};
use belay_policy::Access;

use crate::call::{ChangeReceipt, Guest, check_not_denied};
use crate::failure::{Failure, FailureKind};

/// Records the change that stands. Fails with why some of it does not.
pub(super) fn record(turn: &Turn, guest: &mut Guest) -> Result<(), Failure> {
    let journal = &guest.runtime.journal;
    let grant = &*guest.grant;
    let Some((change, mut diff)) = journal.end_watch(
        &|folder| grant.access(folder, true) != Access::Write || grant.touches_target(folder),
        turn,
    )?
    else {
        return Ok(());
    };
    let take_back = |only| {
        journal.undo(
            Some(Id::Change(change.id)),
            &Selection { only, on_conflict: OnConflict::Force, ..Selection::default() },
        )
    };
    let mut users = diff.clone();
    users.edits.retain(|edit| !is_in_git(&edit.subject().path));
    if let Err(failure) = check_not_denied(guest.runtime, &users)
        .and_then(|()| guest.gate.oversight.check_change(&users, grant))
    {
        take_back(Vec::new())?;
        return Err(failure);
    }

    // No mount can keep a program from making a name that is not there yet, nor from replacing a link.
    let is_allowed = |edit: &Edit| {
        let side = edit.subject();
        let redirects = side.state.kind == Kind::Link
            && (grant.steers_link(&side.path) || grant.shapes_contents(&side.path));
        !redirects && grant.access(&side.path, side.state.kind == Kind::Folder) == Access::Write
    };
    let planted: Vec<_> =
        diff.edits.iter().filter(|edit| !is_allowed(edit)).map(|edit| edit.subject().path.clone()).collect();
    let failure = planted.first().map(|first| {
        let message = format!(
            "the program made or replaced {}, which is hidden or protected, so that was taken back",
            grant.guest_path(first).unwrap_or_default()
        );
        Failure::new(FailureKind::Denied, message)
            .hint("to allow it, give the plugin that name with `belay grant --unprotect` or `--unhide`")
    });
    if failure.is_some() {
        take_back(planted)?;
        diff.edits.retain(is_allowed);
    }
    if !diff.edits.is_empty() {
        guest.recorded = Some(ChangeReceipt::new(Some(change.id), diff, grant));
    }
    failure.map_or(Ok(()), Err)
}
