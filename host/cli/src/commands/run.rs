//! `belay run`: works until a goal is met.

use belay_agent::{Budget, Check, Goal, Test, Tools};
use belay_runtime::{Failure, Options, Runtime, Session};

use super::Outcome;
use crate::args::{Limits, Work};
use crate::interrupt::Interrupt;
use crate::runner::Runner;
use crate::show::Printer;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// What you want done, in your own words
    #[arg(required_unless_present = "skill")]
    goal: Vec<String>,
    /// What must be so at the end, such as "report.md contains Total" or "*.tmp is absent"
    #[arg(long, value_name = "CHECK")]
    expect: Vec<Check>,
    /// A command that must pass at the end, such as "cargo test". It is confined to the run's folders
    #[arg(long, value_name = "CMD")]
    check: Vec<String>,
    /// Lead a team: supervisor, pipeline, arbiter, or a folder of roles
    #[arg(long, value_name = "NAME")]
    team: Option<String>,
    /// Change nothing until you have approved a plan
    #[arg(long)]
    plan: bool,
    /// Do this saved task; `belay skills` lists them
    #[arg(long, value_name = "NAME")]
    skill: Option<String>,
    #[command(flatten)]
    limits: Limits,
    #[command(flatten)]
    work: Work,
}

pub async fn run(
    runtime: &Runtime,
    mut args: Args,
    (options, profile): (Options, Option<String>),
    out: Printer,
) -> Outcome {
    let text = args.goal.join(" ");
    if text.trim().is_empty() && args.skill.is_none() {
        return Err(Failure::usage("the goal is empty", "say what you want done, in quotes"));
    }
    let options = Options { team: args.team, ..args.work.options(options) };
    args.expect.extend(args.check.into_iter().map(|line| Check { path: line, test: Test::Passes }));
    for skipped in args.expect.extract_if(.., |check| options.dry_run && check.test == Test::Passes) {
        out.warning(&format!("`{}` is skipped: a program would not see a dry run's changes", skipped.path));
    }
    let goal = |session: &Session| {
        let checks = args.expect.iter().map(|check| session.adopt_check(check)).collect::<Result<_, _>>()?;
        let skill =
            args.skill.as_ref().map(|name| session.skill(name, None).map(|steps| (name.clone(), steps)));
        let unknown = |why| Failure::usage(why, "`belay skills` lists them, and says where they go");
        Ok::<_, Failure>(Goal {
            text: text.clone(),
            checks,
            needs_plan: args.plan,
            skill: skill.transpose().map_err(unknown)?,
            ..Goal::default()
        })
    };
    let terminal = Terminal::new(out);
    let mut session = Runner::session(runtime, &terminal, options, out).await?;
    let profile = profile.or(session.lead_team()?);
    // Once now, to report a slip without waiting for a model, and again with the folders that this model may see.
    goal(&session)?;
    let model = runtime.model(profile.as_deref()).await?;
    let mut runner = Runner::new(runtime, session, model, &terminal, out)?;
    (runner.budget, runner.profile) = (args.limits.over(Budget::default()), profile);
    runner.work(goal(&runner.session)?, Interrupt::watch().next()).await.map(|report| report.print(out))
}
