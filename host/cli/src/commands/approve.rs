//! `belay approve` and `belay reject`.

use std::path::PathBuf;

use belay_journal::{ChangeKind, Id};
use belay_runtime::{Failure, FailureKind, Options, Runtime, SendPreview};
use serde_json::json;

use super::{Outcome, undo};
use crate::Exit;
use crate::interrupt::Interrupt;
use crate::show::{self, Printer, YELLOW, paint};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A change such as 12, or a run such as r3 [default: the latest that is pending]
    id: Option<Id>,
    /// Only this file or folder. The rest stays pending
    #[arg(long, value_name = "PATH")]
    only: Vec<PathBuf>,
}

#[derive(clap::Args)]
pub struct RejectArgs {
    /// A change such as 12, or a run such as r3 [default: the latest that is pending]
    id: Option<Id>,
}

/// Tells of a change that now awaits approval.
pub fn announce(id: u64, out: Printer) {
    let waits = paint(YELLOW, &format!("Change {id} is pending: nothing of it is applied."));
    out.note(&format!("{waits} Next: `belay diff {id}`, `belay approve {id}` or `belay reject {id}`."));
}

/// Shows a send or a command that now awaits approval.
pub fn announce_send(id: u64, send: &SendPreview, out: Printer) {
    out.note(&show::send(send, false));
    let waits = match send.is_program() {
        true => paint(YELLOW, &format!("Command {id} is pending: it has not run.")),
        false => {
            paint(YELLOW, &format!("Send {id} is pending: it has not left, and its call changed no file."))
        }
    };
    out.note(&format!("{waits} Next: `belay approve {id}` or `belay reject {id}`."));
}

pub async fn approve(runtime: &Runtime, args: Args, options: Options, out: Printer) -> Outcome {
    let journal = &runtime.journal;
    let pending = journal.pending(args.id)?;
    // A run stops at what it must wait for, so a request is the only thing of its run that is pending.
    if let Some(request) = pending.iter().find(|change| change.kind == ChangeKind::Request) {
        if !args.only.is_empty() {
            return Err(Failure::usage(
                format!("{} is a send, which has no parts", request.id),
                "leave out --only",
            ));
        }
        let receipt = runtime
            .approve_request(request.id, &Terminal::new(out), options, &Interrupt::watch().next())
            .await?;
        if receipt.request.is_some() && receipt.sends.is_empty() {
            out.warning("made again, the call wants to send something else; if it differs each time, approve it at a terminal or with --yes=all");
        }
        return Ok(super::call::present(runtime, &receipt, false, false, out));
    }
    for change in &pending {
        runtime.check_not_denied(&journal.diff(change.id)?)?;
    }
    // Named, so that what was checked is what is approved even if another process adds one.
    let id = args.id.unwrap_or(pending[0].whole());
    let outcome = journal.approve(Some(id), undo::real_paths(&args.only)?).map_err(|error| {
        match Failure::from(error) {
            failure if failure.kind == FailureKind::Conflict => failure
                .hint("approve the other paths with --only, or `belay reject` it and make the call again"),
            failure => failure,
        }
    })?;
    undo::report("Approved", &outcome, out);
    out.note(if journal.pending(Some(id)).is_ok() {
        "The rest is still pending."
    } else {
        "`belay undo` takes it back."
    });
    // The mail of a call waits for that call's change.
    super::mail::flush(runtime, out).await
}

pub fn reject(runtime: &Runtime, args: RejectArgs, out: Printer) -> Outcome {
    // Only a pending request can be read. One that cannot be read must still be rejected.
    let pending = runtime.journal.pending(args.id)?;
    let requests = pending.iter().filter(|change| change.kind == ChangeKind::Request);
    let sent: Vec<_> =
        requests.filter_map(|change| runtime.request(change.id).ok()).flat_map(|send| send.earlier).collect();
    let rejection = runtime.journal.reject(Some(args.id.unwrap_or(pending[0].whole())))?;
    rejection.targets.iter().for_each(|id| out.line(&format!("Rejected change {id}.")));
    let mut value = json!({"status": "ok", "change": show::change_json(&rejection, [])});
    if !sent.is_empty() {
        out.warning("its call is left partly done, since a rejection takes back nothing that has left");
        sent.iter().for_each(|what| out.note(&format!("  already sent: {}", show::inline(what))));
        value["already_sent"] = json!(sent);
    }
    out.value(&value);
    Ok(Exit::DONE)
}
