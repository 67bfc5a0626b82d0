//! The one path for every call: resolve the grant, run the guest, settle its stage, and write the receipt.

use std::time::Duration;

use belay_journal::{Change, Diff, Stage};
use belay_policy::Grant;
use belay_sandbox::capability::process::{Command, call_program};
use belay_sandbox::{CallError, Compiled, Deadline, Finished, Limit, Progress, Streams, Tool};
use futures_util::future::Either;
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use super::explain::Context;
use super::{request, settle, state};
use crate::call::{
    Bound, Capabilities, Gate, Given, Guest, Ledger, Receipt, Scope, Status, Stop, User, plugin_source,
    resolve,
};
use crate::catalogue::Plugin;
use crate::failure::{Failure, FailureKind};
use crate::home::locked;

/// One call of a plugin's tool.
pub(crate) struct Call<'a> {
    pub plugin: &'a Plugin,
    pub tool: &'a str,
    pub arguments: &'a Value,
    /// For a WASI command on the host's own streams.
    pub streams: Option<Streams>,
    /// For a run's check: its command, which needs no other grant.
    pub check: Option<&'a [String]>,
    /// The program that runs in the place of the tool, and under its plugin's rules.
    pub trial: Option<Trial<'a>>,
    pub oversight: &'a dyn Oversight,
    pub cancel: &'a CancellationToken,
}

/// The user's own command, on their terminal.
#[derive(Clone, Copy)]
pub(crate) struct Trial<'a> {
    pub argv: &'a [String],
    /// The guest path to start in.
    pub dir: Option<&'a str>,
    /// Whether its standard output goes into the receipt instead.
    pub keeps_output: bool,
}

impl Trial<'_> {
    fn command(self) -> Command {
        Command { argv: self.argv.into(), dir: self.dir.map(String::from), stdin: None, read_only: false }
    }
}

impl<'a> Call<'a> {
    pub fn new(
        plugin: &'a Plugin,
        tool: &'a str,
        arguments: &'a Value,
        cancel: &'a CancellationToken,
    ) -> Self {
        Self {
            plugin,
            tool,
            arguments,
            streams: None,
            check: None,
            trial: None,
            oversight: &Unwatched,
            cancel,
        }
    }
}

/// What a run has to say about its calls, besides the policy.
pub(crate) trait Oversight {
    /// Asks whether the old memories that the call may rest on still hold. Gives those that nobody was there to confirm.
    fn confirm_memories(&self) -> Result<Vec<String>, Failure> {
        Ok(Vec::new())
    }

    /// Refuses a change that was made without knowing of another worker's.
    fn check_change(&self, _diff: &Diff, _grant: &Grant) -> Result<(), Failure> {
        Ok(())
    }
}

/// For a call outside any run.
pub(crate) struct Unwatched;

impl Oversight for Unwatched {}

/// Makes a lone call, or all the calls of a run.
pub(crate) struct Caller<'a> {
    pub scope: Scope<'a>,
    pub ledger: Ledger,
    /// All that a dry run has staged so far.
    pub dry_stage: Option<Stage>,
    capabilities: Capabilities,
}

/// The grant for one tool.
pub(super) fn grant_for(
    scope: &Scope,
    plugin: &Plugin,
    tool: &Tool,
    given: &Given,
) -> Result<Grant, Failure> {
    let mut bounds = scope.bounds();
    if plugin.only_reads(tool) {
        bounds.push(Bound::ReadOnly);
    }
    let grant = resolve(scope.runtime, plugin, given, &bounds)?;
    // Nobody is asked about a check, and a model may have written the code that it runs.
    if given.is_for_check() && settle::could_copy_local_only(scope.runtime, &grant)?.is_some() {
        bounds.push(Bound::LocalOnly);
        return resolve(scope.runtime, plugin, given, &bounds);
    }
    Ok(grant)
}

/// The plugin's compiled code, with a word to the user if that takes a while.
async fn load(
    context: &Context<'_>,
    user: &dyn User,
    cancel: &CancellationToken,
) -> Result<Compiled, Failure> {
    let reassure = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let message = format!("Compiling {}, this once", context.plugin.name);
        user.progress(Some(&Progress { done: 0, total: None, message }));
        cancel.cancelled().await;
    };
    let loaded = tokio::select! {
        biased;
        loaded = context.runtime.load(context.plugin, &context.grant.limits) => loaded,
        () = reassure => Err(context.stopped(CallError::Cancelled)),
    };
    user.progress(None);
    loaded
}

impl<'a> Caller<'a> {
    pub fn new(scope: Scope<'a>, capabilities: Capabilities) -> Self {
        Self { ledger: Ledger::new(&scope.options.standing), scope, dry_stage: None, capabilities }
    }

