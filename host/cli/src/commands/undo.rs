//! `belay undo` and `belay redo`.

use std::path::PathBuf;

use belay_journal::{Change, ChangeKind, Id, OnConflict, Selection};
use belay_runtime::{Belay, Failure, FailureKind, Undone, real_path};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::show::{self, BOLD, Printer, paint};

#[derive(clap::Args)]
pub struct Args {
    /// A change such as 12, or a run such as r3 [default: the latest that is still applied]
    id: Option<Id>,
    /// Only this file or folder, by its old or its new path
    #[arg(long, value_name = "PATH")]
    only: Vec<PathBuf>,
    #[command(flatten)]
    conflicts: Conflicts,
}

#[derive(clap::Args)]
pub struct RedoArgs {
    /// The change or run that was undone [default: the latest undo]
    id: Option<Id>,
    #[command(flatten)]
    conflicts: Conflicts,
}

#[derive(clap::Args)]
struct Conflicts {
    /// Replace later work that is in the way, having saved it first
    #[arg(long)]
    force: bool,
    /// Leave the paths that have changed since, and do the rest
    #[arg(long, conflicts_with = "force")]
    skip_conflicts: bool,
}

impl Conflicts {
    fn choice(&self) -> OnConflict {
        match (self.force, self.skip_conflicts) {
            (true, _) => OnConflict::Force,
            (_, true) => OnConflict::Skip,
            _ => OnConflict::Stop,
        }
    }

    /// `entry` is the undo or the redo that was just made.
    fn tell_the_way_back(&self, entry: &Change, out: Printer) {
        match (entry.kind, self.force) {
            (ChangeKind::Undo, false) => out.note("`belay redo` brings it back."),
            (ChangeKind::Undo, true) => {
                out.note("`belay redo` brings it back, with any later work that was replaced.")
            }
            _ if entry.is_forced_redo() => out.note(&format!(
                "`belay undo {}` takes it back, and restores any later work that was replaced.",
                entry.id
            )),
            _ => {}
        }
    }

    fn explain(&self, failure: Failure) -> Failure {
        match (failure, self.choice()) {
            (failure, _) if failure.kind != FailureKind::Conflict => failure,
            (failure, OnConflict::Stop) if failure.conflicts.iter().any(|it| belay_journal::is_in_git(&it.path)) => failure.hint("git has moved on since, so take that part back with git itself (`git reflog`); --only undoes single files, and --force could lose newer refs"),
            (failure, OnConflict::Stop) => failure.hint("--skip-conflicts does the rest; --force saves the later work in the journal, then replaces it"),
            (failure, OnConflict::Skip) => failure.hint("nothing else is left of it; --force saves the later work, then replaces it, and an ID from `belay log` takes another change"),
            (failure, OnConflict::Force) => failure.hint("a moved file that is gone since cannot be moved back; put it there again, use --skip-conflicts for the rest, or name an older change from `belay log`"),
        }
    }
}

pub fn real_paths(typed: &[PathBuf]) -> Result<Vec<PathBuf>, Failure> {
    typed.iter().map(|path| real_path(path)).collect()
}

pub fn undo(belay: &Belay, args: Args, out: Printer) -> Outcome {
    let selection = Selection { only: real_paths(&args.only)?, on_conflict: args.conflicts.choice() };
    let Undone { outcome, lasting } =
        belay.undo(args.id, &selection).map_err(|error| args.conflicts.explain(error))?;
    report("Undid", &outcome, out);

    for warning in &lasting {
        out.warning(warning);
    }
    args.conflicts.tell_the_way_back(&outcome.change, out);
    Ok(Exit::DONE)
}

pub fn redo(belay: &Belay, args: RedoArgs, out: Printer) -> Outcome {
    let outcome =
        belay.redo(args.id, args.conflicts.choice()).map_err(|error| args.conflicts.explain(error))?;
    report("Reversed undo", &outcome, out);

    args.conflicts.tell_the_way_back(&outcome.change, out);
    Ok(Exit::DONE)
}

pub fn report(verb: &str, outcome: &belay_journal::Outcome, out: Printer) {
    let (change, edits) = (&outcome.change, outcome.diff.edits.iter().collect::<Vec<_>>());
    let targets = change.targets.iter().map(u64::to_string).collect::<Vec<_>>().join(", ");
    out.line(&format!(
        "{} {}.",
        paint(BOLD, &format!("{verb} {targets}, as change {}:", change.id)),
        change.summary
    ));
    out.line(&show::overview(&edits));
    outcome.skipped.iter().for_each(|conflict| {
        out.warning(&format!("skipped {}, which {}", show::path(&conflict.path), conflict.reason))
    });
    outcome
        .kept
        .iter()
        .for_each(|folder| out.note(&format!("Kept {}/, which is not empty.", show::path(folder))));
    if out.json {
        let skipped: Vec<_> =
            outcome.skipped.iter().map(|conflict| conflict.path.to_string_lossy()).collect();
        let kept: Vec<_> = outcome.kept.iter().map(|folder| folder.to_string_lossy()).collect();
        out.value(&json!({"status": "ok", "change": show::change_json(change, edits), "skipped": skipped, "kept": kept}));
    }
}
