//! Orders a diff into steps on the disk. Recovery makes the same plan from the same intent.

use std::collections::HashSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};

use crate::names::likeness;
use crate::{Diff, Kind, Side};

/// Renames an entry to a temporary name.
pub(super) struct Park<'a> {
    pub side: &'a Side,
    pub at: PathBuf,
    /// Whether it is removed once the commit stands.
    pub discard: bool,
}

pub(super) enum Step<'a> {
    Rename {
        from: PathBuf,
        to: &'a Side,
    },
    /// Makes an entry. A file's bytes come from the store, or else from the parked `original`.
    Make {
        side: &'a Side,
        original: Option<PathBuf>,
    },
    /// Changes a file's bytes or times in place, which keeps its owner, attributes and other names.
    Update {
        before: &'a Side,
        after: &'a Side,
    },
}

impl Step<'_> {
    pub fn side(&self) -> &Side {
        match self {
            Self::Rename { to: side, .. } | Self::Make { side, .. } | Self::Update { after: side, .. } => {
                side
            }
        }
    }
}

pub(super) struct Plan<'a> {
    pub diff: &'a Diff,
    /// Deepest first, so that each path is still as it was before the change.
    pub parks: Vec<Park<'a>>,
    /// Folders before what they hold, so that each path is already as it is after the change.
    pub steps: Vec<Step<'a>>,
    token: &'a str,
}

/// Equal for two paths that a drive could take for one name in one folder.
fn place(path: &Path) -> (Option<&OsStr>, u64) {
    (path.parent().map(Path::as_os_str), likeness(path.file_name().unwrap_or_default()))
}

impl<'a> Plan<'a> {
    pub fn new(diff: &'a Diff, token: &'a str) -> Self {
        let edits = || diff.edits.iter().chain(&diff.carried);
        let leaving = edits().filter(|edit| edit.moved || edit.across || edit.after.is_none());
        // Paths here have one spelling, and hash far quicker as bytes.
        let leaving: Vec<&Side> = leaving.filter_map(|edit| edit.before.as_ref()).collect();
        let folders = leaving.iter().filter(|side| side.state.kind == Kind::Folder);
        let folders: HashSet<_> = folders.map(|side| side.path.as_os_str()).collect();
        let leaving: HashSet<_> = leaving.iter().map(|side| side.path.as_os_str()).collect();
        let arriving = || edits().filter_map(|edit| Some(&*edit.after.as_ref()?.path));
        let spelt_alike: HashSet<_> = arriving().map(place).collect();
        let arriving: HashSet<_> = arriving().map(Path::as_os_str).collect();

        let (mut parks, mut steps) = (Vec::new(), Vec::new());
        let (mut plain, mut alike) = (0.., 0..);
        for edit in edits() {
            let mut from = None;
            if let Some(side) = edit.before.as_ref().filter(|side| leaving.contains(side.path.as_os_str())) {
                // Beside the topmost folder that leaves is a place that stays put all through.
                let topmost = side
                    .path
                    .ancestors()
                    .take_while(|_| !folders.is_empty())
                    .filter(|above| folders.contains(above.as_os_str()))
                    .last()
                    .unwrap_or(&side.path);
                let discard = edit.after.is_none() || edit.across;
                from = Some(side.path.clone());
                // The plain numbers are part of the format: a released version's intent is recovered by them.
                let number = if discard || topmost != side.path || arriving.contains(side.path.as_os_str()) {
                    plain.next().map(|number| format!("{number}"))
                } else if spelt_alike.contains(&place(&side.path)) {
                    alike.next().map(|number| format!("a{number}"))
                } else {
                    None
                };
                if let Some(number) = number {
                    let at = topmost.with_file_name(format!(".belay-{token}-{number}"));
                    from = Some(at.clone());
                    parks.push(Park { side, at, discard });
                }
            }
            match (&edit.before, &edit.after) {
                (Some(before), Some(after)) if !edit.across => {
                    steps.extend(from.map(|from| Step::Rename { from, to: after }));
                    if edit.rewrites() || edit.retimed {
                        steps.push(Step::Update { before, after });
                    }
                }
                (_, Some(side)) => steps.push(Step::Make { side, original: from }),
                (_, None) => {}
            }
        }
        parks.sort_by(|a, b| b.side.path.cmp(&a.side.path));
        // A hard link needs its twin in place. The sort is stable, so a rename precedes its update.
        steps.sort_by(|a, b| {
            let key = |step: &'_ Step| step.side().state.twin.is_some();
            key(a).cmp(&key(b)).then_with(|| a.side().path.cmp(&b.side().path))
        });
        Self { diff, parks, steps, token }
    }

    /// The entries that get another mode or other attributes, innermost first.
    pub fn remoded(&self) -> impl Iterator<Item = (&'a Side, &'a Side)> + use<'a> {
        let remoded = self.diff.edits.iter().rev().filter(|edit| edit.remoded);
        remoded.filter_map(|edit| edit.before.as_ref().zip(edit.after.as_ref()))
    }

    /// The name beside its file that the step at `index` may use meanwhile.
    pub fn spare(&self, index: usize) -> PathBuf {
        self.steps[index].side().path.with_file_name(format!(".belay-{}-s{index}", self.token))
    }

    /// The folders whose names parking changes.
    pub fn parked_in(&self) -> impl Iterator<Item = &Path> {
        self.parks.iter().flat_map(|park| [&*park.side.path, &park.at]).filter_map(Path::parent)
    }

    /// The folders whose names placing changes.
    pub fn placed_in(&self) -> impl Iterator<Item = &Path> {
        let paths = self.steps.iter().flat_map(|step| {
            let from = if let Step::Rename { from, .. } = step { Some(from.as_path()) } else { None };
            from.into_iter().chain([&*step.side().path])
        });
        paths.filter_map(Path::parent)
    }

    /// The entries that placing makes or writes to.
    pub fn written(&self) -> impl Iterator<Item = &Path> {
        self.steps.iter().filter(|step| !matches!(step, Step::Rename { .. })).map(|step| &*step.side().path)
    }
}
