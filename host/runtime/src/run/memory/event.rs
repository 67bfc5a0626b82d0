//! What a run leaves in memory. The host writes it, from the user's words and the journal: whatever a
//! model writes after reading a tool's output may be a stranger's words.

use belay_agent::memory::{Kind, Memory, Source, filter, now};
use belay_agent::privacy::safe_cut;
use belay_agent::{Ending, Outcome, State, ToolCall};
use belay_journal::{ChangeKind, Id, Status, Summary};
use belay_policy::Mount;
use belay_policy::units::count;
use serde_json::Value;

use super::{Recollection, announcement};
use crate::call::users_edits;
use crate::failure::Failure;
use crate::run::Workspace;

fn cut(text: &str, most: usize) -> String {
    let end = safe_cut(text, most);
    format!("{}{}", &text[..end], if end < text.len() { "…" } else { "" })
}

fn texts(value: &Value) -> Vec<&str> {
    match value {
        Value::Array(items) => items.iter().take(6).flat_map(texts).collect(),
        Value::Object(fields) => fields.values().flat_map(texts).collect(),
        other => other.as_str().into_iter().collect(),
    }
}

/// A job has its own history, and a model may have worded its goal.
fn leaves_memories(workspace: &Workspace) -> bool {
    !workspace.scope().options.dry_run && workspace.scope().options.held.is_none()
}

/// A tool's name, with those of its arguments that the user gave or that name a granted folder.
fn retell(workspace: &Workspace, call: &ToolCall, state: &State, mounts: &[Mount]) -> Option<String> {
    if call.name == crate::run::team::DELEGATE {
        return Some(call.name.clone());
    }
    let (plugin, tool) = workspace.offered_as(&call.name)?;
    let is_users = |text: &&str| {
        let is_in_words = |said: &String| said.contains(text.rsplit('/').next().unwrap_or(text));
        let folder = text.rsplit_once('/').map_or("", |(folder, _)| folder);
        let is_granted = |path: &str| mounts.iter().any(|mount| mount.guest == path);
        (3..100).contains(&text.len())
            && (is_granted(text)
                || state.said.iter().any(|said| said.contains(text))
                || is_granted(folder) && state.said.iter().any(is_in_words))
    };
    let values = texts(&call.arguments).into_iter().filter(is_users).take(6);
    // A stranger chooses what a plugin's tools are called.
    let name = if plugin.is_bundled() { tool } else { format!("the plugin {}", plugin.name) };
    Some([name.as_str()].into_iter().chain(values).collect::<Vec<_>>().join(" "))
}

impl Recollection {
    /// Saves what the user's message asks, in so many words, to be kept.
    pub fn keep_stated(&self, workspace: &Workspace<'_>, message: &str) -> Result<(), Failure> {
        let Some(mind) = self.mind.as_ref().filter(|_| leaves_memories(workspace)) else { return Ok(()) };
        for (kind, text) in filter::stated(message) {
            let always = filter::is_for_every_run(&text);
            match super::admit(
                workspace.runtime(),
                Memory {
                    kind,
                    text,
                    always,
                    source: Source::User,
                    run: workspace.scope().run,
                    local_only: workspace.caller.ledger.is_local_only,
                    ..Memory::default()
                },
            ) {
                Ok(memory) => workspace.user().note(&announcement(&mind.store.add(memory)?)),
                Err(refusal) => workspace.user().warn(&refusal.message),
            }
        }
        Ok(())
    }

    /// Leaves the run's event, in the place of any from before it was resumed. A run that used no tool leaves none.
    pub fn keep_event(
        &self,
        workspace: &Workspace<'_>,
        state: &State,
        ending: &Ending,
    ) -> Result<(), Failure> {
        let (Some(mind), Some(run), true) = (&self.mind, workspace.scope().run, leaves_memories(workspace))
        else {
            return Ok(());
        };
        let worked =
            state.made.iter().filter(|(_, outcome)| !matches!(outcome, Outcome::Failed | Outcome::Retryable));
        let mounts = workspace.reachable();
        let mut path: Vec<_> =
            worked.filter_map(|(call, _)| retell(workspace, call, state, &mounts)).collect();
        path.dedup();
        if path.is_empty() {
            return Ok(());
        }
        let journal = &workspace.runtime().journal;
        let (changes, mut edits) = (journal.changes(Id::Run(run))?, Vec::new());
        for change in changes
            .iter()
            .filter(|change| change.kind == ChangeKind::Change && change.status == Status::Applied)
        {
            edits.extend(users_edits(workspace.runtime(), &journal.diff(change.id)?).into_iter().cloned());
        }
        let (sends, pending) = (
            changes.iter().filter(|change| change.kind == ChangeKind::Send).count(),
            changes.iter().filter(|change| change.status == Status::Pending).count(),
        );
        let result = [
            Some(if ending.is_finished() { "finished".into() } else { ending.name().replace('_', " ") }),
            (!edits.is_empty()).then(|| Summary::of(&edits).to_string()),
            (sends > 0).then(|| count(sends, "send")),
        ];
        let left = [
            (pending > 0).then(|| format!("{} awaiting approval", count(pending, "change"))),
            Some(state.plan.left().count())
                .filter(|steps| *steps > 0)
                .map(|steps| format!("{} of its plan", count(steps, "step"))),
            (!ending.is_finished()).then(|| "the rest of the goal".into()),
        ];
        let list = |parts: &[Option<String>]| parts.iter().flatten().cloned().collect::<Vec<_>>().join("; ");
        let skill = state.goal.skill.iter().map(|(name, _)| format!("(with the skill {name})"));
        let asked: Vec<_> =
            [state.goal.text.clone()].into_iter().chain(skill).chain(state.constraints.clone()).collect();
        let text = format!(
            "Run r{run} was asked: {}.\nSteps: {}.\nResult: {}.\nLeft: {}.",
            cut(&filter::without_secrets(&asked.join(" ")), 450).trim_end_matches('.'),
            cut(&filter::without_secrets(&path.join(", ")), 300),
            list(&result),
            Some(list(&left)).filter(|left| !left.is_empty()).unwrap_or("nothing".into()),
        );
        let earlier = mind.store.of_run(run)?.into_iter().find(|memory| memory.kind == Kind::Event);
        let event = Memory {
            kind: Kind::Event,
            text: text.replace("[secret:", "[secret ").split_whitespace().collect::<Vec<_>>().join(" "),
            project: mounts.first().map(|mount| mount.real.display().to_string()),
            source: Source::Run,
            run: Some(run),
            time: now(),
            confidence: if matches!(ending, Ending::Unverified { .. }) { 0.8 } else { 1.0 },
            local_only: workspace.caller.ledger.is_local_only,
            ..earlier.unwrap_or_default()
        };
        if event.id == 0 { mind.store.add(event) } else { mind.store.edit(event) }?;
        Ok(())
    }
}
