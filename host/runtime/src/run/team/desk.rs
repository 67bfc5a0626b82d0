//! Keeps workers that run side by side from losing each other's edits.
//!
//! A stage notices a change during its own call. But a worker reads in one call and writes in a later one,
//! so whoever changes a file must have read it since another last did.

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::Arc;

use belay_journal::{Diff, Kind};
use belay_policy::Grant;
use tokio::sync::{Mutex, OwnedMutexGuard};

use super::Crew;
use crate::call::{Receipt, Status};
use crate::catalogue::Plugin;
use crate::failure::{Failure, FailureKind};

#[derive(Default)]
pub(super) struct Desk {
    /// Models think side by side, but calls are made one at a time, so that a program's changes are its own.
    turn: Arc<Mutex<()>>,
    /// For each file that a worker has changed, the workers that know it as it is, and from which of their
    /// steps on: a write in the same reply as a read was composed without it.
    known: RefCell<HashMap<PathBuf, HashMap<usize, u32>>>,
}

impl Crew {
    pub(crate) async fn turn(&self) -> Option<OwnedMutexGuard<()>> {
        Some(self.seat.as_ref()?.1.turn.clone().lock_owned().await)
    }

    pub(crate) fn check_up_to_date(&self, diff: &Diff, grant: &Grant) -> Result<(), Failure> {
        let Some((own, desk)) = &self.seat else { return Ok(()) };
        let is_stale = |path: &&PathBuf| {
            !grant.is_state(path)
                && desk
                    .known
                    .borrow()
                    .get(*path)
                    .is_some_and(|workers| workers.get(own).is_none_or(|from| *from > self.step))
        };
        let Some(stale) =
            diff.edits.iter().filter_map(|edit| Some(&edit.before.as_ref()?.path)).find(is_stale)
        else {
            return Ok(());
        };
        let message = format!(
            "conflict: another worker has changed {}, so nothing was written",
            grant.guest_path(stale).unwrap_or_default()
        );
        Err(Failure::new(FailureKind::Conflict, message)
            .suggest("read that file again, then make your change to it as it is now"))
    }

    fn note_changed(&self, diff: &Diff) {
        let Some((own, desk)) = &self.seat else { return };
        let files =
            diff.edits.iter().flat_map(|edit| edit.sides()).filter(|side| side.state.kind != Kind::Folder);
        desk.known.borrow_mut().extend(files.map(|side| (side.path.clone(), HashMap::from([(*own, 0)]))));
    }

    /// Takes in what a call has changed or shown. A search opens files whose text it does not show.
    pub(crate) fn note_call(&mut self, plugin: &Plugin, tool: &str, receipt: &Receipt) {
        let Some((own, desk)) = &self.seat else { return };
        let shows = plugin.privileges().shows;
        if let Some(change) = receipt.change.as_ref().filter(|change| !change.files.is_empty()) {
            if receipt.status != Status::Pending {
                self.note_changed(&change.diff);
            }
            self.changes.push((change.id, change.files.clone()));
        } else if receipt.error.is_none() && (shows.is_empty() || shows.contains(&tool)) {
            for path in &receipt.read {
                if let Some(workers) = desk.known.borrow_mut().get_mut(path) {
                    workers.entry(*own).or_insert(self.step + 1);
                }
            }
        }
    }
}
