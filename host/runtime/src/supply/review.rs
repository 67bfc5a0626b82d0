//! A plugin in plain words, from its bytes alone, and what differs between two versions.

use belay_sandbox::{Description, Requests};
use serde::Serialize;

#[derive(Serialize)]
pub struct Review {
    /// What its manifest asks for.
    pub asks: Vec<String>,
    /// What its imports would let it attempt, whatever it says.
    pub could_try: Vec<&'static str>,
    pub warnings: Vec<&'static str>,
}

const ABILITIES: [(&str, &str); 9] = [
    ("wasi:filesystem/", "use files, in the folders that you grant"),
    ("wasi:http/outgoing-handler", "make web requests, to the hosts that you grant"),
    ("belay:host/process", "run the programs that you allow, confined to its folders"),
    ("belay:host/mail", "read the mail accounts that you grant, and send to the addresses that you allow"),
    ("belay:host/webhook", "post to the webhooks that you grant"),
    ("belay:host/browser", "drive a browser, if you grant that, on the hosts that you grant"),
    ("wasi:sockets/", "open sockets, which is always refused"),
    ("wasi:config/", "read the settings that you give it"),
    ("wasi:cli/environment", "read the variables that you name for it"),
];

fn asks(requests: &Requests) -> Vec<String> {
    let Requests { read, write, net, secrets, run, config } = requests;
    (read.iter().map(|what| format!("to read {what}")))
        .chain(write.iter().map(|what| format!("to read and write {what}")))
        .chain(net.iter().map(|rule| {
            format!(
                "to reach {rule}{}",
                if rule.ends_with('*') && !rule.contains('.') { " (any public host)" } else { "" }
            )
        }))
        .chain(secrets.iter().map(|secret| format!("to use the secret {secret}")))
        .chain(run.iter().map(|command| format!("to run {command}")))
        .chain(config.iter().map(|(key, what)| format!("the setting {key}: {what}")))
        .collect()
}

impl Review {
    pub fn of(description: &Description) -> Self {
        // The adapter gives a preview 1 module files and variables.
        let is_preview1 = |start: &str| {
            description.exports.is_empty() && ["wasi:filesystem/", "wasi:cli/environment"].contains(&start)
        };
        let has = |start: &str| {
            is_preview1(start) || description.imports.iter().any(|import| import.starts_with(start))
        };
        let requests = &description.manifest.requests;
        let could_leak = (requests.read.is_some() || requests.write.is_some()) && !requests.net.is_empty();
        Self {
            asks: asks(requests),
            could_try: ABILITIES.iter().filter(|(start, _)| has(start)).map(|(_, words)| *words).collect(),
            warnings: could_leak.then_some("it asks both to read files and to reach the network, so with both it could send your files there").into_iter().collect(),
        }
    }
}

/// A line for each tool, description, request and ability that is not as it was.
pub fn differences(old: &Description, new: &Description) -> Vec<String> {
    let mut lines = Vec::new();
    for tool in &new.tools {
        let Some(was) = old.tool(&tool.name) else {
            lines.push(format!("+ tool {}: {}", tool.name, tool.description));
            continue;
        };
        if was.description != tool.description {
            lines.push(format!(
                "~ the description of {}\n    was: {}\n    now: {}",
                tool.name, was.description, tool.description
            ));
        }
        // The model reads the descriptions inside a schema too.
        for (part, was, now) in [
            ("arguments", was.input_schema(), tool.input_schema()),
            ("result", was.output_schema(), tool.output_schema()),
        ] {
            lines.extend(
                (was != now)
                    .then(|| format!("~ the {part} of {}\n    was: {was}\n    now: {now}", tool.name)),
            );
        }
    }
    lines.extend(
        old.tools
            .iter()
            .filter(|tool| new.tool(&tool.name).is_none())
            .map(|tool| format!("- tool {}", tool.name)),
    );
    let (was, now) = (Review::of(old), Review::of(new));
    for (sign, one, other) in [('+', &now, &was), ('-', &was, &now)] {
        lines.extend(
            one.asks.iter().filter(|ask| !other.asks.contains(ask)).map(|ask| format!("{sign} asks {ask}")),
        );
        lines.extend(
            one.could_try
                .iter()
                .filter(|it| !other.could_try.contains(it))
                .map(|it| format!("{sign} could try to {it}")),
        );
    }
    if old.manifest.description != new.manifest.description {
        lines.push(format!("~ its description is now: {}", new.manifest.description));
    }
    lines
}
