//! Native programs: allowed by a grant, confined by the system, and recorded from outside.

mod aftermath;
mod builds;
mod child;
mod confine;
mod launch;
mod permit;
mod survey;

use belay_journal::Turn;
pub(crate) use confine::bubblewrap;

/// One call's programs.
#[derive(Default)]
pub(crate) struct Programs {
    /// Held from the first program to the end of the call.
    turn: Option<Turn>,
    is_watched: bool,
    survey: Option<survey::Survey>,
    /// Kept here, so that a call that is stopped can still wait for its end.
    running: Option<child::Child>,
}

/// How the journal's entry for a program begins.
pub const RUN: &str = "run ";
