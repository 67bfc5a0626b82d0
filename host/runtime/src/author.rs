//! Building a plugin from its source.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use belay_policy::document::Document;
use belay_sandbox::{Docs, Manifest, embed};
use serde_json::Value;

use crate::home::replace;
use crate::plugins::load_failure;
use crate::{Failure, FailureKind};

/// Builds the Rust plugin in `folder`, and returns the path of the one file that is the plugin.
pub fn build(folder: &Path) -> Result<PathBuf, Failure> {
    let failed = |message: String| Failure::new(FailureKind::Plugin, message);
    let path = folder.join("plugin.toml");
    let bytes = std::fs::read(&path).map_err(|error| Failure::io(&path, &error))?;
    let document = Document::parse(&bytes).map_err(|error| Failure::settings(&path, error))?;
    let manifest: Manifest =
        toml_edit::de::from_document(document.into_editable()).map_err(|error| failed(error.to_string()))?;

    let mut cargo = Command::new("cargo");
    cargo.args([
        "build",
        "--release",
        "--target",
        "wasm32-wasip2",
        "--message-format",
        "json-render-diagnostics",
    ]);
    let output = cargo
        .current_dir(folder)
        .stderr(Stdio::inherit())
        .output()
        .map_err(|error| failed(format!("cargo cannot be run: {error}")))?;
    let messages = output
        .stdout
        .split(|byte| *byte == b'\n')
        .filter_map(|line| serde_json::from_slice::<Value>(line).ok());
    let built =
        messages.filter_map(|message| message["filenames"][0].as_str().map(PathBuf::from)).next_back();
    let built = built.filter(|_| output.status.success()).ok_or_else(|| failed("cargo failed".into()))?;

    let wit = folder.join("wit");
    let docs = if wit.is_dir() { Docs::from_wit(&wit).map_err(failed)? } else { Docs::default() };
    let (wasm, path) = (
        std::fs::read(&built).map_err(|error| Failure::io(&built, &error))?,
        folder.join(format!("{}.wasm", manifest.name)),
    );
    replace(
        &path,
        &embed(&wasm, manifest, docs).map_err(|error| load_failure(&path.display().to_string(), error))?,
    )?;
    Ok(path)
}
