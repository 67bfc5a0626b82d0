//! `belay run`: works until a goal is met.

use belay_agent::{Budget, Check, Goal, Tools};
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
    args: Args,
    (options, profile): (Options, Option<String>),
    out: Printer,
) -> Outcome {
    let text = args.goal.join(" ");
    if text.trim().is_empty() && args.skill.is_none() {
        return Err(Failure::usage("the goal is empty", "say what you want done, in quotes"));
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
        })
    };
    let terminal = Terminal::new(out);
    let session = Runner::session(runtime, &terminal, args.work.options(options), out).await?;
    // Once now, to report a slip without waiting for a model, and again with the folders that this model may see.
    goal(&session)?;
    let model = runtime.model(profile.as_deref()).await?;
    let mut runner = Runner::new(runtime, session, model, &terminal, out)?;
    (runner.budget, runner.profile) = (args.limits.over(Budget::default()), profile);
    runner.work(goal(&runner.session)?, Interrupt::watch().next()).await.map(|report| report.print(out))
}
