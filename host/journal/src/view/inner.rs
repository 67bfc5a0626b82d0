//! A call inside another: it has mounts and rules of its own, and works on the outer call's stage.

use std::collections::HashSet;
use std::mem::{replace, take};
use std::path::{Path, PathBuf};

use super::native::Programs;
use super::{Mount, Rules, View, mount_all};
use crate::Error;
use crate::stage::{EntryId, Uses};

/// What a view keeps of a call while an inner one has it.
pub(super) struct Waiting {
    mounts: Vec<Mount>,
    rules: Box<dyn Rules>,
    uses: Uses,
    programs: Programs,
    private: Vec<EntryId>,
    temporary: Option<EntryId>,
    relative_to_first: bool,
    /// The new links that it had by then, which the inner call answers for only if it moves them.
    pub links: HashSet<(EntryId, PathBuf)>,
}

impl View {
    /// How many calls wait for the one that has it.
    pub fn depth(&self) -> usize {
        self.waiting.len()
    }

    /// As [`Self::new`], until [`Self::end_inner`]. The call may stage no more than the outer one has left.
    pub fn begin_inner(
        &mut self,
        mounts: &[(&str, &Path)],
        rules: Box<dyn Rules>,
        quota: u64,
    ) -> Result<(), Error> {
        let mounts = mount_all(&mut self.stage, mounts)?;
        self.waiting.push(Waiting {
            mounts: replace(&mut self.mounts, mounts),
            rules: replace(&mut self.rules, rules),
            uses: take(&mut self.uses),
            programs: take(&mut self.programs),
            private: take(&mut self.private),
            temporary: self.temporary.take(),
            relative_to_first: take(&mut self.relative_to_first),
            links: self.stage.new_links().into_iter().collect(),
        });
        self.shortcuts.clear();
        self.stage.checkpoint(quota);
        Ok(())
    }

    /// Gives an inner call the outer one's `/tmp`.
    pub fn share_temporary(&mut self) {
        self.temporary = self.waiting.last().and_then(|outer| outer.temporary);
    }

    /// Returns to the outer call. What the inner one did can be kept only after [`Self::end_call`].
    pub fn end_inner(&mut self, keeps: bool) {
        let Some(outer) = self.waiting.pop() else { return };
        self.end_program();
        if keeps {
            self.staged_by_inner_programs += self.programs.quota.saturating_sub(self.stage.bytes_left());
            self.stage.keep_since_checkpoint(self.programs.have_run());
        } else {
            self.stage.roll_back();
        }
        self.mounts = outer.mounts;
        self.rules = outer.rules;
        self.uses = outer.uses;
        self.programs = outer.programs;
        self.private = outer.private;
        self.temporary = outer.temporary;
        self.relative_to_first = outer.relative_to_first;
    }
}
