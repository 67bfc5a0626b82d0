//! `plugin keep`: the project that makes a tool of a script.

use std::path::Path;

use belay_sandbox::Manifest;

use super::scaffold::{self, PYTHON_SDK};
use crate::{Error, Needs};

/// Makes it in `folder`. `plugin` is the text of its plugin.py, which runs `script`.
pub fn keep(folder: &Path, manifest: &Manifest, plugin: &str, script: &str) -> Result<(), Error> {
    scaffold::check_new(folder)?;
    let mut table = toml_edit::ser::to_document(manifest).expect("a manifest has only what TOML has");
    table.retain(|key, _| ["name", "version", "description", "requests"].contains(&key));
    if let Some(mut requests) = table.remove("requests").and_then(|item| item.into_table().ok()) {
        requests.retain(|key, item| key != "config" && item.as_array().is_none_or(|list| !list.is_empty()));
        table.insert("requests", requests.into());
    }
    let needs = Needs::inline("script.py", script)?;
    let mut files =
        vec![("plugin.toml", table.to_string()), ("plugin.py", plugin.into()), ("script.py", script.into())];
    if !needs.are_bundled() {
        files.push(("requirements.txt", needs.lines().join("\n") + "\n"));
    }
    scaffold::write(folder, &[PYTHON_SDK], "")?;
    for (name, text) in files {
        let path = folder.join(name);
        std::fs::write(&path, text).map_err(|error| Error::io(&path, &error))?;
    }
    Ok(())
}
