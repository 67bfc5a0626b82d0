//! `belay grant` and `belay revoke`: edit the policy, and keep its comments.

use belay_policy::{Extras, NetRule, Recipients, RunRule};
use belay_runtime::{Amendment, Nobody, Options, PolicyFile, Runtime, Session};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::args::{ExtraArgs, Folders};
use crate::show::{self, Printer, inline};

#[derive(clap::Args)]
pub struct Args {
    /// With no option, shows what it has
    plugin: String,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    extras: ExtraArgs,
}

#[derive(clap::Args)]
pub struct RevokeArgs {
    /// With no option, it loses everything
    plugin: String,
    #[command(flatten)]
    files: Files,
    /// A rule for a host, as it was granted
    #[arg(long, value_name = "RULE")]
    net: Vec<NetRule>,
    /// A secret, by its name
    #[arg(long, value_name = "NAME")]
    secret: Vec<String>,
    /// A plain setting
    #[arg(long, value_name = "KEY")]
    config: Vec<String>,
    /// An environment variable
    #[arg(long, value_name = "NAME")]
    env: Vec<String>,
    /// A command, as it was granted
    #[arg(long, value_name = "COMMAND")]
    run: Vec<RunRule>,
    /// The network, for its programs
    #[arg(long)]
    run_net: bool,
    /// A mail account
    #[arg(long, value_name = "ACCOUNT")]
    mail: Vec<String>,
    /// A recipient of mail, as granted
    #[arg(long, value_name = "ADDRESS")]
    mail_to: Vec<Recipients>,
    /// A chat's webhook
    #[arg(long, value_name = "NAME")]
    webhook: Vec<String>,
    /// The browser
    #[arg(long)]
    browser: bool,
}

#[derive(clap::Args)]
struct Files {
    #[command(flatten)]
    folders: Folders,
    /// A pattern of entries that it may see, though they are hidden from other plugins
    #[arg(long, value_name = "PATTERN")]
    unhide: Vec<String>,
    /// A pattern of entries that it may write, though they are protected from other plugins
    #[arg(long, value_name = "PATTERN")]
    unprotect: Vec<String>,
}

impl Files {
    fn amendment(self, extras: Extras) -> Amendment {
        let lifted = |key, patterns: &[String]| {
            patterns.iter().map(|pattern| (key, format!("!{pattern}"))).collect::<Vec<_>>()
        };
        let items = [lifted("hide", &self.unhide), lifted("protect", &self.unprotect)].concat();
        Amendment { folders: self.folders.0, extras, items }
    }
}

pub fn grant(runtime: &Runtime, args: Args, out: Printer) -> Outcome {
    let amendment = args.files.amendment(args.extras.into());
    runtime.check_grantable(&args.plugin, &amendment)?;
    if amendment.is_empty() {
        return Ok(show_grant(&runtime.policy, &args.plugin, out));
    }
    let exit = show_grant(&runtime.policy.grant(&args.plugin, &amendment)?, &args.plugin, out);
    for rule in
        amendment.extras.secrets.iter().filter(|rule| !runtime.secrets.sources.contains_key(&rule.name))
    {
        out.hint(&format!("that secret is not set yet; run: belay secret set {}", rule.name));
    }
    let net = [&runtime.policy.policy.plugin(&args.plugin).extras.net[..], &amendment.extras.net].concat();
    for rule in amendment
        .extras
        .secrets
        .iter()
        .filter(|rule| !net.iter().any(|granted| granted.covers_site_of(&rule.host)))
    {
        out.hint(&format!(
            "the secret goes only to {0}, which it may not reach; to allow it, add: --net {0}",
            rule.host
        ));
    }
    Ok(exit)
}

pub fn revoke(runtime: &Runtime, args: RevokeArgs, out: Printer) -> Outcome {
    let mut amendment = args.files.amendment(Extras {
        net: args.net,
        env: args.env,
        run: args.run,
        run_net: args.run_net,
        mail: args.mail,
        mail_to: args.mail_to,
        webhooks: args.webhook,
        browser: args.browser,
        ..Extras::default()
    });
    for (key, names) in [("secrets", args.secret), ("config", args.config)] {
        // What was given to `grant` will do too.
        amendment
            .items
            .extend(names.iter().map(|name| (key, name.split(['@', '=']).next().unwrap_or(name).into())));
    }
    let searched = |runtime: &Runtime| Session::new(runtime, &Nobody, Options::default())?.searches();
    let (before, file) = (searched(runtime), runtime.policy.revoke(&args.plugin, &amendment)?);
    let exit = show_grant(&file, &args.plugin, out);
    // A policy whose folders cannot be found gives no answers anyway.
    if let (Ok(before), Ok(after)) = (before, searched(&Runtime::open(runtime.home.clone(), Ok(file))?)) {
        runtime.unindex(|path| !before(path) || after(path))?;
    }
    Ok(exit)
}

/// What the policy gives the plugin, a line for each thing.
pub fn granted_lines(file: &PolicyFile, plugin: &str) -> Vec<String> {
    let (granted, defaults) = (file.policy.plugin(plugin), &file.policy.defaults);
    let mut lines = Vec::new();
    for (mode, names) in [("write", &granted.write), ("read", &granted.read)] {
        lines.extend(
            names.iter().map(|name| {
                format!("{mode} {} as /{}", file.policy.dirs[name], name.trim_start_matches('/'))
            }),
        );
    }
    for (key, own) in [
        ("hide", &granted.hide[defaults.hide.len()..]),
        ("protect", &granted.protect[defaults.protect.len()..]),
    ] {
        lines.extend(own.iter().map(|pattern| {
            pattern.strip_prefix('!').map_or(format!("{key} {pattern}"), |lifted| format!("un{key} {lifted}"))
        }));
    }
    lines.extend(granted.extras.lines());
    lines
}

fn show_grant(file: &PolicyFile, plugin: &str, out: Printer) -> Exit {
    let (granted, lines) = (file.policy.plugin(plugin), granted_lines(file, plugin));
    out.line(&format!(
        "{} gives {}{}",
        show::path(&file.path),
        inline(plugin),
        if lines.is_empty() { " nothing." } else { ":" }
    ));
    lines.iter().for_each(|line| out.line(&format!("  {}", inline(line))));
    let Extras { net, secrets, config, env, run, run_net, mail, mail_to, webhooks, browser } =
        &granted.extras;
    let net: Vec<_> = net.iter().map(ToString::to_string).collect();
    let secrets: Vec<_> = secrets.iter().map(|rule| &rule.name).collect();
    out.value(&json!({
        "status": "ok", "plugin": plugin, "read": granted.read, "write": granted.write,
        "net": net, "secrets": secrets, "config": config, "env": env,
        "run": run.iter().map(ToString::to_string).collect::<Vec<_>>(), "run_net": run_net,
        "mail": mail, "mail_to": mail_to.iter().map(ToString::to_string).collect::<Vec<_>>(),
        "webhooks": webhooks, "browser": browser,
    }));
    Exit::DONE
}
