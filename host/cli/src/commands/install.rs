//! `belay plugin install`, `list` and `remove`.

use std::path::Path;

use belay_policy::units::count;
use belay_runtime::{BUNDLED_SOURCE, Failure, Runtime, author};
use serde_json::json;

use super::Outcome;
use super::grant::granted_lines;
use crate::Exit;
use crate::show::{BOLD, DIM, Printer, inline, paint};

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm file, a project's folder, or `python`
    source: String,
    /// What to call it [default: its own name]
    #[arg(long)]
    name: Option<String>,
}

pub async fn install(runtime: &Runtime, args: Args, out: Printer) -> Outcome {
    // The bundled one, even in a folder that has a `python` of its own.
    let (plugin, source) = if args.source == "python" {
        out.note("Building python from the source that Belay carries.");
        let folder = tempfile::tempdir().map_err(|error| Failure::io(&std::env::temp_dir(), &error))?;
        (runtime.plugin_at(&author::build_python_plugin(folder.path())?)?, BUNDLED_SOURCE.into())
    } else {
        let plugin = runtime.plugin_at(&super::plugin::built(Path::new(&args.source), out)?)?;
        (plugin.clone(), plugin.source())
    };
    let own = Some(&plugin.description.manifest.name).filter(|name| !name.is_empty()).unwrap_or(&plugin.name);
    let installed = runtime.install(&plugin, &source, args.name.as_ref().unwrap_or(own)).await?;

    let (name, tools) = (&installed.plugin.name, &installed.plugin.description.tools);
    out.line(&format!("Installed {name}, with {}:", count(tools.len(), "tool")));
    tools.iter().for_each(|tool| out.line(&super::tools::show_tool(name, tool, false)));
    let granted =
        if installed.replaced.is_some() { Vec::new() } else { granted_lines(&runtime.policy, name) };
    if let Some(earlier) = &installed.replaced {
        out.warning(&format!("it replaces the {name} from {earlier}, whose grants were taken away"));
    }
    if granted.is_empty() {
        out.hint(&format!("it is granted nothing; for a folder, run: belay grant {name} --write FOLDER"));
    } else {
        out.note(&inline(&format!("Your policy gives it: {}", granted.join("; "))));
    }
    out.value(&json!({"status": "ok", "name": name, "source": source, "tools": tools.iter().map(|tool| &tool.name).collect::<Vec<_>>()}));
    Ok(Exit::DONE)
}

pub fn list(runtime: &Runtime, out: Printer) -> Outcome {
    let mut listed = Vec::new();
    for plugin in runtime.plugins() {
        let Ok(plugin) = plugin.inspect_err(|problem| out.warning(&problem.message)) else { continue };
        let (name, about, source) = (&plugin.name, &plugin.description.manifest, plugin.source());
        let from = paint(DIM, &inline(&format!("{} ({source})", about.version)));
        out.line(format!("{} {from}  {}", paint(BOLD, name), inline(&about.description)).trim_end());
        listed.push(json!({"name": name, "version": about.version, "source": source, "description": about.description}));
    }
    out.value(&listed);
    Ok(Exit::DONE)
}

pub fn remove(runtime: &Runtime, name: &str, out: Printer) -> Outcome {
    runtime.remove(name)?;
    out.line(&format!("Removed {}, and its grants.", inline(name)));
    out.value(&json!({"status": "ok", "name": name}));
    Ok(Exit::DONE)
}
