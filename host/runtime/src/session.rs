//! The one path for every call: check, run, judge the change, commit it, and write the receipt.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;

use belay_journal::{Author, Change, Diff, Edit, EditKind, Journal, Kind, Stage, Summary};
use belay_policy::{Ask, Decision, Effect, Grant, Mount};
use belay_sandbox::{Call, Streams};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::explain::Context;
use crate::{ChangeReceipt, Failure, FailureKind, Folder, Plugin, Receipt, Runtime, Status, zone};

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// Granted on the command line.
    pub folders: Vec<Folder>,
    /// Approve whatever can be undone.
    pub yes: bool,
    /// Keep one stage over all calls, and apply nothing.
    pub dry_run: bool,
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
    /// Yes, and to these reasons for the rest of the run.
    Always,
    /// With a reason for the model, which may be empty.
    No(String),
}

/// The front end's side of a session.
pub trait User {
    /// `None` if nobody is there to ask.
    fn approve(&self, approval: &Approval) -> Option<Answer>;
    /// The model is about to make this call.
    fn calling(&self, tool: &str, arguments: &Value);
    fn called(&self, receipt: &Receipt);
}

/// A lone call, or all the calls of a run.
pub struct Session<'a> {
    pub(crate) runtime: &'a Runtime,
    pub(crate) user: &'a dyn User,
    pub(crate) options: Options,
    pub(crate) mounts: Vec<Mount>,
    /// The tools that a model is offered, by the names that it knows.
    pub(crate) offered: Vec<(String, Arc<Plugin>, usize)>,
    pub(crate) run: Option<u64>,
    standing: BTreeSet<Ask>,
    /// How many files the run has touched since the user last said yes to their number.
    touched: usize,
    dry_stage: Option<Stage>,
    /// Whether the user said no to the latest change.
    pub declined: bool,
}

fn effects(diff: &Diff) -> BTreeSet<Effect> {
    let of = |edit: &Edit| match edit.kind() {
        EditKind::Create => Effect::Create,
        EditKind::Modify => Effect::Modify,
        EditKind::Move => Effect::Move,
        EditKind::Delete => Effect::Delete,
    };
    diff.edits
        .iter()
        .flat_map(|edit| [Some(of(edit)), edit.rewrites().then_some(Effect::Modify)])
        .flatten()
        .collect()
}

impl Runtime {
    /// Refuses a change that has an effect which the policy denies. Nothing overrides that.
    pub fn check_not_denied(&self, diff: &Diff) -> Result<(), Failure> {
        let Decision::Deny(effect) = self.policy.policy.confirm.decide(&effects(diff), 0, &BTreeSet::new())
        else {
            return Ok(());
        };
        let (key, path) = (effect.key(), self.policy.path.display());
        let failure = Failure::new(
            FailureKind::Denied,
            format!("nothing was changed: the policy denies any change that would {key} a file"),
        );
        Err(failure.hint(format!("to allow it, set {key} = \"ask\" under [confirm] in {path}")))
    }
}

impl<'a> Session<'a> {
    pub fn new(runtime: &'a Runtime, user: &'a dyn User, options: Options) -> Result<Self, Failure> {
        let mounts = options.folders.iter().map(Folder::mount).collect::<Result<_, _>>()?;
        let (offered, standing) = Default::default();
        Ok(Self {
            runtime,
            user,
            options,
            mounts,
            offered,
            run: None,
            standing,
            touched: 0,
            dry_stage: None,
            declined: false,
        })
    }

    /// Records later calls as part of `run`, which inherits no answers from an earlier one.
    pub fn begin_run(&mut self, run: u64) {
        (self.run, self.standing, self.touched, self.declined) = (Some(run), BTreeSet::new(), 0, false);
    }

    pub(crate) fn grant(&self, plugin: &Plugin) -> Result<Grant, Failure> {
        self.runtime.grant(plugin, &self.mounts)
    }

