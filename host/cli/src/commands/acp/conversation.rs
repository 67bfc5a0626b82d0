//! One session: its prompts, each a run, under the policy as it is when the prompt arrives.

use agent_client_protocol::v1::Responder;
use agent_client_protocol::v1::schema::{ContentBlock, NewSessionResponse, PromptResponse, StopReason};
use belay_agent::{Cause, Ending, Goal, Limit, State};
use belay_runtime::{Failure, FailureKind, PolicyFile, Runtime, User};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio_util::sync::CancellationToken;

use super::editor::{Editor, Line};
use super::prompt::Prompt;
use super::slash::{self, Runs};
use super::{Terms, error};
use crate::report::Report;
use crate::runner::Runner;
use crate::show;

pub struct Turn {
    pub blocks: Vec<ContentBlock>,
    pub responder: Responder<PromptResponse>,
    pub cancel: CancellationToken,
}

pub struct Conversation {
    terms: Terms,
    line: Line,
    /// Said with the first answer, since an editor may drop words that come outside a turn.
    notice: Option<String>,
    runs: Runs,
    /// Held here between one runner and the next.
    state: State,
    /// The model's server, and whether that is another machine.
    server: Option<(String, bool)>,
    /// Whether the transcript can give back all that the model has been told, as a resume needs.
    is_saved: bool,
}

impl Conversation {
    pub(super) fn new(terms: Terms, line: Line, notice: Option<String>) -> Self {
        Self {
            terms,
            line,
            notice,
            runs: Runs::default(),
            state: State::default(),
            server: None,
            is_saved: true,
        }
    }

    /// A response that cannot be sent means that the editor has gone, and then `turns` ends too.
    pub async fn hold(mut self, opening: Responder<NewSessionResponse>, mut turns: UnboundedReceiver<Turn>) {
        let (mut opening, mut waiting) = (Some(opening), None::<Turn>);
        loop {
            let served = async {
                let Terms { home, policy, machine, .. } = &self.terms;
                let runtime = Runtime::open_on(machine, home.clone(), PolicyFile::again(home, policy))?;
                let editor = Editor::new(&runtime, self.line.clone());
                let mut runner = self.runner(&runtime, &editor).await?;
                if let Some(responder) = opening.take() {
                    let _ = responder.respond(NewSessionResponse::new(self.line.id.clone()));
                    self.line.update(slash::offered());
                }
                loop {
                    if let Some(turn) = waiting.take() {
                        self.take(turn, &mut runner, &editor).await;
                    }
                    waiting = turns.recv().await;
                    if waiting.is_none() || !runtime.renew() {
                        self.state = std::mem::take(&mut runner.state);
                        self.state.is_local_only |= runner.session.is_local_only;
                        self.is_saved &= self.runs.all.is_empty();
                        return Ok::<_, Failure>(());
                    }
                }
            };
            if let Err(failure) = served.await {
                if let Some(responder) = opening.take() {
                    return responder.respond_with_error(error(failure)).unwrap_or_default();
                }
                let _ = waiting.take().map(|turn| turn.responder.respond_with_error(error(failure)));
                waiting = turns.recv().await;
            }
            if waiting.is_none() {
                return;
            }
        }
    }

