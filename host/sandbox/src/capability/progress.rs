//! `belay:host/progress`: how far a call has come, passed on a few times a second at most.

use std::time::{Duration, Instant};

use tokio::sync::mpsc;
use wasmtime::component::Linker;

use super::Interface;
use crate::Event;
use crate::host::Host;

pub(super) const INTERFACE: Interface = Interface { name: "belay:host/progress@0.1.0", ability: None, link };
const INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub struct Progress {
    pub done: u64,
    pub total: Option<u64>,
    pub message: String,
}

pub struct Reporter {
    events: mpsc::Sender<Event>,
    due: Instant,
}

impl Reporter {
    pub fn new(events: mpsc::Sender<Event>) -> Self {
        Self { events, due: Instant::now() }
    }
}

fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    linker.instance(INTERFACE.name)?.func_wrap(
        "report",
        |mut host, (done, total, mut message): (u64, Option<u64>, String)| {
            let reporter = &mut host.data_mut().progress;
            if Instant::now() >= reporter.due {
                reporter.due = Instant::now() + INTERVAL;
                message.truncate(message.floor_char_boundary(200));
                // If the caller is busy, a later report does as well.
                let _ = reporter.events.try_send(Event::Progress(Progress { done, total, message }));
            }
            Ok(())
        },
    )
}
