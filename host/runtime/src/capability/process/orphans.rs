//! Has git pack the commits that a program has left with no ref, so that an undo has them whatever git prunes.

use belay_journal::{SharedView, UNDO_PACK};
use belay_sandbox::capability::process::Command;

use super::permit::Allowed;
use super::{Process, confine};
use crate::call::Guest;
use crate::failure::Failure;
use crate::home::locked;

impl Process {
    /// Git runs as `allowed` did, and what it writes joins the stage. Where it fails, an undo checks for itself.
    pub(super) async fn pack_orphans(
        &mut self,
        allowed: &Allowed,
        view: &SharedView,
        guest: &mut Guest<'_>,
    ) -> Result<(), Failure> {
        let former = locked(view).as_mut().map(|view| view.former_ref_values()).transpose()?;
        for (git, values) in former.into_iter().flatten() {
            let script = format!(
                "export GIT_DIR=.; git rev-list --objects --ignore-missing --stdin --not --all | \
                 git pack-objects --quiet --local --non-empty {UNDO_PACK}"
            );
            let command = Command {
                argv: vec!["/bin/sh".into(), "-c".into(), script],
                dir: None,
                stdin: Some(values.into_iter().flat_map(|value| (value + "\n").into_bytes()).collect()),
                read_only: false,
            };
            let packing = allowed.then_git(command, git);
            let tree = self.hand_over(view, &packing, guest)?;
            let process = confine::command(&packing, &tree.roots, guest)?;
            let ended = self.run(process, &packing, &tree, guest).await;
            self.take_back(&tree, view, guest)?;
            ended?;
        }
        Ok(())
    }
}
