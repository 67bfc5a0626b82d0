//! `belay run`: works until a goal is met, and reports from the journal what was changed.

use belay_agent::{Agent, DEFAULT_STEPS, Ending, Message, Model, Provider, ToolMode, Transcript};
use belay_journal::{ChangeKind, Id, Status};
use belay_policy::Mode;
use belay_policy::units::count;
use belay_runtime::{Failure, Options, Runtime, Session};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::Outcome;
use crate::Exit;
use crate::args::Work;
use crate::interrupt::Interrupt;
use crate::show::{self, BOLD, DIM, Printer, paint};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// What you want done, in your own words
    #[arg(required = true)]
    goal: Vec<String>,
    /// How many steps the model may take
    #[arg(long, value_name = "N", default_value_t = DEFAULT_STEPS, value_parser = clap::value_parser!(u32).range(1..))]
    max_steps: u32,
    #[command(flatten)]
    work: Work,
}

pub async fn run(runtime: &Runtime, args: Args, options: Options, out: Printer) -> Outcome {
    let goal = args.goal.join(" ");
    if goal.trim().is_empty() {
        return Err(Failure::usage("the goal is empty", "say what you want done, in quotes"));
    }
    let terminal = Terminal::new(out);
    let session = Runner::session(runtime, &terminal, args.work.options(options), out).await?;
    let mut runner = Runner::new(runtime, session, runtime.model(None).await?, &terminal, out)?;
    let (exit, report) = runner.work(&goal, args.max_steps, Interrupt::watch().next()).await?;
    out.value(&report);
    Ok(exit)
}

/// A model and its tools, for one run or for a conversation of them.
pub struct Runner<'a> {
    runtime: &'a Runtime,
    session: Session<'a>,
    model: Provider,
    transcript: Transcript,
    terminal: &'a Terminal,
    out: Printer,
    pub messages: Vec<Message>,
}

