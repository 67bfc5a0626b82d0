//! A plugin in plain words, from its bytes alone, and what differs between two versions.

use std::fmt::Display;

use belay_sandbox::{Description, Requests, Tool, host_abilities};
use serde::Serialize;

/// What a person should know of a plugin before installing it.
#[derive(Serialize)]
pub struct Review {
    /// What its manifest asks for.
    pub asks: Vec<String>,
    /// What its imports would let it attempt, whatever it says.
    pub could_try: Vec<&'static str>,
    pub warnings: Vec<&'static str>,
}

const FILES: &str = "wasi:filesystem/";
const VARIABLES: &str = "wasi:cli/environment";

/// The start of each WASI import that a review names, and what it lets a plugin try. These come before Belay's own.
const MAJOR: [(&str, &str); 2] = [
    (FILES, "use files, in the folders that you grant"),
    ("wasi:http/outgoing-handler", "make web requests, to the hosts that you grant"),
];
/// As [`MAJOR`], for those that come after.
const MINOR: [(&str, &str); 3] = [
    ("wasi:sockets/", "open sockets, which is always refused"),
    ("wasi:config/", "read the settings that you give it"),
    (VARIABLES, "read the variables that you name for it"),
];

/// In plain words.
pub fn asks(requests: &Requests) -> Vec<String> {
    let Requests { read, write, net, secrets, run, call, config } = requests;
    let reach = |rule: &String| {
        let is_any = rule.ends_with('*') && !rule.contains('.');
        format!("to reach {rule}{}", if is_any { " (any public host)" } else { "" })
    };
    (read.iter().map(|what| format!("to read {what}")))
        .chain(write.iter().map(|what| format!("to read and write {what}")))
        .chain(net.iter().map(reach))
        .chain(secrets.iter().map(|secret| format!("to use the secret {secret}")))
        .chain(run.iter().map(|command| format!("to run {command}")))
        .chain(call.iter().map(|tool| format!("to call {tool}, with all that you grant to that")))
        .chain(config.iter().map(|(key, what)| format!("the setting {key}: {what}")))
        .collect()
}

fn wasi_abilities(description: &Description, table: &[(&str, &'static str)]) -> Vec<&'static str> {
    let is_preview1 = description.exports.is_empty();
    // The adapter gives a preview 1 module files and variables.
    let has = |start: &str| {
        is_preview1 && [FILES, VARIABLES].contains(&start)
            || description.imports.iter().any(|import| import.starts_with(start))
    };
    table.iter().filter(|(start, _)| has(start)).map(|(_, words)| *words).collect()
}

impl Review {
    pub fn of(description: &Description) -> Self {
        let requests = &description.manifest.requests;
        let could_try = [
            wasi_abilities(description, &MAJOR),
            host_abilities(&description.imports),
            wasi_abilities(description, &MINOR),
        ];
        let mut warnings = Vec::new();
        if (requests.read.is_some() || requests.write.is_some()) && !requests.net.is_empty() {
            warnings.push(
                "it asks both to read files and to reach the network, so with both it could send your files there",
            );
        }
        let mut asks = asks(requests);
        asks.extend(description.wheels.iter().map(|it| format!("for the package {}", it.file)));
        Self { asks, could_try: could_try.concat(), warnings }
    }

    /// A line for each request and ability that `other` lacks, after `sign`.
    fn beyond(&self, other: &Self, sign: char) -> Vec<String> {
        let asks = self.asks.iter().filter(|ask| !other.asks.contains(ask));
        let abilities = self.could_try.iter().filter(|ability| !other.could_try.contains(ability));
        asks.map(|ask| format!("{sign} asks {ask}"))
            .chain(abilities.map(|ability| format!("{sign} could try to {ability}")))
            .collect()
    }
}

fn tool_differences(old: &Tool, new: &Tool) -> Vec<String> {
    let line = |part: &str, was: &dyn Display, now: &dyn Display| {
        format!("~ the {part} of {}\n    was: {was}\n    now: {now}", new.name)
    };
    let mut lines = Vec::new();
    if old.description != new.description {
        lines.push(line("description", &old.description, &new.description));
    }
    // The model reads the descriptions inside a schema too.
    if old.input_schema() != new.input_schema() {
        lines.push(line("arguments", &old.input_schema(), &new.input_schema()));
    }
    if old.output_schema() != new.output_schema() {
        lines.push(line("result", &old.output_schema(), &new.output_schema()));
    }
    lines
}

/// A line for each tool, description, request and ability that is not as it was.
pub fn differences(old: &Description, new: &Description) -> Vec<String> {
    let mut lines = Vec::new();
    for tool in &new.tools {
        match old.tool(&tool.name) {
            Some(was) => lines.extend(tool_differences(was, tool)),
            None => lines.push(format!("+ tool {}: {}", tool.name, tool.description)),
        }
    }
    for tool in &old.tools {
        if new.tool(&tool.name).is_none() {
            lines.push(format!("- tool {}", tool.name));
        }
    }
    let was = Review::of(old);
    let now = Review::of(new);
    lines.extend(now.beyond(&was, '+'));
    lines.extend(was.beyond(&now, '-'));
    if old.manifest.description != new.manifest.description {
        lines.push(format!("~ its description is now: {}", new.manifest.description));
    }
    lines
}
