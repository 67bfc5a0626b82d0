//! The one path for every call: check, run, judge the change, commit it, and write the receipt.

use std::collections::BTreeSet;
use std::sync::Arc;

use belay_journal::{Author, Diff, Journal, Stage};
use belay_policy::{Ask, Extras, Grant, Mount, NetRule, Part, Standing};
use belay_sandbox::{Call, CallError, Deadline, Limit, Progress, Streams};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::explain::Context;
use crate::net::{Ledger, Stop, Traffic, plugin_source};
use crate::team::Crew;
use crate::{Failure, FailureKind, Folder, Mind, Plugin, Receipt, Runtime, SendPreview, Status, state};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Granted on the command line.
    pub folders: Vec<Folder>,
    pub extras: Extras,
    /// Whether those two go only to bundled plugins, as they must where a model chooses the plugin.
    pub bundled_only: bool,
    /// Approve whatever can be undone.
    pub yes: bool,
    /// Approve sends too.
    pub yes_to_all: bool,
    /// Keep one stage over all calls, and apply nothing.
    pub dry_run: bool,
    /// Note what each call reads, contacts and is denied.
    pub trace: bool,
    /// What the tools read goes to a model on another machine, so local-only folders are withheld.
    pub remote: bool,
    /// For each role that the work is done under, the folders that it keeps to.
    pub parts: Vec<Part>,
    /// A team's name or folder.
    pub team: Option<String>,
    /// What a job may do unasked.
    pub standing: Vec<Standing>,
    /// For a job: all that it keeps of the policy's grants.
    pub held: Option<Arc<crate::Held>>,
}

impl Options {
    fn standing_changes(&self) -> BTreeSet<Ask> {
        self.standing
            .iter()
            .filter_map(|it| if let Standing::Change(ask) = it { Some(*ask) } else { None })
            .collect()
    }
}

/// A change that needs a yes.
pub struct Approval<'a> {
    pub tool: &'a str,
    pub diff: &'a Diff,
    pub reasons: &'a [Ask],
    /// Reads the contents that the diff names.
    pub journal: &'a Journal,
    pub in_run: bool,
}

pub enum Answer {
    Yes,
    /// Yes, and to its like: for the rest of the run, or for a host, in the policy.
    Always,
    /// With a reason for the model, which may be empty.
    No(String),
}

/// The front end's side of a session.
pub trait User {
    /// `None` if nobody is there to ask.
    fn approve(&self, approval: &Approval) -> Option<Answer>;
    fn approve_send(&self, send: &SendPreview, in_run: bool) -> Option<Answer>;
    /// `plugin` wants `url`, for which it lacks `rule`. Without `can_keep`, only this call can have that.
    fn allow_host(&self, plugin: &str, rule: &NetRule, url: &str, can_keep: bool) -> Option<Answer>;
    /// A question about a memory, which no `--yes` answers.
    fn confirm(&self, question: &str) -> Option<bool>;
    fn note(&self, text: &str);
    /// A worker, in a run of its own, has taken a step.
    fn worker(&self, _role: &str, _run: u64, _step: &belay_agent::Step) {}
    fn warn(&self, text: &str);
    /// `None` once the call has ended.
    fn progress(&self, progress: Option<&Progress>);
    /// The model is about to make this call.
    fn calling(&self, tool: &str, arguments: &Value);
    fn called(&self, receipt: &Receipt);
}

/// For where there is no one to ask or to tell, so that whatever needs a yes is left pending.
pub struct Nobody;

impl User for Nobody {
    fn approve(&self, _: &Approval) -> Option<Answer> {
        None
    }

    fn approve_send(&self, _: &SendPreview, _: bool) -> Option<Answer> {
        None
    }

    fn allow_host(&self, _: &str, _: &NetRule, _: &str, _: bool) -> Option<Answer> {
        None
    }

    fn confirm(&self, _: &str) -> Option<bool> {
        None
    }

    fn note(&self, _: &str) {}

    fn warn(&self, _: &str) {}

    fn progress(&self, _: Option<&Progress>) {}

    fn calling(&self, _: &str, _: &Value) {}

