//! Serves `belay:host/process`. Native programs are allowed by a grant, confined by the system, and recorded from outside.

mod aftermath;
mod authorship;
mod child;
mod commit;
mod confine;
mod launch;
mod permit;
mod survey;

use std::cell::RefCell;
use std::rc::Rc;

use belay_journal::Turn;
use belay_sandbox::capability::process::{Launch, Request};
pub(crate) use confine::bubblewrap;
pub(crate) use permit::check_runnable;

use crate::call::{Capability, Guest, Stop};
use crate::failure::Failure;

/// The folders that the user was last told are not recorded.
pub(super) type Unrecorded = Rc<RefCell<String>>;

/// One call's programs.
#[derive(Default)]
pub(super) struct Process {
    /// Held from the first program to the end of the call.
    turn: Option<Turn>,
    is_watched: bool,
    survey: Option<survey::Survey>,
    /// Kept here, so that a call that is stopped can still wait for its end.
    running: Option<child::Child>,
    unrecorded: Unrecorded,
}

impl Process {
    pub fn new(unrecorded: Unrecorded) -> Self {
        Self { unrecorded, ..Self::default() }
    }
}

impl Capability for Process {
    type Request = Request;

    async fn serve(&mut self, request: Request, guest: &mut Guest<'_>) -> Result<(), Stop> {
        match request {
            Request::Run(Launch { command, has_writes, answer }) => {
                let output = self.launch(command, has_writes, guest).await;
                guest.reply(output, answer)
            }
            Request::WillCommit(files, reply) => {
                let confirmed = commit::confirm(&files, guest);
                guest.reply(confirmed, reply)
            }
        }
    }

    async fn end(&mut self, guest: &mut Guest<'_>) -> Result<(), Failure> {
        if let Some(child) = self.running.take() {
            child.end().await;
        }
        match self.turn.take() {
            Some(turn) if self.is_watched => aftermath::record(&turn, guest),
            _ => Ok(()),
        }
    }
}
