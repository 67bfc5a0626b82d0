//! The runtime in process, through its public API, with real components and peers on loopback.

mod cell;
mod kinds;
mod layers;
mod outbound;
mod peer;
#[path = "../../../cli/tests/cli/mail/relay.rs"]
mod relay;
#[path = "../../../agent/tests/agent/server.rs"]
mod server;
mod user;
