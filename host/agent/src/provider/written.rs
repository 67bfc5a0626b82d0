//! Calls that the model wrote as text, and that its server did not recognise.

use serde_json::{Deserializer, Map, Value};

use super::draft::Partial;
use super::names;
use crate::ToolSpec;

const OPEN: &str = "<tool_call>";
const CLOSE: &str = "</tool_call>";
const FUNCTION: &str = "<function=";
const FENCE: &str = "```json";

/// How much of `text` cannot be part of a call, given that the first `known` bytes are not.
pub fn prose_end(text: &str, known: usize) -> usize {
    let may_start = |rest: &str, mark: &str| rest.starts_with(mark) || mark.starts_with(rest);
    if known == 0 && ["{", FENCE, "```\n{"].iter().any(|mark| may_start(text, mark)) {
        return 0;
    }
    let mut tags = text[known..].match_indices('<').map(|(at, _)| known + at);
    tags.find(|at| [OPEN, FUNCTION].iter().any(|mark| may_start(&text[*at..], mark))).unwrap_or(text.len())
}

/// The calls that `text` ends with, and where they start. Each must name one of `tools`.
pub fn calls(text: &str, tools: &[ToolSpec]) -> Option<(usize, Vec<Partial>)> {
    let bare = text.trim_start_matches(FENCE).trim_start_matches('`').trim_start();
    let (start, mut rest) = match [OPEN, FUNCTION].iter().filter_map(|mark| text.find(mark)).min() {
        _ if bare.starts_with('{') => (0, bare.trim_end().trim_end_matches('`')),
        // Between backticks, it is being quoted.
        Some(at) if text[..at].matches('`').count().is_multiple_of(2) => (at, &text[at..]),
        _ => return None,
    };
    let mut calls = Vec::new();
    while !rest.is_empty() {
        let inside = rest.strip_prefix(OPEN).unwrap_or(rest).trim_start();
        let (call, after) = inside.strip_prefix(FUNCTION).map_or_else(|| as_json(inside), as_tags)?;
        names::find(tools, &call.name())?;
        calls.push(call);
        rest = after.trim_start().trim_start_matches(CLOSE).trim_start();
    }
    Some((start, calls))
}

/// The tool that a broken object starts by naming.
pub fn name_in(json: &str) -> Option<&str> {
    let mut parts = json.split('"');
    parts.nth(1).filter(|key| matches!(*key, "name" | "tool")).and_then(|_| parts.nth(1))
}

fn as_json(text: &str) -> Option<(Partial, &str)> {
    let mut values =
        Deserializer::from_str(Some(text).filter(|text| text.starts_with('{'))?).into_iter::<Value>();
    let Ok(call) = values.next()? else { return Some((Partial::cut(name_in(text)?), "")) };
    let name = call["name"].as_str().or(call["tool"].as_str())?;
    // An object that has other keys and no arguments is an answer that happens to hold the name.
    let none = (call.as_object()?.len() == 1).then_some(&Value::Null);
    let arguments = call.get("arguments").or(call.get("parameters")).or(none)?;
    Some((Partial::whole(name, arguments), &text[values.byte_offset()..]))
}

/// Reads `NAME><parameter=KEY>VALUE</parameter>…</function>`.
fn as_tags(text: &str) -> Option<(Partial, &str)> {
    let (name, mut rest) = text.split_once('>')?;
    let mut arguments = Map::new();
    loop {
        if let Some(after) = rest.trim_start().strip_prefix("</function>") {
            return Some((Partial::whole(name, &arguments.into()), after));
        }
        let parameter = rest.trim_start().strip_prefix("<parameter=").and_then(|open| open.split_once('>'));
        let Some((key, (value, after))) =
            parameter.and_then(|(key, open)| Some((key, open.split_once("</parameter>")?)))
        else {
            return Some((Partial::cut(name), ""));
        };
        // The tags may stand on lines of their own.
        let value = value.strip_prefix('\n').map_or(value, |line| line.strip_suffix('\n').unwrap_or(line));
        arguments.insert(key.into(), value.into());
        rest = after;
    }
}
