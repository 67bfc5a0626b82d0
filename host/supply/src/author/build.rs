//! `plugin build` and `pack`: compiles a project, and puts its manifest and docs into the one file that is the plugin.

use std::fs;
use std::path::{Path, PathBuf};

use belay_sandbox::{Description, Docs, Manifest, embed};

use super::{Language, javascript, manifest, toolchain};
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
    let wit = folder.join(if language == Language::Python { toolchain::BUILT_WIT } else { "wit" });
    // A mistake in the WIT reads better from here than from a compiler. Python's is yet to be made.
    if language != Language::Python {
        docs(&wit)?;
    }
    let compiled = toolchain::compile(folder, language)?;
    let path = folder.join(format!("{}.wasm", manifest.name));
    let description = attach(&compiled, manifest, docs(&wit)?, &path)?;
    let mut warnings = warnings(&description, Some(language));
    for source in
        ["plugin.js", "plugin.ts"].into_iter().filter_map(|it| fs::read_to_string(folder.join(it)).ok())
    {
        warnings.extend(javascript::undeclared(&source, &description));
    }
    Ok(Built { path, warnings })
}

/// Gives a file from any toolchain the `plugin.toml` beside it, and the comments in a `wit` folder there.
pub fn pack(file: &Path, output: &Path) -> Result<Built, Error> {
    let folder = file.parent().unwrap_or(file);
    if file.is_dir() || output.extension().is_none_or(|ending| ending != "wasm") {
        let hint = "give a .wasm file, and write to one; `belay plugin build` is for a project";
        return Err(Error::usage(
            format!("{} is not a .wasm file", if file.is_dir() { file } else { output }.display()),
            hint,
        ));
    } else if file.is_file() && !folder.join("plugin.toml").exists() {
        return Err(Error::usage(
            format!("there is no plugin.toml beside {}", file.display()),
            "write one with its `name`, `version` and `description`, and any [requests] and [[examples]]",
        ));
    }
    file.metadata().map_err(|error| Error::io(file, &error))?;
    let description = attach(file, manifest::read(folder)?, docs(&folder.join("wit"))?, output)?;
    Ok(Built { path: output.into(), warnings: warnings(&description, None) })
}

pub(super) fn bad_wit(why: String) -> Error {
    Error::plugin(why, "correct the WIT, then try again")
}

fn docs(wit: &Path) -> Result<Docs, Error> {
    if wit.is_dir() { Docs::from_wit(wit).map_err(bad_wit) } else { Ok(Docs::default()) }
}

/// Writes `output` whole or not at all, since it may be the only copy of `compiled`.
fn attach(compiled: &Path, manifest: Manifest, docs: Docs, output: &Path) -> Result<Description, Error> {
    let unloadable = |error| Error::unloadable(&output.display().to_string(), error);
    let wasm = fs::read(compiled).map_err(|error| Error::io(compiled, &error))?;
    let wasm = embed(&wasm, manifest, docs).map_err(unloadable)?;
    let description = Description::read(&wasm).map_err(unloadable)?;
    check_manifest(&description)?;
    let partial = output.with_added_extension("part");
    fs::write(&partial, wasm)
        .and_then(|()| fs::rename(&partial, output))
        .map_err(|error| Error::io(output, &error))?;
    Ok(description)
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
pub fn warnings(description: &Description, language: Option<Language>) -> Vec<String> {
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
                Some(Language::Python) => "give it a docstring",
                _ if tool.is_command() => "set `description` in plugin.toml",
                _ => "put a /// comment above it in the WIT",
            };
            warnings
                .push(format!("{name} has no description, so a model cannot tell what it is for: {place}"));
        }
        if !text.contains("Example") {
            warnings.push(format!("{name} has no example: add one under [[examples]] in plugin.toml"));
        }
        if language == Some(Language::Rust) && tool.is_bare() && C_NAMES.contains(&name.as_str()) {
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
