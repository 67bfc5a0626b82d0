//! `belay plugin`: writing and managing plugins.

use std::path::PathBuf;

use belay_runtime::{Runtime, author};

use super::Outcome;
use crate::Exit;
use crate::show::Printer;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Build a plugin, and print the path of its .wasm file
    Build { folder: PathBuf },
}

pub async fn plugin(_: &Runtime, Command::Build { folder }: Command, out: Printer) -> Outcome {
    out.line(&author::build(&folder)?.display().to_string());
    Ok(Exit::DONE)
}
