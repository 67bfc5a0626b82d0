//! `belay approve` and `belay reject`.

use std::path::PathBuf;

use belay_journal::{Id, SendKind};
use belay_runtime::{Approved, Belay, Options, Rejected, SendPreview};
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
    let waits = match send.kind == SendKind::Program {
        true => paint(YELLOW, &format!("Command {id} is pending: it has not run.")),
        false => {
            paint(YELLOW, &format!("Send {id} is pending: it has not left, and its call changed no file."))
        }
    };
    out.note(&format!("{waits} Next: `belay approve {id}` or `belay reject {id}`."));
}

pub async fn approve(belay: &Belay, args: Args, options: Options, out: Printer) -> Outcome {
    let only = undo::real_paths(&args.only)?;
    let approved =
        belay.approve(args.id, only, options, &Terminal::new(out), &Interrupt::watch().next()).await;
    let approved = approved.map_err(|failure| {
        if failure.conflicts.is_empty() {
            return failure;
        }
        failure.hint("approve the other paths with --only, or `belay reject` it and make the call again")
    })?;
    match approved {
        Approved::Call(receipt) => {
            if receipt.request.is_some() && receipt.sends.is_empty() {
                out.warning("made again, the call wants to send something else; if it differs each time, approve it at a terminal or with --yes=all");
            }
            Ok(super::call::present(&*belay.lease()?, &receipt, false, false, out))
        }
        Approved::Change { outcome, is_partial, mail } => {
            undo::report("Approved", &outcome, out);
            out.note(if is_partial { "The rest is still pending." } else { "`belay undo` takes it back." });
            Ok(super::mail::report(&mail, out))
        }
    }
}

pub fn reject(belay: &Belay, args: RejectArgs, out: Printer) -> Outcome {
    let Rejected { rejection, already_sent: sent } = belay.reject(args.id)?;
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
