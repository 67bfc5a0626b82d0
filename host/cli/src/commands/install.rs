//! `belay plugin install`, `update` and `show`.

use std::path::{Path, PathBuf};

use belay_runtime::{
    Amendment, Asking, Belay, Candidate, Failure, FailureKind, Fetching, Nobody, Options, Plugin, Remedy,
    Runtime, try_example,
};
use belay_sandbox::SourceFile;
use belay_supply::{Key, Pin, Review, Source, differences};
use serde_json::{Value, json};

use super::grant::granted_lines;
use super::{Outcome, consent};
use crate::Exit;
use crate::interrupt::Interrupt;
use crate::show::{self, Printer, inline};
use crate::terminal::is_attended;

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm file, a project's folder, an HTTPS URL or REGISTRY/NAME:TAG
    source: String,
    /// What to call it [default: its own name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    trust: Trust,
}

#[derive(clap::Args)]
pub struct UpdateArgs {
    /// An installed plugin [default: every one that you installed]
    name: Option<String>,
    /// Another tag of it [default: where it was installed from]
    source: Option<String>,
    /// Allow HTTP without TLS
    #[arg(long)]
    plain_http: bool,
}

#[derive(clap::Args)]
pub struct Trust {
    /// A cosign public key that must have signed it, and then must sign its updates
    #[arg(long, value_name = "FILE")]
    key: Option<PathBuf>,
    /// Allow HTTP without TLS
    #[arg(long)]
    plain_http: bool,
}

/// How one command fetches and asks.
#[derive(Clone, Copy)]
pub struct Asker<'a> {
    pub asking: Asking<'a>,
    pub yes: bool,
    pub out: Printer,
}

async fn fetch(
    runtime: &Runtime,
    source: Source,
    (key, known): (Option<Key>, Vec<Key>),
    plain_http: bool,
    asking: Asking<'_>,
) -> Result<Candidate, Failure> {
    runtime.fetch(source, &Fetching { key, known, plain_http, attendant: &asking }).await
}

fn own_name(plugin: &Plugin) -> &String {
    Some(&plugin.description.manifest.name).filter(|name| !name.is_empty()).unwrap_or(&plugin.name)
}

/// Each of its files in full, with nothing that a terminal would hide.
fn show_source(runtime: &Runtime, plugin: &Plugin, out: Printer) -> Outcome {
    let source = runtime.source_of(plugin)?;
    for (name, file) in &source.files {
        out.line(&show::paint(show::BOLD, &inline(name)));
        out.line(&match file {
            SourceFile::Text(text) => show::code(text),
            SourceFile::Bytes { .. } => "  (not text)".into(),
        });
    }
    out.value(&source);
    Ok(Exit::DONE)
}

pub async fn show(runtime: &Runtime, name: &str, trust: Trust, as_source: bool, asker: Asker<'_>) -> Outcome {
    let out = asker.out;
    let key = trust.key.as_deref().map(Key::read).transpose()?;
    let is_name = !name.contains(['/', '.']) && !Path::new(name).exists();
    let (text, json) = if is_name || runtime.plugin_names()?.iter().any(|known| known == name) {
        let (plugin, pin) = (runtime.plugin(name)?, runtime.read_lock()?.plugins.remove(name));
        if let Some(key) = key.filter(|key| pin.as_ref().is_none_or(|pin| !pin.signers.contains(&key.text))) {
            let message = format!("{name} was not installed as signed with the key {}", key.name);
            return Err(
                Failure::new(FailureKind::Plugin, message).hint("to check it, install it again with --key")
            );
        }
        if as_source {
            return show_source(runtime, &plugin, out);
        }
        let signed = match pin {
            Some(pin) => pin.signers.first().map_or("not signed with a key that you trust".into(), |key| {
                format!("signed with the key {}", runtime.key_name(key))
            }),
            None => "part of Belay".into(),
        };
        let ((text, mut json), granted) = (
            consent::describe(name, &plugin, &plugin.source(), &signed),
            granted_lines(&runtime.policy(), name),
        );
        json["granted"] = json!(granted);
        let granted = if granted.is_empty() {
            " nothing".into()
        } else {
            granted.iter().map(|line| format!("\n  {}", inline(line))).collect::<String>()
        };
        (format!("{text}\n\nYou have granted:{granted}"), json)
    } else {
        let found =
            fetch(runtime, Source::parse(name)?, (key, Vec::new()), trust.plain_http, asker.asking).await?;
        if as_source {
            return show_source(runtime, &found.plugin, out);
        }
        consent::describe(
            own_name(&found.plugin),
            &found.plugin,
            &found.source.to_string(),
            &found.signer.to_string(),
        )
    };
    out.line(&text);
    out.value(&json);
    Ok(Exit::DONE)
}

/// It is there already, so this only spares its first script the wait.
async fn install_interpreter(runtime: &Runtime, plugin: &Plugin, asker: Asker<'_>) -> Outcome {
    let name = &plugin.name;
    runtime.compile(plugin, &asker.asking).await?;
    asker.out.line(&format!("{name} comes with Belay, and is ready."));
    let (_, mut json) = consent::describe(name, plugin, &plugin.source(), "part of Belay");
    json["status"] = json!("ok");
    json["granted"] = json!(granted_lines(&runtime.policy(), name));
    asker.out.value(&json);
    Ok(Exit::DONE)
}

