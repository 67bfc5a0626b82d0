//! `belay plugin`: writing a plugin. Installing and managing them have modules of their own.

use std::path::{Path, PathBuf};

use belay_policy::units::count;
use belay_runtime::{Asking, Belay, Failure, Options, Runtime, try_example};
use belay_supply::author::{self, Language};
use serde_json::json;

use super::install::Asker;
use super::{Outcome, find, install, keep, manage, project, publish, trust, update};
use crate::Exit;
use crate::args::ExtraArgs;
use crate::interrupt::Interrupt;
use crate::show::{self, GREEN, Printer, RED, inline, paint};
use crate::terminal::Terminal;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Make a project with one working tool, and its tests
    New {
        /// Its folder, whose name becomes the plugin's
        name: PathBuf,
        /// rust, python, js, ts, go, go-wit or c
        #[arg(long)]
        lang: Language,
    },
    /// Make a project of a Python script that worked in a run
    Keep(keep::Args),
    /// Build a plugin, and print the path of its .wasm file
    Build {
        /// The project
        #[arg(default_value = ".")]
        folder: PathBuf,
    },
    /// Give a component or a WASI command from any toolchain the plugin.toml beside it
    Pack {
        /// A .wasm file
        file: PathBuf,
        /// Where to write the plugin [default: over the file]
        #[arg(long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Make a plugin's example calls in the sandbox, and check them. Builds it first, unless it is Python
    Test {
        /// A project, or a .wasm file
        #[arg(default_value = ".")]
        folder: PathBuf,
        #[command(flatten)]
        extras: ExtraArgs,
    },
    /// Look for plugins in the indexes that config.toml names
    Search(find::Args),
    /// Show what a plugin is and asks for, then install it
    Install(install::Args),
    /// Show what a plugin is and asks for, installed or not
    Show {
        /// An installed plugin's name, or as for install
        #[arg(value_name = "SOURCE")]
        plugin: String,
        /// Print the code of a plugin that is Python source
        #[arg(long)]
        source: bool,
        #[command(flatten)]
        trust: install::Trust,
    },
    /// List the plugins
    List,
    /// Get a plugin's newer version. It gains no grant by that
    Update(update::Args),
    /// Return to the version before the last update
    Rollback {
        /// An installed plugin
        name: String,
    },
    /// Remove a plugin, and its grants
    Remove {
        /// An installed plugin
        name: String,
    },
    /// Install exactly what a lock file pins
    Sync {
        /// Another machine's plugins.lock [default: this one's, to mend what is missing]
        lock: Option<PathBuf>,
        /// Let its plugins have what your policy already grants to their names
        #[arg(long)]
        adopt: bool,
        /// Allow HTTP without TLS
        #[arg(long)]
        plain_http: bool,
    },
    /// Push a plugin to an OCI registry
    Publish(publish::Args),
    /// Trust a signer, or list those that you do
    Trust(trust::Args),
}

pub async fn plugin(belay: &Belay, command: Command, mut options: Options, out: Printer) -> Outcome {
    let runtime = &*belay.runtime()?;
    let terminal = Terminal::new(out);
    let asking = Asking::new(&terminal, &options);
    let asker = Asker { asking, yes: options.yes, out };
    match command {
        Command::New { name: folder, lang } => {
            let name = author::scaffold(&folder, lang)?;
            runtime.build_record(&folder).write()?;
            let shown = show::path(&folder);
            let call =
                if matches!(lang, Language::Go | Language::C) { "run args" } else { "count-words path" };
            out.line(&format!("Made {shown}. Next:"));
            out.line(&format!(
                "  belay plugin test {shown}/\n  belay call {shown}/ {call}=/notes/a.txt --read ~/notes"
            ));
            out.value(&json!({"status": "ok", "name": name, "path": folder.to_string_lossy()}));
            Ok(Exit::DONE)
        }
        Command::Keep(args) => keep::keep(belay, args, asking, out).await,
        Command::Build { folder } => show_built(&project::build(runtime, &folder, out)?, out),
        Command::Pack { file, output } => {
            let built = author::pack(&file, output.as_ref().unwrap_or(&file))?;
            built.warnings.iter().for_each(|warning| out.warning(warning));
            show_built(&built, out)
        }
        Command::Search(args) => find::search(runtime, args, out).await,
        Command::Trust(args) => trust::trust(runtime, args, out),
        Command::Test { folder, extras } => {
            options.extras = extras.0;
            test(runtime, &project::built(runtime, &folder, options.yes, out)?, options, out).await
        }
        Command::Install(args) => install::install(belay, args, asker).await,
        Command::Show { plugin, source, trust } => {
            install::show(runtime, &plugin, trust, source, asker).await
        }
        Command::Update(args) => update::update(belay, args, asker).await,
        Command::Rollback { name } => manage::roll_back(runtime, &name, out),
        Command::Sync { lock, adopt, plain_http } => {
            manage::sync(runtime, lock, (adopt, plain_http), asking, out).await
        }
        Command::Publish(args) => publish::publish(belay, args, asker).await,
        Command::List => manage::list(runtime, out),
        Command::Remove { name } => manage::remove(runtime, &name, out),
    }
}

fn show_built(built: &author::Built, out: Printer) -> Outcome {
    out.line(&built.path.display().to_string());
    out.value(&json!({"status": "ok", "path": built.path.to_string_lossy(), "warnings": built.warnings}));
    Ok(Exit::DONE)
}

async fn test(runtime: &Runtime, file: &Path, options: Options, out: Printer) -> Outcome {
    let terminal = Terminal::new(out);
    let plugin = runtime.plugin_at(file, &Asking::new(&terminal, &options)).await?;
    if file.is_dir() {
        for warning in author::warnings(&plugin.description, Some(Language::Python)) {
            out.warning(&warning);
        }
    }
    let cancel = Interrupt::watch().next();
    let examples = &plugin.description.manifest.examples;
    if examples.is_empty() {
        return Err(Failure::usage(
            format!("{} has no examples to test", plugin.name),
            "add some under [[examples]] in plugin.toml",
        ));
    }
    let mut results = Vec::new();
    for example in examples {
        let (receipt, faults) =
            try_example(runtime, &plugin, example, &terminal, options.clone(), &cancel).await?;
        if cancel.is_cancelled() {
            return Ok(Exit::STOPPED);
        }
        out.asides(&receipt);
        let mark = if faults.is_empty() { paint(GREEN, "ok    ") } else { paint(RED, "FAILED") };
        out.line(&format!(
            "{mark} {} {}",
            inline(&example.tool),
            show::arguments(&example.args.clone().into())
        ));
        for fault in &faults {
            out.line(&format!("       {}", show::block(fault).replace('\n', "\n       ")));
        }
        results.push(json!({"tool": example.tool, "args": example.args, "passed": faults.is_empty(), "faults": faults}));
    }
    let passed = results.iter().filter(|result| result["passed"] == true).count();
    out.line(&format!("{passed} of {} passed.", count(results.len(), "example")));
    out.value(&json!({"status": if passed == results.len() { "ok" } else { "error" }, "examples": results}));
    Ok(if passed == results.len() { Exit::DONE } else { Exit::FAILED })
}
