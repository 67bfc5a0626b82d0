//! What a call's programs changed. It has happened already, so what is not allowed is taken back.

use belay_journal::{Edit, Id, Kind, OnConflict, Selection, is_in_git};
use belay_policy::{Access, Grant};

use super::Programs;
use crate::{ChangeReceipt, Failure, FailureKind, Session};

impl Session<'_> {
    /// Gives the change that stands, and why some of it does not.
    pub(crate) async fn record_programs(
        &mut self,
        programs: Programs,
        grant: &Grant,
    ) -> Result<(Option<ChangeReceipt>, Option<Failure>), Failure> {
        if let Some(child) = programs.running {
            child.end().await;
        }
        let (journal, Some(turn), true) = (&self.runtime.journal, programs.turn, programs.is_watched) else {
            return Ok((None, None));
        };
        let Some((change, mut diff)) = journal.end_watch(
            &|folder| grant.access(folder, true) != Access::Write || grant.touches_target(folder),
            &turn,
        )?
        else {
            return Ok((None, None));
        };
        let take_back = |only| {
            journal.undo(Some(Id::Change(change.id)), &Selection { only, on_conflict: OnConflict::Force })
        };
        let mut users = diff.clone();
        users.edits.retain(|edit| !is_in_git(&edit.subject().path));
        if let Err(failure) =
            self.runtime.check_not_denied(&users).and_then(|()| self.check_up_to_date(&users, grant))
        {
            return Ok(take_back(Vec::new()).map(|_| (None, Some(failure)))?);
        }

        // No mount can keep a program from making a name that is not there yet, nor from replacing a link.
        let is_allowed = |edit: &Edit| {
            let side = edit.subject();
            let redirects = side.state.kind == Kind::Link
                && (grant.steers_link(&side.path) || grant.shapes_contents(&side.path));
            !redirects && grant.access(&side.path, side.state.kind == Kind::Folder) == Access::Write
        };
        let planted: Vec<_> = diff
            .edits
            .iter()
            .filter(|edit| !is_allowed(edit))
            .map(|edit| edit.subject().path.clone())
            .collect();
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
        Ok(((!diff.edits.is_empty()).then(|| ChangeReceipt::new(Some(change.id), diff, grant)), failure))
    }
}