    /// The stage that the next call starts from. A clone, so that a call that fails leaves a dry run's as it was.
    pub fn stage(&self) -> Result<Stage, Failure> {
        match &self.dry_stage {
            Some(stage) => Ok(stage.clone()),
            None => Ok(self.scope.runtime.journal.stage()?),
        }
    }

    pub async fn call(&mut self, call: Call<'_>) -> Receipt {
        let made = self.make(call).await;
        self.hand_over(made)
    }

    /// Makes a call that has no guest, and only sends. `source` is the name that the journal gives it.
    pub async fn send(
        &mut self,
        source: String,
        oversight: &dyn Oversight,
        work: impl AsyncFnOnce(&mut Gate) -> Result<Receipt, Failure>,
    ) -> Receipt {
        let made = async {
            self.begin()?;
            let deadline = Deadline::after(self.scope.runtime.policy().policy.defaults.limits.timeout);
            let mut gate = Gate::new(&self.scope, &mut self.ledger, oversight, source, deadline);
            let receipt = work(&mut gate).await.unwrap_or_else(Receipt::from);
            Ok(gate.end(receipt))
        }
        .await;
        self.hand_over(made)
    }

    /// A grant, a revoke or a secret holds from the next call on, so each begins by reading them again.
    fn begin(&mut self) -> Result<(), Failure> {
        self.scope.runtime.refresh()?;
        self.ledger.catch_up(&self.scope.runtime.journal)
    }

    /// A plugin may have read a secret's value in a file. It goes no further than that.
    fn hand_over(&mut self, made: Result<Receipt, Failure>) -> Receipt {
        let receipt = made.unwrap_or_else(Receipt::from).blanked(&self.scope.runtime.secrets);
        self.ledger.note_answer(&receipt, self.scope.options.dry_run);
        // What waits for approval has told the model nothing yet.
        if self.scope.options.by_model && receipt.status != Status::Pending {
            self.ledger.has_read(&receipt.sources);
        }
        receipt
    }

    async fn make(&mut self, mut call: Call<'_>) -> Result<Receipt, Failure> {
        self.begin()?;
        let Call { plugin, arguments, cancel, .. } = call;
        let runtime = self.scope.runtime;
        runtime.check_still_installed(plugin)?;
        let tool = plugin.tool(call.tool)?;
        let mut given = self.scope.given(plugin);
        if let Some(argv) = call.check {
            given = given.for_check(argv);
        } else if let Some(trial) = call.trial {
            given = given.for_try(trial.argv);
        }
        let grant = grant_for(&self.scope, plugin, tool, &given)?;
        let context = Context::new(&self.scope, plugin, tool, &grant);
        tool.check(arguments).map_err(|bad| context.bad_arguments(&bad))?;
        runtime.secrets.check_no_blank(arguments)?;
        let work = match call.trial {
            Some(trial) => Either::Right(trial),
            None => Either::Left(load(&context, self.scope.user, cancel).await?),
        };

        runtime.journal.settle()?;
        let stage = self.stage()?;
        let variables = runtime.variables(&grant, call.streams.is_none())?;
        if !self.scope.options.by_model {
            for text in super::knowledge::texts(arguments) {
                self.ledger.knowledge.learn_addresses(&text, "");
            }
        }
        let source = match call.trial {
            Some(trial) => format!("try {}", trial.argv[0]),
            None => format!("{}.{}", plugin.name, tool.name),
        };
        let deadline = Deadline::after(grant.limits.timeout);
        let mut gate = Gate::new(&self.scope, &mut self.ledger, call.oversight, source, deadline.clone());
        gate.is_read_only = plugin.only_reads(tool);
        if !plugin.is_bundled() {
            gate.sources.insert(plugin_source(plugin));
        }
        let streams = call.streams.take();
        let mut guest = Guest::new(&call, tool, given, grant, gate);
        let mut capabilities = Vec::new();
        let (events, incoming) = tokio::sync::mpsc::channel(4);
        let made = belay_sandbox::Call {
            plugin: &plugin.name,
            tool,
            arguments,
            grant: guest.grant.clone(),
            stage,
            variables,
            streams,
            cancel,
            seen: guest.seen.clone(),
            deadline,
            events,
        };
        let running = match &work {
            Either::Left(compiled) => Either::Left(Box::pin(compiled.call(made))),
            Either::Right(trial) => Either::Right(Box::pin(call_program(made, trial.command()))),
        };
        let mut ended = tokio::select! {
            biased;
            stop = guest.serve(incoming, &mut capabilities, &self.capabilities) => Err(stop),
            finished = running => Ok(finished),
        };
        for capability in &mut capabilities {
            if let Err(failure) = capability.end(&mut guest).await {
                ended = Err(Stop::Failed(failure));
            }
        }
        self.scope.user.progress(None);

        let mut receipt = finish(&mut guest, ended, &mut self.dry_stage);
        if let (Some(change), None) = (receipt.change_id(), &receipt.request) {
            guest.gate.tie(change)?;
        }
        for capability in &mut capabilities {
            if receipt.error.is_none()
                && receipt.request.is_none()
                && let Err(failure) = capability.conclude(&mut guest, &receipt, cancel).await
            {
                receipt.fail(failure);
            }
        }
        let denied = receipt.error.as_ref().filter(|failure| failure.kind == FailureKind::Denied);
        if let Some(failure) = denied.or(guest.denial.as_ref()) {
            runtime.note_denial(&guest.gate.author.source, failure);
        }
        if self.scope.options.by_model {
            let is_from_local_only = settle::has_read_local_only(&guest, &receipt.data)?;
            guest.teach(&receipt, is_from_local_only);
        }
        receipt.read = std::mem::take(&mut locked(&guest.seen).read);
        Ok(guest.gate.end(receipt))
    }

