//! What becomes of a call's stage: it is applied, saved for approval or dropped.

use std::collections::{BTreeSet, HashSet};

use belay_journal::{Author, Change, Diff, Edit, EditKind, Kind, Stage, Summary};
use belay_policy::{Ask, Decision, Effect, Grant};

use crate::{Answer, Approval, ChangeReceipt, Failure, FailureKind, Runtime, Session, Status};

fn effects(edits: &[&Edit]) -> BTreeSet<Effect> {
    let of = |edit: &Edit| match edit.kind() {
        EditKind::Create => Effect::Create,
        EditKind::Modify => Effect::Modify,
        EditKind::Move => Effect::Move,
        EditKind::Delete => Effect::Delete,
    };
    edits
        .iter()
        .flat_map(|edit| [Some(of(edit)), edit.rewrites().then_some(Effect::Modify)])
        .flatten()
        .collect()
}

impl Runtime {
    /// The edits of the user's files. What a plugin does with its own state needs nobody's yes.
    pub fn users_edits<'a>(&self, diff: &'a Diff) -> Vec<&'a Edit> {
        let state = if diff.edits.is_empty() { Default::default() } else { self.state_root() };
        diff.edits.iter().filter(|edit| !edit.subject().path.starts_with(&state)).collect()
    }

    /// Refuses a change that has an effect which the policy denies. Nothing overrides that.
    pub fn check_not_denied(&self, diff: &Diff) -> Result<(), Failure> {
        let Decision::Deny(effect) =
            self.policy.policy.confirm.decide(&effects(&self.users_edits(diff)), 0, &BTreeSet::new())
        else {
            return Ok(());
        };
        let (key, path) = (effect.key(), self.policy.path.display());
        let failure = Failure::new(
            FailureKind::Denied,
            format!("nothing was changed: the policy denies any change that would {key} a file"),
        );
        Err(failure.hint(format!("to allow it, set {key} = \"ask\" under [confirm] in {path}")))
    }
}

impl Session<'_> {
    /// Applies the stage, saves it for approval or drops it, as the policy and the user decide.
    pub(crate) fn settle(
        &mut self,
        stage: Stage,
        mut diff: Diff,
        author: Author,
        grant: &Grant,
    ) -> Result<(Status, Option<ChangeReceipt>), Failure> {
        let journal = &self.runtime.journal;
        self.runtime.check_not_denied(&diff)?;
        if self.options.dry_run && self.run.is_some() {
            return Ok((Status::Ok, self.keep_dry(stage, diff, grant)?));
        } else if diff.edits.is_empty() {
            return Ok((Status::Ok, None));
        }

        let is_new_folder =
            |edit: &&&Edit| edit.kind() == EditKind::Create && edit.subject().state.kind == Kind::Folder;
        let edits = self.runtime.users_edits(&diff);
        let folders = edits.iter().filter(is_new_folder).count();
        // The folders that files go into are not counted besides them.
        let mut touched = self.touched + folders.max(edits.len() - folders);
        let deletes = !self.options.dry_run && effects(&edits).contains(&Effect::Delete);
        let rests_on = if deletes { self.confirm_memories()? } else { Vec::new() };
        for memory in &rests_on {
            self.user.warn(&format!("this delete waits, since it may rest on an old memory: {memory}"));
        }
        let mut is_approved = !self.options.dry_run && rests_on.is_empty();
        if let Decision::Ask(reasons) =
            self.runtime.policy.policy.confirm.decide(&effects(&edits), touched, &self.standing)
            && is_approved
            && !self.options.yes
        {
            match self.user.approve(&Approval {
                tool: &author.source,
                diff: &diff,
                reasons: &reasons,
                journal,
                in_run: self.run.is_some(),
            }) {
                Some(Answer::Yes) => {}
                Some(Answer::Always) => self.standing.extend(&reasons),
                Some(Answer::No(reason)) => {
                    return Err(Failure::declined("this change, so nothing was changed", &reason));
                }
                None => is_approved = false,
            }
            touched = if reasons.contains(&Ask::Bulk) { 0 } else { touched };
        }

        let (status, change) = match is_approved {
            true => (Status::Ok, journal.commit(&mut diff, author)?),
            false => (Status::Pending, journal.propose(&mut diff, author)?),
        };
        self.touched = touched;
        Ok((status, Some(ChangeReceipt::new(Some(change.id), diff, grant))))
    }

    /// Keeps the stage for the next call, and reports what this call added to it.
    fn keep_dry(
        &mut self,
        stage: Stage,
        mut diff: Diff,
        grant: &Grant,
    ) -> Result<Option<ChangeReceipt>, Failure> {
        let key = |edit: &Edit| {
            (edit.kind(), edit.sides().map(|side| (side.path.clone(), side.state.mtime)).collect::<Vec<_>>())
        };
        if let Some(mut earlier) = self.dry_stage.replace(stage) {
            let earlier: HashSet<_> = earlier.diff()?.edits.iter().map(key).collect();
            diff.edits.retain(|edit| !earlier.contains(&key(edit)));
        }
        Ok((Summary::of(&diff.edits) != Summary::default()).then(|| ChangeReceipt::new(None, diff, grant)))
    }

    /// Saves all that a dry run staged as one change that awaits approval.
    pub fn end_dry_run(&mut self) -> Result<Option<(Change, Diff)>, Failure> {
        let Some(mut diff) = self
            .dry_stage
            .take()
            .map(|mut stage| stage.diff())
            .transpose()?
            .filter(|diff| !diff.edits.is_empty())
        else {
            return Ok(None);
        };
        let change = self
            .runtime
            .journal
            .propose_rest(&mut diff, Author { run: self.run, source: "dry run".into() })?;
        Ok(Some((change, diff)))
    }
}
