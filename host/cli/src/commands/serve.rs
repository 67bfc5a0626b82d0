//! `belay serve`: runs the jobs.

use belay_runtime::Runtime;
use tokio::signal::unix::{SignalKind, signal};

use super::Outcome;
use crate::interrupt::Interrupt;
use crate::show::Printer;
use crate::{Exit, jobs};

#[derive(clap::Args)]
pub struct Args {}

pub async fn serve(
    runtime: &Runtime,
    _args: Args,
    _given: (belay_runtime::Options, Option<String>),
    out: Printer,
) -> Outcome {
    let stop = Interrupt::watch().next();
    // This is how a service manager asks.
    if let Ok(mut asked) = signal(SignalKind::terminate()) {
        tokio::spawn(async move { asked.recv().await.map(|()| Interrupt::press()) });
    }
    // What the jobs say is a log, and goes to stderr.
    let log = Printer { json: true, events: false, ..out };
    log.note("Running jobs at their times. Ctrl-C stops.");
    jobs::keep_time(runtime, &stop, log).await.map(|()| Exit::DONE)
}
