//! Who can reach what: each plugin's grant as a call would have it, and each job's own.

use axum::Json;
use axum::extract::State;
use belay_policy::{Extras, Mode};
use belay_runtime::schedule::{JobState, Schedules};
use belay_runtime::{Nobody, Workspace};
use serde_json::{Map, Value, json};

use super::{Answer, Shared};

const DENIALS: usize = 30;

fn row<'a>(
    name: &str,
    about: &str,
    folders: impl Iterator<Item = (&'a std::path::Path, Mode)>,
    extras: &Extras,
) -> Value {
    let (mut places, mut hosts) = (Map::new(), Map::<String, Value>::new());
    for (path, mode) in folders {
        let place = places.entry(path.to_string_lossy()).or_insert("read".into());
        *place = if mode == Mode::Write { "write".into() } else { place.take() };
    }
    for rule in &extras.net {
        let host = hosts.entry(rule.site_name()).or_insert(json!({"sends": false, "rules": []}));
        host["sends"] = (host["sends"] == true || rule.allows_sends()).into();
        host["rules"].as_array_mut().into_iter().for_each(|rules| rules.push(rule.to_string().into()));
    }
    let rest = Extras { net: Vec::new(), config: Default::default(), ..extras.clone() };
    json!({"name": name, "about": about, "folders": places, "hosts": hosts, "more": rest.lines()})
}

pub async fn table(State(page): Shared) -> Answer {
    page.work(async |runtime, page| {
        let workspace = Workspace::new(runtime, &Nobody, page.options.clone())?;
        let (mut plugins, mut jobs, mut problems) = (Vec::new(), Vec::new(), Vec::new());
        for plugin in runtime.plugins() {
            match plugin.and_then(|plugin| Ok((workspace.grant(&plugin)?, plugin))) {
                Ok((grant, plugin)) => {
                    let folders = grant.mounts().iter().map(|mount| (&*mount.real, mount.mode));
                    plugins.push(row(&plugin.name, &plugin.source(), folders, &grant.extras));
                }
                Err(problem) => problems.extend(Some(problem.message).filter(|new| !problems.contains(new))),
            }
        }
        for saved in Schedules::open(&runtime.home)?.list()?.iter().filter(|saved| saved.state != JobState::Proposed) {
            let mut all = saved.job.options();
            for (_, held) in saved.job.held.grants() {
                all.folders.extend(held.folders);
                all.extras.extend(&held.extras);
            }
            let folders = all.folders.iter().map(|folder| (&*folder.path, folder.mode));
            jobs.push(row(&format!("job {}", saved.id), &saved.job.task.title(), folders, &all.extras));
        }
        let denials: Vec<_> = runtime.denials()?.into_iter().take(DENIALS).collect();
        let policy = runtime.policy().path.display().to_string();
        Ok(Json(json!({"plugins": plugins, "jobs": jobs, "denials": denials, "problems": problems, "policy": policy})))
    })
    .await
}
