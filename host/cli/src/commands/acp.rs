//! `belay acp`.

use belay_runtime::{Options, Runtime};

use super::Outcome;
use crate::args::Work;
use crate::show::Printer;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    work: Work,
}

pub async fn acp(
    _runtime: &Runtime,
    args: Args,
    (options, _profile): (Options, Option<String>),
    _out: Printer,
) -> Outcome {
    let _ = args.work.options(options);
    Ok(crate::Exit::DONE)
}
