//! Runs jobs with nobody to ask, and tells the user of those that need them.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use belay_agent::Goal;
use belay_policy::{Extras, Standing};
use belay_runtime::schedule::{Due, Ended, Saved, Schedules, Task};
use belay_runtime::{Failure, Home, Machine, Nobody, Options, PolicyFile, Runtime, Session};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::Exit;
use crate::commands::call;
use crate::runner::Runner;
use crate::show::{self, Printer};
use crate::terminal::Terminal;

/// What came of one run of a job.
pub struct Outcome {
    pub exit: Exit,
    /// As `belay run` or `belay call` gives it.
    pub json: Value,
}

/// The policy is read anew, so that what has been revoked is gone.
fn open(home: &Home, saved: &Saved, machine: &Arc<Machine>) -> Result<Runtime, Failure> {
    let named = Some(&*saved.job.policy).filter(|path| path.parent() != Some(home.path()));
    let policy = named.map_or_else(
        || PolicyFile::read(saved.job.policy.clone()),
        |path| PolicyFile::load(home, Some(path)),
    );
    let mut runtime = Runtime::open(home.clone(), policy)?;
    runtime.machine = machine.clone();
    Ok(runtime)
}

async fn work(
    runtime: &Runtime,
    saved: &Saved,
    cancel: CancellationToken,
    out: Printer,
) -> Result<Outcome, Failure> {
    let (job, terminal) = (&saved.job, Terminal::unattended(out));
    match &job.task {
        Task::Call { plugin, tool, arguments } => {
            let options = Options { bundled_only: true, ..job.options() };
            let receipt = Session::new(runtime, &terminal, options)?
                .call(&*runtime.plugin(plugin)?, tool, arguments, &cancel)
                .await;
            out.line(&show::block(&belay_agent::render(&receipt.data)));
            Ok(Outcome { exit: call::report(runtime, &receipt, false, out), json: json!(receipt) })
        }
        Task::Goal(goal) => {
            let session = Runner::session(runtime, &terminal, job.options(), out).await?;
            let mut runner =
                Runner::new(runtime, session, runtime.model(job.profile.as_deref()).await?, &terminal, out)?;
            (runner.budget, runner.profile) = (job.budget, job.profile.clone());
            let report = runner.work(Goal { text: goal.clone(), ..Goal::default() }, cancel).await?;
            Ok(Outcome { exit: report.exit, json: report.json })
        }
    }
}

/// How it ended, and in a sentence, what it did or what it needs.
fn verdict(Outcome { exit, json }: &Outcome) -> (Ended, String) {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let changes =
        json["changes"].as_array().into_iter().flatten().filter(|change| change["status"] == "pending");
    let waiting = changes.chain([&json["change"]]).find_map(|change| change["id"].as_u64());
    match (*exit, waiting) {
        (Exit::DONE, _) if json["run"].is_null() => (Ended::Ok, belay_agent::render(&json["data"])),
        (Exit::DONE, _) => (Ended::Ok, text(&json["summary"])),
        (Exit::WAITING, Some(id)) => {
            (Ended::Pending, format!("see `belay diff {id}`, then approve or reject it"))
        }
        (Exit::WAITING, None) => (
            Ended::Pending,
            format!("answer with `belay resume {}`: {}", text(&json["run"]), text(&json["summary"])),
        ),
        (Exit::STOPPED, _) => (Ended::Interrupted, "it was stopped".into()),
        _ => (
            Ended::Failed,
            text(if json["error"].is_null() { &json["summary"] } else { &json["error"]["message"] }),
        ),
    }
}

/// Runs it, records how it ended, and tells the user if they are needed.
pub async fn run(
    home: &Home,
    machine: &Arc<Machine>,
    due: Due,
    cancel: CancellationToken,
    out: Printer,
) -> Result<Outcome, Failure> {
    let (saved, schedules) = (due.saved.clone(), Schedules::open(home)?);
    let outcome = match open(home, &saved, machine) {
        Ok(runtime) => work(&runtime, &saved, cancel, out).await,
        Err(failure) => Err(failure),
    };
    let outcome = outcome.unwrap_or_else(|failure| {
        out.failure(&failure);
        Outcome { exit: Exit::of(&failure), json: json!(belay_runtime::Receipt::from(failure)) }
    });
    let ((ended, detail), history) = (verdict(&outcome), schedules.history(Some(saved.id), 2)?);
    schedules.end(
        due,
        ended,
        detail.trim(),
        outcome.json["run"].as_str().and_then(|run| run[1..].parse().ok()),
    )?;
    // A job that keeps failing says so once.
    let news = match ended {
        Ended::Pending if outcome.json["ending"] == "unanswered" => {
            Some("has a question; see `belay schedule history`".into())
        }
        Ended::Pending => Some(format!("waits for you: {detail}")),
        Ended::Failed if history.get(1).is_none_or(|last| last.ended != Ended::Failed) => {
            Some("failed; `belay schedule history` says why".into())
        }
        _ => None,
    };
    if let Some(news) = news {
        notify(home, machine, &saved, &news, out).await;
    }
    Ok(outcome)
}

