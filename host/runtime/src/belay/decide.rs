//! Approving and rejecting what is pending, for every front end.

use std::path::PathBuf;
use std::sync::Mutex;

use belay_journal::{Change, ChangeKind, Decided, Id, Outcome, Picks, SendKind};
use tokio_util::sync::CancellationToken;

use crate::belay::Belay;
use crate::call::{
    Asking, Call, Ledger, Options, Receipt, SavedCall, Unwatched, User, check_not_denied, pending_send,
    read_request,
};
use crate::capability::mail;
use crate::capability::{Outside, SavedOutsideCall};
use crate::failure::Failure;
use crate::home::{Runtime, locked};
use crate::run::{Workspace, keep_for_run, relearn};

pub enum Approved {
    /// A send, whose call was made again.
    Call(Box<Receipt>),
    Change {
        outcome: Box<Outcome>,
        /// Whether a part of it still awaits approval.
        is_partial: bool,
        /// The mail that was waiting in the outbox, as it ended.
        mail: Vec<mail::Entry>,
    },
}

pub struct Rejected {
    pub rejection: Change,
    /// What the rejected call had sent before, which stays sent.
    pub already_sent: Vec<String>,
}

impl Belay {
    /// Approves what is pending of `id`, by default of the latest that has any, or only its part at these real paths.
    pub async fn approve(
        &self,
        id: Option<Id>,
        only: Vec<PathBuf>,
        options: Options,
        user: &dyn User,
        cancel: &CancellationToken,
    ) -> Result<Approved, Failure> {
        self.approve_for(None, id, only, options, user, cancel).await
    }

    /// As [`Self::approve`]. What a call that is made again reads and sends goes into the ledger of its `client`.
    pub(super) async fn approve_for(
        &self,
        client: Option<&Mutex<Ledger>>,
        id: Option<Id>,
        only: Vec<PathBuf>,
        options: Options,
        user: &dyn User,
        cancel: &CancellationToken,
    ) -> Result<Approved, Failure> {
        let runtime = self.runtime()?;
        let journal = &runtime.journal;
        let pending = journal.pending(id)?;
        // A run stops at what it must wait for, so a request is the only thing of its run that is pending.
        if let Some(request) = pending.iter().find(|change| change.kind == ChangeKind::Request) {
            if !only.is_empty() {
                return Err(Failure::usage(
                    format!("{} is a send, which has no parts", request.id),
                    "leave out --only",
                ));
            }
            return Ok(Approved::Call(
                call_again(&runtime, request, client, options, user, cancel).await?.into(),
            ));
        }
        for change in &pending {
            check_not_denied(&runtime, &journal.diff(change.id)?)?;
        }
        // Named, so that what was checked is what is approved even if another process adds one.
        let id = id.unwrap_or(pending[0].whole());
        let outcome = journal.approve(Some(id), only)?.into();
        let is_partial = journal.pending(Some(id)).is_ok();
        Ok(Approved::Change { outcome, is_partial, mail: send_waiting_mail(&runtime, user).await })
    }

    /// Applies what is taken of the proposal `id`, and rejects what is left. Also gives the mail that waited for it.
    pub async fn decide(
        &self,
        id: u64,
        picks: &Picks,
        user: &dyn User,
    ) -> Result<(Decided, Vec<mail::Entry>), Failure> {
        let runtime = self.runtime()?;
        check_not_denied(&runtime, &runtime.journal.diff(id)?)?;
        let decided = runtime.journal.decide(id, picks)?;
        Ok((decided, send_waiting_mail(&runtime, user).await))
    }

    /// Rejects what is pending of `id`, by default of the latest that has any, or only its part at these real paths.
    pub fn reject(&self, id: Option<Id>, only: Vec<PathBuf>) -> Result<Rejected, Failure> {
        let runtime = self.runtime()?;
        let pending = runtime.journal.pending(id)?;
        // Only a pending request can be read. One that cannot be read must still be rejected.
        let requests = pending.iter().filter(|change| change.kind == ChangeKind::Request);
        let sends = requests.filter_map(|change| pending_send(&runtime, change.id).ok());
        let already_sent = sends.flat_map(|send| send.earlier).filter(|_| only.is_empty()).collect();
        let rejection = runtime.journal.reject(Some(id.unwrap_or(pending[0].whole())), only)?;
        Ok(Rejected { rejection, already_sent })
    }
}

/// Mail waits for its call's change, or was left by a crash. What the user asked for stands whatever becomes of it.
pub(super) async fn send_waiting_mail(runtime: &Runtime, user: &dyn User) -> Vec<mail::Entry> {
    let flushed = mail::flush(runtime).await;
    flushed
        .inspect_err(|failure| {
            user.warn(&format!("any mail that waits in the outbox is not sent: {failure}"))
        })
        .unwrap_or_default()
}

/// Makes the request's call again, and lets exactly that send through, once.
async fn call_again(
    runtime: &Runtime,
    request: &Change,
    client: Option<&Mutex<Ledger>>,
    options: Options,
    user: &dyn User,
    cancel: &CancellationToken,
) -> Result<Receipt, Failure> {
    let id = request.id;
    let caller = |options| {
        let mut caller = crate::capability::caller(runtime, user, options)?;
        caller.scope.run = request.author.run;
        Ok::<_, Failure>(caller)
    };
    let mut inherited = Vec::new();
    let (caller, receipt) = if request.send.as_ref().is_some_and(|send| send.kind == SendKind::Outside) {
        let saved: SavedOutsideCall = read_request(runtime, id)?;
        let server = Outside::connect(runtime, &saved.server).await?;
        let mut caller = caller(options)?;
        caller.ledger.approve(id, saved.fingerprint(), Vec::new());
        let receipt = server.call(&mut caller, &saved.tool, &saved.arguments, &Unwatched, cancel).await;
        (caller, receipt)
    } else {
        let mut saved: SavedCall = read_request(runtime, id)?;
        let plugin = saved.plugin(runtime, id, &Asking::new(user, &options)).await?;
        let mut caller = caller(saved.options(options))?;
        caller.ledger = saved.take_ledger(id);
        inherited = caller.ledger.unsettled_ids();
        relearn(&caller)?;
        let receipt = caller.call(Call::new(&plugin, &saved.tool, &saved.arguments, cancel)).await;
        (caller, receipt)
    };
    // This time the call wanted something else, and whatever that was takes the request's place.
    let is_pending = runtime.journal.pending(Some(Id::Change(id))).is_ok();
    if is_pending && (receipt.error.is_none() || !receipt.sends.is_empty()) {
        runtime.journal.reject(Some(Id::Change(id)), Vec::new())?;
    }
    if let Some(client) = client {
        locked(client).join_call(caller.ledger.fork(), &inherited);
    }
    keep_for_run(&Workspace::of(caller), &receipt);
    Ok(receipt)
}