impl<'a> Runner<'a> {
    /// Comes first, so that a bad grant is reported without waiting for a model.
    pub async fn session(
        runtime: &'a Runtime,
        terminal: &'a Terminal,
        options: Options,
        out: Printer,
    ) -> Result<Session<'a>, Failure> {
        let mut session = Session::new(runtime, terminal, options)?;
        session.offer()?.iter().for_each(|problem| out.warning(&problem.message));
        session.offer_outside().await?.iter().for_each(|problem| out.warning(&problem.message));
        Ok(session)
    }

    pub fn new(
        runtime: &'a Runtime,
        session: Session<'a>,
        (model, why): (Provider, String),
        terminal: &'a Terminal,
        out: Printer,
    ) -> Result<Self, Failure> {
        let mode = if model.mode() == ToolMode::Schema {
            "replies held to a JSON schema"
        } else {
            "native tool calls"
        };
        out.note(&paint(
            DIM,
            &show::inline(&format!("Model: {} at {} ({why}; {mode})", model.name(), model.base_url())),
        ));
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
        if mounts.is_empty() {
            out.note(&paint(DIM, "No folder is granted. Add --read FOLDER or --write FOLDER."));
        }
        Ok(Self {
            runtime,
            session,
            model,
            transcript: runtime.transcript()?,
            terminal,
            out,
            messages: Vec::new(),
        })
    }

    /// Makes one run and tells how it ended. Also returns that as JSON.
    pub async fn work(
        &mut self,
        goal: &str,
        max_steps: u32,
        cancel: CancellationToken,
    ) -> Result<(Exit, Value), Failure> {
        let goal = &self.runtime.secrets.blank(goal);
        let run = self.transcript.start(goal, self.model.name(), self.runtime.journal.last_run()?)?;
        self.session.begin_run(run);
        let (earlier, translated) = (self.messages.len(), self.session.translate(goal));
        let Self { model, session, terminal, transcript, messages, .. } = self;
        let agent =
            Agent { model, tools: session, person: *terminal, transcript, run, messages, max_steps, cancel };
        let ending = agent.work(&translated).await;
        self.terminal.end_line();
        self.session.end_dry_run()?;

        let steps =
            self.messages[earlier..].iter().filter(|message| matches!(message, Message::Model(_))).count();
        let (ending, changes) = (ending?, self.report_changes(run)?);
        let (name, out) = (ending.name(), self.out);
        let (exit, summary, failure) = match ending {
            Ending::Finished(summary) | Ending::GaveUp(summary) if self.session.declined => {
                (Exit::WAITING, summary, None)
            }
            Ending::Finished(summary) => (Exit::DONE, summary, None),
            Ending::GaveUp(summary) => {
                out.note("The goal was not met.");
                (Exit::FAILED, summary, None)
            }
            Ending::OutOfSteps => (Exit::FAILED, self.report_unfinished(goal, earlier, steps), None),
            Ending::Unanswered(question) => {
                out.line(&format!("The model asks: {}", show::block(&question)));
                out.hint("run it again with the answer in the goal");
                (Exit::WAITING, question, None)
            }
            Ending::Pending => {
                out.hint(
                    "the run stopped there; at a terminal it asks and goes on, and --yes (for sends, --yes=all) approves beforehand",
                );
                (Exit::WAITING, String::new(), None)
            }
            Ending::Stopped => {
                out.note("Stopped.");
                (Exit::STOPPED, String::new(), None)
            }
            Ending::ModelFailed(error) => (Exit::FAILED, String::new(), Some(Failure::from(error))),
        };
        failure.iter().for_each(|failure| out.failure(failure));
        let status = match exit {
            Exit::DONE => "ok",
            Exit::WAITING if !self.session.declined => "pending",
            _ => "error",
        };
        let run = format!("r{run}");
        Ok((
            exit,
            json!({"status": status, "run": run, "ending": name, "summary": summary, "steps": steps, "changes": changes, "error": failure}),
        ))
    }

    /// What the journal says that the run did, whatever the model said.
    fn report_changes(&self, run: u64) -> Result<Vec<Value>, Failure> {
        let (journal, out) = (&self.runtime.journal, self.out);
        let changes = journal.changes(Id::Run(run))?;
        let diffs = changes.iter().map(|change| journal.diff(change.id)).collect::<Result<Vec<_>, _>>()?;
        let with_diffs = || changes.iter().zip(&diffs);

        let applied = with_diffs().filter(|(change, _)| change.kind == ChangeKind::Change);
        let edits: Vec<_> = applied.flat_map(|(_, diff)| self.runtime.users_edits(diff)).collect();
        if !edits.is_empty() {
            let summary = belay_journal::Summary::of(edits.iter().copied());
            out.line(&format!(
                "\n{} {summary}.\n{}",
                paint(BOLD, &format!("Run r{run}:")),
                show::overview(&edits)
            ));
            out.note("`belay diff` shows it all, and `belay undo` takes it back.");
        } else if changes.iter().all(|change| change.status != Status::Pending) {
            let used_outside = changes
                .iter()
                .filter_map(|change| change.send.as_ref())
                .any(|send| send.what.ends_with(belay_runtime::OUTSIDE));
            out.line(&paint(
                DIM,
                if used_outside {
                    "Belay changed no files, and cannot know what the outside tools did."
                } else {
                    "No files were changed."
                },
            ));
        }
        for (change, diff) in with_diffs().filter(|(change, _)| change.status == Status::Pending) {
            if change.send.is_some() {
                out.note(&format!("\n{}", show::send(&self.runtime.request(change.id)?, false)));
                super::approve::announce_send(change.id, out);
            } else {
                out.note(&format!("\n{}", show::preview(diff, journal)));
                super::approve::announce(change.id, out);
            }
        }
        let sends = changes.iter().filter(|change| change.kind == ChangeKind::Send);
        sends.for_each(|send| out.line(&super::log::headline(send)));
        Ok(with_diffs().map(|(change, diff)| show::change_json(change, &diff.edits)).collect())
    }

    fn report_unfinished(&self, goal: &str, earlier: usize, steps: usize) -> String {
        let messages = &self.messages[earlier..];
        let worked = |id: &str| {
            messages.iter().any(|message| matches!(message, Message::Result { call, text } if call == id && !text.starts_with("error:")))
        };
        let calls = messages
            .iter()
            .filter_map(|message| if let Message::Model(reply) = message { Some(&reply.calls) } else { None })
            .flatten();
        let line = |call: &belay_agent::ToolCall| {
            format!("\n  {} {}", show::inline(&call.name), show::arguments(&call.arguments))
        };
        let (done, failed): (Vec<_>, Vec<_>) = calls.partition(|call| worked(&call.id));
        let mut report = format!("Stopped after {}, with the goal not yet met.\nDone:", count(steps, "step"));
        report.push_str(&if done.is_empty() {
            " nothing".into()
        } else {
            done.into_iter().map(line).collect::<String>()
        });
        report.extend(
            (!failed.is_empty())
                .then(|| format!("\nFailed:{}", failed.into_iter().map(line).collect::<String>())),
        );
        report.push_str(&format!("\nLeft: the rest of \"{}\"", show::inline(goal)));
        self.out.line(&report);
        self.out.hint("to let it go further, raise --max-steps");
        report
    }
}
