//! Takes back the latest changes of a stage, in a time that depends on those alone and not on the size of the stage.
//!
//! What was only loaded from the disk meanwhile stays, since it is as true as before.

use std::collections::HashMap;
use std::ffi::OsString;

use super::bytes::Budget;
use super::{EntryId, Node, NodeId, Stage};
use crate::names::likeness;

#[derive(Clone)]
pub(super) struct Checkpoint {
    /// Each node that has changed since, as it was.
    nodes: HashMap<NodeId, Node>,
    /// Oldest first.
    steps: Vec<Step>,
    budget: Budget,
    /// The bytes that could be staged from then on.
    quota: u64,
    by_program: bool,
}

/// A change of the tree, with what it replaced.
#[derive(Clone)]
pub(super) enum Step {
    /// The entry got a name, under which its folder had `child`.
    Attached {
        id: EntryId,
        child: Option<Option<EntryId>>,
    },
    Detached {
        id: EntryId,
        folder: EntryId,
        name: OsString,
        was_attached: bool,
    },
}

impl Stage {
    /// From here on, at most `quota` of the bytes that are left may be staged. Checkpoints nest.
    pub(crate) fn checkpoint(&mut self, quota: u64) {
        let quota = quota.min(self.budget.bytes_left);
        self.checkpoints.push(Checkpoint {
            nodes: HashMap::new(),
            steps: Vec::new(),
            budget: self.budget.clone(),
            quota,
            by_program: self.by_program,
        });
        self.budget.bytes_left = quota;
    }

    /// Keeps what was done since the latest checkpoint. `had_program` if a program has set a quota of its own.
    pub(crate) fn keep_since_checkpoint(&mut self, had_program: bool) {
        let Some(ended) = self.checkpoints.pop() else { return };
        let left = (ended.budget.bytes_left - ended.quota).saturating_add(self.budget.bytes_left);
        self.budget.bytes_left = if had_program { left.min(ended.budget.bytes_left) } else { left };
        self.budget.entries_left = self.budget.entries_left.min(ended.budget.entries_left);
        if let Some(earlier) = self.checkpoints.last_mut() {
            earlier.steps.extend(ended.steps);
            for (id, node) in ended.nodes {
                earlier.nodes.entry(id).or_insert(node);
            }
        }
    }

    pub(crate) fn roll_back(&mut self) {
        let Some(ended) = self.checkpoints.pop() else { return };
        for step in ended.steps.into_iter().rev() {
            self.take_back(step);
        }
        for (id, node) in ended.nodes {
            self.open_files.remove(&id);
            *self.nodes[id] = node;
        }
        self.budget = ended.budget;
        self.by_program = ended.by_program;
        self.shape += 1;
    }

    fn take_back(&mut self, step: Step) {
        match step {
            Step::Attached { id, child } => {
                let Some((folder, name)) = self.entries[id.0].at.take() else { return };
                self.attached.remove(&((folder, likeness(&name)), id));
                let children = &mut self.entries[folder.0].children;
                match child {
                    Some(child) => children.insert(name, child),
                    None => children.remove(&name),
                };
            }
            Step::Detached { id, folder, name, was_attached } => {
                if was_attached {
                    self.attached.insert(((folder, likeness(&name)), id));
                }
                self.place(id, folder, name);
            }
        }
    }

    /// Notes a step that is about to be taken.
    pub(super) fn log(&mut self, step: impl FnOnce(&Self) -> Step) {
        if let Some(latest) = self.checkpoints.len().checked_sub(1) {
            let step = step(self);
            self.checkpoints[latest].steps.push(step);
        }
    }

    /// Notes a node that is about to change. Its bytes are then shared, and so are copied before they are written.
    pub(super) fn log_node(&mut self, id: EntryId) {
        if let Some(latest) = self.checkpoints.last_mut() {
            let node = self.entries[id.0].node;
            latest.nodes.entry(node).or_insert_with(|| Node::clone(&self.nodes[node]));
        }
    }
}