    pub async fn call(
        &mut self,
        plugin: &Plugin,
        tool: &str,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Receipt {
        self.make(plugin, tool, arguments, (zone::variables(), None), cancel)
            .await
            .unwrap_or_else(Receipt::from)
    }

    /// Runs a WASI command on the host's own streams, with only these `variables`.
    pub async fn exec(
        &mut self,
        plugin: &Plugin,
        words: &[String],
        variables: Vec<(String, String)>,
        streams: Streams,
        cancel: &CancellationToken,
    ) -> Receipt {
        let Some(command) = plugin.description.tools.iter().find(|tool| tool.is_command()) else {
            return Failure::new(FailureKind::Plugin, format!("{} is not a WASI command", plugin.name))
                .hint("use `belay call` for its tools")
                .into();
        };
        let arguments = serde_json::json!({"args": words});
        self.make(plugin, &command.name, &arguments, (variables, Some(streams)), cancel)
            .await
            .unwrap_or_else(Receipt::from)
    }

    async fn make(
        &mut self,
        plugin: &Plugin,
        tool: &str,
        arguments: &Value,
        (variables, streams): (Vec<(String, String)>, Option<Streams>),
        cancel: &CancellationToken,
    ) -> Result<Receipt, Failure> {
        let (runtime, tool, grant) = (self.runtime, plugin.tool(tool)?, Arc::new(self.grant(plugin)?));
        let context = Context { plugin, tool, grant: &grant, policy: &runtime.policy };
        tool.check(arguments).map_err(|bad| context.bad_arguments(&bad))?;
        let loaded = cancel.run_until_cancelled(runtime.load(plugin, &grant.limits)).await;
        let (sandbox, compiled) =
            loaded.ok_or_else(|| context.explain(belay_sandbox::CallError::Cancelled, &[], ""))??;

        runtime.journal.settle()?;
        // A clone, so that a call that fails leaves a dry run's stage as it was.
        let stage = self.dry_stage.clone().map_or_else(|| runtime.journal.stage(), Ok)?;
        let call = Call {
            plugin: &plugin.name,
            tool,
            arguments,
            grant: grant.clone(),
            stage,
            variables,
            streams,
            cancel,
        };
        let finished = sandbox.call(&compiled, call).await;
        let receipt = match finished.result {
            Ok((data, stage)) => {
                let source = format!("{}.{}", plugin.name, tool.name);
                let (status, change) = self.settle(stage, source, &grant)?;
                Receipt { status, data, error: None, change, printed: String::new() }
            }
            Err(error) => context.explain(error, &finished.denials, &finished.stderr).into(),
        };
        Ok(Receipt {
            printed: if tool.is_command() && receipt.error.is_none() {
                String::new()
            } else {
                finished.stdout + &finished.stderr
            },
            ..receipt
        })
    }

    /// Applies the stage, saves it for approval or drops it, as the policy and the user decide.
    fn settle(
        &mut self,
        mut stage: Stage,
        source: String,
        grant: &Grant,
    ) -> Result<(Status, Option<ChangeReceipt>), Failure> {
        let (journal, mut diff) = (&self.runtime.journal, stage.diff()?);
        self.runtime.check_not_denied(&diff)?;
        if self.options.dry_run && self.run.is_some() {
            return Ok((Status::Ok, self.keep_dry(stage, diff, grant)?));
        } else if diff.edits.is_empty() {
            return Ok((Status::Ok, None));
        }

        let is_new_folder =
            |edit: &&Edit| edit.kind() == EditKind::Create && edit.subject().state.kind == Kind::Folder;
        let folders = diff.edits.iter().filter(is_new_folder).count();
        // The folders that files go into are not counted besides them.
        let mut touched = self.touched + folders.max(diff.edits.len() - folders);
        let mut is_approved = !self.options.dry_run;
        if let Decision::Ask(reasons) =
            self.runtime.policy.policy.confirm.decide(&effects(&diff), touched, &self.standing)
            && is_approved
            && !self.options.yes
        {
            match self.user.approve(&Approval {
                tool: &source,
                diff: &diff,
                reasons: &reasons,
                journal,
                in_run: self.run.is_some(),
            }) {
                Some(Answer::Yes) => {}
                Some(Answer::Always) => self.standing.extend(&reasons),
                Some(Answer::No(reason)) => {
                    self.declined = true;
                    let reason = if reason.is_empty() { reason } else { format!(": {reason}") };
                    return Err(Failure::new(
                        FailureKind::Declined,
                        format!("the user declined this change, so nothing was changed{reason}"),
                    ));
                }
                None => is_approved = false,
            }
            touched = if reasons.contains(&Ask::Bulk) { 0 } else { touched };
        }

        let author = Author { run: self.run, source };
        let (status, change) = match is_approved {
            true => (Status::Ok, journal.commit(&mut diff, author)?),
            false => (Status::Pending, journal.propose(&mut diff, author)?),
        };
        (self.touched, self.declined) = (touched, false);
        Ok((status, Some(ChangeReceipt::new(Some(change.id), diff, grant))))
    }

    /// Keeps the stage for the next call, and reports what this call added to it.
    fn keep_dry(
        &mut self,
        stage: Stage,
        mut diff: Diff,
        grant: &Grant,
    ) -> Result<Option<ChangeReceipt>, Failure> {
        let key = |edit: &Edit| {
            (edit.kind(), edit.sides().map(|side| (side.path.clone(), side.state.mtime)).collect::<Vec<_>>())
        };
        if let Some(mut earlier) = self.dry_stage.replace(stage) {
            let earlier: HashSet<_> = earlier.diff()?.edits.iter().map(key).collect();
            diff.edits.retain(|edit| !earlier.contains(&key(edit)));
        }
        Ok((Summary::of(&diff.edits) != Summary::default()).then(|| ChangeReceipt::new(None, diff, grant)))
    }

    /// Saves all that a dry run staged as one change that awaits approval.
    pub fn end_dry_run(&mut self) -> Result<Option<(Change, Diff)>, Failure> {
        let Some(mut diff) = self
            .dry_stage
            .take()
            .map(|mut stage| stage.diff())
            .transpose()?
            .filter(|diff| !diff.edits.is_empty())
        else {
            return Ok(None);
        };
        let change =
            self.runtime.journal.propose(&mut diff, Author { run: self.run, source: "dry run".into() })?;
        Ok(Some((change, diff)))
    }
}
