//! `belay skills`: the saved tasks that a run with these folders would have.

use belay_runtime::{Nobody, Options, Runtime, Skills, Workspace};
use serde_json::{Value, json};

use super::Outcome;
use crate::Exit;
use crate::args::Folders;
use crate::show::{self, BOLD, Printer, inline, paint};

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    folders: Folders,
}

pub fn skills(runtime: &Runtime, args: Args, out: Printer) -> Outcome {
    let mut workspace =
        Workspace::new(runtime, &Nobody, Options { folders: args.folders.0, ..Options::default() })?;
    workspace.offer()?;
    let mut skills = Skills::default();
    for problem in skills.find(&workspace) {
        out.warning(&problem);
    }
    for skill in &skills.all {
        out.line(&format!("{}  {}", paint(BOLD, &inline(&skill.name)), inline(&skill.description)));
    }
    if skills.all.is_empty() {
        let folder = show::path(&runtime.home.path().join("skills/NAME/SKILL.md"));
        out.line(&format!(
            "No skills yet. Save one as {folder}, or under .agents/skills in a granted folder."
        ));
    }
    out.value(
        &skills
            .all
            .iter()
            .map(|skill| json!({"name": skill.name, "description": skill.description}))
            .collect::<Value>(),
    );
    Ok(Exit::DONE)
}
