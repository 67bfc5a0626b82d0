//! Every error that reaches a person or a model: its kind, its cause and the next step.

mod remedy;
mod storage;

use std::fmt::Display;
use std::path::Path;

use belay_agent::ModelError;
use belay_journal::Conflict;
use belay_policy::SettingsError;
pub use remedy::{Grantee, PolicyEdit, Remedy, Wanted};
use serde::Serialize;
pub(crate) use storage::HOME_IS_FULL;
pub use storage::{conflict_message, conflict_words};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    /// The tool returned an error.
    Tool,
    Trap,
    Model,
    /// A request that was allowed got no response.
    Network,
    /// The disk, the journal or the store.
    Io,
    /// There is nothing to undo, redo or approve.
    Nothing,
    Usage,
    Arguments,
    Policy,
    Plugin,
    Declined,
    Denied,
    Limit,
    Conflict,
    Cancelled,
}

#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub retryable: bool,
    #[serde(rename = "suggestion")]
    pub remedy: Option<Remedy>,
    /// A command's own exit code.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exit_code: Option<i32>,
    /// The wasm backtrace, for `--verbose`.
    #[serde(skip)]
    pub backtrace: Option<String>,
    /// The paths at which later work is in the way.
    #[serde(skip)]
    pub conflicts: Vec<Conflict>,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Display) -> Self {
        Self {
            kind,
            message: message.to_string(),
            retryable: false,
            remedy: None,
            exit_code: None,
            backtrace: None,
            conflicts: Vec::new(),
        }
    }

    pub fn usage(message: impl Display, hint: impl Display) -> Self {
        Self::new(FailureKind::Usage, message).hint(hint)
    }

    pub(crate) fn declined(what: &str, reason: &str) -> Self {
        let colon = if reason.is_empty() { "" } else { ": " };
        Self::new(FailureKind::Declined, format!("the user declined {what}{colon}{reason}"))
    }

    /// Adds a next step that is the user's to take.
    pub fn hint(self, hint: impl Display) -> Self {
        self.with(Remedy::Advice(hint.to_string()))
    }

    /// Adds a next step that whoever made the call can take.
    pub fn suggest(self, suggestion: impl Display) -> Self {
        self.with(Remedy::Suggestion(suggestion.to_string()))
    }

    pub fn with(self, remedy: Remedy) -> Self {
        Self { remedy: Some(remedy), ..self }
    }

    pub(crate) fn denied(message: impl Display, remedy: Remedy) -> Self {
        Self::new(FailureKind::Denied, message).with(remedy)
    }

    /// With `blank` applied to each text that a plugin may have had a hand in.
    pub(crate) fn blanked(self, blank: &dyn Fn(&str) -> String) -> Self {
        Self {
            message: blank(&self.message),
            remedy: self.remedy.map(|remedy| remedy.map_text(blank)),
            ..self
        }
    }

    /// Its remedy as text, for the user.
    pub fn suggestion(&self) -> Option<String> {
        self.remedy.as_ref().map(Remedy::to_string)
    }

    /// Its remedy, if a model or a plugin may be told it.
    pub fn suggestion_for_caller(&self) -> Option<&str> {
        if let Some(Remedy::Suggestion(text)) = &self.remedy { Some(text) } else { None }
    }

    pub fn io(path: &Path, error: &std::io::Error) -> Self {
        Self::new(FailureKind::Io, format!("{}: {error}", path.display())).hint(belay_policy::io_hint(error))
    }

    pub(crate) fn settings(path: &Path, error: SettingsError) -> Self {
        Self::new(FailureKind::Policy, format!("{}:{}: {}", path.display(), error.line, error.message))
            .hint(error.hint)
    }
}

impl From<ModelError> for Failure {
    fn from(error: ModelError) -> Self {
        Self::new(FailureKind::Model, error.message).hint(error.hint)
    }
}

impl From<belay_supply::Error> for Failure {
    fn from(error: belay_supply::Error) -> Self {
        use belay_supply::ErrorKind;
        let kind = match error.kind {
            ErrorKind::Usage => FailureKind::Usage,
            ErrorKind::Plugin => FailureKind::Plugin,
            ErrorKind::Settings => FailureKind::Policy,
            ErrorKind::Toolchain => FailureKind::Tool,
            ErrorKind::Network | ErrorKind::CutOff => FailureKind::Network,
            ErrorKind::Limit => FailureKind::Limit,
            ErrorKind::Io => FailureKind::Io,
        };
        Self { retryable: error.kind == ErrorKind::CutOff, ..Self::new(kind, error.message) }.hint(error.hint)
    }
}
