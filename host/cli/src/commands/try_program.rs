//! `belay try`: a native program on the staged tree.

use belay_runtime::{Belay, FailureKind, Options};

use super::Outcome;
use crate::Exit;
use crate::args::Work;
use crate::interrupt::Interrupt;
use crate::show::Printer;
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    work: Work,
    /// The program and its arguments. With no folder given, it may write the current one
    #[arg(value_name = "PROGRAM", required = true, trailing_var_arg = true)]
    words: Vec<String>,
}

pub async fn try_program(belay: &Belay, args: Args, options: Options, out: Printer) -> Outcome {
    let options = args.work.options(options);
    let dry_run = options.dry_run;
    let receipt = belay
        .try_program(&args.words, out.json, options, &Terminal::new(out), &Interrupt::watch().next())
        .await?;
    out.value(&receipt);
    let exit = super::call::report(&*belay.lease()?, &receipt, dry_run, out);
    let code = match &receipt.error {
        Some(failure) => failure.exit_code.filter(|_| failure.kind != FailureKind::Conflict).map(i64::from),
        None => receipt.data["code"].as_i64(),
    };
    Ok(code.filter(|code| *code != 0).map_or(exit, |code| Exit(u8::try_from(code).unwrap_or(1))))
}
