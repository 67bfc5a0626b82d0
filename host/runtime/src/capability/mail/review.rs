//! The outbox as the user lists, reads and clears it.

use super::outbox::Outbox;
use super::{Entry, State};
use crate::call::SendPreview;
use crate::failure::Failure;
use crate::home::Runtime;

impl Outbox<'_> {
    fn unsent(&self, id: u64) -> Result<Entry, Failure> {
        self.select("id = ? AND state != 'sent'", [id as i64])?.pop().ok_or_else(|| {
            Failure::usage(format!("the outbox has no mail {id}"), "`belay mail outbox` lists what it has")
        })
    }
}

/// The mail that is waiting, has failed, or may or may not have arrived.
pub fn unsent(runtime: &Runtime) -> Result<Vec<Entry>, Failure> {
    Outbox::open(runtime)?.select("state != 'sent'", [])
}

/// One of those, as it was approved. Once it is a draft, only that has its text.
pub fn unsent_mail(runtime: &Runtime, id: u64) -> Result<(Entry, Option<SendPreview>), Failure> {
    let outbox = Outbox::open(runtime)?;
    let entry = outbox.unsent(id)?;
    let preview = outbox
        .terms(&entry)?
        .map(|terms| SendPreview { kind: belay_journal::SendKind::Mail, ..terms.preview });
    Ok((entry, preview))
}

/// Takes out that mail, or all but what is waiting, and leaves a draft of each that has none.
/// What was waiting is never sent, and what was in doubt may be sent anew.
pub fn clear(runtime: &Runtime, id: Option<u64>) -> Result<Vec<Entry>, Failure> {
    let outbox = Outbox::open(runtime)?;
    let mut cleared = match id {
        Some(id) => vec![outbox.unsent(id)?],
        None => outbox.select("state IN ('failed', 'unknown')", [])?,
    };
    for entry in &mut cleared {
        if entry.state == State::Waiting {
            outbox.advance(entry, State::Failed)?;
        }
        if entry.draft.is_none() {
            entry.draft = Some(outbox.file_draft(entry)?);
        }
        outbox.remove(entry)?;
    }
    Ok(cleared)
}
