//! What a person is shown of a plugin, and asked, before any of it runs.

use belay_policy::Mode;
use belay_runtime::{Amendment, Folder, Plugin};
use belay_sandbox::Requests;
use belay_supply::Review;
use serde_json::{Value, json};

use super::tools::{show_tool, tool_json};
use crate::show::{BOLD, Printer, YELLOW, block, inline, paint};
use crate::terminal::{forget_typing, read_line};

/// The plugin in words, and as JSON.
pub fn describe(name: &str, plugin: &Plugin, source: &str, signed: &str) -> (String, Value) {
    let (about, review) = (&plugin.description.manifest, Review::of(&plugin.description));
    let mut lines = vec![paint(BOLD, inline(&format!("{name} {}", about.version)).trim_end())];
    lines.extend((!about.description.is_empty()).then(|| inline(&about.description)));
    lines.push(inline(&format!("From {source}; {signed}.")));
    // In full, since a description is what the model will be told.
    let tools = plugin.description.tools.iter().map(|tool| show_tool(name, tool, true));
    let sections = [
        ("Its tools, in its own words", tools.collect()),
        ("It asks", review.asks.iter().map(|ask| inline(ask)).collect()),
        (
            "By its imports, it could try to",
            review.could_try.iter().map(ToString::to_string).collect::<Vec<_>>(),
        ),
    ];
    let privileges = plugin.privilege_lines();
    let as_bundled = (!privileges.is_empty()).then(|| ("As a part of Belay", privileges.clone()));
    let skipped = &plugin.description.skipped;
    let reasons = skipped.iter().map(|skipped| inline(&format!("{}: {}", skipped.name, skipped.reason)));
    let not_tools = (!skipped.is_empty()).then(|| ("These cannot be tools", reasons.collect()));
    for (heading, items) in sections.into_iter().chain(as_bundled).chain(not_tools) {
        lines.push(format!("\n{heading}:{}", if items.is_empty() { " nothing" } else { "" }));
        lines.extend(items.iter().flat_map(|item| item.lines()).map(|line| format!("  {line}")));
    }
    lines.extend(
        review
            .warnings
            .iter()
            .map(|warning| format!("\n{} {}", paint(YELLOW.bold(), "warning:"), block(warning))),
    );
    let json = json!({
        "name": name, "version": about.version, "description": about.description, "source": source, "signature": signed,
        "tools": plugin.description.tools.iter().map(|tool| tool_json(plugin, tool)).collect::<Vec<_>>(),
        "requests": about.requests, "imports": plugin.description.imports, "could_try": review.could_try, "warnings": review.warnings,
        "privileges": privileges, "skipped": skipped,
    });
    (lines.join("\n"), json)
}

/// One of `letters`, or `None` on Ctrl-C.
fn choose(prompt: &str, letters: &str) -> Option<char> {
    forget_typing();
    loop {
        if let Some(letter) =
            read_line(prompt)?.to_lowercase().chars().next().filter(|letter| letters.contains(*letter))
        {
            return Some(letter);
        }
    }
}

/// What to grant of the requests that are in `new` and not in `old`. `None` if it is not to be installed.
pub fn ask(verb: &str, new: &Requests, old: &Requests, out: Printer) -> Option<Amendment> {
    let fresh = |new: &'_ [String], old: &[String]| {
        new.iter().filter(|item| !old.contains(item)).cloned().collect::<Vec<_>>()
    };
    let (net, secrets, run) =
        (fresh(&new.net, &old.net), fresh(&new.secrets, &old.secrets), fresh(&new.run, &old.run));
    let call = fresh(&new.call, &old.call);
    let folders = [(Mode::Read, &new.read, &old.read), (Mode::Write, &new.write, &old.write)];
    let folders: Vec<_> = folders
        .iter()
        .filter_map(|(mode, new, old)| Some((*mode, new.as_ref().filter(|_| old.is_none())?)))
        .collect();
    let mut amendment = Amendment::default();
    if net.is_empty() && secrets.is_empty() && run.is_empty() && call.is_empty() && folders.is_empty() {
        return (choose(&format!("{verb}? [y]es, [n]o: "), "yn")? == 'y').then_some(amendment);
    }
    let all = match choose(
        &format!("{verb}, and grant [a]ll that it asks, [p]art or [n]one? Or [c]ancel: "),
        "apnc",
    )? {
        'c' => return None,
        'n' => return Some(amendment),
        letter => letter == 'a',
    };
    let agrees =
        |what: String| Some(all || choose(&inline(&format!("Let it {what}? [y]es, [n]o: ")), "yn")? == 'y');
    for rule in net.iter().filter_map(|rule| rule.parse().ok()) {
        amendment.extras.net.extend(agrees(format!("reach {rule}"))?.then_some(rule));
    }
    for rule in run.iter().filter_map(|rule| rule.parse().ok()) {
        amendment.extras.run.extend(agrees(format!("run {rule}"))?.then_some(rule));
    }
    for rule in call.iter().filter_map(|rule| rule.parse().ok()) {
        if agrees(format!("call {rule}"))? {
            amendment.extras.call.push(rule);
        }
    }
    for rule in secrets.iter().filter_map(|rule| rule.parse::<belay_policy::SecretRule>().ok()) {
        // A plugin chooses both the name and the host, so this is never part of "all".
        let prompt =
            format!("Send your secret `{}` to {} with its requests? [y]es, [n]o: ", rule.name, rule.host);
        amendment.extras.secrets.extend((choose(&prompt, "yn")? == 'y').then_some(rule));
    }
    for (mode, what) in folders {
        let prompt = inline(&format!(
            "A folder for it to {} ({what}), or Enter for none: ",
            if mode == Mode::Read { "read" } else { "write" }
        ));
        loop {
            let typed = read_line(&prompt)?;
            let folder = Folder::parse(typed.as_ref(), mode);
            match folder.mount() {
                _ if typed.is_empty() => {}
                Ok(_) => amendment.folders.push(folder),
                Err(failure) => {
                    out.failure(&failure);
                    continue;
                }
            }
            break;
        }
    }
    Some(amendment)
}
