//! A model and its tools, for one run or for a conversation of them.

use belay_agent::{
    Agent, Budget, Ending, Goal, Model, Person, Provider, RunRecord, State, ToolMode, Transcript,
};
use belay_journal::{Id, Status};
use belay_policy::Mode;
use belay_runtime::{Claim, Failure, Options, Runtime, Session, Setup, User};
use tokio_util::sync::CancellationToken;

use crate::report::Report;
use crate::show::{self, DIM, Printer, paint};

/// Where a run is watched, and its questions are answered.
pub trait Front: User + Person {
    /// The steps that follow are this run's.
    fn begin_run(&self, run: u64);
    /// The model has stopped speaking.
    fn end_line(&self) {}
}

pub struct Runner<'a> {
    runtime: &'a Runtime,
    pub session: Session<'a>,
    model: Provider,
    transcript: Transcript,
    front: &'a dyn Front,
    out: Printer,
    /// The latest run of the conversation.
    latest: Option<u64>,
    pub state: State,
    pub budget: Budget,
    pub profile: Option<String>,
}

/// Fits the session to the model, and says what that means.
fn adopt(session: &mut Session, (model, why): &(Provider, String), out: Printer) -> Result<(), Failure> {
    let private = session.local_only_in_reach()?;
    session.use_model(model)?;
    let say = |text: &str| out.note(&paint(DIM, &show::inline(text)));
    let mode =
        if model.mode() == ToolMode::Schema { "replies held to a JSON schema" } else { "native tool calls" };
    say(&format!("Model: {} at {} ({why}; {mode})", model.name(), model.base_url()));
    if !model.is_remote() {
        return Ok(());
    }
    let gets = if model.shield.is_some() {
        "placeholders for personal values"
    } else {
        "personal values as they are"
    };
    say(&format!("It is not on this machine, and gets {gets}. `belay log --sent` shows what left."));
    private.iter().for_each(|folder| say(&format!("Left out, as local-only: {}", show::path(folder))));
    Ok(())
}

