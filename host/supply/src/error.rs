//! The crate's one error: its kind, its cause and the user's next step.

use std::fmt::Display;
use std::path::Path;

use belay_policy::{SettingsError, io_hint};
use belay_sandbox::{Limit, LoadError};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// What the user typed cannot be used.
    Usage,
    /// A plugin, its project or its source is not as it must be.
    Plugin,
    /// A line of a TOML file is wrong.
    Settings,
    /// A language's own tools failed.
    Toolchain,
    Network,
    /// A download ended early, and may succeed another time.
    CutOff,
    Limit,
    Io,
}

#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    pub hint: String,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display, hint: impl Display) -> Self {
        Self { kind, message: message.to_string(), hint: hint.to_string() }
    }

    pub(crate) fn usage(message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Usage, message, hint)
    }

    pub(crate) fn plugin(message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Plugin, message, hint)
    }

    pub(crate) fn network(message: impl Display, hint: impl Display) -> Self {
        Self::new(ErrorKind::Network, message, hint)
    }

    pub(crate) fn io(path: &Path, error: &std::io::Error) -> Self {
        Self::new(ErrorKind::Io, format!("{}: {error}", path.display()), io_hint(error))
    }

    pub(crate) fn settings(path: &Path, error: SettingsError) -> Self {
        let message = format!("{}:{}: {}", path.display(), error.line, error.message);
        Self::new(ErrorKind::Settings, message, error.hint)
    }

    /// The sandbox's refusal of a plugin's bytes, with the way to get ones that it accepts.
    pub fn unloadable(plugin: &str, error: LoadError) -> Self {
        let hint = match &error {
            LoadError::NotWasm(_) => {
                "give the .wasm file itself, or a script that ends in .py or .js; if you downloaded it, download it again"
            }
            LoadError::CoreModule => "build it as a component: in Rust, for the target wasm32-wasip2",
            LoadError::NoExports => "export a function from its WIT world: each one becomes a tool",
            LoadError::NoTools(_) => "export a function that takes and gives plain data",
            LoadError::Unsupported(kind) => kind.remedy(),
            LoadError::Imports(names) if names.iter().any(|name| name.starts_with("jco:node/")) => {
                "import none of Node's modules; belay.js has files and HTTP"
            }
            LoadError::Imports(_) => {
                "Belay offers WASI preview 1, WASI 0.2.x with wasi:http, wasi:config and belay:host; build it against those"
            }
            LoadError::Invalid(_) | LoadError::Compile(_) => "build or download it again",
            LoadError::Cache(_) => "check that Belay's home has room and can be written to",
            LoadError::Limit(limit) => {
                let setting = limit.setting().unwrap_or_default();
                &format!("if you trust it, raise `{setting}` under [defaults] in the policy")
            }
        };
        let kind = match error {
            LoadError::Limit(Limit::CompileTimeout(_)) => ErrorKind::Limit,
            _ => ErrorKind::Plugin,
        };
        Self::new(kind, format!("{plugin} cannot be loaded: {error}"), hint)
    }
}
