//! Write a Belay plugin in Rust. Files are plain `std::fs`: the host stages whatever is written.

mod error;

use std::path::PathBuf;

pub use error::{Context, Result};
pub use types::Error;

mod bindings {
    wit_bindgen::generate!({ path: "../../wit", world: "imports", generate_unused_types: true });
}

/// The `belay:host/types` interface, for the `with` option of `wit_bindgen::generate!`.
pub use bindings::belay::host::types;

/// A path from a tool's arguments. A relative one starts in the first granted folder.
pub fn path(text: &str) -> PathBuf {
    let start = wasip2::cli::environment::initial_cwd().unwrap_or_else(|| "/".into());
    PathBuf::from(start).join(text).components().collect()
}

/// The user's time zone, by today's rules for summer time.
pub fn time_zone() -> jiff::tz::TimeZone {
    let rule = std::env::var("BELAY_TZ_RULE").unwrap_or_default();
    jiff::tz::TimeZone::posix(&rule).unwrap_or(jiff::tz::TimeZone::UTC)
}
