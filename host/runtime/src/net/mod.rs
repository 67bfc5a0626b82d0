//! Outgoing HTTP: every request of every plugin is judged, and then made by one client.

mod client;
mod ledger;
mod traffic;

pub(crate) use belay_policy::root_cause;
pub use client::{Client, Refused, Resolver, Route, Trouble};
pub(crate) use ledger::{Ledger, Recorded, Sent, are_all_from, plugin_source, server_source, web_source};
pub use ledger::{SendPreview, Unanswered};
pub(crate) use traffic::{Stop, Traffic, Unmet, refusal};