    /// Saves all that a dry run staged as one change that awaits approval.
    pub fn end_dry_run(&mut self) -> Result<Option<Change>, Failure> {
        let Some(mut stage) = self.dry_stage.take() else { return Ok(None) };
        let mut diff = stage.diff()?;
        drop(stage);
        if diff.edits.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.scope.runtime.journal.propose_rest(&mut diff, self.scope.author("dry run".into()))?))
    }
}

/// Turns the way that a guest ended into its receipt, and settles its stage if it has one.
fn finish(guest: &mut Guest, ended: Result<Finished, Stop>, dry_stage: &mut Option<Stage>) -> Receipt {
    let grant = guest.grant.clone();
    let context = Context::new(guest.gate.scope, guest.plugin, guest.tool, &grant);
    let mut printed = String::new();
    let settled = match ended {
        Err(Stop::Failed(failure)) => Err(failure),
        Err(Stop::Limit(limit)) => Err(context.stopped(CallError::Limit(limit))),
        Err(Stop::Pending(preview, fingerprint)) => request::save_call(guest, *preview, fingerprint),
        Ok(Finished { result, denials, stdout, stderr }) => {
            if !guest.tool.is_command() || result.is_err() {
                printed = stdout + &stderr;
            }
            if guest.gate.scope.options.trace {
                let trace = &mut guest.gate.trace;
                let seen = locked(&guest.seen);
                trace.read.extend(seen.read.union(&seen.listed).map(|path| path.display().to_string()));
                trace.denied.extend(denials.iter().map(|denial| context.file_denial(denial).message));
            }
            match result {
                Ok((data, stage)) => settle_stage(guest, &context, data, stage, dry_stage),
                Err(CallError::Cancelled) if guest.trial.is_some() => {
                    Err(Failure::new(FailureKind::Cancelled, "the program was stopped, and changed nothing"))
                }
                Err(error) => {
                    Err(context.explain(error, &stderr, &denials, guest.denial.clone(), guest.trouble.take()))
                }
            }
        }
    };
    let mut hidden = Vec::from_iter(std::mem::take(&mut locked(&guest.seen).hidden));
    hidden.retain(|path| !grant.is_private(path));
    let unreadable = std::mem::take(&mut locked(&guest.seen).unreadable);
    let unreadable = unreadable.iter().filter_map(|path| grant.guest_path(path)).collect();
    Receipt { printed, hidden, unreadable, ..settled.unwrap_or_else(Receipt::from) }
}

fn settle_stage(
    guest: &mut Guest,
    context: &Context,
    data: Value,
    mut stage: Stage,
    dry_stage: &mut Option<Stage>,
) -> Result<Receipt, Failure> {
    // What a check writes is its own affair.
    if guest.is_check {
        return Ok(Receipt::new(Status::Ok, data, None));
    }
    let mut diff = stage.diff()?;
    diff.fed_caches = !guest.fed_caches.is_empty();
    guest.gate.oversight.check_change(&diff, &guest.grant)?;
    if state::outgrows(&guest.grant, &diff) {
        return Err(context.stopped(CallError::Limit(Limit::State(guest.grant.limits.state))));
    }
    // A program that the user tries exits as itself, whatever becomes of its change.
    let exit_code = guest.trial.and(data["code"].as_i64()).and_then(|code| code.try_into().ok());
    let settled =
        settle::settle(guest, stage, diff, dry_stage).map_err(|failure| Failure { exit_code, ..failure })?;
    Ok(Receipt { data, ..settled })
}