    fn called(&self, _: &Receipt) {}
}

/// A lone call, or all the calls of a run.
pub struct Session<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) user: &'a dyn User,
    pub(crate) options: Options,
    pub(crate) mounts: Vec<Mount>,
    /// The tools that a model is offered, by the names that it knows.
    pub(crate) offered: Vec<(String, Arc<Plugin>, usize)>,
    pub outside: Vec<Arc<crate::Outside>>,
    pub skills: Vec<crate::Skill>,
    pub(crate) run: Option<u64>,
    pub(crate) standing: BTreeSet<Ask>,
    /// How many files the run has touched since the user last said yes to their number.
    pub(crate) touched: usize,
    pub(crate) dry_stage: Option<Stage>,
    pub(crate) ledger: Ledger,
    /// Whether the user said no to the latest change or send.
    pub declined: bool,
    pub mind: Option<Mind>,
    /// Old memories that the call in hand may depend on.
    pub(crate) doubts: Vec<u64>,
    /// The personal values that the model has used by their placeholders.
    pub(crate) restored: BTreeSet<String>,
    /// Whether the model may have read what is local-only. What it then remembers is local-only too.
    pub is_local_only: bool,
    /// The commands of the run's checks, which need no other grant.
    pub(crate) checks: Vec<Vec<String>>,
    pub crew: Crew,
    pub(crate) browsers: crate::browser::Browsers,
}

impl<'a> Session<'a> {
    pub fn new(runtime: &'a Runtime, user: &'a dyn User, options: Options) -> Result<Self, Failure> {
        let mounts = options.folders.iter().map(Folder::mount).collect::<Result<_, _>>()?;
        let (offered, standing) = (Vec::new(), options.standing_changes());
        Ok(Self {
            runtime,
            user,
            options,
            mounts,
            offered,
            outside: Vec::new(),
            skills: Vec::new(),
            run: None,
            standing,
            touched: 0,
            dry_stage: None,
            ledger: Ledger::default(),
            declined: false,
            mind: None,
            doubts: Vec::new(),
            restored: BTreeSet::new(),
            is_local_only: false,
            checks: Vec::new(),
            crew: Crew::default(),
            browsers: Default::default(),
        })
    }

    /// Records later calls as part of `run`, which inherits no answers from an earlier one.
    pub fn begin_run(&mut self, run: u64) {
        (self.run, self.standing, self.touched, self.declined) =
            (Some(run), self.options.standing_changes(), 0, false);
        self.is_local_only |= !self.local_only_in_reach().is_ok_and(|paths| paths.is_empty());
        let Ledger { granted, read_from, mut unsettled, unanswered, .. } = std::mem::take(&mut self.ledger);
        // "Go on" is a new run, and must no more repeat a send of unknown outcome than a retry may.
        unsettled.retain(|sent| sent.answer.is_none());
        self.ledger = Ledger { granted, read_from, unsettled, unanswered, ..Ledger::default() };
    }

    /// The model is being given outside text by the front end.
    pub fn has_read(&mut self, sources: &[String]) {
        self.ledger.has_read(sources);
    }

    /// Where all the outside text of the conversation is from.
    pub fn read_from(&self) -> Vec<String> {
        self.ledger.read_from.iter().cloned().collect()
    }

    /// The model no longer has what it read and tried in earlier runs.
    pub fn begin_conversation(&mut self) {
        self.ledger = Ledger { granted: std::mem::take(&mut self.ledger.granted), ..Ledger::default() };
        self.is_local_only = false;
    }

    pub fn grant(&self, plugin: &Plugin) -> Result<Grant, Failure> {
        let (mounts, extras) = self.given(plugin);
        self.grant_with(plugin, mounts, &extras)
    }

    pub(crate) fn grant_with(
        &self,
        plugin: &Plugin,
        mounts: &[Mount],
        extras: &Extras,
    ) -> Result<Grant, Failure> {
        let mut grant = self.runtime.grant(plugin, mounts, extras, self.options.held.as_deref())?;
        if self.options.remote {
            grant.withhold(&self.runtime.local_only()?);
        }
        self.options.parts.iter().for_each(|part| grant.keep_to(part.clone()));
        Ok(grant)
    }

