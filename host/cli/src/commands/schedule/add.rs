//! `belay schedule add`.

use std::time::Duration;

use belay_policy::Standing;
use belay_runtime::schedule::{Job, JobState, Schedules, Task, When};
use belay_runtime::{Failure, Options, Runtime};
use jiff::Timestamp;

use super::{Outcome, present};
use crate::args::{Limits, Work, time};
use crate::commands::call;
use crate::show::Printer;

#[derive(clap::Args)]
#[command(group(clap::ArgGroup::new("time").required(true).args(["cron", "at"])))]
pub struct Args {
    /// What you want done, in your own words; with --call, the tool's arguments
    #[arg(required_unless_present = "call")]
    goal: Vec<String>,
    /// Call this one tool, with no model
    #[arg(long, value_name = "PLUGIN.TOOL")]
    call: Option<String>,
    /// Minute, hour, day, month and weekday, such as "0 8 * * MON-FRI"
    #[arg(long, value_name = "EXPR")]
    cron: Option<String>,
    /// Run once, such as at "2027-01-10 08:00" or "tomorrow 8:00"
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// An IANA time zone, such as Europe/Berlin [default: yours]
    #[arg(long, value_name = "ZONE")]
    tz: Option<String>,
    /// What it may do unasked: "mail ADDRESS", "webhook NAME", "send [METHOD] URL", "run COMMAND", delete or bulk
    #[arg(long, value_name = "WHAT")]
    allow: Vec<Standing>,
    /// Also hold what the policy now gives this plugin
    #[arg(long, value_name = "PLUGIN")]
    with: Vec<String>,
    /// How late it may still start [default: 6 hours]
    #[arg(long, value_name = "TIME", value_parser = time)]
    grace: Option<Duration>,
    /// The webhook to tell when it waits, fails or is missed
    #[arg(long, value_name = "NAME")]
    notify: Option<String>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    work: Work,
}

fn task(runtime: &Runtime, args: &Args) -> Result<Task, Failure> {
    let Some(name) = &args.call else { return Ok(Task::Goal(args.goal.join(" "))) };
    match call::find(runtime, name)? {
        (plugin, Some(tool)) => {
            let (tool, arguments) = (plugin.tool(&tool)?.name.clone(), call::parse_arguments(&args.goal)?);
            Ok(Task::Call { plugin: plugin.name.clone(), tool, arguments })
        }
        _ => Err(Failure::usage(
            format!("`{name}` is not the tool of an installed plugin"),
            "write PLUGIN.TOOL, as `belay tools` lists them; `belay plugin install` takes a file",
        )),
    }
}

pub fn add(
    runtime: &Runtime,
    args: Args,
    (options, profile): (Options, Option<String>),
    out: Printer,
) -> Outcome {
    let (now, task) = (Timestamp::now(), task(runtime, &args)?);
    let when = When::new(args.cron.as_deref(), args.at.as_deref(), args.tz.as_deref(), now)?;
    let options = Options { standing: args.allow, ..args.work.options(options) };
    if options.yes_to_all {
        let hint = "name what it may send, as in --allow \"mail me@example.org\"";
        return Err(Failure::usage("a job cannot have --yes=all", hint));
    }
    let (is_dry, mut job) = (options.dry_run, Job::new(runtime, task, when, options, &args.with)?);
    (job.grace, job.budget) = (args.grace.unwrap_or(job.grace), args.limits.over(job.budget));
    (job.profile, job.notify) = (profile, args.notify);
    for name in job.options().extras.webhooks.iter().chain(&job.notify) {
        if !runtime.secrets.sources.contains_key(name) {
            out.warning(&format!("the webhook {name} has no URL yet; run: belay secret set {name}"));
        }
    }
    if is_dry {
        out.line(&crate::show::block(&format!("No job is made. It would be:\n{}", job.describe(now))));
        out.value(&serde_json::json!({"status": "ok", "job": null}));
        return Ok(crate::Exit::DONE);
    }
    let schedules = Schedules::open(&runtime.home)?;
    let saved = schedules.add(&job, JobState::Active, None, now)?;
    let exit = present(&schedules, &saved, "is made:", out);
    out.note(&format!("It runs while `belay serve` does. `belay schedule run {}` tries it now.", saved.id));
    if job.grants().is_empty() {
        out.hint("a job has only what it is made with, such as --write FOLDER, --net HOST or --with PLUGIN");
    }
    exit
}
