//! `belay plugin install` and `show`.

use std::path::Path;

use belay_runtime::{Amendment, Asking, Belay, Candidate, Failure, FailureKind, Fetching, Plugin, Runtime};
use belay_sandbox::{Description, SourceFile};
use belay_supply::{Known, Source, is_signed_by};
use serde_json::json;

use super::grant::granted_lines;
use super::trust::{SignerArgs, hint_to_trust};
use super::{Outcome, consent, project, update};
use crate::Exit;
use crate::show::{self, Printer, inline};
use crate::terminal::is_attended;

#[derive(clap::Args)]
pub struct Args {
    /// A .wasm file, a project's folder, an HTTPS URL, REGISTRY/NAME:TAG, or NAME[@VERSION] in your indexes
    source: String,
    /// What to call it [default: its own name]
    #[arg(long)]
    name: Option<String>,
    #[command(flatten)]
    trust: Trust,
}

#[derive(clap::Args)]
pub struct Trust {
    #[command(flatten)]
    signer: SignerArgs,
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

/// Whether it is for the indexes to say what that is.
fn is_for_indexes(runtime: &Runtime, typed: &str) -> Result<bool, Failure> {
    let name = typed.split('@').next().unwrap_or_default();
    let is_here = Path::new(typed).is_file() || Path::new(typed).join("plugin.toml").exists();
    Ok(!name.contains(['/', '.']) && !is_here && !runtime.indexes()?.is_empty())
}

/// The plugin that the user has `typed`. `name` is what it is to be called.
async fn fetch(
    runtime: &Runtime,
    (typed, name): (&str, Option<&String>),
    trust: &Trust,
    asking: Asking<'_>,
) -> Result<Candidate, Failure> {
    let found = match is_for_indexes(runtime, typed)? {
        true => Some(runtime.look_up(typed, trust.plain_http).await?),
        false => None,
    };
    let source = found.as_ref().map_or_else(|| Source::parse(typed), |found| found.listed.source())?;
    // The signers of the installed version are known, though no policy may list them.
    let lock = runtime.read_lock()?;
    let same = lock
        .plugins
        .iter()
        .find(|(own, pin)| pin.identity() == source.identity() && name.is_none_or(|it| it == *own));
    let fetching = Fetching {
        known: same.map(|(_, pin)| Known::pinned(&pin.keys)).unwrap_or_default(),
        wanted: trust.signer.read()?,
        plain_http: trust.plain_http,
        attendant: &asking,
    };
    match found {
        Some(found) => runtime.fetch_found(&found, &fetching).await,
        None => runtime.fetch(source, &fetching).await,
    }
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
    let is_name = !name.contains(['/', '.']) && !Path::new(name).exists() && !is_for_indexes(runtime, name)?;
    let json = if is_name || runtime.plugin_names()?.iter().any(|known| known == name) {
        let (plugin, pin) = (runtime.plugin(name)?, runtime.read_lock()?.plugins.remove(name));
        let wanted = trust.signer.read()?;
        if !wanted.is_empty() && pin.as_ref().is_none_or(|pin| !is_signed_by(&wanted.texts(), &pin.signers)) {
            let message = format!("{name} was not installed as signed {wanted}");
            return Err(Failure::new(FailureKind::Plugin, message)
                .hint("to check it, install it again with that option"));
        }
        if as_source {
            return show_source(runtime, &plugin, out);
        }
        let signed = match pin {
            Some(pin) => {
                pin.signers.first().map_or("not signed with a key that you trust".into(), |signer| {
                    format!("signed {}", runtime.signer_name(signer))
                })
            }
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
        out.line(&format!("{text}\n\nYou have granted:{granted}"));
        json
    } else {
        let found = fetch(runtime, (name, None), &trust, asker.asking).await?;
        if as_source {
            return show_source(runtime, &found.plugin, out);
        }
        let Candidate { plugin, source, signer, .. } = &found;
        let (text, json) =
            consent::describe(plugin.own_name(), plugin, &source.to_string(), &signer.to_string());
        out.line(&text);
        hint_to_trust(signer, out);
        json
    };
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
    let built = match is_for_indexes(runtime, &args.source)? {
        true => args.source.clone().into(),
        false => project::built(runtime, Path::new(&args.source), yes, out)?,
    };
    let typed = (&*built.to_string_lossy(), args.name.as_ref());
    let candidate = fetch(runtime, typed, &args.trust, asking).await?;
    let lock = runtime.read_lock()?;
    let listed_as = args.source.split('@').next().filter(|_| candidate.index.is_some());
    let name = args.name.as_deref().or(listed_as).unwrap_or(candidate.plugin.own_name());
    runtime.check_installable(&candidate, name)?;

    let (source, earlier) = (candidate.source.to_string(), lock.plugins.get(name));
    if let Some(pin) = earlier.filter(|pin| pin.identity() == candidate.source.identity()) {
        // To install from the same file or URL again says nothing of a version.
        let typed = Some(args.source.as_str()).filter(|_| source != pin.source);
        update::check_not_older(name, pin, &candidate, typed)?;
        out.value(&update::switch(belay, name, pin, &candidate, asker).await?);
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
    hint_to_trust(&candidate.signer, out);
    let Description { tools, manifest, .. } = &candidate.plugin.description;
    if tools.iter().any(|tool| tool.is_command()) && manifest.description.is_empty() {
        out.hint(
            "a model cannot tell what it is for; `belay plugin pack` gives it a description and examples",
        );
    }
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
pub(super) fn agree(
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
pub(super) fn grant(
    belay: &Belay,
    name: &str,
    amendment: &Amendment,
    out: Printer,
) -> Result<Vec<String>, Failure> {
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
