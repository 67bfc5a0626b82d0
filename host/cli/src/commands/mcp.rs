//! `belay mcp`: serves the tools to an MCP client, or prints what makes a client start it.

use belay_policy::Mode;
use belay_runtime::{Belay, Failure, FailureKind, Options, Runtime};
use serde_json::json;

use super::Outcome;
use crate::args::Work;
use crate::show::Printer;
use crate::{Exit, serve_mcp};

#[derive(clap::Args)]
pub struct Args {
    /// Serve streamable HTTP on loopback, in place of stdio
    #[arg(long)]
    http: bool,
    /// The port for HTTP, which it implies; 0 takes any that is free [default: 7341]
    #[arg(long, value_name = "N")]
    port: Option<u16>,
    /// Print this client's settings for starting Belay with these grants, and serve nothing
    #[arg(long, value_name = "CLIENT", conflicts_with_all = ["http", "port"], ignore_case = true)]
    print_config: Option<Client>,
    #[command(flatten)]
    work: Work,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Client {
    ClaudeCode,
    ClaudeDesktop,
    Cursor,
    #[value(alias = "vs-code")]
    Vscode,
    Codex,
}

pub async fn mcp(belay: &Belay, args: Args, options: Options, out: Printer) -> Outcome {
    let options = Options { bundled_only: true, ..args.work.options(options) };
    if let Some(client) = args.print_config {
        return print_config(&*belay.lease()?, client, &options, out);
    }
    let server = serve_mcp::Server::new(belay, options, out)?;
    match args.port.or(args.http.then_some(7341)) {
        Some(port) => serve_mcp::http(server, belay.home(), port, out).await,
        None => serve_mcp::stdio(server).await,
    }?;
    Ok(Exit::DONE)
}

/// A client starts the program in a folder and with a PATH of its own, so every path is given in full.
fn print_config(runtime: &Runtime, client: Client, options: &Options, out: Printer) -> Outcome {
    let program =
        std::env::current_exe().map_err(|error| Failure::new(FailureKind::Io, error))?.display().to_string();
    let mut words = vec!["mcp".to_owned()];
    for folder in &options.folders {
        let mount = folder.mount()?;
        words.extend([
            if mount.mode == Mode::Write { "--write" } else { "--read" }.into(),
            format!("{}::{}", mount.real.display(), mount.guest),
        ]);
    }
    let extras = &options.extras;
    for (key, item) in extras.items() {
        words.push(if key.value.is_some() {
            format!("--{}={item}", key.option)
        } else {
            format!("--{}", key.option)
        });
    }
    words.extend(options.yes.then(|| if options.yes_to_all { "--yes=all" } else { "--yes" }.into()));
    words.extend(options.dry_run.then(|| "--dry-run".into()));
    if runtime.policy().path != runtime.home.path().join("policy.toml") {
        words.push(format!("--policy={}", runtime.policy().path.display()));
    }
    let mut env = json!({"BELAY_HOME": runtime.home.path().to_string_lossy()});
    if let Some(ceiling) = std::env::var_os("BELAY_CEILING").and_then(|path| std::path::absolute(path).ok()) {
        env["BELAY_CEILING"] = json!(ceiling.to_string_lossy());
    }

    let server = json!({"type": "stdio", "command": program, "args": words, "env": env});
    let under = |key: &str| format!("{:#}\n", json!({key: {"belay": server}}));
    let (snippet, place) = match client {
        Client::ClaudeCode => (under("mcpServers"), ".mcp.json in your project"),
        Client::ClaudeDesktop => {
            (under("mcpServers"), "claude_desktop_config.json (Settings, Developer, Edit Config)")
        }
        Client::Cursor => (under("mcpServers"), "~/.cursor/mcp.json"),
        Client::Vscode => (under("servers"), ".vscode/mcp.json in your project"),
        Client::Codex => {
            // A JSON string, or a list of them, is also TOML.
            let variables: String = env
                .as_object()
                .into_iter()
                .flatten()
                .map(|(name, value)| format!("{name} = {value}\n"))
                .collect();
            (
                format!(
                    "[mcp_servers.belay]\ncommand = {}\nargs = {}\n\n[mcp_servers.belay.env]\n{variables}",
                    server["command"], server["args"]
                ),
                "~/.codex/config.toml",
            )
        }
    };
    out.note(&format!("Add this to {place}:"));
    out.line(&snippet);
    if options.folders.is_empty() && extras.is_empty() && runtime.policy().policy.plugins.is_empty() {
        out.hint("its tools will reach nothing yet; add --write FOLDER, or run: belay grant --write FOLDER");
    }
    out.value(&json!({"status": "ok", "snippet": snippet, "file": place}));
    Ok(Exit::DONE)
}
