//! Makes a plugin's project of a script that worked in a run. It installs nothing.

use std::collections::HashMap;
use std::path::PathBuf;

use belay_agent::{RunRecord, Step, underscored};
use belay_sandbox::{Entry, Manifest, Requests};
use belay_supply::author;
use serde_json::json;

use crate::belay::Belay;
use crate::call::Uses;
use crate::catalogue::{Attendant, model_name};
use crate::failure::Failure;
use crate::home::Runtime;

/// How many runs are searched for the latest script.
const RECENT: u32 = 50;

pub struct Keeping {
    /// The new project, whose name becomes the plugin's and its tool's.
    pub folder: PathBuf,
    /// By default, the latest that has a script.
    pub run: Option<u64>,
    /// Which of the run's scripts that worked, from 1. By default, the last.
    pub number: Option<usize>,
    pub description: Option<String>,
}

pub struct Kept {
    pub run: u64,
    /// Its place among the run's scripts that worked, and how many those are.
    pub number: usize,
    pub count: usize,
}

struct Worked {
    code: String,
    uses: Uses,
}

/// The run's Python scripts that ran to their end, oldest first.
fn scripts(runtime: &Runtime, run: u64) -> Result<Vec<Worked>, Failure> {
    let mut asked = HashMap::new();
    let mut worked = Vec::new();
    for step in runtime.transcript()?.steps(run)? {
        match step {
            Step::Model { reply, .. } => {
                let calls = reply
                    .calls
                    .into_iter()
                    .filter(|call| underscored(&call.name) == model_name("python", "run-python"));
                asked = calls
                    .filter_map(|call| Some((call.id, call.arguments["code"].as_str()?.to_owned())))
                    .collect();
            }
            Step::Result(answered) => {
                let uses = answered.result.uses.and_then(|uses| serde_json::from_value(uses).ok());
                worked
                    .extend(asked.remove(&answered.call).zip(uses).map(|(code, uses)| Worked { code, uses }));
            }
            _ => {}
        }
    }
    Ok(worked)
}

fn find(runtime: &Runtime, run: Option<u64>) -> Result<(RunRecord, Vec<Worked>), Failure> {
    let mut records = match run {
        Some(run) => vec![runtime.run_record(run)?],
        None => runtime.transcript()?.latest(RECENT)?,
    };
    records.sort_by_key(|record| std::cmp::Reverse(record.id));
    for record in records {
        let worked = scripts(runtime, record.id)?;
        if !worked.is_empty() {
            return Ok((record, worked));
        }
    }
    let which = run.map_or("no recent run has a".into(), |run| format!("run r{run} has no"));
    Err(Failure::usage(format!("{which} Python script that worked"), "`belay log --runs` lists the runs"))
}

fn requests(uses: Uses) -> Requests {
    let folders = || "the folders that its script works in".to_owned();
    Requests {
        read: (uses.read && !uses.write).then(folders),
        write: uses.write.then(folders),
        net: uses.net.into_iter().collect(),
        call: uses.call.into_keys().collect(),
        ..Requests::default()
    }
}

impl Belay {
    pub async fn keep(&self, keeping: &Keeping, attendant: &dyn Attendant) -> Result<Kept, Failure> {
        let runtime = self.runtime()?;
        let name = author::check_new(&keeping.folder)?;
        let (record, worked) = find(&runtime, keeping.run)?;
        let count = worked.len();
        let number = keeping.number.unwrap_or(count);
        let Some(Worked { code, uses }) = worked.into_iter().nth(number.wrapping_sub(1)) else {
            return Err(Failure::usage(
                format!("run r{} has no script {number}", record.id),
                format!("give 1 to {count}"),
            ));
        };
        let about =
            json!({"code": code, "name": name, "description": keeping.description, "goal": record.goal});
        let made = runtime.ask_python(Entry::Keep, &about, Vec::new(), attendant).await?;
        let text = |key: &str| made[key].as_str().unwrap_or_default();
        let manifest = Manifest {
            name,
            version: "0.1.0".into(),
            description: text("description").into(),
            requests: requests(uses),
            ..Manifest::default()
        };
        author::keep(&keeping.folder, &manifest, text("plugin"), &code)?;
        Ok(Kept { run: record.id, number, count })
    }
}
