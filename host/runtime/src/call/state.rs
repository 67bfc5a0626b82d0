//! The small folder in which a plugin keeps things between calls. It is staged and undone like any other.

use std::collections::BTreeMap;
use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use belay_journal::{Diff, Side};
use belay_policy::Grant;

use crate::call::User;

/// What each name counts for besides its bytes, so that empty files are not free.
const ENTRY: u64 = 256;

fn size(folder: &Path) -> u64 {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let of = |entry: fs::DirEntry| {
        Some(
            entry.metadata().ok().map(|meta| if meta.is_dir() { size(&entry.path()) } else { meta.len() })?
                + ENTRY,
        )
    };
    entries.filter_map(of).sum()
}

/// The state folders that a call and its inner calls have to themselves, until it ends.
#[derive(Default)]
pub(super) struct Turns(BTreeMap<PathBuf, File>);

impl Turns {
    /// Waits until no other call, of any process, may change the plugin's state. That one may be waiting for the user,
    /// or for this one, so after half of its timeout this goes on, and the later of the two meets a conflict.
    pub async fn take(&mut self, grant: &Grant, user: &dyn User) {
        let Some(state) = grant.state().filter(|state| !self.0.contains_key(&state.real)) else { return };
        let Ok(folder) = File::open(&state.real) else { return };
        let began = Instant::now();
        let mut has_said = false;
        while matches!(folder.try_lock(), Err(TryLockError::WouldBlock))
            && began.elapsed() < grant.limits.timeout / 2
        {
            if began.elapsed() > Duration::from_secs(1) && !std::mem::replace(&mut has_said, true) {
                user.note("Waiting for another call of the same plugin, which has its state.");
            }
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
        self.0.insert(state.real.clone(), folder);
    }
}

/// Whether the change makes the plugin's state grow past its limit.
pub(crate) fn outgrows(grant: &Grant, diff: &Diff) -> bool {
    let weight = |side: &Option<Side>| {
        let bytes = |side: &Side| if side.state.content.is_some() { side.state.size } else { 0 };
        side.as_ref().filter(|side| grant.is_state(&side.path)).map_or(0, |side| bytes(side) + ENTRY)
    };
    let (before, after) = diff
        .edits
        .iter()
        .fold((0, 0), |sums, edit| (sums.0 + weight(&edit.before), sums.1 + weight(&edit.after)));
    grant
        .state()
        .is_some_and(|state| after > before && size(&state.real) + after - before > grant.limits.state)
}
