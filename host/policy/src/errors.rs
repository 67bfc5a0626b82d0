//! Words for the errors of the system and of libraries, so that every crate reports them alike.

use std::error::Error;
use std::io;

/// The innermost cause of an error, without the system's number for it.
pub fn root_cause(error: &dyn Error) -> String {
    let root =
        std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string();
    root.split(" (os error").next().unwrap_or_default().into()
}

/// The user's next step after a file could not be read or written.
pub fn io_hint(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "free some space, then try again",
        io::ErrorKind::ReadOnlyFilesystem => "its drive is read-only: mount it for writing, then try again",
        io::ErrorKind::NotConnected | io::ErrorKind::StaleNetworkFileHandle => {
            "its drive is gone: connect it, then try again"
        }
        _ => "check that path and its permissions, then try again",
    }
}
