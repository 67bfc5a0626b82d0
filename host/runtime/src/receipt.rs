//! How every call ends. The host writes it, from what really happened.

use std::path::PathBuf;

use belay_journal::{Diff, Edit, EditKind, Kind, Summary};
use belay_policy::Grant;
use serde::Serialize;
use serde_json::Value;

use crate::{Failure, SendPreview};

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
    /// What left the machine, which stays so even if the call then failed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sends: Vec<SendReceipt>,
    /// The send that awaits approval.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub request: Option<SendPreview>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub trace: Option<Trace>,
    /// Entries that were left out of its listings. The plugin cannot know, so the user must be told.
    #[serde(skip)]
    pub hidden: Vec<PathBuf>,
    /// Whether a secret was taken out of a response, so that a file saved from it is not the server's.
    #[serde(skip)]
    pub has_blanked: bool,
    /// What the plugin printed, unless that is its data.
    #[serde(skip)]
    pub printed: String,
    /// Where its text came from, if not from the user's files by way of a bundled plugin.
    #[serde(skip)]
    pub sources: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct Trace {
    /// Real paths.
    pub read: Vec<String>,
    pub contacted: Vec<String>,
    pub denied: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct SendReceipt {
    pub id: u64,
    /// Its method and URL.
    pub request: String,
    /// Such as `answered 201`, `not sent` or `unknown`.
    pub outcome: String,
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
        let summary = Summary::of(diff.edits.iter().filter(|edit| !grant.is_state(&edit.subject().path)));
        Self { id, files, summary, diff }
    }
}

impl Receipt {
    /// Whether the call changed the user's files or sent anything.
    pub fn acted(&self) -> bool {
        let has_changed = self.change.as_ref().is_some_and(|change| change.summary != Summary::default());
        self.error.is_none() && (has_changed || !self.sends.is_empty())
    }

    /// Adds what the call's programs changed, which stands however the call ended.
    pub(crate) fn add_recorded(&mut self, recorded: ChangeReceipt) {
        if let Some(failure) = &mut self.error {
            // Those words are true of the call's own writes alone.
            failure.message = failure.message.replace(", and changed nothing", "");
            failure.suggestion =
                failure.suggestion.take().map(|hint| hint.replace("nothing was changed; ", ""));
            failure.retryable = false;
        }
        match &mut self.change {
            Some(staged) => drop(staged.files.splice(..0, recorded.files)),
            none => *none = Some(recorded),
        }
    }

    /// For a call that ended because a send of it awaits approval as `id`.
    pub(crate) fn waiting(id: u64, request: SendPreview) -> Self {
        let change = ChangeReceipt {
            id: Some(id),
            files: Vec::new(),
            summary: Summary::default(),
            diff: Diff::default(),
        };
        Self { request: Some(request), ..Self::new(Status::Pending, Value::Null, Some(change)) }
    }

    pub(crate) fn new(status: Status, data: Value, change: Option<ChangeReceipt>) -> Self {
        Self {
            status,
            data,
            error: None,
            change,
            sends: Vec::new(),
            request: None,
            trace: None,
            hidden: Vec::new(),
            has_blanked: false,
            printed: String::new(),
            sources: Vec::new(),
        }
    }
}

impl From<Failure> for Receipt {
    fn from(failure: Failure) -> Self {
        Self { error: Some(failure), ..Self::new(Status::Error, Value::Null, None) }
    }
}
