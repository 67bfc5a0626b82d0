//! What the loop says to a model and hears from it, in no provider's terms.

use serde::{Deserialize, Serialize};
use serde_json::Value;

#[derive(Clone, Debug)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema for the arguments.
    pub schema: Value,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Value,
    /// Why the call cannot be made. Its arguments are then empty: broken ones are never completed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fault: Option<String>,
    /// What the server attached to the call and wants back, such as Gemini's thought signature.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub extra: Option<Value>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Reply {
    pub text: String,
    pub calls: Vec<ToolCall>,
}

/// One step of a run, as it is saved.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "role", rename_all = "lowercase")]
pub enum Message {
    User {
        text: String,
    },
    Model(Reply),
    /// Each call in a reply gets exactly one.
    Result {
        call: String,
        text: String,
    },
}

pub struct Request<'a> {
    pub instructions: &'a str,
    pub tools: &'a [ToolSpec],
    /// A tool that the model is stuck on. A provider that can rules it out, with the prompt unchanged.
    pub withheld: Option<&'a str>,
    pub messages: &'a [Message],
}

#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    pub message: String,
    pub hint: String,
}

impl ModelError {
    pub(crate) fn new(message: impl Into<String>, hint: impl Into<String>) -> Self {
        Self { message: message.into(), hint: hint.into() }
    }
}

pub trait Model {
    /// Hands the reply's text to `on_text` as it arrives. Dropping the future abandons the request.
    fn reply(
        &mut self,
        request: &Request,
        on_text: &mut dyn FnMut(&str),
    ) -> impl Future<Output = Result<Reply, ModelError>>;
}
