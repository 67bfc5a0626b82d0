//! The two tools that are the server's own: listing the client's changes, and undoing one.

use belay_journal::{Change, ChangeKind, Id, Selection, Status};
use belay_runtime::{Belay, Failure, FailureKind, Undone};
use serde_json::{Value, json};

use super::results::{Called, receipt_schema};

const LIST: &str = "belay_list_changes";
const UNDO: &str = "belay_undo_change";

pub fn listings() -> [Value; 2] {
    let tool = |name, description, properties: Value, is_read_only| {
        json!({
            "name": name,
            "description": description,
            "inputSchema": {"type": "object", "properties": properties, "additionalProperties": false},
            "outputSchema": receipt_schema(json!({"type": if is_read_only { "array" } else { "object" }})),
            "annotations": {"readOnlyHint": is_read_only, "openWorldHint": false},
        })
    };
    [
        tool(
            LIST,
            "Lists the changes and sends that were made through this server, newest first.",
            json!({}),
            true,
        ),
        tool(
            UNDO,
            "Takes back one of those changes, by default the latest. It never replaces later work.",
            json!({"id": {"type": "integer", "minimum": 1}}),
            false,
        ),
    ]
}

pub fn has(name: &str) -> bool {
    [LIST, UNDO].contains(&name)
}

/// `changes` are the entries that were made through this server.
pub fn call(belay: &Belay, name: &str, arguments: &Value, changes: &[Change]) -> Result<Called, Failure> {
    if name == UNDO {
        return undo(belay, arguments, changes);
    }
    let listed: Value = changes.iter().map(entry).collect();
    Ok(Called::done(listed.clone(), belay_agent::render(&listed)))
}

fn entry(change: &Change) -> Value {
    let what = change.send.as_ref().map_or(change.summary.to_string(), |send| {
        format!("{} ({}; cannot be undone)", send.what, send.outcome.stored().unwrap_or("outcome unknown"))
    });
    json!({"id": change.id, "tool": change.author.source, "summary": what, "status": change.status})
}

fn undo(belay: &Belay, arguments: &Value, changes: &[Change]) -> Result<Called, Failure> {
    let wanted = arguments["id"].as_u64().or_else(|| arguments["id"].as_str()?.parse().ok());
    if arguments
        .as_object()
        .into_iter()
        .flatten()
        .any(|(key, value)| key != "id" || wanted.is_none() && !value.is_null())
    {
        return Err(Failure::new(FailureKind::Arguments, "it takes only `id`, a change's number"));
    }
    let is_it = |change: &&Change| match wanted {
        Some(id) => change.id == id || change.targets.contains(&id),
        None => change.kind == ChangeKind::Change && change.status != Status::Undone,
    };
    let none = || {
        Failure::new(FailureKind::Nothing, "no such change was made through this server")
            .suggest(format!("{LIST} lists those that were"))
    };
    let id = changes.iter().find(is_it).ok_or_else(none)?.id;
    let Undone { outcome, lasting } =
        belay.undo(Some(Id::Change(id)), &Selection::default()).map_err(|failure| match failure {
            failure if failure.kind == FailureKind::Conflict => {
                failure.suggest(format!("the user can decide, with `belay undo {id}`"))
            }
            failure => failure,
        })?;
    let summary = outcome.change.summary.to_string();
    Ok(Called::done(
        json!({"undone": id, "summary": summary}),
        [format!("Undid change {id}. To do so: {summary}.")]
            .into_iter()
            .chain(lasting)
            .collect::<Vec<_>>()
            .join("\n"),
    ))
}
