//! One module for each command.

pub mod approve;
pub mod call;
mod chat;
mod demo;
pub mod diff;
pub mod exec;
pub mod grant;
pub mod log;
pub mod plugin;
pub mod run;
pub mod store;
pub mod tools;
pub mod undo;

use belay_runtime::{Failure, Home, Options, PolicyFile, Runtime};

use crate::Exit;
use crate::args::{Cli, Command};
use crate::show::Printer;

pub type Outcome = Result<Exit, Failure>;

pub async fn dispatch(cli: Cli, out: Printer) -> Outcome {
    let home = Home::locate()?;
    let policy = PolicyFile::load(&home, cli.global.policy.as_deref());
    let runtime = &Runtime::open(home, policy)?;
    let options = cli.work.options(Options { yes: cli.global.yes.is_some(), ..Options::default() });
    let calls_tools =
        matches!(cli.command, None | Some(Command::Run(_) | Command::Call(_) | Command::Exec(_)));
    if !calls_tools && (options.dry_run || !options.folders.is_empty()) {
        return Err(Failure::usage(
            "--read, --write and --dry-run do not apply to this command",
            "they go with run, call, exec or a conversation",
        ));
    }
    match cli.command {
        None => chat::chat(runtime, options, out).await,
        Some(Command::Run(args)) => run::run(runtime, args, options, out).await,
        Some(Command::Call(args)) => call::call(runtime, args, options, out).await,
        Some(Command::Exec(args)) => exec::exec(runtime, args, options, out).await,
        Some(Command::Tools(args)) => tools::tools(runtime, args, out),
        Some(Command::Log(args)) => log::log(runtime, args, out),
        Some(Command::Diff(args)) => diff::diff(runtime, args, out),
        Some(Command::Undo(args)) => undo::undo(runtime, args, out),
        Some(Command::Redo(args)) => undo::redo(runtime, args, out),
        Some(Command::Approve(args)) => approve::approve(runtime, args, out),
        Some(Command::Reject(args)) => approve::reject(runtime, args, out),
        Some(Command::Grant(args)) => grant::grant(runtime, args, out),
        Some(Command::Revoke(args)) => grant::revoke(runtime, args, out),
        Some(Command::Plugin(command)) => plugin::plugin(runtime, command, out).await,
        Some(Command::Gc(args)) => store::gc(runtime, args, out),
        Some(Command::Verify) => store::verify(runtime, out),
        Some(Command::Demo) => demo::demo(runtime, out).await,
    }
}
