//! `belay plugin keep`: a script that worked, as a plugin's project.

use std::path::PathBuf;

use belay_journal::Id;
use belay_runtime::{Asking, Belay, Failure, Keeping, Kept};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::show::{self, Printer};

#[derive(clap::Args)]
pub struct Args {
    /// The new project's folder, whose name becomes the plugin's and its tool's
    name: PathBuf,
    /// A run such as r3 [default: the latest that has a script]
    run: Option<Id>,
    /// Which of the run's scripts that worked, from 1 [default: the last]
    #[arg(long, value_name = "N")]
    script: Option<usize>,
    /// What the tool is for [default: the script's docstring, or else the run's goal]
    #[arg(long, value_name = "WORDS")]
    description: Option<String>,
}

pub async fn keep(belay: &Belay, args: Args, asking: Asking<'_>, out: Printer) -> Outcome {
    let run = match args.run {
        Some(Id::Run(run)) => Some(run),
        Some(Id::Change(id)) => {
            return Err(Failure::usage(format!("{id} is no run"), "name one as r3 is named"));
        }
        None => None,
    };
    let keeping = Keeping { folder: args.name, run, number: args.script, description: args.description };
    let Kept { run, number, count } = belay.keep(&keeping, &asking).await?;
    let shown = show::path(&keeping.folder);
    let which = if count == 1 { "the script".into() } else { format!("script {number} of {count}") };
    out.line(&format!(
        "Made {shown} from {which} in run r{run}. The constants at its top are the tool's parameters."
    ));
    out.line(&format!("Next:\n  belay plugin show {shown}\n  belay plugin install {shown}"));
    out.value(&json!({"status": "ok", "path": keeping.folder.to_string_lossy(), "run": format!("r{run}"), "script": number}));
    Ok(Exit::DONE)
}
