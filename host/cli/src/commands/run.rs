//! `belay run`: works until a goal is met.

use belay_agent::{Budget, Check, Goal, Tools};
use belay_runtime::{Failure, Options, Runtime};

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
    let mut text = args.goal.join(" ");
    if text.trim().is_empty() && args.skill.is_none() {
        return Err(Failure::usage("the goal is empty", "say what you want done, in quotes"));
    }
    let terminal = Terminal::new(out);
    let session = Runner::session(runtime, &terminal, args.work.options(options), out).await?;
    let checks = args.expect.iter().map(|check| session.adopt_check(check)).collect::<Result<_, _>>()?;
    if let Some(name) = &args.skill {
        let steps = session
            .skill(name, None)
            .map_err(|why| Failure::usage(why, "`belay skills` lists them, and says where they go"))?;
        text = format!("{}\nFollow the skill {name}:\n{steps}", text.trim()).trim_start().into();
    }
    let model = runtime.model(profile.as_deref()).await?;
    let mut runner = Runner::new(runtime, session, model, &terminal, out)?;
    (runner.budget, runner.profile) = (args.limits.over(Budget::default()), profile);
    runner
        .work(Goal { text, checks, needs_plan: args.plan }, Interrupt::watch().next())
        .await
        .map(|report| report.print(out))
}
