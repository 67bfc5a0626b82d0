//! The `belay` program as people use it, with real components.

mod authoring;
mod bad_input;
mod budgets;
mod bundled;
mod ceiling;
mod context;
mod documents;
mod evals;
mod exec;
mod files;
mod grants;
mod install;
mod limits;
mod mcp;
mod net;
mod outside;
mod plans;
mod profiles;
mod prompts;
mod python;
mod registry;
mod resume;
mod runs;
mod secrets;
mod sends;
#[path = "../../../agent/tests/agent/server.rs"]
mod server;
mod setup;
mod stuck;
mod supply;
mod terminal;
mod undo;
mod untrusted;
mod web;
mod world;
