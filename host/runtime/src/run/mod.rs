//! A session as the agent loop's tools, and what it takes to start a run and to resume one.

mod checks;
mod command;
mod look;
mod notes;
mod recover;
mod saved;
mod together;

use std::sync::Arc;

use belay_agent::{
    Check, Offer, Outcome, Recalled, State, Test, ToolCall, ToolResult, ToolSpec, Tools, underscored,
};
use belay_policy::nearest;
pub(crate) use checks::fits;
pub use look::decode;
pub use notes::Skill;
pub use saved::{Claim, Setup};
use tokio_util::sync::CancellationToken;

use crate::{BUNDLED_SOURCE, Failure, FailureKind, Plugin, Receipt, Session, Status};

/// The bundled tools that only read, whatever their plugin is granted. A stranger's word for that is not taken.
const READ_ONLY: [&str; 19] = [
    "files_list_files",
    "files_read_file",
    "files_search_files",
    "files_file_info",
    "files_find_duplicates",
    "documents_read_document",
    "documents_photo_dates",
    "http_fetch_url",
    "http_read_feed",
    "http_search_web",
    "git_status",
    "git_branches",
    "git_log",
    "git_diff",
    "mail_search_mail",
    "mail_read_mail",
    "calendar_list_calendars",
    "calendar_list_events",
    "calendar_find_free_time",
];

impl Session<'_> {
    /// The plugin and the tool that a model means by `name`.
    pub(crate) fn offered_as(&self, name: &str) -> Option<(Arc<Plugin>, String)> {
        let name = underscored(name);
        let (_, plugin, index) = self.offered.iter().find(|(offered, ..)| *offered == name)?;
        Some((plugin.clone(), plugin.description.tools[*index].name.clone()))
    }

    async fn call_by_name(
        &mut self,
        ToolCall { name, arguments, .. }: &ToolCall,
        cancel: &CancellationToken,
    ) -> Receipt {
        if let Some((plugin, tool)) = self.offered_as(name) {
            self.user.calling(&format!("{}{}.{tool}", self.crew.label(), plugin.name), arguments);
            return Session::call(self, &plugin, &tool, arguments, cancel).await;
        }
        let wanted = underscored(name);
        let outside = self.outside.iter().find_map(|server| {
            server
                .tools()
                .find(|(_, spec)| spec.name == wanted && self.crew.allows(&wanted))
                .map(|(tool, _)| (server.clone(), tool.to_owned()))
        });
        if let Some((server, tool)) = outside {
            self.user.calling(&format!("{}.{tool} ({})", server.name, crate::OUTSIDE), arguments);
            return self.call_outside(&server, &tool, arguments, cancel).await;
        }
        self.user.calling(name, arguments);
        let near = nearest(&wanted, self.offered.iter().map(|(offered, ..)| offered.as_str()));
        let suggestion = near.map_or("use one of the tools that you were given".into(), |near| {
            format!("did you mean {near}?")
        });
        Failure::new(FailureKind::Usage, format!("there is no tool `{name}`")).suggest(suggestion).into()
    }

    /// Shows the receipt to the user, and hands it to the model.
    fn hand_over(&mut self, receipt: Receipt) -> ToolResult {
        self.user.called(&receipt);
        let has_sent = receipt.sends.iter().any(|send| send.outcome != "not sent");
        let outcome = match (&receipt.error, receipt.change.as_ref().and_then(|change| change.id)) {
            (None, Some(id)) if receipt.status == Status::Pending => Outcome::Pending(id),
            (None, _) if receipt.acted() => Outcome::Acted,
            (None, _) => Outcome::Looked,
            (Some(failure), _) if failure.retryable && !has_sent => Outcome::Retryable,
            (Some(failure), _) if failure.kind == FailureKind::Conflict => Outcome::Conflict,
            (Some(_), _) => Outcome::Failed,
        };
        let text = self.tell(&receipt);
        // What waits for approval has told the model nothing yet.
        let sources = if receipt.status == Status::Pending { Vec::new() } else { receipt.sources };
        self.ledger.has_read(&sources);
        let memo = (has_sent || outcome == Outcome::Acted || !sources.is_empty()).then(|| self.memo());
        ToolResult { sources, memo, ..ToolResult::new(outcome, text) }
    }
}

