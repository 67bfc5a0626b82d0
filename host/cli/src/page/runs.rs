//! Runs, from any front end: listing and following them, and starting, answering, stopping and resuming.

use std::sync::Arc;

use axum::Json;
use axum::extract::{Path, Query, State};
use belay_agent::{Budget, Check, RunRecord, Test};
use belay_journal::Id;
use belay_policy::Mode;
use belay_runtime::{Failure, FailureKind, Folder, Options, RunEnd, Runtime, Terms};
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::oneshot;

use super::live::{Reply, Watcher};
use super::{Answer, Page, Shared, changes, crashed, locked, unknown_verb};
use crate::report::Report;
use crate::show;

const LISTED: u32 = 50;
/// A run that waits is in the inbox until this many more have begun.
const WATCHED: u32 = 10;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Wish {
    goal: String,
    read: Vec<String>,
    write: Vec<String>,
    /// As `--expect`.
    expect: Vec<String>,
    /// As `--check`.
    check: Vec<String>,
    plan: bool,
    dry_run: bool,
    max_steps: Option<std::num::NonZeroU32>,
    max_cost: Option<f64>,
}

#[derive(Deserialize)]
pub struct Since {
    /// How many steps the page has already.
    #[serde(default)]
    from: usize,
}

fn run_id(text: &str) -> Result<u64, Failure> {
    match changes::id(text)? {
        Id::Run(run) | Id::Change(run) => Ok(run),
    }
}

/// How it ended, unless it is running, or what it waited for has been decided since.
fn state<'a>(runtime: &Runtime, record: &'a RunRecord) -> &'a str {
    match record.ending.as_deref() {
        _ if runtime.is_running(record.id) => "running",
        Some("pending") if runtime.journal.pending(Some(Id::Run(record.id))).is_err() => "ready",
        ending => ending.unwrap_or("killed"),
    }
}

/// Of the latest runs, those in this state.
pub fn that_are(runtime: &Runtime, wanted: &[&str]) -> Result<Vec<String>, Failure> {
    let latest = runtime.transcript()?.latest(WATCHED)?;
    Ok(latest
        .iter()
        .filter(|record| wanted.contains(&state(runtime, record)))
        .map(|record| format!("r{}", record.id))
        .collect())
}

fn heading(runtime: &Runtime, record: &RunRecord) -> Value {
    let state = state(runtime, record);
    let time = show::local_time(record.time, "%FT%T%:z");
    json!({"run": format!("r{}", record.id), "time": time, "goal": record.goal, "model": record.model, "state": state})
}

pub async fn list(State(page): Shared) -> Answer {
    page.work(async |runtime, _| {
        Ok(Json(
            runtime.transcript()?.latest(LISTED)?.iter().map(|record| heading(runtime, record)).collect(),
        ))
    })
    .await
}

pub async fn show(State(page): Shared, Path(id): Path<String>, Query(since): Query<Since>) -> Answer {
    let run = run_id(&id)?;
    page.work(async move |runtime, page| {
        let (transcript, shown) =
            (runtime.transcript()?, locked(&page.live).get(&run).map(|live| locked(&live.shown).clone()));
        // First, so that a run which ends meanwhile is still said to be running, and is asked for again.
        let (is_running, can_stop) =
            (runtime.is_running(run), locked(&page.live).get(&run).is_some_and(|live| live.is_going()));
        let mut json = match runtime.run_record(run) {
            Err(_) if shown.is_some() => json!({"run": format!("r{run}"), "goal": "", "state": "killed"}),
            record => heading(runtime, &record?),
        };
        let (state, steps) = (transcript.state(run)?, transcript.steps(run)?);
        let steps = steps.iter().skip(since.from).map(show::step_json);
        json["state"] = if is_running { "running".into() } else { json["state"].take() };
        (json["steps"], json["live"], json["spent"]) = (steps.collect(), json!(shown), json!(state.spent));
        (json["plan"], json["ending"]) = (json!(state.proposed.unwrap_or(state.plan)), json!(state.ending));
        json["can_stop"] = (can_stop && is_running).into();
        json["changes"] = runtime
            .journal
            .changes(Id::Run(run))?
            .iter()
            .map(|change| changes::named(&runtime.journal, change))
            .collect::<Answer<_>>()?;
        Ok(Json(json))
    })
    .await
}

