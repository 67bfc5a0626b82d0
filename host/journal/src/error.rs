//! What can go wrong in the journal.

use std::io;
use std::path::{Path, PathBuf};

use belay_storage::DatabaseError;

use crate::Conflict;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} paths have changed since", .0.len())]
    Conflict(Vec<Conflict>),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    /// As [`Self::Io`], in the journal's own folder.
    #[error("{}: {source}", path.display())]
    Home { path: PathBuf, source: io::Error },
    #[error(transparent)]
    Database(#[from] DatabaseError),
    #[error("{} is only in the cloud, so undo could not keep a copy of it", .0.display())]
    Placeholder(PathBuf),
    #[error("{} cannot be made, since its drive does not allow {what}", path.display())]
    Refused { path: PathBuf, what: String },
    #[error("the store has no room for the content of {}", path.display())]
    StoreFull { path: PathBuf, size: u64, max_size: u64 },
    #[error("the saved content of {} is missing or damaged", .0.display())]
    Damaged(PathBuf),
    #[error("change {0} is past the store's retention, and its contents were dropped")]
    Expired(u64),
    #[error("an interrupted change could be neither finished nor reversed: {cause}")]
    Unrecovered { cause: Box<Error>, intent: PathBuf },
    #[error("an interrupted change cannot be put right while {} is missing", folder.display())]
    Unreachable { folder: PathBuf, intent: PathBuf },
    #[error("{} would name a commit that git has pruned since", .0.display())]
    Pruned(PathBuf),
    #[error("the drive that was at {} is not mounted", .0.display())]
    Unmounted(PathBuf),
    /// The request names no change that it could apply to.
    #[error("{0}")]
    NoSuchChange(String),
    #[error("{0}")]
    NothingToDo(String),
}

impl From<rusqlite::Error> for Error {
    fn from(error: rusqlite::Error) -> Self {
        Self::Database(error.into())
    }
}

impl From<serde_json::Error> for Error {
    fn from(error: serde_json::Error) -> Self {
        Self::Database(error.into())
    }
}

pub(crate) fn nothing(message: impl Into<String>) -> Error {
    Error::NothingToDo(message.into())
}

/// Names the path that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
    fn at_home(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::Io { path: path.into(), source: source.into() })
    }

    fn at_home(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::Home { path: path.into(), source: source.into() })
    }
}
