//! `belay` alone: a conversation. Each message is a run of its own, so that undo takes back the last.

use belay_agent::Goal;
use belay_runtime::{Failure, FailureKind, Options, Runtime};
use rustyline::error::ReadlineError;

use super::{Outcome, diff, undo};
use crate::Exit;
use crate::interrupt::Interrupt;
use crate::runner::Runner;
use crate::show::{DIM, Printer, paint};
use crate::terminal::{self, Terminal};

const HELP: &str = "Say what you want done. /diff, /undo, /redo, /approve, /reject, /resume, /model PROFILE, /new (forget the talk so far), /quit. Ctrl-C stops a step.";

/// Hints name the shell's commands. One that is typed here as it was shown is no goal for the model.
fn as_command(line: &str, unfinished: Option<u64>) -> String {
    match line.split_whitespace().collect::<Vec<_>>()[..] {
        ["belay", verb @ ("diff" | "undo" | "redo" | "approve" | "reject" | "resume")] => format!("/{verb}"),
        ["belay", "resume", run] if unfinished.is_some_and(|own| run == format!("r{own}")) => {
            "/resume".into()
        }
        _ => line.trim().into(),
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
        let line = as_command(&line, runner.unfinished());
        let outcome = match line.as_str() {
            "" => continue,
            "/quit" | "/exit" | "quit" | "exit" => return Ok(Exit::DONE),
            "/diff" => diff::diff(runtime, Default::default(), out),
            "/undo" => undo::undo(runtime, Default::default(), out),
            "/redo" => undo::redo(runtime, Default::default(), out),
            "/approve" => super::approve::approve(runtime, Default::default(), Options::default(), out).await,
            "/reject" => super::approve::reject(runtime, Default::default(), out),
            "/new" => {
                runner.begin_conversation();
                continue;
            }
            "/resume" => match runner.unfinished().map(|run| Ok((run, runtime.claim(run)?))) {
                Some(Ok((run, claim))) => {
                    runner.resume(run, claim, None, interrupt.next()).await.map(|report| report.print(out))
                }
                Some(Err(failure)) => Err(failure),
                None => Err(Failure::new(FailureKind::Nothing, "no run of this conversation is unfinished")
                    .hint("say what you want done")),
            },
            "/model" => runtime
                .profiles()
                .map(|names| {
                    out.note(&format!(
                        "Type /model and one of the profiles in config.toml: {}",
                        names.join(", ")
                    ))
                })
                .map(|()| Exit::DONE),
            line if let Some(profile) = line.strip_prefix("/model ") => {
                runner.switch_model(profile.trim()).await.map(|()| Exit::DONE)
            }
            "/help" | "?" => {
                out.note(HELP);
                continue;
            }
            // A goal may start with a path, which has a second slash or more words.
            typo if typo
                .strip_prefix('/')
                .is_some_and(|rest| rest.split(' ').count() <= 2 && !rest.contains(['/', '.'])) =>
            {
                Err(Failure::usage(format!("`{typo}` is not a command here"), HELP))
            }
            goal => runner
                .work(Goal { text: goal.into(), ..Goal::default() }, interrupt.next())
                .await
                .map(|report| report.print(out)),
        };
        match outcome {
            Ok(_) if matches!(line.as_str(), "/undo" | "/redo" | "/approve") => {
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