/// The words are the host's and the job's own, so no page that the job has read can speak through them.
async fn notify(home: &Home, machine: &Arc<Machine>, saved: &Saved, news: &str, out: Printer) {
    let text = format!("Job {} ({}) {news}", saved.id, show::first_line(&saved.job.task.title()));
    on_desktop(&text);
    let Some(name) = saved.job.notify.clone() else { return };
    let post = async {
        let runtime = open(home, saved, machine)?;
        let extras = Extras { webhooks: vec![name.clone()], ..Extras::default() };
        let options =
            Options { extras, standing: vec![Standing::Webhook(name.clone())], ..Options::default() };
        let (mut session, arguments) =
            (Session::new(&runtime, &Nobody, options)?, json!({"text": text, "webhook": name}));
        let receipt =
            session.call(&*runtime.plugin("notify")?, "notify", &arguments, &CancellationToken::new()).await;
        receipt.error.map_or(Ok(()), Err)
    };
    if let Err(failure) = post.await {
        out.warning(&format!("the webhook {name} was not told: {}", failure.message));
    }
}

/// A machine with no desktop has no such program, which is no error.
fn on_desktop(text: &str) {
    let mut command = Command::new(if cfg!(target_os = "macos") { "osascript" } else { "notify-send" });
    if cfg!(target_os = "macos") {
        let script = ["on run argv", "display notification (item 1 of argv) with title \"Belay\"", "end run"];
        command.args(script.iter().flat_map(|line| ["-e", line])).arg(text);
    } else {
        // Most desktops read the body as markup.
        command.args(["--", "Belay", &text.replace('&', "&amp;").replace('<', "&lt;")]);
    }
    if let Ok(mut child) = command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn() {
        std::thread::spawn(move || child.wait());
    }
}

/// Runs each job when it is due, on a thread of its own, until `stop`. Then waits for those that have begun.
pub async fn keep_time(runtime: &Runtime, stop: &CancellationToken, out: Printer) -> Result<(), Failure> {
    let (schedules, mut threads) = (Schedules::open(&runtime.home)?, tokio::task::JoinSet::new());
    let mut last_trouble = String::new();
    while !stop.is_cancelled() {
        let found = schedules.sweep().and_then(|cut_short| Ok((cut_short, schedules.due(Timestamp::now())?)));
        let (cut_short, due) = found.unwrap_or_else(|failure| {
            // A full disk may pass, and must not fill the log meanwhile.
            if std::mem::replace(&mut last_trouble, failure.message.clone()) != failure.message {
                out.failure(&failure);
            }
            Default::default()
        });
        let cut_short =
            cut_short.into_iter().map(|saved| (saved, "was interrupted, and is not run again", None));
        let due = due.into_iter().map(|due| {
            let news = if due.is_to_run() { "" } else { "was missed; `belay schedule history` says why" };
            (due.saved.clone(), news, Some(due).filter(Due::is_to_run))
        });
        for (saved, news, due) in cut_short.chain(due) {
            let (home, machine, stop) = (runtime.home.clone(), runtime.machine.clone(), stop.clone());
            let tasks = tokio::runtime::Handle::current();
            threads.spawn_blocking(move || {
                let now = show::local_time(Timestamp::now().as_second(), "%F %T");
                out.note(&format!("{now} Job {} {}", saved.id, if due.is_some() { "starts" } else { news }));
                match due {
                    Some(due) => tasks
                        .block_on(run(&home, &machine, due, stop, out))
                        .map_or_else(|failure| out.failure(&failure), drop),
                    None => tasks.block_on(notify(&home, &machine, &saved, news, out)),
                }
            });
        }
        while threads.try_join_next().is_some() {}
        // By the wall clock and in short steps, since a timer stands still while a laptop sleeps.
        let rest = Duration::from_millis(1005 - Timestamp::now().subsec_millisecond().unsigned_abs() as u64);
        stop.run_until_cancelled(tokio::time::sleep(rest)).await;
    }
    threads.join_all().await;
    Ok(())
}
