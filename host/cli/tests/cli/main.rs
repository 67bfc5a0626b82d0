//! The `belay` program as people use it, with real components.

mod authoring;
mod bad_input;
mod bundled;
mod ceiling;
mod documents;
mod exec;
mod files;
mod grants;
mod install;
mod limits;
mod mcp;
mod net;
mod outside;
mod profiles;
mod prompts;
mod python;
mod real_model;
mod registry;
mod runs;
mod secrets;
mod sends;
#[path = "../../../agent/tests/agent/server.rs"]
mod server;
mod setup;
mod supply;
mod terminal;
mod undo;
mod web;
mod world;
