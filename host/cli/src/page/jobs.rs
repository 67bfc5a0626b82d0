//! The scheduled jobs, to see and to change.

use axum::Json;
use axum::extract::{Path, State};
use belay_runtime::schedule::{JobState, Saved, Schedules, Task};
use belay_runtime::{Failure, FailureKind, Runtime};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Shared, unknown_verb};
use crate::commands::schedule::{attempt_json, job_json};

const HISTORY: u32 = 5;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Edit {
    goal: Option<String>,
    cron: Option<String>,
    at: Option<String>,
    zone: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Seen {
    version: Option<String>,
}

/// Changes whenever the job's terms do.
fn version(saved: &Saved) -> String {
    blake3::hash(json!(saved.job).to_string().as_bytes()).to_hex()[..16].into()
}

fn in_full(runtime: &Runtime, schedules: &Schedules, saved: &Saved) -> Result<Value, Failure> {
    let (mut json, history) =
        (job_json(runtime, schedules, saved)?, schedules.history(Some(saved.id), HISTORY)?);
    let history = history.into_iter().map(|attempt| Ok(attempt_json(&attempt.as_it_stands(runtime)?, saved)));
    (json["terms"], json["history"]) =
        (json!(saved.job.terms(Timestamp::now())), history.collect::<Result<_, Failure>>()?);
    json["version"] = version(saved).into();
    Ok(json)
}

pub async fn list(State(page): Shared) -> Answer {
    page.work(async |runtime, _| {
        let schedules = Schedules::open(&runtime.home)?;
        Ok(Json(
            schedules
                .list()?
                .iter()
                .map(|saved| in_full(runtime, &schedules, saved))
                .collect::<Result<_, _>>()?,
        ))
    })
    .await
}

pub async fn edit(State(page): Shared, Path(id): Path<u64>, Json(edit): Json<Edit>) -> Answer {
    page.work(async move |runtime, _| {
        let (schedules, now) = (Schedules::open(&runtime.home)?, Timestamp::now());
        let mut job = schedules.get(id)?.job;
        job.task = edit.goal.map_or(job.task, Task::Goal);
        job.task.check(runtime)?;
        job.when = job.when.changed(edit.cron.as_deref(), edit.at.as_deref(), edit.zone.as_deref(), now)?;
        Ok(Json(
            json!({"status": "ok", "job": in_full(runtime, &schedules, &schedules.replace(id, &job, now)?)?}),
        ))
    })
    .await
}

pub async fn remove(State(page): Shared, Path(id): Path<u64>) -> Answer {
    page.work(async move |runtime, _| {
        Ok(Schedules::open(&runtime.home)?.remove(id).map(|_| Json(json!({"status": "ok"})))?)
    })
    .await
}

pub async fn act(
    State(page): Shared,
    Path((id, verb)): Path<(u64, String)>,
    seen: Option<Json<Seen>>,
) -> Answer {
    let started = page.clone().work(async move |runtime, _| {
        let (schedules, now) = (Schedules::open(&runtime.home)?, Timestamp::now());
        let saved = schedules.get(id)?;
        if seen.and_then(|Json(seen)| seen.version).is_some_and(|seen| seen != version(&saved)) {
            let message = format!("job {id} has changed since it was shown");
            return Err(Failure::new(FailureKind::Conflict, message).hint("read its terms again").into());
        }
        let state = match (verb.as_str(), saved.state) {
            ("run", _) => return Ok(Some(schedules.begin(id, now)?)),
            ("pause", _) => JobState::Paused,
            ("confirm", _) | ("resume", JobState::Paused | JobState::Active) => JobState::Active,
            _ => return Err(unknown_verb(&verb)),
        };
        Ok(schedules.set_state(id, state, now).map(|_| None)?)
    });
    if let Some(due) = started.await? {
        page.spawn(async |page| {
            let ran = crate::jobs::run(&page.belay, due, page.stop.clone(), page.log).await;
            ran.map_or_else(|failure| page.log.failure(&failure), drop);
        });
    }
    Ok(Json(json!({"status": "ok"})))
}
