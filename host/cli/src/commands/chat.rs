//! `belay` alone: a conversation. Each message is a run of its own, so that undo takes back the last.

use belay_agent::Goal;
use belay_runtime::{Failure, FailureKind, Options, Runtime};
use clap::{Parser, Subcommand};
use rustyline::error::ReadlineError;

use super::{Outcome, approve, diff, log, resume, undo};
use crate::Exit;
use crate::args::Limits;
use crate::interrupt::Interrupt;
use crate::runner::Runner;
use crate::show::{DIM, Printer, paint};
use crate::terminal::{self, Terminal};
use crate::typed;

const HELP: &str = "Say what you want done. /diff, /undo, /redo, /approve, /reject, /log, /resume, /model PROFILE, /new (forget the talk so far), /quit. Ctrl-C stops a step.";

/// A line that is not for the model.
#[derive(Parser)]
#[command(name = "belay", no_binary_name = true, disable_help_subcommand = true)]
enum Command {
    Diff(diff::Args),
    Undo(undo::Args),
    Redo(undo::RedoArgs),
    Approve(approve::Args),
    Reject(approve::RejectArgs),
    Log(log::Args),
    Resume {
        #[arg(value_name = "RUN] [WORDS")]
        words: Vec<String>,
        #[command(flatten)]
        limits: Limits,
    },
    Model {
        profile: Option<String>,
    },
    New,
    Help,
    #[command(alias = "exit")]
    Quit,
    /// The answer to `--help`.
    #[command(skip)]
    Usage(String),
}

impl Command {
    /// None for a goal. Hints name the shell's commands, so `belay undo 3` is taken as `/undo 3`.
    fn read(line: &str) -> Option<Result<Self, Failure>> {
        let line = line.strip_prefix('`').map_or(line, |quoted| quoted.trim_end_matches('`'));
        let rest = match line {
            "?" => "help",
            word @ ("quit" | "exit") => word,
            line => line.strip_prefix('/').or(line.strip_prefix("belay "))?,
        };
        let (verb, is_slash) = (rest.split_whitespace().next().unwrap_or_default(), line.starts_with('/'));
        if !Self::has_subcommand(verb) && verb != "exit" {
            // A goal may start with a path, which has a second slash or more words.
            let is_short = rest.split(' ').take_while(|word| !word.starts_with("--")).count() <= 2;
            let is_typo = is_slash && is_short && !verb.contains(['/', '.']);
            let is_for_shell =
                !is_slash && (verb.starts_with('-') || crate::args::Command::has_subcommand(verb));
            let hint =
                if is_for_shell { "run it in a shell; or for a goal, leave out `belay`" } else { HELP };
            let failure = Failure::usage(format!("`{line}` is not a command here"), hint);
            return (is_typo || is_for_shell).then_some(Err(failure));
        }
        Some(Self::try_parse_from(typed::words(rest)).or_else(|error| match error.to_string() {
            usage if !error.use_stderr() => Ok(Self::Usage(usage)),
            said => Err(Failure::usage(
                said.lines().next().unwrap_or_default().trim_start_matches("error: "),
                format!("`/{verb} --help` lists its options; for a goal, start with another word"),
            )),
        }))
    }
}

pub async fn chat(runtime: &Runtime, (options, profile): (Options, Option<String>), out: Printer) -> Outcome {
    let terminal = Terminal::new(out);
    let session = Runner::session(runtime, &terminal, options, out).await?;
    let mut runner = Runner::new(runtime, session, runtime.model(profile.as_deref()).await?, &terminal, out)?;
    runner.profile = profile;
    let unreadable = |error| {
        Failure::new(FailureKind::Io, format!("the terminal cannot be read: {error}"))
            .hint("use `belay run GOAL`")
    };
    let (mut editor, history) =
        (terminal::editor().map_err(unreadable)?, runtime.home.path().join("history"));
    // Without its history the conversation still works.
    let _ = editor.load_history(&history);
    let interrupt = Interrupt::watch();
    out.note(&paint(DIM, HELP));

    loop {
        let line = match editor.readline("belay> ") {
            Ok(line) => line,
            Err(ReadlineError::Interrupted) => continue,
            Err(ReadlineError::Eof) => return Ok(Exit::DONE),
            Err(error) => return Err(unreadable(error)),
        };
        let _ = editor.add_history_entry(&line).and_then(|_| editor.append_history(&history));
        let (line, command) = (line.trim(), Command::read(line.trim()));
        let changes_files =
            matches!(command, Some(Ok(Command::Undo(_) | Command::Redo(_) | Command::Approve(_))));
        let outcome = match command {
            None if line.is_empty() => continue,
            None => runner
                .work(Goal { text: line.into(), ..Goal::default() }, interrupt.next())
                .await
                .map(|report| report.print(out)),
            Some(Ok(Command::Quit)) => return Ok(Exit::DONE),
            Some(Ok(command)) => obey(command, runtime, &mut runner, &interrupt, out).await,
            Some(Err(failure)) => Err(failure),
        };
        match outcome {
            Ok(_) if changes_files => {
                runner
                    .state
                    .remark(format!("(I ran {line}, so the files have changed since you last looked.)"));
            }
            Ok(_) => {}
            Err(failure) => out.failure(&failure),
        }
        super::show_notices(runtime, out);
        interrupt.next();
    }
}

async fn obey(
    command: Command,
    runtime: &Runtime,
    runner: &mut Runner<'_>,
    interrupt: &Interrupt,
    out: Printer,
) -> Outcome {
    match command {
        Command::Diff(args) => return diff::diff(runtime, args, out),
        Command::Undo(args) => return undo::undo(runtime, args, out),
        Command::Redo(args) => return undo::redo(runtime, args, out),
        Command::Approve(args) => return approve::approve(runtime, args, Options::default(), out).await,
        Command::Reject(args) => return approve::reject(runtime, args, out),
        Command::Log(args) => return log::log(runtime, args, out),
        Command::Resume { words, limits } => {
            let (named, words) = resume::run_and_answer(&words);
            let run = runner.unfinished().filter(|run| named.is_none_or(|named| named == *run)).ok_or_else(
                || {
                    Failure::new(
                        FailureKind::Nothing,
                        "only this conversation's latest run can go on here, if it is unfinished",
                    )
                    .hint("say what you want done, or run `belay resume` in a shell")
                },
            )?;
            let (claim, usual) = (runtime.claim(run)?, runner.budget);
            runner.budget = limits.over(usual);
            let report = runner.resume(run, claim, words, interrupt.next()).await;
            runner.budget = usual;
            report?.print(out);
        }
        Command::Model { profile: Some(profile) } => runner.switch_model(&profile).await?,
        Command::Model { profile: None } => {
            out.note(&format!(
                "Type /model and one of the profiles in config.toml: {}",
                runtime.profiles()?.join(", ")
            ));
        }
        Command::New => runner.begin_conversation(),
        Command::Usage(usage) => out.note(usage.trim_end()),
        Command::Help | Command::Quit => out.note(HELP),
    }
    Ok(Exit::DONE)
}
