//! The small folder in which a plugin keeps things between calls. It is staged and undone like any other.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use belay_journal::{Diff, Side};
use belay_policy::Grant;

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

/// Waits until no other call, of any process, may change the plugin's state. The turn ends when the file is closed.
pub(super) async fn take_turn(grant: &Grant) -> Option<File> {
    let folder = File::open(&grant.state()?.real).ok()?;
    while let Err(TryLockError::WouldBlock) = folder.try_lock() {
        tokio::time::sleep(Duration::from_millis(5)).await;
    }
    Some(folder)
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
