//! Reads a project's `plugin.toml`. Unlike a built plugin's, it may hold no key that is unknown.

use std::path::Path;

use belay_policy::document::{Document, Setting};
use belay_policy::{NetRule, RunRule, SecretRule, SettingsError, ToolRule};
use belay_sandbox::Manifest;

use crate::{Error, check_name};

const KEYS: [&str; 7] = ["name", "version", "description", "state", "read_only", "requests", "examples"];
const REQUEST_KEYS: [&str; 7] = ["read", "write", "net", "secrets", "run", "call", "config"];
const EXAMPLE_KEYS: [&str; 6] = ["tool", "args", "files", "result", "error", "changes"];

fn check(settings: &[Setting], known: &[&str]) -> Result<(), SettingsError> {
    for setting in settings {
        let rules =
            |parse: fn(&str) -> Option<String>| match setting.texts()?.iter().find_map(|rule| parse(rule)) {
                Some(fault) => Err(setting.error(fault, "write it as for `belay grant`")),
                None => Ok(()),
            };
        match setting.name() {
            name if !known.contains(&name) => return Err(setting.unknown(known)),
            "requests" => check(&setting.table()?, &REQUEST_KEYS)?,
            "examples" => {
                setting.tables().iter().flatten().try_for_each(|example| check(example, &EXAMPLE_KEYS))?
            }
            "read_only" => drop(setting.texts()?),
            "net" => rules(|rule| rule.parse::<NetRule>().err())?,
            "run" => rules(|rule| rule.parse::<RunRule>().err())?,
            "call" => rules(|rule| rule.parse::<ToolRule>().err())?,
            "secrets" => rules(|rule| rule.parse::<SecretRule>().err())?,
            "name" | "version" | "description" | "tool" | "error" => drop(setting.text()?),
            _ => {}
        }
    }
    Ok(())
}

fn bad(path: &Path, why: &dyn std::fmt::Display, hint: &str) -> Error {
    Error::plugin(format!("{}: {}", path.display(), why.to_string().trim().replace('\n', " ")), hint)
}

pub(super) fn read(folder: &Path) -> Result<Manifest, Error> {
    let path = folder.join("plugin.toml");
    let bytes = std::fs::read(&path)
        .map_err(|error| bad(&path, &error, "give a plugin's folder; `belay plugin new` makes one"))?;
    parse(&path, &bytes)
}

/// Parses the bytes of the file at `path`.
pub fn parse(path: &Path, bytes: &[u8]) -> Result<Manifest, Error> {
    let document =
        Document::parse(bytes).and_then(|document| check(&document.settings(), &KEYS).map(|()| document));
    let document = document.map_err(|error| Error::settings(path, error))?.into_editable();
    let manifest: Manifest =
        toml_edit::de::from_document(document).map_err(|error| bad(path, &error, "correct that value"))?;
    check_name(&manifest.name)
        .map_err(|error| Error { message: format!("{}: {}", path.display(), error.message), ..error })?;
    Ok(manifest)
}
