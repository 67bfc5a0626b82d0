//! `belay plugin update`.

use std::path::Path;
use std::sync::Arc;

use belay_policy::quote;
use belay_runtime::{
    Belay, Candidate, Failure, FailureKind, Fetching, Nobody, Options, Plugin, Remedy, Runtime, try_example,
};
use belay_sandbox::Example;
use belay_supply::{Known, Pin, Review, Source, differences, is_older, version_of};
use serde_json::{Value, json};

use super::Outcome;
use super::install::{Asker, agree, grant};
use crate::Exit;
use crate::interrupt::Interrupt;
use crate::show::{self, Printer, inline};

#[derive(clap::Args)]
pub struct Args {
    /// An installed plugin [default: every one that you installed]
    name: Option<String>,
    /// Another tag or version of it, which may be older [default: where it was installed from]
    source: Option<String>,
    /// Allow HTTP without TLS
    #[arg(long)]
    plain_http: bool,
}

async fn next_version(
    runtime: &Runtime,
    (name, pin): (&str, &Pin),
    args: &Args,
    asker: Asker<'_>,
) -> Result<Candidate, Failure> {
    let known = Known::pinned(&pin.keys);
    let plain_http = args.plain_http;
    let fetching = Fetching { known, wanted: Known::default(), plain_http, attendant: &asker.asking };
    if let Some(found) = runtime.look_up_again(pin, args.source.as_deref(), plain_http).await? {
        return runtime.fetch_found(&found, &fetching).await;
    }
    let source = match &args.source {
        Some(tag) if pin.artifact.is_some() && !tag.contains('/') => {
            Source::parse(&format!("{}:{tag}", pin.identity()))?
        }
        Some(typed) if *typed != pin.source => Source::parse(typed)?,
        _ => pin.origin()?,
    };
    if source.identity() != pin.identity() {
        let message = format!("{name} comes from {}, and {source} is another source", pin.identity());
        return Err(Failure::usage(
            message,
            format!("install it with --name {name}; it then starts with no grants"),
        ));
    }
    if let Source::File(path) = &source {
        check_file(runtime, name, path)?;
    }
    runtime.fetch(source, &fetching).await
}

async fn update_one(
    belay: &Belay,
    (name, pin): (&str, &Pin),
    args: &Args,
    asker: Asker<'_>,
) -> Result<Value, Failure> {
    let runtime = &*belay.runtime()?;
    let candidate = next_version(runtime, (name, pin), args, asker).await?;
    runtime.check_installable(&candidate, name)?;
    check_not_older(name, pin, &candidate, args.source.as_deref())?;
    if args.source.is_none()
        && candidate.pin().digest == pin.digest
        && let Some((newer, way)) = newer_elsewhere(runtime, name, &candidate, args.plain_http).await
    {
        runtime.install(&candidate, name, &asker.asking).await?;
        asker.out.line(&inline(&format!("{name} is {}, and there is a newer one, {newer}.", pin.version)));
        asker.out.hint(&way);
        return Ok(
            json!({"status": "ok", "name": name, "version": pin.version, "updated": false, "newer": newer}),
        );
    }
    switch(belay, name, pin, &candidate, asker).await
}

/// A higher tag, or a higher version that its index lists at another URL, and the way to take that.
async fn newer_elsewhere(
    runtime: &Runtime,
    name: &str,
    now: &Candidate,
    plain_http: bool,
) -> Option<(String, String)> {
    let version = now.pin().version;
    match (&now.source, &now.index) {
        (Source::Registry(reference), None) => {
            let tag = runtime.newer_tag(reference, &version, plain_http).await?;
            let way = format!("to take that, run: belay plugin update {name} {}", quote(&tag, ""));
            Some((tag, way))
        }
        (Source::Url(_), Some(_)) => {
            let listed = runtime.look_up(now.plugin.own_name(), plain_http).await.ok()?.listed;
            let way = format!(
                "it has another URL, and so starts with no grants; to take it, run: belay plugin install {} --name {name}",
                listed.name
            );
            is_older(&version, &listed.version).then_some((listed.version, way))
        }
        _ => None,
    }
}

/// Whoever controls a source could otherwise bring back a version with a known fault, signature and all. `typed` is
/// what the user has asked for. A tag counts only if it is that very version, since any tag can be moved.
pub(super) fn check_not_older(
    name: &str,
    pin: &Pin,
    candidate: &Candidate,
    typed: Option<&str>,
) -> Result<(), Failure> {
    let Pin { version, source, artifact, .. } = candidate.pin();
    let is_named = typed.is_some_and(|typed| {
        let last = typed.rsplit([':', '@']).next().unwrap_or_default();
        let is_exact =
            if artifact.is_some() { typed.contains("@sha256:") } else { typed.contains(['/', '.']) };
        is_exact || version_of(last) == version_of(&version)
    });
    if is_named || !is_older(&version, &pin.version) {
        return Ok(());
    }
    let message = format!("{source} has {name} {version}, which is older than the installed {}", pin.version);
    let named = quote(&candidate.source.clone().at(artifact.as_ref()).to_string(), "");
    Err(Failure::new(FailureKind::Plugin, message).hint(format!(
        "nothing was changed; if you mean to go back, run: belay plugin update {name} {named}"
    )))
}

