//! `belay mail`.

use belay_runtime::Runtime;

use super::Outcome;
use crate::show::Printer;

#[derive(clap::Subcommand)]
pub enum Command {}

pub async fn mail(_runtime: &Runtime, command: Command, _out: Printer) -> Outcome {
    match command {}
}
