//! Applies a diff to the disk, completely or not at all.
//!
//! 1. Check the disk against what the stage saw, and save every content, old and new.
//! 2. Write the intent: a file that holds the diff, and whose name gives the phase.
//! 3. *Parking*: rename all that goes away, or is in the way, to temporary names.
//! 4. *Placing*: put everything in its place. Each such place was free when this phase began.
//! 5. Append the entry. Before this an interrupted commit is reversed; from here on, finished.
//! 6. Remove what is still parked, and then the intent.
//!
//! No step writes over or removes what a save could still reach by name. It first takes that to a name of its
//! own, and looks at it there. A save that it finds stops the commit, which is then reversed around it.

mod apply;
mod blocks;
mod check;
mod plan;
mod reverse;
mod rewrite;
mod writers;

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;

use apply::Applier;
use belay_storage::sync;
use check::{check, keep_folder_times};
use plan::Plan;

use crate::error::At;
use crate::history::Entry;
use crate::journal::Lock;
use crate::{Author, Change, ChangeKind, Diff, Error, Journal, Summary};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Parking,
    Placing,
}

impl Journal {
    /// Applies a stage's diff and records it. Writes nothing if any of its paths has changed since.
    pub fn commit(&self, diff: &mut Diff, author: Author) -> Result<Change, Error> {
        let lock = self.lock()?;
        self.collect_if_due(&lock);
        self.commit_as(&Entry::new(ChangeKind::Change, author), diff, &lock)
            .map_err(|error| self.explained(error))
    }

    pub(crate) fn commit_as(&self, entry: &Entry, diff: &mut Diff, lock: &Lock) -> Result<Change, Error> {
        // A full store must never stand in the way of taking a change back.
        self.check_and_save(diff, entry.kind == ChangeKind::Change, lock)?;
        keep_folder_times(diff);
        let token = format!("{:016x}", fastrand::u64(..));
        let json = serde_json::to_string(diff)?;
        let plan = Plan::new(diff, &token);
        let mut applier = Applier::new(self, &plan);

        let first = if plan.parks.is_empty() { Phase::Placing } else { Phase::Parking };
        self.write_intent(first, &token, &json)?;
        let mut apply = || {
            if first == Phase::Parking {
                applier.park()?;
                self.rename_intent(Phase::Parking, Phase::Placing)?;
            }
            applier.place()?;
            applier.step().at(&self.folder)?;
            self.append(entry, diff, &json, Some(&token))
        };
        match apply() {
            Ok(id) => {
                // The change stands. What is left to tidy, the next command does or reports.
                let _ = applier.finish().and_then(|()| self.remove_intent(Phase::Placing, false));
                self.change(id)
            }
            Err(error) => {
                self.reverse(&mut applier).map_err(|stuck| self.unrecovered(stuck))?;
                Err(error)
            }
        }
    }

    pub(crate) fn check_and_save(&self, diff: &mut Diff, capped: bool, lock: &Lock) -> Result<(), Error> {
        check(diff)?;
        if diff.edits.iter().flat_map(|edit| edit.sides()).all(|side| side.state.content.is_none()) {
            return Ok(());
        }
        let saved =
            self.save_contents(&mut diff.edits, if capped { self.options.max_size } else { u64::MAX }, lock);
        // Saving takes time, and a file that changed meanwhile was not saved as it is.
        check(diff).and(saved)
    }

    fn intent_path(&self, phase: Phase) -> PathBuf {
        self.folder.join(if phase == Phase::Parking { "intent.parking" } else { "intent.placing" })
    }

    /// The phase of the commit that is under way, or was interrupted.
    pub(crate) fn interrupted(&self) -> Option<Phase> {
        [Phase::Parking, Phase::Placing].into_iter().find(|phase| self.intent_path(*phase).exists())
    }

    fn sync_folder(&self) -> Result<(), Error> {
        File::open(&self.folder).and_then(|folder| sync(&folder)).at_home(&self.folder)
    }

    fn write_intent(&self, phase: Phase, token: &str, json: &str) -> Result<(), Error> {
        let draft = self.folder.join("intent.draft");
        let write = || {
            let mut file = File::create(&draft)?;
            write!(file, "{token}\n{json}")?;
            sync(&file)?;
            fs::rename(&draft, self.intent_path(phase))
        };
        write().inspect_err(|_| drop(fs::remove_file(&draft))).at_home(&draft)?;
        self.sync_folder()
    }

    /// A rename needs no free space, so a commit can be reversed on a full disk.
    fn rename_intent(&self, from: Phase, to: Phase) -> Result<(), Error> {
        fs::rename(self.intent_path(from), self.intent_path(to)).at_home(&self.folder)?;
        self.sync_folder()
    }

    /// Finishing twice is harmless, so only a reversal needs the removal to be `durable`.
    fn remove_intent(&self, phase: Phase, durable: bool) -> Result<(), Error> {
        fs::remove_file(self.intent_path(phase)).at_home(&self.folder)?;
        if durable { self.sync_folder() } else { Ok(()) }
    }

    fn reverse(&self, applier: &mut Applier) -> Result<(), Error> {
        if self.interrupted() == Some(Phase::Placing) {
            applier.unplace()?;
            self.rename_intent(Phase::Placing, Phase::Parking)?;
        }
        applier.unpark()?;
        self.remove_intent(Phase::Parking, true)
    }

    pub(crate) fn recover(&self, _: &Lock) -> Result<(), Error> {
        let Some(phase) = self.interrupted() else { return Ok(()) };
        let recover = || {
            let path = self.intent_path(phase);
            let intent = fs::read_to_string(&path).at(&path)?;
            let (token, json) = intent.split_once('\n').unwrap_or_default();
            let diff = serde_json::from_str(json)?;
            let plan = Plan::new(&diff, token);
            let mut applier = Applier::resume(self, &plan);
            if let Some(folder) = applier.missing_folder()? {
                return Err(Error::Unreachable { folder, intent: path });
            } else if self.ids("SELECT id FROM changes WHERE token = ?", [token])?.is_empty() {
                self.notice(format!(
                    "a change was interrupted, and has been taken back ({})",
                    Summary::of(&diff.edits)
                ));
                return self.reverse(&mut applier);
            }
            applier.finish()?;
            self.remove_intent(phase, false)
        };
        recover().map_err(|error| match error {
            Error::Unreachable { .. } => error,
            error => self.unrecovered(error),
        })
    }

    fn unrecovered(&self, cause: Error) -> Error {
        let intent = self.intent_path(self.interrupted().unwrap_or(Phase::Placing));
        Error::Unrecovered { cause: cause.into(), intent }
    }
}