    /// What the command line gives this plugin.
    pub(crate) fn given(&self, plugin: &Plugin) -> (&[Mount], Extras) {
        match !self.options.bundled_only || plugin.source() == crate::plugins::BUNDLED_SOURCE {
            true => (&self.mounts, self.options.extras.clone()),
            false => (&[], Extras::default()),
        }
    }

    pub async fn call(
        &mut self,
        plugin: &Plugin,
        tool: &str,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Receipt {
        self.make(plugin, tool, arguments, None, cancel).await.unwrap_or_else(Receipt::from)
    }

    /// Runs a WASI command on the host's own streams.
    pub async fn exec(
        &mut self,
        plugin: &Plugin,
        words: &[String],
        streams: Streams,
        cancel: &CancellationToken,
    ) -> Receipt {
        let Some(command) = plugin.description.tools.iter().find(|tool| tool.is_command()) else {
            return Failure::new(FailureKind::Plugin, format!("{} is not a WASI command", plugin.name))
                .hint("use `belay call` for its tools")
                .into();
        };
        let arguments = serde_json::json!({"args": words});
        self.make(plugin, &command.name, &arguments, Some(streams), cancel)
            .await
            .unwrap_or_else(Receipt::from)
    }

    async fn make(
        &mut self,
        plugin: &Plugin,
        tool: &str,
        arguments: &Value,
        streams: Option<Streams>,
        cancel: &CancellationToken,
    ) -> Result<Receipt, Failure> {
        self.runtime.resolved.take();
        let _turn = self.crew.turn().await;
        let (runtime, tool, grant) =
            (self.runtime, plugin.tool(tool)?, Arc::new(self.grant_for(plugin, arguments)?));
        let context = Context { plugin, tool, grant: &grant, policy: &runtime.policy };
        tool.check(arguments).map_err(|bad| context.bad_arguments(&bad))?;
        runtime.secrets.check_no_blank(arguments)?;
        let reassure = async {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
            let message = format!("Compiling {}, this once", plugin.name);
            self.user.progress(Some(&Progress { done: 0, total: None, message }));
            cancel.cancelled().await;
        };
        let loaded = tokio::select! {
            biased;
            loaded = runtime.load(plugin, &grant.limits) => loaded,
            () = reassure => Err(context.stopped(CallError::Cancelled)),
        };
        self.user.progress(None);
        let compiled = loaded?;

        runtime.journal.settle()?;
        let author = Author { run: self.run, source: format!("{}.{}", plugin.name, tool.name) };
        let (deadline, (events, incoming)) =
            (Deadline::after(grant.limits.timeout), tokio::sync::mpsc::channel(4));
        let call = Call {
            plugin: &plugin.name,
            tool,
            arguments,
            grant: grant.clone(),
            // A clone, so that a call that fails leaves a dry run's stage as it was.
            stage: self.dry_stage.clone().map_or_else(|| runtime.journal.stage(), Ok)?,
            variables: runtime.variables(&grant, streams.is_none())?,
            streams,
            cancel,
            trace: self.options.trace || self.crew.is_worker(),
            deadline: deadline.clone(),
            events,
        };
        let ledger = std::mem::take(&mut self.ledger);
        let mut traffic = Traffic::new(self, plugin, author.clone(), &grant, deadline, ledger);
        traffic.has_restored =
            !self.restored.is_empty() && self.holds_restored([arguments.to_string().as_bytes()].into_iter());
        let ended = tokio::select! {
            biased;
            stop = traffic.serve(incoming) => Err(stop),
            finished = compiled.call(call) => Ok(finished),
        };
        let Traffic {
            ledger,
            sent,
            receipts,
            mails,
            denial,
            trouble,
            mut trace,
            has_blanked,
            mut sources,
            programs,
            ..
        } = traffic;
        self.ledger = ledger;
        let (recorded, objection) = self.record_programs(programs, &grant).await?;
        self.user.progress(None);

        let refused = denial.clone();
        let (mut printed, mut hidden, mut read) = (String::new(), Vec::new(), BTreeSet::new());
        let receipt = match ended {
            _ if let Some(failure) = objection => Err(failure),
            Err(Stop::Failed(failure)) => Err(failure),
            Err(Stop::Limit(limit)) => Err(context.stopped(CallError::Limit(limit))),
            Err(Stop::Pending(preview, fingerprint)) => {
                self.save_request(plugin, (&tool.name, arguments), *preview, fingerprint, (&sent, &mails))
            }
            Ok(finished) => {
                if !tool.is_command() || finished.result.is_err() {
                    printed = finished.stdout + &finished.stderr;
                }
                read = finished.seen.read.unwrap_or_default();
                if self.options.trace {
                    trace.read.extend(read.iter().map(|path| path.display().to_string()));
                    trace
                        .denied
                        .extend(finished.denials.iter().map(|denial| context.file_denial(denial).message));
                }
                hidden.extend(finished.seen.hidden.into_iter().filter(|path| !grant.is_private(path)));
                match finished.result {
                    Ok((data, stage)) => self.finish(data, stage, author.clone(), &context),
                    Err(error) => {
                        Err(context.explain(error, &finished.stderr, &finished.denials, denial, trouble))
                    }
                }
            }
        };
        sources.extend((plugin.source() != crate::BUNDLED_SOURCE).then(|| plugin_source(&plugin.name)));
        let trace = self.options.trace.then_some(trace);
        let mut receipt = Receipt {
            sends: receipts,
            printed,
            hidden,
            has_blanked,
            sources: sources.into_iter().collect(),
            trace,
            ..receipt.unwrap_or_else(Receipt::from)
        };
        self.post_mail(mails, (&author, &grant), &mut receipt, cancel).await;
        recorded.into_iter().for_each(|recorded| receipt.add_recorded(recorded));
        self.note_call(plugin, &tool.name, &receipt, read);
        self.remember(&receipt, sent)?;
        if let (Some(held), Some(failure)) = (&self.options.held, &mut receipt.error) {
            held.mend_hint(failure, plugin);
        }
        if let Some(failure) =
            receipt.error.as_ref().filter(|it| it.kind == FailureKind::Denied).or(refused.as_ref())
        {
            runtime.note_denial(&author.source, failure);
        }
        Ok(runtime.blanked(receipt))
    }

    fn finish(
        &mut self,
        data: Value,
        mut stage: Stage,
        author: Author,
        context: &Context,
    ) -> Result<Receipt, Failure> {
        let diff = stage.diff()?;
        self.check_up_to_date(&diff, context.grant)?;
        if state::outgrows(context.grant, &diff) {
            return Err(context.stopped(CallError::Limit(Limit::State(context.grant.limits.state))));
        }
        let (status, change) = self.settle(stage, diff, author, context.grant)?;
        Ok(Receipt::new(status, data, change))
    }

    pub(crate) fn note_answer(&mut self, receipt: &Receipt) {
        match &receipt.error {
            Some(failure) => self.declined |= failure.kind == FailureKind::Declined && !self.options.dry_run,
            None => self.declined &= !receipt.acted(),
        }
    }

    /// Keeps what later calls, and a later undo, need to know of this one.
    fn remember(&mut self, receipt: &Receipt, sent: Vec<crate::net::Sent>) -> Result<(), Failure> {
        self.note_answer(receipt);
        if let (Some(change), None) = (receipt.change.as_ref().and_then(|change| change.id), &receipt.request)
        {
            sent.iter().try_for_each(|sent| self.runtime.journal.tie_send(sent.id, change))?;
        }
        // A server that answers 4xx has done nothing, so that send may be made anew.
        // So may a program, whose files will have changed by then.
        self.ledger.unsettled.extend(
            sent.into_iter().filter(|sent| !sent.what.starts_with(crate::RUN)).filter(|sent| {
                sent.answer
                    .as_ref()
                    .is_none_or(|answer| receipt.status != Status::Ok && answer.status / 100 != 4)
            }),
        );
        Ok(())
    }
}
