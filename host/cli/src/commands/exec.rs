//! `belay exec`: a WASI command or a script on the terminal's own streams.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use belay_runtime::{Asking, Belay, Options};
use belay_sandbox::Streams;

use super::Outcome;
use crate::Exit;
use crate::args::Work;
use crate::interrupt::Interrupt;
use crate::show::{Filtered, Printer};
use crate::terminal::Terminal;

#[derive(clap::Args)]
pub struct Args {
    /// A script in Python or JavaScript, a wasi:cli component or a WASI preview 1 module
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    work: Work,
    /// The program's arguments. Put -- before them if any starts with a dash
    #[arg(value_name = "ARGS")]
    words: Vec<String>,
}

/// Bytes go to a pipe or a file exactly as they are.
fn stream(stream: impl Write + IsTerminal + Send + 'static) -> Box<dyn Write + Send> {
    if stream.is_terminal() { Box::new(Filtered::new(stream)) } else { Box::new(stream) }
}

pub async fn exec(belay: &Belay, args: Args, options: Options, out: Printer) -> Outcome {
    let options = args.work.options(options);
    let terminal = Terminal::new(out);
    let plugin = belay.lease()?.plugin_at(&args.file, &Asking::new(&terminal, &options)).await?;
    let streams = Streams {
        // With --json, stdout is the receipt's, and what the program prints goes into that.
        stdout: (!out.json).then(|| stream(std::io::stdout())),
        stderr: stream(std::io::stderr()),
        typed_input: std::io::stdin().is_terminal(),
    };
    let dry_run = options.dry_run;
    let receipt =
        belay.exec(&plugin, &args.words, streams, options, &terminal, &Interrupt::watch().next()).await?;
    out.value(&receipt);
    Ok(match receipt.error.as_ref().and_then(|failure| failure.exit_code) {
        // The program has said what went wrong. A code that does not fit must not become 0.
        Some(code) => {
            out.asides(&receipt);
            for hint in receipt
                .error
                .iter()
                .filter_map(|failure| failure.suggestion())
                .filter(|_| plugin.description.raises)
            {
                out.hint(&hint);
            }
            Exit(u8::try_from(code).unwrap_or(1))
        }
        None => super::call::report(&*belay.lease()?, &receipt, dry_run, out),
    })
}
