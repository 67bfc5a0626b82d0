//! Runs jobs with nobody to ask, and tells the user of those that need them.

use std::process::{Command, Stdio};
use std::sync::Arc;
use std::time::{Duration, Instant};

use belay_agent::Goal;
use belay_policy::{Extras, Standing};
use belay_runtime::schedule::{Attempt, Due, Ended, Saved, Schedules, Task};
use belay_runtime::{Failure, Home, Machine, Nobody, Options, PolicyFile, Runtime, Session};
use jiff::Timestamp;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::Exit;
use crate::commands::{call, mail};
use crate::runner::Runner;
use crate::show::{self, Printer};
use crate::terminal::Terminal;

/// What came of one run of a job.
pub struct Outcome {
    pub exit: Exit,
    /// As `belay run` or `belay call` gives it.
    pub json: Value,
    /// What a run was denied, and may have gone on without.
    denial: Option<String>,
}

/// The policy is read anew, so that what has been revoked is gone.
fn open(home: &Home, saved: &Saved, machine: &Arc<Machine>) -> Result<Runtime, Failure> {
    Runtime::open_on(machine, home.clone(), PolicyFile::again(home, &saved.job.policy))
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
            let options = Options { bundled_only: true, ..saved.options() };
            let receipt = Session::new(runtime, &terminal, options)?
                .call(&*runtime.plugin(plugin)?, tool, arguments, &cancel)
                .await;
            out.line(&show::block(&belay_agent::render(&receipt.data)));
            Ok(Outcome {
                exit: call::report(runtime, &receipt, false, out),
                json: json!(receipt),
                denial: None,
            })
        }
        Task::Goal(goal) => {
            let session = Runner::session(runtime, &terminal, saved.options(), out).await?;
            let mut runner =
                Runner::new(runtime, session, runtime.model(job.profile.as_deref()).await?, &terminal, out)?;
            (runner.budget, runner.profile) = (job.budget, job.profile.clone());
            let report = runner.work(Goal { text: goal.clone(), ..Goal::default() }, cancel).await?;
            Ok(Outcome { exit: report.exit, json: report.json, denial: terminal.denial.get().cloned() })
        }
    }
}

const DENIED: &str = "It was denied something: ";

impl Outcome {
    fn run(&self) -> Option<u64> {
        self.json["run"].as_str()?[1..].parse().ok()
    }

    /// The journal entry that awaits approval.
    fn waits(&self) -> Option<u64> {
        let changes = self.json["changes"].as_array().into_iter().flatten();
        let pending = changes.filter(|change| change["status"] == "pending").chain([&self.json["change"]]);
        pending.filter(|_| self.exit == Exit::WAITING).find_map(|change| change["id"].as_u64())
    }

    /// How it ended, and in a sentence, what it did or what it needs.
    fn verdict(&self) -> (Ended, String) {
        let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
        let (summary, resume) =
            (text(&self.json["summary"]), self.run().map(|run| format!("`belay resume r{run}`")));
        match (self.exit, self.waits(), resume) {
            (Exit::DONE, _, None) => (Ended::Ok, belay_agent::render(&self.json["data"])),
            (Exit::DONE, ..) => (
                Ended::Ok,
                self.denial.iter().map(|why| format!("{DENIED}{why}. ")).chain([summary]).collect(),
            ),
            (_, Some(id), resume) => {
                let rest = resume.map(|resume| format!(" and {resume}")).unwrap_or_default();
                (Ended::Pending, format!("see `belay diff {id}`, then `belay approve {id}`{rest}"))
            }
            (Exit::WAITING, _, Some(resume)) => (Ended::Pending, format!("answer with {resume}: {summary}")),
            (Exit::STOPPED, ..) => (Ended::Interrupted, "it was stopped".into()),
            _ => (Ended::Failed, self.json["error"]["message"].as_str().map_or(summary, String::from)),
        }
    }
}

/// What to tell the user of the job's latest entry. Trouble that goes on is told once, and waiting once an hour.
fn news(schedules: &Schedules, job: u64) -> Option<String> {
    let words = |attempt: &Attempt| match attempt.ended {
        Ended::Pending if attempt.detail.starts_with("see") => Some("waits for you"),
        Ended::Pending => Some("has a question"),
        Ended::Ok if attempt.detail.starts_with(DENIED) => Some("ran, but was denied something"),
        Ended::Failed => Some("failed"),
        Ended::Missed => Some("was missed"),
        Ended::Interrupted => Some("was interrupted, and is not run again"),
        Ended::Ok | Ended::Running | Ended::Declined => None,
    };
    let history = schedules.history(Some(job), 200).ok()?;
    let (latest, mut earlier) = history.split_first().map(|(latest, rest)| (latest, rest.iter()))?;
    let hour = |attempt: &Attempt| (attempt.ended == Ended::Pending).then(|| attempt.time.as_second() / 3600);
    // Those that were missed along with it are no earlier news.
    let last = earlier.find(|it| it.ended != Ended::Missed || it.time != latest.time);
    match words(latest)? {
        _ if last.is_some_and(|last| (words(last), hour(last)) == (words(latest), hour(latest))) => None,
        words @ "waits for you" => Some(format!("{words}: {}", latest.detail)),
        words => Some(format!("{words}; see `belay schedule history {job}`")),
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
        Outcome { exit: Exit::of(&failure), json: json!(belay_runtime::Receipt::from(failure)), denial: None }
    });
    let (ended, detail) = outcome.verdict();
    schedules.end(due, ended, detail.trim(), [outcome.run(), outcome.waits()])?;
    if let Some(news) = news(&schedules, saved.id) {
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
    let (mut last_trouble, _serving) = (String::new(), schedules.serve()?);
    // For mail that a crash has left in the outbox.
    let mut next_flush = Instant::now();
    while !stop.is_cancelled() {
        let found = schedules.sweep().and_then(|cut_short| Ok((cut_short, schedules.due(Timestamp::now())?)));
        let (cut_short, due) = found.unwrap_or_else(|failure| {
            // A full disk may pass, and must not fill the log meanwhile.
            if std::mem::replace(&mut last_trouble, failure.message.clone()) != failure.message {
                out.failure(&failure);
            }
            Default::default()
        });
        let due = due.into_iter().map(|due| (due.saved.clone(), Some(due).filter(Due::is_to_run)));
        for (saved, due) in cut_short.into_iter().map(|saved| (saved, None)).chain(due) {
            let news = if due.is_some() { Some("starts".into()) } else { news(&schedules, saved.id) };
            let Some(news) = news else { continue };
            out.note(&format!(
                "{} Job {} {news}",
                show::local_time(Timestamp::now().as_second(), "%F %T"),
                saved.id
            ));
            let (home, machine, stop) = (runtime.home.clone(), runtime.machine.clone(), stop.clone());
            let tasks = tokio::runtime::Handle::current();
            threads.spawn_blocking(move || match due {
                Some(due) => tasks
                    .block_on(run(&home, &machine, due, stop, out))
                    .map_or_else(|failure| out.failure(&failure), drop),
                None => tasks.block_on(notify(&home, &machine, &saved, &news, out)),
            });
        }
        if next_flush <= Instant::now() {
            next_flush = Instant::now() + Duration::from_secs(60);
            let (home, policy, tasks) =
                (runtime.home.clone(), runtime.policy.path.clone(), tokio::runtime::Handle::current());
            threads.spawn_blocking(move || {
                let flush = async {
                    mail::flush(&Runtime::open(home.clone(), PolicyFile::again(&home, &policy))?, out).await
                };
                tasks.block_on(flush).map_or_else(|failure| out.failure(&failure), drop);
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
