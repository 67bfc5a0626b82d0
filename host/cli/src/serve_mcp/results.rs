//! Tools and receipts in MCP's terms.

use std::sync::Arc;

use belay_runtime::{Failure, Receipt, Runtime, Session, Status, model_name};
use belay_sandbox::Tool;
use belay_sandbox::mapping::Type;
use rmcp::ErrorData;
use rmcp::model::{CallToolResponse, CallToolResult, ContentBlock, JsonObject, ToolAnnotations};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::show;

/// How a call ended, in a form that can leave its thread.
pub struct Called {
    /// Fits [`receipt_schema`].
    pub receipt: Value,
    pub text: String,
    /// What awaits approval: its entry, and the question for the user.
    pub pending: Option<(u64, String)>,
}

impl Called {
    pub fn of(runtime: &Runtime, session: &Session, receipt: &Receipt) -> Self {
        let mut text = session.tell(receipt);
        // The person reads a client's transcript, and has no other place to find the way to allow it.
        if let Some(hint) = receipt
            .error
            .as_ref()
            .and_then(|failure| failure.suggestion.as_ref())
            .filter(|hint| !text.contains(*hint))
        {
            text = format!("{text}\nfor the user: {hint}");
        }
        let pending =
            receipt.change.as_ref().filter(|_| receipt.status == Status::Pending).and_then(|change| {
                let question = match &receipt.request {
                    Some(send) if send.is_program() => format!("Run this?\n{}", show::send(send, false)),
                    Some(send) => format!("Send this? It cannot be undone.\n{}", show::send(send, false)),
                    None => format!(
                        "Apply this change? It can be undone.\n{}",
                        show::preview(&change.diff, &runtime.journal)
                    ),
                };
                Some((change.id?, show::block(&question)))
            });
        text.extend(
            pending.iter().map(|(id, _)| {
                format!("\nThe user can run `belay approve {id}`. Do not make the call again.")
            }),
        );
        Self { receipt: json!(receipt), text, pending }
    }

    pub fn done(data: Value, text: String) -> Self {
        Self {
            receipt: json!({"status": "ok", "data": data, "error": null, "change": null}),
            text,
            pending: None,
        }
    }
}

impl From<Failure> for Called {
    fn from(failure: Failure) -> Self {
        let hint =
            failure.suggestion.as_ref().map(|hint| format!("\nsuggestion: {hint}")).unwrap_or_default();
        Self {
            text: format!("error: {}{hint}", failure.message),
            receipt: json!(Receipt::from(failure)),
            pending: None,
        }
    }
}

impl From<Called> for CallToolResponse {
    fn from(called: Called) -> Self {
        let content = vec![ContentBlock::text(called.text)];
        let mut result = if called.receipt["status"] == "error" {
            CallToolResult::error(content)
        } else {
            CallToolResult::success(content)
        };
        result.structured_content = Some(called.receipt);
        result.into()
    }
}

pub fn receipt_schema(data: Value) -> Value {
    let mut schema = json!({
        "type": "object",
        "properties": {
            "status": {"type": "string", "enum": ["ok", "error", "pending"]},
            "data": {"anyOf": [null, {"type": "null"}]},
            "error": {"type": ["object", "null"]},
            "change": {"type": ["object", "null"], "description": "What the call really did to files."},
        },
        "required": ["status", "data", "error", "change"],
    });
    schema["properties"]["data"]["anyOf"][0] = data;
    schema
}

/// The output schemas of a listing. Tools often give the same type, such as a string, and then share one.
#[derive(Default)]
pub struct Outputs(Vec<(Option<Type>, Arc<JsonObject>)>);

fn object(schema: Value) -> Arc<JsonObject> {
    Arc::new(rmcp::model::object(schema))
}

impl Outputs {
    /// The hints come from the grant, and not from anything that the plugin says.
    pub fn listing(
        &mut self,
        plugin: &str,
        tool: &Tool,
        (can_change, can_reach): (bool, bool),
    ) -> rmcp::model::Tool {
        let known = self.0.iter().position(|(result, _)| *result == tool.result).unwrap_or_else(|| {
            self.0.push((tool.result.clone(), object(receipt_schema(tool.output_schema()))));
            self.0.len() - 1
        });
        rmcp::model::Tool::new(
            model_name(plugin, &tool.name),
            tool.description.clone(),
            object(tool.input_schema()),
        )
        .with_raw_output_schema(self.0[known].1.clone())
        .with_annotations(ToolAnnotations::new().read_only(!can_change).open_world(can_reach))
    }
}

pub fn typed<T: DeserializeOwned>(value: Value) -> Result<T, ErrorData> {
    serde_json::from_value(value).map_err(|error| ErrorData::internal_error(error.to_string(), None))
}
