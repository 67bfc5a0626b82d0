//! Why a request failed, whether to make it again, and what to tell the user.

use std::time::Duration;

use reqwest::header::{HeaderMap, RETRY_AFTER};
use serde_json::Value;

use super::Server;
use crate::ModelError;

pub enum Failure {
    Unreachable(String),
    Silent,
    /// Worth another try, after `wait` if the server named a time.
    Passing {
        message: String,
        wait: Option<Duration>,
    },
    NoTools(String),
    ContextFull(String),
    Unauthorised(String),
    NotFound(String),
    /// The answer is not in this protocol at all.
    NotChat(String),
    Final(String),
}

/// The innermost cause, which is the one that says something.
pub fn cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}

pub fn excerpt(body: &[u8]) -> String {
    String::from_utf8_lossy(&body[..body.len().min(300)]).split_whitespace().collect::<Vec<_>>().join(" ")
}

impl From<reqwest::Error> for Failure {
    fn from(error: reqwest::Error) -> Self {
        if error.is_connect() || error.is_builder() {
            Self::Unreachable(cause(&error))
        } else {
            Self::passing(&cause(&error))
        }
    }
}

impl Failure {
    pub fn passing(message: &str) -> Self {
        Self::Passing { message: message.into(), wait: None }
    }

    pub fn refused(status: u16, headers: &HeaderMap, body: &[u8]) -> Self {
        let json: Value = serde_json::from_slice(body).unwrap_or_default();
        // Gemini wraps its error in a list.
        let error = &json.get(0).unwrap_or(&json)["error"];
        let said = excerpt(error["message"].as_str().or(error.as_str()).map_or(body, str::as_bytes));
        let message = format!("{said} (HTTP {status})");
        let body = String::from_utf8_lossy(body).to_lowercase();
        let mentions = |words: &[&str]| words.iter().any(|word| body.contains(word));

        if mentions(&[
            "context_length_exceeded",
            "exceed_context_size",
            "maximum context length",
            "context size",
            "prompt is too long",
        ]) {
            Self::ContextFull(message)
        } else if mentions(&[
            "does not support tools",
            "tools param requires",
            "tool choice requires",
            "support tool use",
        ]) {
            Self::NoTools(message)
        } else if matches!(status, 408 | 429 | 500..) && !mentions(&["insufficient_quota"]) {
            let in_body =
                || error["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str());
            let seconds = headers.get(RETRY_AFTER).and_then(|value| value.to_str().ok()).or_else(in_body);
            let wait = seconds
                .and_then(|text| Duration::try_from_secs_f64(text.trim_end_matches('s').parse().ok()?).ok());
            Self::Passing { message, wait }
        } else {
            match status {
                401 | 403 => Self::Unauthorised(message),
                404 | 405 => Self::NotFound(message),
                _ => Self::Final(message),
            }
        }
    }

    pub fn explain(self, server: &Server) -> ModelError {
        let (what, hint) = match self {
            Self::Unreachable(cause) => {
                (format!("cannot be reached: {cause}"), "start its server, or correct BELAY_BASE_URL")
            }
            Self::Silent => ("stopped answering".into(), "check its server, then try again"),
            Self::Passing { message, .. } => (format!("failed: {message}"), "try again later"),
            Self::NoTools(message) => (format!("has no tool calls: {message}"), "set BELAY_TOOL_MODE=schema"),
            Self::ContextFull(message) => (
                format!("has run out of context: {message}"),
                "start again with a smaller goal, or give the model a larger context",
            ),
            Self::Unauthorised(message) => (format!("refused the key: {message}"), "check BELAY_API_KEY"),
            Self::NotFound(message) => (
                format!("was not found: {message}"),
                "check BELAY_MODEL, and that BELAY_BASE_URL ends as it should, often in /v1",
            ),
            Self::NotChat(start) => (
                format!("answered with something other than a chat reply: {start}"),
                "check BELAY_BASE_URL, which often ends in /v1",
            ),
            Self::Final(message) => {
                (format!("failed: {message}"), "check the model's settings and account, or try another model")
            }
        };
        let message = format!("the model {} at {} {what}", server.model, server.base_url);
        // A server may quote the key that it refused.
        let key = server.api_key.as_deref().filter(|key| key.len() >= 8);
        ModelError::new(key.map_or_else(|| message.clone(), |key| message.replace(key, "[key]")), hint)
    }
}
