//! How every call ends. The host writes it, from what really happened.

use belay_journal::{Diff, Edit, EditKind, Kind, Summary};
use belay_policy::Grant;
use serde::Serialize;
use serde_json::Value;

use crate::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    Error,
    Pending,
}

#[derive(Debug, Serialize)]
pub struct Receipt {
    pub status: Status,
    pub data: Value,
    pub error: Option<Failure>,
    pub change: Option<ChangeReceipt>,
    /// What the plugin printed, unless that is its data.
    #[serde(skip)]
    pub printed: String,
}

#[derive(Debug, Serialize)]
pub struct ChangeReceipt {
    /// `None` within a dry run, whose one change is saved at its end.
    pub id: Option<u64>,
    pub files: Vec<FileReceipt>,
    #[serde(skip)]
    pub summary: Summary,
    #[serde(skip)]
    pub diff: Diff,
}

/// Paths are as the plugin saw them.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize)]
pub struct FileReceipt {
    pub kind: EditKind,
    pub path: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub to: Option<String>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub folder: bool,
}

impl FileReceipt {
    fn new(edit: &Edit, grant: &Grant) -> Option<Self> {
        let (subject, to) = (edit.subject(), edit.destination().and_then(|path| grant.guest_path(path)));
        Some(Self {
            kind: edit.kind(),
            path: grant.guest_path(&subject.path)?,
            to,
            folder: subject.state.kind == Kind::Folder,
        })
    }
}

impl ChangeReceipt {
    pub(crate) fn new(id: Option<u64>, diff: Diff, grant: &Grant) -> Self {
        let files = diff.edits.iter().filter_map(|edit| FileReceipt::new(edit, grant)).collect();
        Self { id, files, summary: Summary::of(&diff.edits), diff }
    }
}

impl From<Failure> for Receipt {
    fn from(failure: Failure) -> Self {
        Self {
            status: Status::Error,
            data: Value::Null,
            error: Some(failure),
            change: None,
            printed: String::new(),
        }
    }
}
