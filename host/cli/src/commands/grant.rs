//! `belay grant` and `belay revoke`: edit the policy, and keep its comments.

use belay_runtime::{Amendment, PolicyFile, Runtime};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::args::Folders;
use crate::show::{self, Printer, inline};

#[derive(clap::Args)]
pub struct Args {
    plugin: String,
    #[command(flatten)]
    folders: Folders,
    /// A pattern of entries that it may see, though they are hidden from other plugins
    #[arg(long, value_name = "PATTERN")]
    unhide: Vec<String>,
    /// A pattern of entries that it may write, though they are protected from other plugins
    #[arg(long, value_name = "PATTERN")]
    unprotect: Vec<String>,
}

impl Args {
    fn amendment(&self) -> Amendment {
        let lifted = |key, patterns: &[String]| {
            patterns.iter().map(|pattern| (key, format!("!{pattern}"))).collect::<Vec<_>>()
        };
        Amendment {
            folders: self.folders.0.clone(),
            items: [lifted("hide", &self.unhide), lifted("protect", &self.unprotect)].concat(),
        }
    }
}

pub fn grant(runtime: &Runtime, args: Args, out: Printer) -> Outcome {
    let amendment = args.amendment();
    runtime.check_grantable(&args.plugin, &amendment.folders)?;
    if amendment.folders.is_empty() && amendment.items.is_empty() {
        return Ok(show_grant(&runtime.policy, &args.plugin, out));
    }
    Ok(show_grant(&runtime.policy.grant(&args.plugin, &amendment)?, &args.plugin, out))
}

pub fn revoke(runtime: &Runtime, args: Args, out: Printer) -> Outcome {
    Ok(show_grant(&runtime.policy.revoke(&args.plugin, &args.amendment())?, &args.plugin, out))
}

fn show_grant(file: &PolicyFile, plugin: &str, out: Printer) -> Exit {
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
    out.line(&format!(
        "{} gives {}{}",
        show::path(&file.path),
        inline(plugin),
        if lines.is_empty() { " nothing." } else { ":" }
    ));
    lines.iter().for_each(|line| out.line(&format!("  {}", inline(line))));
    out.value(&json!({"status": "ok", "plugin": plugin, "read": granted.read, "write": granted.write}));
    Exit::DONE
}
