//! `belay search`: passages of the granted documents, with no model.

use std::time::Duration;

use belay_policy::units::count;
use belay_runtime::{Failure, Mind, Options, Runtime, Workspace, search_documents, unindex};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::args::Folders;
use crate::interrupt::Interrupt;
use crate::show::{self, BOLD, DIM, Printer, block, inline, paint};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A question, or some words
    #[arg(required_unless_present = "clear")]
    query: Vec<String>,
    /// How many passages to show
    #[arg(long, short = 'n', value_name = "N", default_value_t = 5)]
    limit: usize,
    /// Empty the index. The next search builds it again
    #[arg(long, conflicts_with = "query")]
    clear: bool,
    #[command(flatten)]
    folders: Folders,
}

pub async fn search(
    runtime: &Runtime,
    args: Args,
    (mut options, profile): (Options, Option<String>),
    out: Printer,
) -> Outcome {
    let query = args.query.join(" ");
    if args.clear {
        let files = unindex(runtime, |_| false)?;
        out.line(&format!("Took {} out of the index.", count(files, "file")));
        out.value(&json!({"status": "ok", "files": files}));
        return Ok(Exit::DONE);
    } else if query.trim().is_empty() {
        return Err(Failure::usage(
            "there is nothing to search for",
            "give a question or some words, in quotes",
        ));
    }
    options.folders.extend(args.folders.0);
    let (terminal, cancel) = (Terminal::new(out), Interrupt::watch().next());
    let mut workspace = Workspace::new(runtime, &terminal, options)?;
    workspace.offer()?;
    let warn = |failure: &Failure| out.warning(&format!("searching by keywords alone, since {failure}"));
    let embedder = runtime.embedder(profile.as_deref())?;
    let mut mind = embedder.and_then(|embedder| Mind::open(runtime, Some(embedder)).inspect_err(warn).ok());
    let found =
        search_documents(&workspace, mind.as_mut(), &query, args.limit, Duration::MAX, &cancel).await?;
    if cancel.is_cancelled() {
        out.note("Stopped. The next search goes on from here.");
        return Ok(Exit::STOPPED);
    }
    for hit in &found.hits {
        let text = block(&hit.text).replace('\n', "\n  ");
        out.line(&format!("{}, {}\n  {text}\n\n", paint(BOLD, &show::path(&hit.real)), inline(&hit.place)));
    }
    out.line(if found.hits.is_empty() { "No passage has those words." } else { "" });
    let shown = if out.verbose { usize::MAX } else { 5 };
    found.problems.iter().take(shown).for_each(|problem| out.warning(&format!("not searched: {problem}")));
    if found.problems.len() > shown {
        out.warning(&format!("and {} more, which --verbose lists", found.problems.len() - shown));
    }
    for line in found.omissions(shown) {
        out.note(&paint(DIM, &inline(&line)));
    }
    if found.hidden > 0 {
        out.note(&paint(
            DIM,
            &format!("Not searched (hidden by the policy): {}", count(found.hidden, "name")),
        ));
    }
    out.note(&paint(
        DIM,
        &format!("Searched {}, of which {} had to be read.", count(found.files, "file"), found.read),
    ));
    out.value(&found);
    Ok(Exit::DONE)
}