pub async fn install(belay: &Belay, args: Args, asker: Asker<'_>) -> Outcome {
    let Asker { asking, yes, out } = asker;
    let runtime = &*belay.runtime()?;
    if let Some(plugin) = runtime.plugin(&args.source).ok().filter(|plugin| plugin.runs_snippets()) {
        return install_interpreter(runtime, &plugin, asker).await;
    }
    let source = match Source::parse(&args.source)? {
        Source::File(path) => Source::File(super::plugin::built(&path, out)?),
        other => other,
    };
    let lock = runtime.read_lock()?;
    // The keys of the installed version are known, though no policy may list them.
    let same = lock.plugins.iter().find(|(name, pin)| {
        pin.identity() == source.identity() && args.name.as_ref().is_none_or(|own| own == *name)
    });
    let keys = (
        args.trust.key.as_deref().map(Key::read).transpose()?,
        same.map(|(_, pin)| pin.keys()).unwrap_or_default(),
    );
    let candidate = fetch(runtime, source, keys, args.trust.plain_http, asking).await?;
    let name = args.name.as_ref().unwrap_or(own_name(&candidate.plugin));
    runtime.check_installable(&candidate, name)?;

    let (source, earlier) = (candidate.source.to_string(), lock.plugins.get(name));
    if let Some(pin) = earlier.filter(|pin| pin.identity() == candidate.source.identity()) {
        out.value(&switch(belay, name, pin, &candidate, asker).await?);
        return Ok(Exit::DONE);
    }
    let is_strangers = matches!(candidate.source, Source::Url(_) | Source::Registry(_));
    if is_strangers
        && args.name.is_none()
        && (earlier.is_some() || !granted_lines(&runtime.policy(), name).is_empty())
    {
        let message =
            format!("{source} calls itself {name}, a name that another plugin or your policy already has");
        return Err(Failure::usage(
            message,
            format!("say which name it gets, with --name; `--name {name}` if you mean that one"),
        ));
    }
    let (text, mut json) = consent::describe(name, &candidate.plugin, &source, &candidate.signer.to_string());
    out.note(&format!("{text}\n"));
    if candidate.plugin.description.interpreter.is_some() {
        let typed = belay_policy::quote(&args.source, "");
        out.hint(&format!("it is Python source; to read that, run: belay plugin show --source {typed}"));
    }
    if let Some(earlier) = earlier {
        out.warning(&format!("it replaces the {name} from {}, whose grants are taken away", earlier.source));
    }
    let amendment = agree("Install", &candidate, &Default::default(), yes, out)?;
    runtime.install(&candidate, name, &asking).await?;
    out.line(&inline(&format!("Installed {name}.")));
    (json["status"], json["granted"]) = (json!("ok"), json!(grant(belay, name, &amendment, out)?));
    out.value(&json);
    Ok(Exit::DONE)
}

/// With `--yes`, or nobody to ask, it goes ahead and gains nothing.
fn agree(
    verb: &str,
    candidate: &Candidate,
    old: &belay_sandbox::Requests,
    yes: bool,
    out: Printer,
) -> Result<Amendment, Failure> {
    if yes || !is_attended() {
        return Ok(Amendment::default());
    }
    consent::ask(verb, &candidate.plugin.description.manifest.requests, old, out)
        .ok_or_else(|| Failure::new(FailureKind::Declined, "nothing was changed"))
}

/// Says, and gives, all that the plugin now has.
fn grant(belay: &Belay, name: &str, amendment: &Amendment, out: Printer) -> Result<Vec<String>, Failure> {
    let granted = granted_lines(&belay.grant(Some(name), amendment)?.1, name);
    if granted.is_empty() {
        let wants_hosts = !belay.lease()?.plugin(name)?.description.manifest.requests.net.is_empty();
        let hosts = if wants_hosts { " --net HOST" } else { "" };
        out.hint(&format!(
            "it is granted nothing; to change that, run: belay grant {name} --read FOLDER{hosts}"
        ));
    } else {
        out.note(&inline(&format!("Your policy gives it: {}", granted.join("; "))));
    }
    Ok(granted)
}

pub async fn update(belay: &Belay, args: UpdateArgs, asker: Asker<'_>) -> Outcome {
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
        let one = async {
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
            let candidate = fetch(runtime, source, (None, pin.keys()), args.plain_http, asker.asking).await?;
            runtime.check_installable(&candidate, name)?;
            switch(belay, name, pin, &candidate, asker).await
        };
        match one.await {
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

/// Shows what differs from the installed version, tries the examples, and only then switches.
async fn switch(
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

    let (own, terminal, cancel) = (&new.manifest.examples, Nobody, Interrupt::watch().next());
    for example in own.iter().chain(old.manifest.examples.iter().filter(|example| !own.contains(example))) {
        let (receipt, faults) =
            try_example(runtime, &candidate.plugin, example, &terminal, Options::default(), &cancel).await?;
        let (tool, Some(fault)) = (&example.tool, faults.first()) else { continue };
        match receipt.error {
            Some(failure) if failure.kind == FailureKind::Cancelled => return Err(failure),
            Some(failure) if matches!(&failure.remedy, Some(Remedy::Grant(wanted)) if wanted.option == "net") =>
            {
                out.note(&format!("  An example of {} needs the network, and was not tried.", inline(tool)));
            }
            _ if own.contains(example) => {
                let message = format!("{name} {version} fails its own example of {tool}: {fault}");
                return Err(Failure::new(FailureKind::Tool, message)
                    .hint(format!("{} stays installed; tell the plugin's author", pin.version)));
            }
            _ => out.warning(&format!("an example of {tool} from {} no longer holds: {fault}", pin.version)),
        }
    }
    let amendment = agree("Update", candidate, &old.manifest.requests, yes, out)?;
    runtime.install(candidate, name, &asking).await?;
    out.line(&inline(&format!(
        "Updated {name} to {version}. `belay plugin rollback {name}` takes that back."
    )));
    let granted = grant(belay, name, &amendment, out)?;
    Ok(
        json!({"status": "ok", "name": name, "version": version, "updated": true, "differences": lines, "granted": granted}),
    )
}
