//! The `belay` program as people use it, with real components.

mod bad_input;
mod bundled;
mod exec;
mod files;
mod grants;
mod limits;
mod prompts;
mod real_model;
mod runs;
#[path = "../../../agent/tests/agent/server.rs"]
mod server;
mod terminal;
mod undo;
mod world;
