//! `belay log`: the journal, or the steps of one run.

use belay_agent::Message;
use belay_journal::{Change, ChangeKind, Id, Status};
use belay_runtime::{Failure, Runtime};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::show::{self, BOLD, DIM, Printer, YELLOW, inline, paint};

#[derive(clap::Args)]
pub struct Args {
    /// A change such as 12, or a run such as r3, to show in more detail
    id: Option<Id>,
    /// How many entries to list [default: 20, or with --json, all]
    #[arg(long, short = 'n', value_name = "N")]
    limit: Option<usize>,
}

/// An entry in one line.
pub fn headline(change: &Change) -> String {
    let targets = change.targets.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
    let what = match change.kind {
        _ if let Some(send) = &change.send => {
            format!("{}: {}", inline(&change.author.source), inline(&send.what))
        }
        ChangeKind::Undo => format!("undo of {targets}: {}", change.summary),
        ChangeKind::Redo => format!("redo, reversing {targets}: {}", change.summary),
        ChangeKind::Rejection => format!("rejection of {targets}"),
        _ => format!("{}: {}", inline(&change.author.source), change.summary),
    };
    let status = match change.status {
        Status::Applied if let Some(send) = &change.send => match send.outcome.as_deref() {
            Some("not sent") => paint(DIM, "  [not sent]"),
            outcome => {
                paint(YELLOW, &format!("  [{}; cannot be undone]", outcome.unwrap_or("outcome unknown")))
            }
        },
        Status::Applied if change.kind == ChangeKind::Change && !targets.is_empty() => {
            paint(DIM, &format!("  [approved from {targets}]"))
        }
        Status::Applied => String::new(),
        Status::Undone if change.kind == ChangeKind::Undo => paint(DIM, "  [redone]"),
        Status::Undone => paint(DIM, "  [undone]"),
        Status::PartlyUndone => paint(YELLOW, "  [partly undone]"),
        Status::Pending => paint(YELLOW, "  [pending]"),
        Status::Approved => paint(DIM, "  [approved]"),
        Status::Rejected => paint(DIM, "  [rejected]"),
    };
    let run = change.author.run.map(|run| format!("r{run} ")).unwrap_or_default();
    format!(
        "{}  {}  {run}{what}{status}",
        paint(BOLD, &change.id.to_string()),
        paint(DIM, &show::local_time(change.time, "%F %R"))
    )
}

pub fn log(runtime: &Runtime, args: Args, out: Printer) -> Outcome {
    let (journal, limit) = (&runtime.journal, args.limit.unwrap_or(if out.json { usize::MAX } else { 20 }));
    let changes = match args.id {
        Some(Id::Run(run)) => return steps(runtime, run, out),
        Some(id) => journal.changes(id)?,
        // An approved proposal is listed as the change that it became.
        None => journal
            .log()?
            .filter(|change| !matches!(change, Ok(Change { status: Status::Approved, .. })))
            .take(limit)
            .collect::<Result<_, _>>()?,
    };
    if changes.is_empty() {
        out.line("No changes yet.");
    }
    let mut listed = Vec::new();
    for change in &changes {
        out.line(&headline(change));
        if out.json || args.id.is_some() {
            let diff = journal.diff(change.id)?;
            listed.push(show::change_json(change, &diff.edits));
            out.line(&show::overview(&diff.edits.iter().collect::<Vec<_>>()));
        }
    }
    out.value(&listed);
    Ok(Exit::DONE)
}

fn steps(runtime: &Runtime, run: u64, out: Printer) -> Outcome {
    let transcript = runtime.transcript()?;
    let record = transcript.run(run)?.ok_or_else(|| {
        Failure::usage(format!("there is no run r{run}"), "`belay log` lists the changes and their runs")
    })?;
    let (steps, ending) = (transcript.steps(run)?, record.ending.as_deref().unwrap_or("not ended"));
    out.line(&format!(
        "{} {} {}",
        paint(BOLD, &format!("r{run}")),
        inline(&record.goal),
        paint(DIM, &inline(&format!("({}, {ending})", record.model)))
    ));
    for step in &steps {
        match step {
            Message::Model(reply) => {
                out.line(&show::block(&reply.text));
                reply.calls.iter().for_each(|call| {
                    out.line(&format!("→ {} {}", inline(&call.name), show::arguments(&call.arguments)))
                });
            }
            Message::Result { text, .. } if out.verbose => out.line(&paint(DIM, &show::block(text))),
            Message::Result { text, .. } => {
                out.line(&paint(DIM, &format!("  {}", inline(text.lines().next().unwrap_or_default()))))
            }
            Message::User { .. } => {}
        }
    }
    let mut changes = Vec::new();
    for change in runtime.journal.changes(Id::Run(run))? {
        out.line(&headline(&change));
        changes.push(show::change_json(&change, &runtime.journal.diff(change.id)?.edits));
    }
    out.value(&json!({"run": format!("r{run}"), "goal": record.goal, "model": record.model, "ending": record.ending, "steps": steps, "changes": changes}));
    Ok(Exit::DONE)
}
