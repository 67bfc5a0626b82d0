//! What can go wrong in the journal.

use std::io;
use std::path::{Path, PathBuf};

/// A path that is no longer as a change left it, or as a call saw it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Conflict {
    pub path: PathBuf,
    pub reason: &'static str,
}

impl Conflict {
    pub(crate) const GONE: &str = "is no longer there";
    pub(crate) const CHANGED: &str = "has changed since";
    pub(crate) const REPLACED: &str = "was replaced by something else";
    pub(crate) const TAKEN: &str = "now exists, and is in the way";
    pub(crate) const FILLED: &str = "has new entries";

    pub(crate) fn new(path: &Path, reason: &'static str) -> Self {
        Self { path: path.into(), reason }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{} paths have changed since", .0.len())]
    Conflict(Vec<Conflict>),
    #[error("{}: {source}", path.display())]
    Io { path: PathBuf, source: io::Error },
    #[error("the journal's database failed: {0}")]
    Database(#[from] rusqlite::Error),
    #[error("the journal holds a record that cannot be read: {0}")]
    Record(#[from] serde_json::Error),
    #[error("the journal has format {0}, which only a newer Belay can read")]
    TooNew(u32),
    #[error("the store has no room for the content of {}", path.display())]
    StoreFull { path: PathBuf, size: u64, max_size: u64 },
    #[error("the saved content of {} is missing or damaged", .0.display())]
    Damaged(PathBuf),
    #[error("change {0} is past the store's retention, and its contents were dropped")]
    Expired(u64),
    #[error("an interrupted change could be neither finished nor reversed: {0}")]
    Unrecovered(Box<Error>),
    #[error("an interrupted change cannot be put right while {} is missing", folder.display())]
    Unreachable { folder: PathBuf, intent: PathBuf },
    /// The request names no change that it could apply to.
    #[error("{0}")]
    NoSuchChange(String),
    #[error("{0}")]
    NothingToDo(String),
}

/// Names the path that an I/O error is about.
pub(crate) trait At<T> {
    fn at(self, path: &Path) -> Result<T, Error>;
}

impl<T, E: Into<io::Error>> At<T> for Result<T, E> {
    fn at(self, path: &Path) -> Result<T, Error> {
        self.map_err(|source| Error::Io { path: path.into(), source: source.into() })
    }
}
