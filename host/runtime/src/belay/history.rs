//! Undo and redo, for every front end.

use std::collections::BTreeMap;

use belay_journal::{Id, Journal, OnConflict, Outcome, Selection, SendKind, SendOutcome};

use super::builds::outdate_builds;
use crate::belay::Belay;
use crate::failure::Failure;

pub struct Undone {
    pub outcome: Outcome,
    /// What it has not taken back, in words.
    pub lasting: Vec<String>,
}

fn lasting(journal: &Journal, undone: &Outcome) -> Result<Vec<String>, Failure> {
    let targets = &undone.change.targets;
    let mut sends = BTreeMap::new();
    for target in targets {
        let with_it = journal.sends_with(&journal.change(*target)?)?;
        sends.extend(with_it.into_iter().filter_map(|change| Some((change.id, change.send?))));
    }
    let mut lasting = Vec::new();
    for send in sends.values().filter(|send| send.outcome != SendOutcome::NotSent) {
        lasting.push(match send.kind {
            SendKind::Program => format!(
                "whatever `{}` did in ignored folders or over the network is not undone",
                send.kind.subject(&send.what)
            ),
            _ => format!("{} was sent, and cannot be undone", send.what),
        });
    }
    for id in journal.forced_redos(targets.iter().copied())?.into_iter().map(|redo| redo.id) {
        if !targets.contains(&id) {
            lasting.push(format!(
                "any later work that redo {id} replaced is still in the journal; `belay undo {id} --force --only PATH` brings a file back"
            ));
        }
    }
    Ok(lasting)
}

impl Belay {
    /// Reverses `id`, by default the latest run or lone call that is still applied.
    pub fn undo(&self, id: Option<Id>, selection: &Selection) -> Result<Undone, Failure> {
        let runtime = self.runtime()?;
        let outcome = runtime.journal.undo(id, selection)?;
        outdate_builds(&runtime, &outcome)?;
        Ok(Undone { lasting: lasting(&runtime.journal, &outcome)?, outcome })
    }

    /// Applies again what was undone of `id`, by default by the latest undo.
    pub fn redo(&self, id: Option<Id>, on_conflict: OnConflict) -> Result<Outcome, Failure> {
        let runtime = self.runtime()?;
        let outcome = runtime.journal.redo(id, on_conflict)?;
        outdate_builds(&runtime, &outcome)?;
        Ok(outcome)
    }
}
