//! The body of a request, in either mode.

use serde_json::{Value, json};

use super::ToolMode;
use crate::{Message, Reply, Request, ToolCall, ToolSpec};

/// A model held to a schema can run on inside a string until its context is full.
const SCHEMA_MODE_TOKENS: u32 = 2048;

pub fn body(request: &Request, model: &str, mode: ToolMode) -> Value {
    let mut body = json!({"model": model, "stream": true});
    let messages: Vec<_> = match mode {
        ToolMode::Native => {
            let tool = |tool: &ToolSpec| json!({"type": "function", "function": {"name": tool.name, "description": tool.description, "parameters": tool.schema}});
            body["tools"] = request.tools.iter().map(tool).collect();
            [say("system", request.instructions)]
                .into_iter()
                .chain(request.messages.iter().map(native))
                .collect()
        }
        ToolMode::Schema => {
            let open = request.tools.iter().filter(|tool| Some(tool.name.as_str()) != request.withheld);
            let choices: Vec<_> = open.map(choice).collect();
            body["response_format"] =
                json!({"type": "json_schema", "json_schema": {"name": "step", "schema": {"anyOf": choices}}});
            (body["temperature"], body["max_tokens"]) = (0.into(), SCHEMA_MODE_TOKENS.into());
            let tools: String = request.tools.iter().map(describe).collect();
            let format = "Reply with one JSON object: {\"tool\": name, \"arguments\": {...}}";
            let system = say(
                "system",
                &format!(
                    "Tools (? marks an optional argument):\n{tools}\n{}\n{format}",
                    request.instructions
                ),
            );
            request.messages.iter().map(as_text).fold(vec![system], join_same_role)
        }
    };
    body["messages"] = messages.into();
    body
}

fn say(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

fn native(message: &Message) -> Value {
    match message {
        Message::User { text } => say("user", text),
        Message::Result { call, text } => json!({"role": "tool", "tool_call_id": call, "content": text}),
        Message::Model(Reply { text, calls }) => {
            // The content is never null, which Ollama refuses.
            let mut message = say("assistant", text);
            if !calls.is_empty() {
                message["tool_calls"] = calls.iter().map(native_call).collect();
            }
            message
        }
    }
}

fn native_call(call: &ToolCall) -> Value {
    let function = json!({"name": call.name, "arguments": call.arguments.to_string()});
    let mut wire = json!({"id": call.id, "type": "function", "function": function});
    if let Some(extra) = &call.extra {
        wire["extra_content"] = extra.clone();
    }
    wire
}

fn as_text(message: &Message) -> Value {
    match message {
        Message::User { text } => say("user", text),
        Message::Result { text, .. } => say("user", &format!("Result:\n{text}")),
        Message::Model(Reply { text, calls }) => match calls.first() {
            Some(call) => {
                say("assistant", &json!({"tool": call.name, "arguments": call.arguments}).to_string())
            }
            None => say("assistant", text),
        },
    }
}

/// Some chat templates insist that the roles take turns.
fn join_same_role(mut messages: Vec<Value>, next: Value) -> Vec<Value> {
    match messages.last_mut() {
        Some(last) if last["role"] == next["role"] => {
            let texts = [&last["content"], &next["content"]].map(|text| text.as_str().unwrap_or_default());
            last["content"] = texts.join("\n\n").into();
        }
        _ => messages.push(next),
    }
    messages
}

fn choice(tool: &ToolSpec) -> Value {
    let properties = json!({"tool": {"const": tool.name}, "arguments": tool.schema});
    json!({"type": "object", "properties": properties, "required": ["tool", "arguments"], "additionalProperties": false})
}

/// The schema only constrains the reply. The model never sees it, so the prompt must name the tools.
fn describe(tool: &ToolSpec) -> String {
    format!("{}({}): {}\n", tool.name, fields(&tool.schema), tool.description.replace('\n', " "))
}

fn fields(object: &Value) -> String {
    let field = |(name, schema): (&String, &Value)| {
        let is_required =
            object["required"].as_array().is_some_and(|required| required.iter().any(|key| key == name));
        let shape = match (schema["enum"].as_array(), &schema["items"]) {
            (Some(cases), _) => {
                format!(": {}", cases.iter().filter_map(Value::as_str).collect::<Vec<_>>().join("|"))
            }
            (_, item) if item["type"] == "object" => format!(": [{{{}}}]", fields(item)),
            _ => String::new(),
        };
        format!("{name}{}{shape}", if is_required { "" } else { "?" })
    };
    object["properties"].as_object().into_iter().flatten().map(field).collect::<Vec<_>>().join(", ")
}
