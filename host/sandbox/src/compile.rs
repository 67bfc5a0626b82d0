//! Compiles a plugin once, in a child process that can be stopped, and caches the native code.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::time::Duration;

use tokio::io::AsyncWriteExt;
use wasmtime::Engine;
use wasmtime::component::Component;

use crate::plugin::preview1::into_component;
use crate::{Limit, LoadError};

/// The first argument that makes the host's own program act as the compiler.
pub const COMPILE_COMMAND: &str = "__compile";

/// The child's work: compiles the plugin on stdin to the file `output`.
pub fn compile_main(output: &Path) -> Result<(), String> {
    // Its parent may have begun early, and ended without needing the code.
    #[cfg(target_os = "linux")]
    let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
    let mut wasm = Vec::new();
    std::io::stdin().read_to_end(&mut wasm).map_err(|error| error.to_string())?;
    compile_to(wasm, output).map_err(|error| format!("{error:#}"))
}

pub(crate) fn compile_to(wasm: Vec<u8>, output: &Path) -> wasmtime::Result<()> {
    let folder = output.parent().unwrap_or(output);
    fs::DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
    // Another process may be at the same work. Code that was there before is damaged, or nobody would have asked.
    let was_there = output.exists();
    let turn = belay_storage::lock_file(&output.with_extension("lock"))?;
    turn.lock()?;
    if !was_there && output.exists() {
        return Ok(());
    }
    let code = Engine::new(&crate::engine::config())?.precompile_component(&into_component(wasm)?)?;
    // Whole or absent: it will be mapped and run as it is.
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(&code)?;
    belay_storage::sync(file.as_file())?;
    file.persist(output)?;
    let _ = fs::remove_file(output.with_extension("lock"));
    Ok(())
}

pub(crate) fn cache_path(engine: &Engine, cache: &Path, hash: &blake3::Hash) -> PathBuf {
    cache.join(format!("{hash}{}", ending(engine)))
}

pub(crate) fn ending(engine: &Engine) -> String {
    let mut settings = DefaultHasher::new();
    engine.precompile_compatibility_hash().hash(&mut settings);
    // How a preview 1 module is adapted is up to Belay.
    env!("CARGO_PKG_VERSION").hash(&mut settings);
    format!("-{:016x}.cwasm", settings.finish())
}

#[expect(unsafe_code, reason = "wasmtime cannot check native code")]
pub(crate) fn load_cached(engine: &Engine, path: &Path) -> wasmtime::Result<Component> {
    // SAFETY: only `compile_to` writes here, by rename and never in place, and no grant reaches
    // the folder.
    unsafe { Component::deserialize_file(engine, path) }
}

pub(crate) async fn in_child(
    compiler: &Path,
    wasm: &[u8],
    output: &Path,
    timeout: Duration,
) -> Result<(), LoadError> {
    let mut command = tokio::process::Command::new(compiler);
    command
        .arg(COMPILE_COMMAND)
        .arg(output)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::piped());
    let mut child = command.kill_on_drop(true).spawn()?;
    let finished = async {
        if let Some(mut stdin) = child.stdin.take() {
            // If the child stops reading, its exit says why.
            let _ = stdin.write_all(wasm).await;
        }
        child.wait_with_output().await
    };
    let output =
        tokio::time::timeout(timeout, finished).await.map_err(|_| Limit::CompileTimeout(timeout))??;
    match String::from_utf8_lossy(&output.stderr).trim() {
        _ if output.status.success() => Ok(()),
        "" => Err(LoadError::Compile(format!("the compiler ended with {}", output.status))),
        reason => Err(LoadError::Compile(reason.into())),
    }
}
