//! What a plugin says of itself: its `plugin.toml`, as `plugin build` embeds it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// Unknown keys are passed over, so that a plugin built by a later Belay still loads.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Manifest {
    pub name: String,
    pub version: String,
    pub description: String,
    /// Whether it has a folder of its own, which needs no grant.
    pub state: bool,
    /// The names of its tools that only read.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub read_only: Vec<String>,
    pub requests: Requests,
    pub examples: Vec<Example>,
}

/// What it would like to be granted. A request is not a grant.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Requests {
    /// What it wants to read, in words.
    pub read: Option<String>,
    pub write: Option<String>,
    /// Rules as in the policy.
    pub net: Vec<String>,
    /// Each as `NAME@HOST`, or `NAME@HOST HEADER: FORMAT`.
    pub secrets: Vec<String>,
    /// Commands, as in the policy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub run: Vec<String>,
    /// Other tools, as in the policy.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub call: Vec<String>,
    /// What each of its plain settings is for.
    pub config: BTreeMap<String, String>,
}

/// A call that shows how a tool is used, and that `plugin test` makes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Example {
    pub tool: String,
    pub args: serde_json::Map<String, Value>,
    /// The texts of the files in `/work` before the call.
    pub files: BTreeMap<String, String>,
    /// What it returns. Of an object, only the fields that are given here are compared.
    pub result: Option<Value>,
    /// Words of the error that it must fail with.
    pub error: Option<String>,
    /// Every file that it changes: its text afterwards, `true` for any content, or `false` if it is gone.
    pub changes: BTreeMap<String, Value>,
}