    /// A runner that goes on from where the last one was, if there was one.
    async fn runner<'a>(
        &mut self,
        runtime: &'a Runtime,
        editor: &'a Editor<'a>,
    ) -> Result<Runner<'a>, Failure> {
        let Terms { options, profile, budget, out, .. } = self.terms.clone();
        let mut session = Runner::session(runtime, editor, options, out).await?;
        let (model, why) = runtime.model(profile.as_deref()).await?;
        let (server, _) = self.server.get_or_insert((model.base_url().into(), model.is_remote()));
        // What the conversation has read must not go to a server that was not chosen for it.
        if server != model.base_url() {
            let message = format!("this session's model was at {server}, and is now at {}", model.base_url());
            return Err(Failure::new(FailureKind::Model, message).hint("start a new session"));
        }
        session.is_local_only = self.state.is_local_only;
        if let Some(run) = self.runs.all.last() {
            session.resume_run(*run, self.state.memo.as_ref())?;
            // That has judged the folders before it knew the model.
            session.is_local_only = self.state.is_local_only;
        }
        if let Some(shield) = &model.shield {
            let transcript = runtime.transcript()?;
            for run in &self.runs.all {
                transcript.replay(*run, |_, step| shield.lock().learn_from(&step))?;
            }
        }
        let mut runner = Runner::new(runtime, session, (model, why), editor, out)?;
        (runner.state, runner.budget, runner.profile) = (std::mem::take(&mut self.state), budget, profile);
        editor.mounts.replace(runner.session.reachable());
        Ok(runner)
    }

    async fn take(&mut self, turn: Turn, runner: &mut Runner<'_>, editor: &Editor<'_>) {
        let Turn { blocks, responder, cancel } = turn;
        editor.begin_turn(cancel.clone());
        self.notice.take().iter().for_each(|notice| editor.note(notice));
        let answered = match cancel.is_cancelled() {
            true => Ok(StopReason::Cancelled),
            false => self.answer(blocks, runner, editor, cancel.clone()).await,
        };
        editor.end_turn();
        // The protocol wants this reason after a cancel, whatever that has broken.
        let answered = if cancel.is_cancelled() { Ok(StopReason::Cancelled) } else { answered };
        let _ = responder.respond_with_result(answered.map(PromptResponse::new).map_err(error));
    }

    async fn answer(
        &mut self,
        blocks: Vec<ContentBlock>,
        runner: &mut Runner<'_>,
        editor: &Editor<'_>,
        cancel: CancellationToken,
    ) -> Result<StopReason, Failure> {
        let (prompt, runtime) = (Prompt::read(blocks)?, editor.runtime);
        if let Some(done) = self.runs.command(&prompt.words, editor) {
            if let Some(news) = done? {
                runner.state.remark(news);
                self.is_saved = false;
            }
            return Ok(StopReason::EndTurn);
        }
        let is_remote = self.server.as_ref().is_some_and(|(_, is_remote)| *is_remote);
        let (attached, sources) =
            (prompt.attach(runner, runtime, is_remote)?, prompt.outside_sources(runner));

        let waits = matches!(runner.state.ending, Some(Ending::Unanswered { .. } | Ending::Planned));
        let report = match runner.unfinished().filter(|_| waits && self.is_saved && attached.is_empty()) {
            Some(run) => runner.resume(run, runtime.claim(run)?, Some(prompt.words), cancel).await,
            None => {
                // An answer alone would be no goal.
                let goal = waits.then(|| format!("{}\n", runner.state.goal.text));
                let (text, needs_plan) = (goal.unwrap_or_default() + &prompt.words, self.terms.needs_plan);
                runner.work(Goal { text, needs_plan, attached, sources, ..Goal::default() }, cancel).await
            }
        };
        let run = editor.run.get();
        self.runs.all.extend(run.filter(|run| self.runs.all.last() != Some(run)));
        conclude(&report?, &runner.state, editor)
    }
}

/// What the run changed comes from the journal, whatever the model said.
fn conclude(report: &Report, state: &State, editor: &Editor) -> Result<StopReason, Failure> {
    let (mut reason, mut failure) = (StopReason::EndTurn, None);
    match state.ending.as_ref().unwrap_or(&Ending::Stopped) {
        Ending::Succeeded { .. } => editor.say("The plan's checks pass."),
        Ending::Failed { cause: Cause::Model | Cause::Journal, message, hint } => {
            failure = Some(Failure::new(FailureKind::Model, message).hint(hint));
        }
        Ending::Failed { message, hint, .. } => {
            editor.note(&format!("The goal was not met: {message}\nhint: {hint}"))
        }
        Ending::OutOfBudget { limit } => {
            editor.note(&show::progress(*limit, state));
            editor
                .say(&format!("Say \"go on\" for the same budget again. `{}` sets another.", limit.option()));
            reason =
                if *limit == Limit::Tokens { StopReason::MaxTokens } else { StopReason::MaxTurnRequests };
        }
        Ending::Unanswered { question } => editor.say(&show::block(question)),
        Ending::Planned => editor.say("The plan is not approved. Say what to change."),
        Ending::Unverified { .. } | Ending::Pending { .. } | Ending::Stopped => {}
    }
    editor.run.get().map_or(Ok(()), |run| slash::sum_up(run, editor))?;
    for job in report.json["proposed_jobs"].as_array().into_iter().flatten() {
        editor.say(&format!("Job {job} is proposed, and does not run until `belay schedule confirm {job}`."));
    }
    failure.map_or(Ok(reason), Err)
}