/// Answers as soon as the run has begun, or has failed to.
async fn begin(
    page: Arc<Page>,
    work: impl AsyncFnOnce(&Page, &Watcher) -> Result<RunEnd, Failure> + Send + 'static,
) -> Answer {
    let (began, number) = oneshot::channel();
    page.spawn(async move |page| {
        let watcher = Watcher::new(page, began);
        let ended = work(page, &watcher).await;
        watcher.end(ended.and_then(|end| Report::of(&*page.belay.lease()?, &end, page.log).map(drop)));
    });
    Ok(Json(json!({"status": "ok", "run": format!("r{}", number.await.map_err(|_| crashed())??)})))
}

pub async fn start(State(page): Shared, Json(wish): Json<Wish>) -> Answer {
    if wish.goal.trim().is_empty() {
        return Err(Failure::usage("the goal is empty", "say what you want done").into());
    }
    let expected = wish.expect.iter().map(|line| line.parse::<Check>());
    let mut checks = expected
        .collect::<Result<Vec<_>, _>>()
        .map_err(|why| Failure::usage(why, "for example: report.md contains Total"))?;
    checks.extend(wish.check.into_iter().map(|line| Check { path: line, test: Test::Passes }));
    begin(page, async move |page, watcher| {
        let typed = [(wish.write, Mode::Write), (wish.read, Mode::Read)];
        let typed = typed
            .iter()
            .flat_map(|(paths, mode)| paths.iter().map(|path| Folder::parse(path.as_ref(), *mode)));
        let folders = typed.chain(page.options.folders.clone()).collect();
        let options =
            Options { folders, dry_run: wish.dry_run || page.options.dry_run, ..page.options.clone() };
        let usual = Budget::default();
        let budget =
            Budget { steps: wish.max_steps.map_or(usual.steps, Into::into), dollars: wish.max_cost, ..usual };
        let terms = Terms { options, profile: page.profile.clone(), budget };
        let wish =
            belay_runtime::Wish { text: wish.goal, checks, needs_plan: wish.plan, ..Default::default() };
        page.belay.run(terms, &wish, watcher, watcher.live.cancel.clone()).await
    })
    .await
}

pub async fn act(
    State(page): Shared,
    Path((id, verb)): Path<(String, String)>,
    reply: Option<Json<Reply>>,
) -> Answer {
    let (run, Json(reply)) = (run_id(&id)?, reply.unwrap_or_default());
    let live = locked(&page.live).get(&run).filter(|live| live.is_going()).cloned();
    let too_late =
        |why: &str| Err(Failure::new(FailureKind::Conflict, why).hint("look at the run again").into());
    match (verb.as_str(), live) {
        ("resume", _) => {
            return begin(page, async move |page, watcher| {
                let words = Some(reply.text).filter(|words| !words.trim().is_empty());
                if words.is_none()
                    && page
                        .belay
                        .lease()?
                        .transcript()?
                        .state(run)?
                        .ending
                        .is_some_and(|ending| ending.is_finished())
                {
                    return Err(Failure::new(FailureKind::Nothing, "that run has finished")
                        .hint("say what else to do"));
                }
                let same = |budget: Budget| budget;
                page.belay
                    .resume(run, words, Terms::default(), same, watcher, watcher.live.cancel.clone())
                    .await
            })
            .await;
        }
        ("stop", Some(live)) => live.cancel.cancel(),
        ("stop", None) => return too_late("that run has ended, or is running elsewhere"),
        ("answer", Some(live)) if live.answer(reply) => {}
        ("answer", _) => return too_late("that question is no longer open"),
        _ => return Err(unknown_verb(&verb)),
    }
    Ok(Json(json!({"status": "ok"})))
}