impl<'a> Runner<'a> {
    /// Comes first, so that a bad grant is reported without waiting for a model.
    pub async fn session(
        runtime: &'a Runtime,
        front: &'a dyn Front,
        options: Options,
        out: Printer,
    ) -> Result<Session<'a>, Failure> {
        let (is_job, mut session) = (options.held.is_some(), Session::new(runtime, front, options)?);
        session.offer()?.iter().for_each(|problem| out.warning(&problem.message));
        for folder in session.left_out() {
            out.warning(&format!("your team's ceiling leaves out {}", show::path(folder)));
        }
        // No grant bounds an outside server, so a job has none.
        if !is_job {
            session.offer_outside().await?.iter().for_each(|problem| out.warning(&problem.message));
        }
        session.offer_skills().iter().for_each(|problem| out.warning(problem));
        Ok(session)
    }

    pub fn new(
        runtime: &'a Runtime,
        mut session: Session<'a>,
        model: (Provider, String),
        front: &'a dyn Front,
        out: Printer,
    ) -> Result<Self, Failure> {
        adopt(&mut session, &model, out)?;
        let mounts = session.reachable();
        for mount in &mounts {
            let mode = if mount.mode == Mode::Write { "read and write" } else { "read only" };
            out.note(&paint(
                DIM,
                &format!("Folder: {} as {} ({mode})", show::path(&mount.real), show::inline(&mount.guest)),
            ));
        }
        for server in &session.outside {
            out.note(&paint(DIM, &format!("MCP server: {} ({})", server.name, belay_runtime::OUTSIDE)));
        }
        if mounts.is_empty() && session.could_use_a_folder() {
            out.note(&paint(DIM, "No folder is granted. Add --read FOLDER or --write FOLDER."));
        }
        let (transcript, (latest, state, budget, profile)) = (runtime.transcript()?, Default::default());
        Ok(Self { runtime, session, model: model.0, transcript, front, out, latest, state, budget, profile })
    }

    /// With the options that the run had, and what `later` adds.
    pub async fn reopen(
        runtime: &'a Runtime,
        record: &RunRecord,
        (later, profile): (Options, Option<String>),
        budget: impl FnOnce(Budget) -> Budget,
        front: &'a dyn Front,
        out: Printer,
    ) -> Result<(Self, Claim), Failure> {
        let (claim, setup) = (runtime.claim(record.id)?, Setup::of(record, runtime)?);
        // The run may have been killed with a mail approved and not yet on its way.
        crate::commands::mail::flush(runtime, out).await?;
        let (budget, profile, server) =
            (budget(setup.budget), profile.or(setup.profile.clone()), setup.server.clone());
        let mut session = Self::session(runtime, front, setup.options(later), out).await?;
        session.lead_team()?;
        let (model, why) = runtime.model(profile.as_deref()).await?;
        // What the run has read must not go to a server that nobody chose.
        if why.starts_with("found") && model.base_url() != server {
            let message = format!(
                "run r{} used the model at {server}, and the one that was found now is at {}",
                record.id,
                model.base_url()
            );
            return Err(Failure::usage(
                message,
                "start that server again, or choose a model with --model or BELAY_BASE_URL",
            ));
        }
        // A folder may have been marked since the run read it.
        session.is_local_only = runtime.transcript()?.state(record.id)?.is_local_only
            || model.base_url() != server && !session.local_only_in_reach()?.is_empty();
        Ok((Self { budget, profile, ..Self::new(runtime, session, (model, why), front, out)? }, claim))
    }

    pub async fn switch_model(&mut self, profile: &str) -> Result<(), Failure> {
        let model = self.runtime.model(Some(profile)).await?;
        adopt(&mut self.session, &model, self.out)?;
        (self.model, self.profile) = (model.0, Some(profile.into()));
        self.latest.map_or(Ok(()), |run| self.teach_shield(run))
    }

    fn teach_shield(&self, run: u64) -> Result<(), Failure> {
        let Some(shield) = &self.model.shield else { return Ok(()) };
        Ok(self.transcript.replay(run, |_, step| shield.lock().learn_from(&step))?)
    }

    /// A memory that cannot be written must not cost the user the run.
    fn try_memory(&self, kept: Result<(), Failure>) {
        kept.unwrap_or_else(|failure| {
            self.out.warning(&format!("nothing was remembered: {}", failure.message))
        });
    }

    pub fn begin_conversation(&mut self) {
        (self.state, self.latest) = Default::default();
        self.session.begin_conversation();
    }

    /// The conversation's latest run, if that has not finished.
    pub fn unfinished(&self) -> Option<u64> {
        self.latest.filter(|_| !self.state.ending.as_ref().is_some_and(Ending::is_finished))
    }

    fn setup(&self) -> String {
        Setup::to_json(&self.session, self.budget, self.profile.clone(), self.model.base_url().into())
    }

    fn agent(&mut self, run: u64, cancel: CancellationToken) -> Agent<'_, Provider, Session<'a>> {
        let Self { model, session, front, transcript, state, budget, .. } = self;
        session.crew.budget = *budget;
        front.begin_run(run);
        Agent { model, tools: session, person: *front, transcript, run, state, budget: *budget, cancel }
    }

    /// The user's words as the model may see them.
    fn for_model(&self, text: &str) -> String {
        self.session.translate(&self.runtime.secrets.blank(text))
    }

    pub async fn work(&mut self, goal: Goal, cancel: CancellationToken) -> Result<Report, Failure> {
        let (typed, after) = (self.runtime.secrets.blank(&goal.text), self.runtime.journal.last_run()?);
        let title = [Some(typed.clone()), goal.skill.as_ref().map(|(name, _)| format!("(skill {name})"))];
        let title = title.into_iter().flatten().collect::<Vec<_>>().join(" ");
        let run =
            self.transcript.start((title.trim(), self.model.name(), &self.setup()), self.latest, after)?;
        let (_claim, mut goal) = (self.runtime.claim(run)?, Goal { text: self.for_model(&typed), ..goal });
        self.session.begin_run(run);
        self.session.has_read(&[&self.state.goal.sources[..], &goal.sources].concat());
        goal.sources = self.session.read_from();
        self.session.allow_checks(&goal.checks);
        self.model.sent.begin(self.runtime.sent_path(run));
        self.try_memory(self.session.keep_stated(&typed));
        let ending = self.agent(run, cancel).work(goal).await;
        self.conclude(run, ending?)
    }

    pub async fn resume(
        &mut self,
        run: u64,
        _held: Claim,
        words: Option<String>,
        cancel: CancellationToken,
    ) -> Result<Report, Failure> {
        self.state = self.transcript.state(run)?;
        if let Some(ending) =
            self.state.ending.clone().filter(|ending| ending.is_finished() && words.is_none())
        {
            self.out.note("It has finished already.");
            return self.conclude(run, ending);
        }
        let changes = self.runtime.journal.changes(Id::Run(run))?;
        let was_undone =
            changes.iter().any(|change| matches!(change.status, Status::Undone | Status::PartlyUndone));
        self.transcript.set_up(run, self.model.name(), &self.setup())?;
        self.session.resume_run(run, self.state.memo.as_ref())?;
        self.session.has_read(&self.state.goal.sources);
        self.model.sent.begin(self.runtime.sent_path(run));
        self.teach_shield(run)?;
        self.session.allow_checks(&self.state.goal.checks);
        words.iter().for_each(|words| self.try_memory(self.session.keep_stated(words)));
        let words = words.map(|words| self.for_model(&words));
        let ending = self.agent(run, cancel).resume(words, was_undone).await;
        self.conclude(run, ending?)
    }

    fn conclude(&mut self, run: u64, ending: Ending) -> Result<Report, Failure> {
        self.latest = Some(run);
        self.front.end_line();
        self.session.end_dry_run()?;
        self.try_memory(self.session.keep_event(&self.state, &ending));
        Report::of(self.runtime, run, &self.state, ending, self.session.declined, self.out)
    }
}
