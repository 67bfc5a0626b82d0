//! `plugin build`: compiles a project, and puts its manifest and docs into the one file that is the plugin.

use std::fs;
use std::path::{Path, PathBuf};

use belay_sandbox::{Description, Docs, embed};

use super::{Language, manifest, toolchain};
use crate::Error;

/// In Rust, a function that a world exports by one of these names takes the place of the C library's.
const C_NAMES: [&str; 22] = [
    "accept", "access", "bind", "close", "connect", "exit", "free", "link", "listen", "log", "mkdir", "open",
    "poll", "read", "remove", "rename", "send", "sleep", "stat", "time", "unlink", "write",
];

/// A built plugin's file, and what its author should improve.
pub struct Built {
    pub path: PathBuf,
    pub warnings: Vec<String>,
}

/// Builds the project in `folder` into `NAME.wasm` there.
pub fn build(folder: &Path) -> Result<Built, Error> {
    let manifest = manifest::read(folder)?;
    let language = Language::of(folder)?;
    let wit = folder.join(if language == Language::Python { toolchain::PYTHON_WIT } else { "wit" });
    let bad_wit = |error| Error::plugin(error, "correct the WIT, then build again");
    let docs = || if wit.is_dir() { Docs::from_wit(&wit).map_err(bad_wit) } else { Ok(Docs::default()) };
    // A mistake in the WIT reads better from here than from a compiler. Python's is yet to be made.
    if language != Language::Python {
        docs()?;
    }
    let compiled = toolchain::compile(folder, language)?;

    let path = folder.join(format!("{}.wasm", manifest.name));
    let unloadable = |error| Error::unloadable(&path.display().to_string(), error);
    let wasm = fs::read(&compiled).map_err(|error| Error::io(&compiled, &error))?;
    let wasm = embed(&wasm, manifest, docs()?).map_err(unloadable)?;
    let description = Description::read(&wasm).map_err(unloadable)?;
    check_manifest(&description)?;
    fs::write(&path, wasm).map_err(|error| Error::io(&path, &error))?;
    Ok(Built { path, warnings: warnings(&description, language) })
}

/// Refuses a manifest that does not fit the tools.
pub fn check_manifest(description: &Description) -> Result<(), Error> {
    match description.manifest.read_only.iter().find(|name| description.tool(name).is_none()) {
        Some(name) => Err(Error::plugin(
            format!("`read_only` names `{name}`, which is not a tool"),
            "correct it in plugin.toml",
        )),
        None => Ok(()),
    }
}

/// What its author should improve.
pub fn warnings(description: &Description, language: Language) -> Vec<String> {
    let mut warnings: Vec<_> = description
        .skipped
        .iter()
        .map(|skipped| format!("{} is not a tool: {}", skipped.name, skipped.reason))
        .collect();
    for tool in &description.tools {
        let name = &tool.name;
        let text = &tool.description;
        if text.is_empty()
            || text.starts_with("Example")
            || tool.is_command() && description.manifest.description.is_empty()
        {
            let place = match language {
                Language::Python => "give it a docstring",
                _ if tool.is_command() => "set `description` in plugin.toml",
                _ => "put a /// comment above it in the WIT",
            };
            warnings
                .push(format!("{name} has no description, so a model cannot tell what it is for: {place}"));
        }
        if !text.contains("Example") {
            warnings.push(format!("{name} has no example: add one under [[examples]] in plugin.toml"));
        }
        if language == Language::Rust && tool.is_bare() && C_NAMES.contains(&name.as_str()) {
            warnings.push(format!(
                "{name} may be mistaken for the C library's function: export it from an interface"
            ));
        }
    }
    for example in &description.manifest.examples {
        if description.tool(&example.tool).is_none() {
            warnings.push(format!("an example calls `{}`, which is not a tool", example.tool));
        }
    }
    warnings
}
