//! `belay manual`.

use super::Outcome;
use crate::show::Printer;

#[derive(clap::Args)]
pub struct Args {}

pub fn manual(_args: Args, _out: Printer) -> Outcome {
    Ok(crate::Exit::DONE)
}
