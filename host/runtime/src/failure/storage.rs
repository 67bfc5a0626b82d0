//! The errors of the journal and of the databases, as failures.

use std::io::ErrorKind;

use belay_journal::{ChangeKind, Conflict, Error, LaterWork};
use belay_policy::units::{count, size};
use belay_storage::{DatabaseError, Fault};

use super::{Failure, FailureKind};

pub(crate) const HOME_IS_FULL: &str = "free some room on that drive, or move Belay's home and set BELAY_HOME";
const HOME_IS_READ_ONLY: &str = "mount its drive for writing, or check its permissions";

/// Why a path is in conflict, and what the later work is: "has changed since: change 4 (files.edit-file) edited it".
pub fn conflict_words(conflict: &Conflict) -> String {
    let later = match &conflict.later {
        None => return conflict.reason.into(),
        Some(LaterWork::Entry { id, kind: ChangeKind::Undo, did, .. }) => format!("undo {id} {did}"),
        Some(LaterWork::Entry { id, kind: ChangeKind::Redo, did, .. }) => format!("redo {id} {did}"),
        Some(LaterWork::Entry { id, tool, did, .. }) => format!("change {id} ({tool}) {did}"),
        Some(LaterWork::Outside { time }) => {
            let time = jiff::Timestamp::from_second(*time)
                .unwrap_or_default()
                .to_zoned_datetime(jiff::tz::TimeZone::system());
            format!("it was written outside Belay, and is dated {}", time.strftime("%F %R"))
        }
        Some(LaterWork::FolderGone(folder)) => {
            format!("all of {} is missing, as when a drive is not mounted", folder.display())
        }
    };
    format!("{}: {later}", conflict.reason)
}

/// Lists the conflicts, each with the lines that `below` has for it.
pub fn conflict_message(conflicts: &[Conflict], mut below: impl FnMut(&Conflict) -> Vec<String>) -> String {
    let paths = count(conflicts.len(), "path");
    let mut lines = vec![format!("nothing was written, because later work is in the way at {paths}:")];
    for conflict in conflicts.iter().take(Conflict::EXPLAINED) {
        lines.push(format!("  {} {}", conflict.path.display(), conflict_words(conflict)));
        lines.extend(below(conflict).into_iter().map(|line| format!("    {line}")));
    }
    if conflicts.len() > Conflict::EXPLAINED {
        lines.push(format!("  and {} more", conflicts.len() - Conflict::EXPLAINED));
    }
    lines.join("\n")
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        let (kind, hint) = match &error {
            Error::Conflict(conflicts) => {
                // A model may be told this, and the text of the later work is none of its business.
                let failure = Self::new(FailureKind::Conflict, conflict_message(conflicts, |_| Vec::new()));
                return Self { retryable: true, conflicts: conflicts.clone(), ..failure }
                    .suggest("make the call again, on the files as they are now");
            }
            Error::Io { path, source } => {
                let failure = Self::io(path, source);
                return Self { message: format!("{}; no file was changed", failure.message), ..failure };
            }
            Error::Home { path, source } => {
                let (cause, hint) = match source.kind() {
                    ErrorKind::StorageFull | ErrorKind::QuotaExceeded => ("is on a full drive", HOME_IS_FULL),
                    ErrorKind::ReadOnlyFilesystem => ("is on a read-only drive", HOME_IS_READ_ONLY),
                    _ => ("cannot be written to", "check that folder and its permissions"),
                };
                let message =
                    format!("no file was changed, since Belay's home {cause} ({}: {source})", path.display());
                return Self::new(FailureKind::Io, message).hint(hint);
            }
            Error::Database(error) => return database(error),
            Error::StoreFull { path, size: needed, max_size } => {
                let message = format!(
                    "nothing was changed: undo would need a copy of {} ({}), and the store's limit is {}",
                    path.display(),
                    size(*needed),
                    size(*max_size)
                );
                let hint = "raise `max_size` under [store] in the policy, or drop old contents: belay gc --older-than 7d";
                return Self::new(FailureKind::Limit, message).hint(hint);
            }
            Error::Unreachable { intent, .. } => {
                let hint = format!(
                    "mount its drive, or put it back; if it is gone for good, delete {}",
                    intent.display()
                );
                return Self::new(FailureKind::Io, &error).hint(hint);
            }
            Error::Refused { .. } => {
                (FailureKind::Io, "no file was changed; do without that, or use another drive")
            }
            Error::Pruned(_) => (
                FailureKind::Io,
                "nothing was written; fetch that commit from a clone, or take single files with --only",
            ),
            Error::Unmounted(_) => (FailureKind::Io, "nothing was written; mount it there, then try again"),
            Error::Placeholder(_) => {
                (FailureKind::Io, "nothing was changed; download it first, or move it instead")
            }
            Error::NoSuchChange(_) => {
                (FailureKind::Usage, "`belay log` lists the changes, and `belay diff ID` their paths")
            }
            Error::NothingToDo(_) => (FailureKind::Nothing, "`belay log` lists the changes"),
            Error::Damaged(_) => (
                FailureKind::Io,
                "nothing was written; `belay verify` lists the damage, and --only takes the other files",
            ),
            Error::Expired(_) => {
                (FailureKind::Io, "to keep contents for longer, raise `keep` under [store] in the policy")
            }
            Error::Unrecovered { intent, .. } => {
                return Self::new(FailureKind::Io, &error).hint(format!(
                    "mend that cause, then run any belay command to try again; to leave the files as they are, \
                     with what was set aside under `.belay-*` names, delete {}",
                    intent.display()
                ));
            }
        };
        Self::new(kind, error).hint(hint)
    }
}

fn database(error: &DatabaseError) -> Failure {
    let failure = |message: String, hint: &str| Failure::new(FailureKind::Io, message).hint(hint);
    match (error.fault(), error) {
        (_, DatabaseError::TooNew { .. }) => failure(error.to_string(), "upgrade Belay"),
        (Some(Fault::Full), _) => failure(format!("Belay's home is on a full drive ({error})"), HOME_IS_FULL),
        (Some(Fault::ReadOnly), _) => {
            failure(format!("Belay's home is read-only ({error})"), HOME_IS_READ_ONLY)
        }
        (Some(Fault::Damaged), _) => match error.path() {
            Some(path) => {
                let message = match error {
                    DatabaseError::Unopened { cause, .. } => {
                        format!("{} is damaged: {cause}", path.display())
                    }
                    _ => error.to_string(),
                };
                failure(
                    message,
                    "restore it from a backup, or move it away, with its -wal and -shm, to begin a new one",
                )
            }
            None => {
                let cause = std::error::Error::source(error).map(ToString::to_string).unwrap_or_default();
                failure(format!("a database in Belay's home is damaged: {cause}"), "`belay doctor` names it")
            }
        },
        (None, _) => failure(error.to_string(), "`belay doctor` checks Belay's home and each database in it"),
    }
}

impl From<DatabaseError> for Failure {
    fn from(error: DatabaseError) -> Self {
        database(&error)
    }
}
