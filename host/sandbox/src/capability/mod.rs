//! One module for each thing that a guest can reach. Each has a `link`, and state for one instance.

pub mod ask;
pub mod browser;
pub mod environment;
pub mod files;
pub mod mail;
pub mod network;
pub mod process;
pub mod progress;
pub mod stdio;
pub mod webhook;