pub async fn update(belay: &Belay, mut args: Args, asker: Asker<'_>) -> Outcome {
    // As `install` takes it.
    if let (Some(name), Some(source)) = (&args.name, &mut args.source) {
        *source = source.strip_prefix(&format!("{name}@")).unwrap_or(source).into();
    }
    let out = asker.out;
    let runtime = &*belay.runtime()?;
    let mut pins = runtime.read_lock()?.plugins;
    match &args.name {
        Some(name) if !pins.contains_key(name) => return Err(runtime.not_installed(name)),
        Some(name) => pins.retain(|own, _| own == name),
        None => {}
    }
    let (mut results, mut exit) = (Vec::new(), Exit::DONE);
    for (name, pin) in &pins {
        match update_one(belay, (name, pin), &args, asker).await {
            Ok(result) => results.push(result),
            Err(failure) if args.name.is_some() => return Err(failure),
            Err(failure) => {
                out.failure(&failure);
                exit = Exit::of(&failure);
                results.push(json!({"status": "error", "name": name, "error": failure}));
            }
        }
    }
    if pins.is_empty() {
        out.line("No plugin is installed that could be updated.");
    }
    out.value(&if args.name.is_some() { results.remove(0) } else { json!(results) });
    Ok(exit)
}

/// Refuses a source that is gone, or whose grants would pass to another plugin through a link.
fn check_file(runtime: &Runtime, name: &str, path: &Path) -> Result<(), Failure> {
    let is_from = |pin: &Pin, real: &Path| {
        let other = Path::new(&pin.source);
        real != path && other != path && other.canonicalize().is_ok_and(|other| other == real)
    };
    let fault = match path.canonicalize() {
        Err(_) if !path.exists() => "is gone".into(),
        Ok(real)
            if let Some((other, _)) =
                runtime.read_lock()?.plugins.iter().find(|(_, pin)| is_from(pin, &real)) =>
        {
            format!("is now a link to the file that {other} comes from")
        }
        _ => return Ok(()),
    };
    Err(Failure::usage(
        format!("{name} came from {}, which {fault}", path.display()),
        format!(
            "put it back, or install it from elsewhere with --name {name}; it then starts with no grants"
        ),
    ))
}

/// How the example fails, if it does. One that needs the network is left out.
pub(super) async fn fault_of(
    runtime: &Runtime,
    plugin: &Arc<Plugin>,
    example: &Example,
    out: Printer,
) -> Result<Option<String>, Failure> {
    let cancel = Interrupt::watch().next();
    let (receipt, faults) =
        try_example(runtime, plugin, example, &Nobody, Options::default(), &cancel).await?;
    match receipt.error.filter(|_| !faults.is_empty()) {
        Some(failure) if failure.kind == FailureKind::Cancelled => Err(failure),
        Some(Failure { remedy: Some(Remedy::Grant(wanted)), .. }) if wanted.option == "net" => {
            out.note(&format!(
                "  An example of {} needs the network, and was not tried.",
                inline(&example.tool)
            ));
            Ok(None)
        }
        _ => Ok(faults.into_iter().next()),
    }
}

/// Shows what differs from the installed version, tries the examples, and only then switches.
pub(super) async fn switch(
    belay: &Belay,
    name: &str,
    pin: &Pin,
    candidate: &Candidate,
    Asker { asking, yes, out }: Asker<'_>,
) -> Result<Value, Failure> {
    let runtime = &*belay.runtime()?;
    let (new, version) = (&candidate.plugin.description, candidate.pin().version);
    if candidate.pin().digest == pin.digest {
        runtime.install(candidate, name, &asking).await?;
        out.line(&inline(&format!("{name} {version} is up to date.")));
        return Ok(json!({"status": "ok", "name": name, "version": version, "updated": false}));
    }
    // What cannot be read any more is compared as if it had been nothing.
    let old = runtime.pinned(name, pin).map(|plugin| plugin.description.clone()).unwrap_or_default();
    let lines = differences(&old, new);
    out.note(&inline(&format!(
        "{name} {} → {version}, from {}; {}.",
        pin.version, candidate.source, candidate.signer
    )));
    lines.iter().for_each(|line| out.note(&format!("  {}", show::block(line))));
    if lines.is_empty() {
        out.note("  Only its code differs: its tools, descriptions and requests are the same.");
    }
    Review::of(new).warnings.iter().for_each(|warning| out.warning(warning));

    let own = &new.manifest.examples;
    for example in own.iter().chain(old.manifest.examples.iter().filter(|example| !own.contains(example))) {
        let tool = &example.tool;
        match fault_of(runtime, &candidate.plugin, example, out).await? {
            Some(fault) if own.contains(example) => {
                let message = format!("{name} {version} fails its own example of {tool}: {fault}");
                return Err(Failure::new(FailureKind::Tool, message)
                    .hint(format!("{} stays installed; tell the plugin's author", pin.version)));
            }
            Some(fault) => {
                out.warning(&format!("an example of {tool} from {} no longer holds: {fault}", pin.version))
            }
            None => {}
        }
    }
    let amendment = agree("Update", candidate, &old.manifest.requests, yes, out)?;
    runtime.install(candidate, name, &asking).await?;
    out.line(&inline(&format!(
        "Updated {name} to {version}. `belay plugin rollback {name}` takes that back."
    )));
    let before = runtime.policy().holdings(name);
    let granted = grant(belay, name, &amendment, out)?;
    belay.runtime()?.note_gained(name, &before)?;
    Ok(
        json!({"status": "ok", "name": name, "version": version, "updated": true, "differences": lines, "granted": granted}),
    )
}
