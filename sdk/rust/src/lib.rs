//! Write a Belay plugin in Rust. Files are plain `std::fs`: the host stages whatever is written.

mod error;
pub mod http;
pub mod tools;

use std::fmt::Display;
use std::path::PathBuf;

pub use error::{Context, Result};
pub use types::Error;

mod bindings {
    wit_bindgen::generate!({
        path: "../../wit",
        inline: "package belay:sdk; world sdk { include belay:host/imports@0.1.0; import wasi:config/store@0.2.0-rc.1; }",
        world: "belay:sdk/sdk",
        generate_all,
        generate_unused_types: true,
    });
}

/// Decodes bytes as Belay does, and cuts text without splitting a value that the host would redact.
pub use belay_text as text;

/// The `belay:host/types` interface, for the `with` option of `wit_bindgen::generate!`.
pub use bindings::belay::host::types;

/// Runs the native programs that the plugin's `run` grant allows.
pub use bindings::belay::host::process;

/// Posts to the chat webhooks that the plugin's `webhooks` grant names.
pub use bindings::belay::host::webhook;

/// Reads the accounts of the plugin's `mail` grant, and sends to its `mail_to`.
pub use bindings::belay::host::mail;

/// Drives a browser, with the plugin's `browser` grant and within its `net`.
pub use bindings::belay::host::browser;

/// Writes a line that `--verbose` shows.
pub fn log(message: impl Display) {
    eprintln!("{message}");
}

/// Tells the user how far a long call has come.
pub fn progress(done: u64, total: Option<u64>, message: &str) {
    bindings::belay::host::progress::report(done, total, message);
}

/// How many items or bytes of a long result to give at once. A script would miss the rest in silence, so it gets more
/// than the limit `output` lets through.
pub fn page_size(usual: usize) -> usize {
    if tools::is_inner_call() { 64 << 20 } else { usual }
}

/// A plain setting from the plugin's `config` in the policy.
pub fn config(key: &str) -> Option<String> {
    bindings::wasi::config::store::get(key).ok().flatten()
}

/// A small folder that only this plugin sees. What a successful call leaves there is kept.
pub fn state() -> Result<PathBuf> {
    let missing =
        || Error::new("this plugin has no state folder").suggest("add state = true to its plugin.toml");
    std::env::var_os("BELAY_STATE").map(PathBuf::from).ok_or_else(missing)
}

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
