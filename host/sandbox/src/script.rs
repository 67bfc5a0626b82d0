//! What the host says to a bundled interpreter, and what that answers.
//!
//! An interpreter exports `enter: func(glue: string, request: string) -> string`. The glue is Belay's own code in that
//! language, in a form that the interpreter has made. The request is JSON, whose `entry` says what to do. The answer is
//! `{"ok": DATA}`, or has an `error`, an `exit` code or both.

use std::path::PathBuf;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use wasmtime::component::Val;

use crate::mapping::{from_json, to_json};
use crate::plugin::Export;
use crate::{CallError, Limit, Source, Tool, ToolError};

/// Where a plugin's source is unpacked, in the top of its view.
pub(crate) const SOURCE_FOLDER: &str = ".plugin";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Language {
    Python,
    JavaScript,
}

impl Language {
    /// Those of the interpreter's imports that give any authority.
    pub(crate) fn imports(self) -> Vec<String> {
        let all = [
            crate::capability::tools::NAME,
            "wasi:cli/environment@0.2.12",
            "wasi:filesystem/types@0.2.12",
            "wasi:http/outgoing-handler@0.2.12",
        ];
        let config = (self == Self::Python).then_some("wasi:config/store@0.2.0-rc.1");
        all.into_iter().chain(config).map(String::from).collect()
    }
}

/// What an interpreter is to run.
pub struct Script {
    pub glue: Arc<str>,
    pub entry: Entry,
    /// The real folders of its packages, which it may only read.
    pub packages: Vec<PathBuf>,
}

pub enum Entry {
    /// The code in the call's arguments. What it prints is the result.
    Snippet,
    /// A file, as a command. `folder` is where it lies among the call's folders.
    File { name: String, code: String, folder: Option<String> },
    /// The call's tool, of this source.
    Tool(Arc<Source>),
    /// Gives the WIT of this source's tools.
    Describe(Arc<Source>),
    /// Gives the plugin that makes the script in the arguments a tool.
    Keep,
    /// Gives the glue, from the modules' sources in the arguments. It is the one entry that needs none.
    Glue,
}

impl Tool {
    /// Stands for an entry that is no plugin's tool, and so takes and gives any JSON.
    pub fn untyped() -> Self {
        Self {
            name: "source".into(),
            description: String::new(),
            params: Vec::new(),
            result: None,
            export: enter(),
        }
    }
}

pub(crate) fn enter() -> Export {
    Export::Function { interface: None, name: "enter".into() }
}

impl Script {
    pub(crate) fn is_typed(&self) -> bool {
        matches!(self.entry, Entry::Snippet | Entry::File { .. } | Entry::Tool(_))
    }

    pub(crate) fn has_source(&self) -> bool {
        matches!(self.entry, Entry::Tool(_) | Entry::Describe(_))
    }

    /// Its packages, each with its guest path.
    pub(crate) fn libraries(&self) -> Vec<(String, PathBuf)> {
        let place = |(index, real): (usize, &PathBuf)| (format!("/.packages/{index}"), real.clone());
        self.packages.iter().enumerate().map(place).collect()
    }

    /// The values to enter with.
    pub(crate) fn request(&self, tool: &Tool, arguments: Value) -> Vec<Val> {
        let mut request = match &self.entry {
            Entry::Snippet => json!({"entry": "snippet"}),
            Entry::File { name, code, folder } => {
                json!({"entry": "file", "name": name, "code": code, "folder": folder})
            }
            Entry::Tool(source) => json!({"entry": "tool", "files": source.files, "tool": tool.name}),
            Entry::Describe(source) => json!({"entry": "describe", "files": source.files}),
            Entry::Keep => json!({"entry": "keep"}),
            Entry::Glue => json!({}),
        };
        request["arguments"] = arguments;
        request["packages"] = self.libraries().into_iter().map(|(guest, _)| guest).collect();
        vec![Val::String(self.glue.to_string()), Val::String(request.to_string())]
    }

    /// The call's data. The script could have written the answer itself, so it is held to the tool's type.
    pub(crate) fn data(&self, tool: &Tool, returned: Option<Val>, limit: u64) -> Result<Value, CallError> {
        let unfit = |cause: String| CallError::Trap { cause, backtrace: None };
        let Some(Val::String(text)) = returned else { return Err(unfit("it gave no answer".into())) };
        if text.len() as u64 > limit {
            return Err(CallError::Limit(Limit::Output(limit)));
        }
        let mut answer: Value = serde_json::from_str(&text).map_err(|error| unfit(error.to_string()))?;
        let exit_code = answer["exit"].as_i64().map(|code| code.try_into().unwrap_or(1));
        if !answer["error"].is_null() {
            return Err(CallError::Tool(ToolError { exit_code, ..ToolError::of(&answer["error"]) }));
        } else if let Some(code) = exit_code.filter(|code| *code != 0) {
            return Err(CallError::Exit(code));
        }
        let data = answer.get_mut("ok").map(Value::take).unwrap_or_default();
        match (&self.entry, tool.data()) {
            (Entry::Tool(_), Some(ty)) => from_json(ty, &data)
                .map(|value| to_json(ty, value))
                .map_err(|bad| CallError::Tool(ToolError::of(&format!("in its result, {bad}").into()))),
            _ if self.is_typed() => Ok(Value::Null),
            _ => Ok(data),
        }
    }
}
