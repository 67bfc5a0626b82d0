//! Memories in a run: which the model is shown, and which the user must confirm before they are acted on.

use belay_agent::memory::{Kind, Memory, Scope, Sense, terms};
use belay_agent::{Recalled, State, ToolCall};

use super::Recollection;
use crate::call::User;
use crate::failure::Failure;
use crate::run::Workspace;

/// How many memories get their vectors while a run waits.
const EMBEDDED: usize = 128;

/// The personal memories, and those of each project that is or holds one of the run's folders.
pub(super) fn scope(workspace: &Workspace) -> Scope {
    let mounts = workspace.reachable();
    let projects =
        mounts.iter().flat_map(|mount| mount.real.ancestors()).map(|path| path.display().to_string());
    Scope {
        projects: Some(projects.collect()),
        for_remote: workspace.scope().options.remote,
        ..Scope::default()
    }
}

impl Recollection {
    pub(super) async fn sense_of(
        &mut self,
        workspace: &Workspace<'_>,
        query: &str,
        scope: &Scope,
    ) -> Result<Option<Sense>, Failure> {
        match &mut self.mind {
            Some(mind) if !(workspace.caller.ledger.is_local_only && mind.is_remote()) => {
                mind.sense(query, scope, EMBEDDED, workspace.user()).await
            }
            _ => Ok(None),
        }
    }

    /// Notes that the model is about to see these.
    pub(super) fn show(
        &mut self,
        workspace: &mut Workspace<'_>,
        memories: &[Memory],
    ) -> Result<Vec<Recalled>, Failure> {
        workspace.caller.ledger.is_local_only |= memories.iter().any(|memory| memory.local_only);
        let knowledge = &mut workspace.caller.ledger.knowledge;
        knowledge.has_memories |= memories.iter().any(|memory| memory.kind == Kind::Fact);
        knowledge.has_local_only |=
            memories.iter().any(|memory| memory.local_only && memory.kind != Kind::Event);
        self.mind.iter().try_for_each(|mind| mind.store.note_use(memories.iter().map(|memory| memory.id)))?;

        let line = |memory: &Memory| workspace.translate(&memory.line());
        Ok(memories.iter().map(|memory| Recalled { id: memory.id, line: line(memory) }).collect())
    }

    pub(crate) async fn recall(
        &mut self,
        workspace: &mut Workspace<'_>,
        cue: &str,
        state: &State,
        mut room: usize,
    ) -> Result<Vec<Recalled>, Failure> {
        if !self.recalls {
            return Ok(Vec::new());
        }
        let scope = scope(workspace);
        let sense = self.sense_of(workspace, cue, &Scope { without_events: true, ..scope.clone() }).await?;
        let Some(mind) = &self.mind else { return Ok(Vec::new()) };
        let mut memories = mind.store.recall(cue, sense.as_ref(), &scope)?;
        memories.retain(|memory| {
            let is_new = !state.knows.contains(&memory.id)
                && (memory.kind != Kind::Event || memory.run != workspace.scope().run);
            is_new && room.checked_sub(memory.line().len()).map(|left| room = left).is_some()
        });
        self.show(workspace, &memories)
    }

    /// Nobody can tell what a model's choice rests on. So every old fact that it has seen counts, and each
    /// old preference that shares a word with the call.
    pub(crate) fn doubt(&mut self, call: &ToolCall, state: &State) {
        if !self.recalls {
            return;
        }
        let known = state.knows.iter().filter_map(|id| self.mind.as_ref()?.store.get(*id).ok()?);
        let shares_word = |memory: &Memory| {
            let used = terms(&call.arguments.to_string());
            terms(&memory.text).iter().any(|term| used.contains(term))
        };
        let old =
            known.filter(|memory| memory.is_old() && (memory.kind == Kind::Fact || shares_word(memory)));
        self.doubts = old.map(|memory| memory.id).collect();
    }

    /// Asks whether each of those still holds. Gives those that nobody was there to confirm.
    pub(crate) fn confirm_doubts(&self, user: &dyn User) -> Result<Vec<String>, Failure> {
        let (Some(mind), mut unconfirmed) = (&self.mind, Vec::new()) else { return Ok(Vec::new()) };
        for id in &self.doubts {
            let Some(memory) =
                mind.store.get(*id)?.filter(|memory| memory.is_old() && memory.archived.is_none())
            else {
                continue;
            };
            let line = format!("m{id}, from {}: {}", memory.age(), memory.text);
            match user.confirm(&format!("The next step may rest on {line}\nIs that still so?")) {
                Some(true) => drop(mind.store.confirm(memory)?),
                Some(false) => {
                    mind.store.archive(*id, "no longer so")?;
                    return Err(Failure::declined(
                        "this",
                        &format!("it is no longer so that {}", memory.text),
                    ));
                }
                None => unconfirmed.push(format!("{line} (if that still holds: belay memory confirm m{id})")),
            }
        }
        Ok(unconfirmed)
    }
}
