//! The tool with which a model proposes a job. Only the user can make it one that runs.

use std::path::Path;

use belay_agent::{Offer, SCHEDULE, ToolSpec};
use belay_policy::{Mode, Mount, NetRule, Standing};
use jiff::Timestamp;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Job, JobState, Schedules, Task, When};
use crate::call::{Given, Options};
use crate::failure::{Failure, FailureKind};
use crate::home::Folder;
use crate::run::{HostTool, Workspace};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Wish {
    goal: String,
    cron: Option<String>,
    at: Option<String>,
    zone: Option<String>,
    mail_to: Option<Vec<String>>,
    post_to: Option<Vec<String>>,
    write: Option<Vec<String>>,
    plugins: Option<Vec<String>>,
}

/// A rule to read each site that `text` names.
fn sites(text: &str) -> Vec<NetRule> {
    let starts = text.match_indices("http://").chain(text.match_indices("https://"));
    let mut rules = Vec::new();
    for (at, _) in starts {
        let url = text[at..].split(|letter: char| letter.is_whitespace() || "\"<>,".contains(letter)).next();
        let url = belay_policy::net::normalise(
            url.unwrap_or_default().trim_end_matches(['.', ';', ':', ')', '\'']),
        );
        let rule = url.ok().map(|url| NetRule::site("GET", &url));
        rules.extend(rule.filter(|rule| !rule.has_wildcard_host() && !rules.contains(rule)));
    }
    rules
}

fn given(text: &Option<String>) -> Option<&str> {
    text.as_deref().filter(|text| !text.trim().is_empty())
}

/// The tool. Neither a job nor a worker is given it.
pub(crate) struct Propose;

impl HostTool for Propose {
    fn offer(&self) -> Offer {
        let (text, list) = (json!({"type": "string"}), json!({"type": "array", "items": {"type": "string"}}));
        let properties = json!({"goal": text, "cron": text, "at": text, "zone": text, "mail_to": list, "post_to": list, "write": list, "plugins": list});
        let description = "Has work done later or again and again; do not also do it now. `goal` is the work, with every URL \
            and path. Give `cron`, or `at` such as \"monday 8:00\" or \"in 20 min\". List whom it mails, the chats it posts to, \
            the folders it writes, and the plugins whose accounts it reads.\n\
            Example: {\"goal\": \"Read https://example.org and mail me a summary\", \"cron\": \"0 9 * * MON\", \"mail_to\": [\"me\"]}";
        let schema = json!({"type": "object", "properties": properties, "required": ["goal"], "additionalProperties": false});
        let spec = ToolSpec { name: SCHEDULE.into(), description: description.into(), schema };
        Offer { spec, is_bundled: true, is_read_only: false }
    }

    fn call(&self, workspace: &Workspace, arguments: &Value, goal: &str) -> Result<String, Failure> {
        offer_job(workspace, &draft(workspace, arguments, goal)?)
    }
}

/// The job is given what its goal names, and no more.
fn draft(workspace: &Workspace, arguments: &Value, asked: &str) -> Result<Job, Failure> {
    let bad = |why: String| Failure::new(FailureKind::Arguments, why);
    let mut wish = Wish::deserialize(arguments).map_err(|error| bad(error.to_string()))?;
    // A small model shortens the goal, and loses the addresses in it.
    if sites(&wish.goal).is_empty() && !sites(asked).is_empty() {
        wish.goal = format!("Its time has come, so do this now, once: {asked}");
    }
    let when = When::new(given(&wish.cron), given(&wish.at), given(&wish.zone), Timestamp::now())?;
    let mut options = Options::default();
    options.extras.net = sites(&wish.goal);
    let written = wish.write.unwrap_or_default();
    let narrow = |mounts: &[Mount]| -> Vec<_> {
        let part = |mount: &Mount| {
            let is_written = written.iter().any(|path| Path::new("/").join(path).starts_with(&mount.guest));
            let mode = if is_written { mount.mode } else { Mode::Read };
            (is_written || wish.goal.contains(&mount.guest)).then(|| Mount { mode, ..mount.clone() })
        };
        mounts.iter().filter_map(part).collect()
    };

    options.folders = narrow(&workspace.scope().mounts).into_iter().map(Folder::from).collect();
    for address in wish.mail_to.unwrap_or_default() {
        let own = workspace.runtime().mail_addresses()?.into_iter().next().ok_or_else(|| {
            bad("there is no mail account to send from".into())
                .suggest("tell the user to run `belay mail add`")
        })?;
        let address = match address.trim() {
            me if me.eq_ignore_ascii_case("me") => own,
            many if many.contains('*') => return Err(bad("`mail_to` takes single addresses".into())),
            other => other.into(),
        };
        options.standing.push(Standing::Mail(address.parse().map_err(bad)?));
    }
    let (plugins, own) = (wish.plugins.unwrap_or_default(), &workspace.scope().options.extras);
    let needs = |name: &str| plugins.iter().any(|plugin| plugin == name);
    options.extras.mail.extend(own.mail.iter().filter(|_| needs("mail")).cloned());
    options.extras.browser = own.browser && needs("browser");
    for name in wish.post_to.unwrap_or_default() {
        options.standing.push(super::chat::approval_for_model(workspace, &name)?);
    }

    let mut job = Job::new(workspace.runtime(), Task::Goal(wish.goal.clone()), when)?;
    job.grant(workspace.runtime(), options, &plugins)?;
    // A folder from the policy stays with the plugins that have it, and can be revoked.
    for (plugin, granted) in &workspace.runtime().policy().policy.plugins {
        let mounts = workspace.runtime().mounts(granted).unwrap_or_default();
        job.held.add_part(plugin, Given::new(narrow(&mounts), Default::default()));
    }
    job.steered_by.extend(workspace.caller.ledger.read_from().iter().cloned());
    Ok(job)
}

fn offer_job(workspace: &Workspace, job: &Job) -> Result<String, Failure> {
    if workspace.scope().options.dry_run {
        return Err(Failure::new(FailureKind::Declined, "no job was made, because this is a dry run"));
    }
    let question = format!("The model proposes a job:\n{}Make this job?", job.describe(Timestamp::now()));
    let state = match workspace.user().confirm(&question) {
        Some(true) => JobState::Active,
        Some(false) => return Err(Failure::declined("this job", "")),
        None => JobState::Proposed,
    };
    let saved = Schedules::open(&workspace.runtime().home)?.add(
        job,
        state,
        workspace.scope().run,
        Timestamp::now(),
    )?;
    Ok(match saved.next().map(|next| job.when.day_and_time(next)) {
        Some(next) => {
            workspace.user().note(&format!("Job {} is made. It runs while `belay serve` does.", saved.id));
            format!("Job {} is made, and first runs on {next}.", saved.id)
        }
        None => format!(
            "Job {} is saved, and starts once the user confirms it. Nothing more is needed.",
            saved.id
        ),
    })
}
