//! `belay plugin list`, `remove`, `rollback` and `sync`.

use std::path::PathBuf;

use belay_runtime::{Asking, Candidate, Failure, FailureKind, Fetching, Runtime};
use belay_supply::{Known, Lock, is_signed_by};
use serde_json::json;

use super::Outcome;
use super::grant::granted_lines;
use crate::Exit;
use crate::show::{BOLD, DIM, Printer, inline, paint};

pub fn list(runtime: &Runtime, out: Printer) -> Outcome {
    let mut listed = Vec::new();
    for plugin in runtime.plugins() {
        let Ok(plugin) = plugin.inspect_err(|problem| out.warning(&problem.message)) else { continue };
        let name = &plugin.name;
        let about = &plugin.description.manifest;
        let source = plugin.source();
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

pub fn roll_back(runtime: &Runtime, name: &str, out: Printer) -> Outcome {
    let (pin, revoked) = runtime.roll_back(name)?;
    out.line(&inline(&format!("{name} is {} again, from {}.", pin.version, pin.source)));
    if !revoked.is_empty() {
        out.line(&inline(&format!(
            "What it was granted with the update is revoked: {}.",
            revoked.join("; ")
        )));
    }
    runtime.refresh()?;
    let granted = granted_lines(&runtime.policy(), name);
    out.note(&inline(&format!(
        "It has: {}",
        if granted.is_empty() { "nothing".into() } else { granted.join("; ") }
    )));
    out.value(&json!({"status": "ok", "name": name, "version": pin.version, "source": pin.source, "revoked": revoked}));
    Ok(Exit::DONE)
}

/// Fetches, checks and compiles every plugin before it installs any.
pub async fn sync(
    runtime: &Runtime,
    file: Option<PathBuf>,
    (adopt, plain_http): (bool, bool),
    asking: Asking<'_>,
    out: Printer,
) -> Outcome {
    if let Some(file) = file.as_ref().filter(|file| !file.is_file()) {
        return Err(Failure::usage(
            format!("there is no lock file at {}", file.display()),
            "copy plugins.lock from Belay's home on the other machine",
        ));
    }
    let wanted = match &file {
        Some(file) => Lock::read(file)?,
        None => runtime.read_lock()?,
    };
    let here = runtime.read_lock()?;
    let mut fetched = Vec::new();
    for (name, pin) in &wanted.plugins {
        if here.plugins.get(name).is_some_and(|own| {
            own.source == pin.source && own.digest == pin.digest && runtime.holds(name, own)
        }) {
            continue;
        }
        match here.plugins.get(name) {
            Some(own) if own.identity() != pin.identity() => {
                let message = format!(
                    "{name} is installed from {}, and the lock file has it from {}",
                    own.source, pin.source
                );
                return Err(Failure::usage(
                    message,
                    format!("nothing was changed; to replace it, first run: belay plugin remove {name}"),
                ));
            }
            None if !adopt && !granted_lines(&runtime.policy(), name).is_empty() => {
                let message = format!(
                    "your policy already grants something to `{name}`, which would go to {}",
                    pin.source
                );
                return Err(Failure::usage(
                    message,
                    format!("nothing was changed; add --adopt if that is meant, or run: belay revoke {name}"),
                ));
            }
            _ => {}
        }
        let source = pin.origin()?;
        let candidate = runtime
            .fetch(
                source.clone().at(pin.artifact.as_ref()),
                &Fetching {
                    known: Known::pinned(&pin.keys),
                    wanted: Known::default(),
                    plain_http,
                    attendant: &asking,
                },
            )
            .await?;
        if candidate.pin().digest != pin.digest {
            let message = format!(
                "{source} has changed since it was pinned: its digest is {}, and should be {}",
                candidate.pin().digest,
                pin.digest
            );
            let way = match here.plugins.contains_key(name) {
                true => format!("run: belay plugin update {name}"),
                false => "install it from there".into(),
            };
            return Err(Failure::new(FailureKind::Plugin, message)
                .hint(format!("nothing was changed; to take the new bytes, {way}")));
        }
        if is_signed_by(&pin.keys, &pin.signers) && !is_signed_by(&pin.keys, &candidate.signer.texts()) {
            let message = format!("{source} no longer has the signature that the lock file pins");
            return Err(
                Failure::new(FailureKind::Plugin, message).hint("nothing was changed; ask its publisher")
            );
        }
        let candidate = Candidate { source, index: pin.index.clone(), ..candidate };
        runtime.check_installable(&candidate, name)?;
        runtime.compile(&candidate.plugin, &asking).await?;
        fetched.push((name, candidate));
    }
    for (name, candidate) in &fetched {
        runtime.install(candidate, name, &asking).await?;
        out.line(&inline(&format!(
            "Installed {name} {}, from {}.",
            candidate.pin().version,
            candidate.source
        )));
    }
    out.line("Every plugin in the lock file is here. The policy is as it was.");
    let others: Vec<_> = here.plugins.keys().filter(|name| !wanted.plugins.contains_key(*name)).collect();
    for name in &others {
        out.hint(&format!(
            "{name} is installed too, and is not in it; `belay plugin remove {name}` takes it away"
        ));
    }
    out.value(&json!({"status": "ok", "installed": fetched.iter().map(|(name, _)| name).collect::<Vec<_>>(), "others": others}));
    Ok(Exit::DONE)
}