impl Tools for Session<'_> {
    fn offers(&self) -> Vec<Offer> {
        let offer = |tools: &[(String, Arc<Plugin>, usize)]| {
            let plugin = &tools[0].1;
            let grant = self.grant(plugin).ok();
            if grant.as_ref().is_some_and(|grant| !self.is_of_use(plugin, grant)) {
                return Vec::new();
            }
            let is_bundled = plugin.source() == BUNDLED_SOURCE;
            // One that asks for hosts may be given one in the middle of a call.
            let is_harmless = plugin.description.manifest.requests.net.is_empty()
                && grant.as_ref().is_some_and(|grant| !grant.can_change())
                && !plugin.is_bundled("shell");
            let offer = |(name, _, index): &(String, _, usize)| {
                let tool = &plugin.description.tools[*index];
                Offer {
                    spec: ToolSpec {
                        name: name.clone(),
                        description: tool.description.clone(),
                        schema: tool.input_schema(),
                    },
                    is_bundled: is_bundled || plugin.is_by_path(),
                    is_read_only: is_bundled && READ_ONLY.contains(&name.as_str()) || is_harmless,
                }
            };
            // With no account to read, a small model would still try to.
            let only_sends = plugin.is_bundled("mail") && grant.is_some_and(|it| it.extras.mail.is_empty());
            let tools = tools.iter().filter(|(name, ..)| !only_sends || name == "mail_send_mail");
            tools.map(offer).collect::<Vec<_>>()
        };
        let outside = self.outside.iter().flat_map(|server| server.tools()).map(|(_, spec)| spec);
        let outside =
            outside.filter(|spec| self.offered_as(&spec.name).is_none() && self.crew.allows(&spec.name));
        self.offered
            .chunk_by(|one, next| Arc::ptr_eq(&one.1, &next.1))
            .flat_map(offer)
            .chain(self.memory_tools())
            .chain(self.crew.delegate_tool())
            .chain(self.schedule_tool())
            .chain(outside.map(|spec| Offer { spec, is_bundled: false, is_read_only: false }))
            .collect()
    }

    fn setting(&self) -> String {
        self.whereabouts() + &self.runtime.secrets.blank(&(self.notes() + &self.crew.instructions()))
    }

    fn survey(&self) -> String {
        self.runtime.secrets.blank(&self.first_names())
    }

    fn is_local_only(&self) -> bool {
        self.is_local_only
    }

    fn has_skills(&self) -> bool {
        !self.skills.is_empty()
    }

    fn skill(&self, name: &str, file: Option<&str>) -> Result<String, String> {
        self.read_skill(name, file).map(|text| self.runtime.secrets.blank(&text))
    }

    async fn judge(
        &mut self,
        check: &Check,
        is_users: bool,
        cancel: &CancellationToken,
    ) -> Result<(), String> {
        match check.test {
            Test::Passes => self.run_check(&check.path, cancel).await,
            _ => self.judge_files(check, is_users),
        }
    }

    async fn recall(&mut self, cue: &str, state: &State, room: usize) -> Vec<Recalled> {
        if !self.recalls() {
            return Vec::new();
        }
        let recalled = self.recall_for(cue, state, room).await;
        recalled.inspect_err(|failure| self.user.warn(&failure.message)).unwrap_or_default()
    }

    async fn call(&mut self, call: &ToolCall, state: &State, cancel: &CancellationToken) -> ToolResult {
        if let Some(result) = self.call_memory(call, state, cancel).await {
            return result;
        }
        self.restored.extend(state.restored.iter().cloned());
        self.crew.step = state.spent.steps;
        if self.recalls() {
            self.doubts = self.old_memories(call, state);
        }
        if call.name == crate::team::DELEGATE && self.crew.delegate_tool().is_some() {
            // A worker's calls come back here.
            return Box::pin(self.delegate(&call.arguments, state, cancel)).await;
        }
        if call.name == belay_agent::SCHEDULE && self.schedule_tool().is_some() {
            return self.propose(&call.arguments, &state.goal.text);
        }
        let receipt = self.call_by_name(call, cancel).await;
        self.hand_over(receipt)
    }

    async fn call_all(
        &mut self,
        calls: &[ToolCall],
        state: &State,
        cancel: &CancellationToken,
    ) -> Vec<ToolResult> {
        self.call_together(calls, state, cancel).await
    }

    fn mark(&self) -> Result<u64, String> {
        self.runtime.journal.last_id().map_err(|error| error.to_string())
    }

    fn recover(&mut self, mark: u64) -> Result<Option<ToolResult>, String> {
        self.interrupted(mark).map_err(|failure| failure.message)
    }

    fn settled(&mut self, id: u64, sources: &[String]) -> Result<Option<ToolResult>, String> {
        self.ledger.has_read(sources);
        self.decided(id).map_err(|failure| failure.message)
    }
}
