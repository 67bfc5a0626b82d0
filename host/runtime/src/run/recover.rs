//! What a resumed run learns from the journal, and what it must remember so as to repeat no send.

use std::collections::BTreeSet;

use belay_agent::{Outcome, ToolResult};
use belay_journal::{Change, ChangeKind, Id, Status};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::net::Sent;
use crate::{Failure, Receipt, Session};

/// `runs.db` stores this as JSON. No standing approval is in it: those end with the process.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Memo {
    unsettled: Vec<Sent>,
    unanswered: Vec<String>,
    read_from: BTreeSet<String>,
    touched: usize,
}

fn describe(change: &Change) -> String {
    match (&change.send, change.status) {
        (_, Status::Rejected) => "\nThe user declined it, so it was not done.".into(),
        (_, Status::Pending) => "\nIt waits for the user's approval.".into(),
        (Some(send), _) if let Some(line) = send.what.strip_prefix(crate::RUN) => {
            format!("\nRan: {line} ({})", send.outcome.as_deref().unwrap_or("it was stopped"))
        }
        (Some(send), _) => format!(
            "\nSend: {} ({})",
            send.what,
            send.outcome.as_deref().unwrap_or("it is unknown whether it arrived")
        ),
        (None, Status::Applied) => format!("\nChanged: {}", change.summary),
        (None, _) => format!("\nChanged: {}, which the user has since undone", change.summary),
    }
}

impl Session<'_> {
    pub(crate) fn memo(&self) -> Value {
        let (unsettled, unanswered) = (self.ledger.unsettled.clone(), self.ledger.unanswered.clone());
        serde_json::json!(Memo {
            unsettled,
            unanswered,
            read_from: self.ledger.read_from.clone(),
            touched: self.touched
        })
    }

    /// As [`Self::begin_run`], for a run that left `memo` behind.
    pub fn resume_run(&mut self, run: u64, memo: Option<&Value>) -> Result<(), Failure> {
        self.begin_run(run);
        let memo: Memo =
            memo.map(Memo::deserialize).transpose().map_err(belay_journal::Error::from)?.unwrap_or_default();
        (self.ledger.unsettled, self.ledger.unanswered) = (memo.unsettled, memo.unanswered);
        (self.ledger.read_from, self.touched) = (memo.read_from, memo.touched);
        Ok(())
    }

    /// The run's entries after `mark`. None of their sends that `is_doubtful` will be made again.
    fn take_in(&mut self, mark: u64, is_doubtful: fn(Option<&str>) -> bool) -> Result<Vec<Change>, Failure> {
        let journal = &self.runtime.journal;
        let mut entries = journal.changes(Id::Run(self.run.unwrap_or_default()))?;
        entries.retain(|entry| entry.id > mark);
        for entry in entries.iter().filter(|entry| entry.kind == ChangeKind::Send) {
            if let Some(send) = entry.send.as_ref().filter(|send| is_doubtful(send.outcome.as_deref())) {
                let fingerprint = journal.fingerprint(entry.id)?;
                self.ledger.unanswered.push(fingerprint.clone());
                self.ledger.unsettled.push(Sent {
                    id: entry.id,
                    what: send.what.clone(),
                    fingerprint,
                    answer: None,
                });
            }
        }
        Ok(entries)
    }

    pub(super) fn interrupted(&mut self, mark: u64) -> Result<Option<ToolResult>, Failure> {
        let mut entries = self.take_in(mark, |outcome| outcome != Some("not sent"))?;
        entries.retain(|entry| {
            entry.send.as_ref().is_none_or(|send| send.outcome.as_deref() != Some("not sent"))
        });
        let outcome = match entries.iter().find(|entry| entry.status == Status::Pending) {
            _ if entries.is_empty() => return Ok(None),
            Some(pending) => Outcome::Pending(pending.id),
            None if entries.iter().any(|entry| entry.kind == ChangeKind::Send) => Outcome::Interrupted,
            None if entries.iter().any(|entry| entry.kind == ChangeKind::Change) => Outcome::Acted,
            None => Outcome::Failed,
        };
        let sums = entries.iter().filter(|entry| entry.kind == ChangeKind::Change).map(|entry| entry.summary);
        self.touched += sums.map(|sum| sum.created + sum.modified + sum.moved + sum.deleted).sum::<usize>();
        let text = format!(
            "This call was interrupted, and its output is lost. Do not make it again. This is all that it did:{}",
            entries.iter().map(describe).collect::<String>()
        );
        Ok(Some(ToolResult { memo: Some(self.memo()), ..ToolResult::new(outcome, text) }))
    }

    /// Keeps the output of a call that was approved, for when its run is resumed.
    pub(crate) fn keep_for_run(&self, receipt: Receipt) -> Receipt {
        if let Some(run) = self.run.filter(|_| receipt.status != crate::Status::Pending) {
            let result = ToolResult {
                sources: receipt.sources.clone(),
                ..ToolResult::new(Outcome::Acted, self.tell(&receipt))
            };
            // The send has left, so its receipt must reach the user whatever becomes of this.
            let _ = self.runtime.transcript().map(|transcript| transcript.approved(run, result));
        }
        receipt
    }

    pub(super) fn decided(&mut self, id: u64) -> Result<Option<ToolResult>, Failure> {
        let entries = self.take_in(id - 1, |outcome| outcome.is_none())?;
        let text = format!(
            "The user has decided on what was waiting:{}",
            entries.iter().map(describe).collect::<String>()
        );
        self.declined = entries.last().is_some_and(|entry| entry.status == Status::Rejected);
        let is_decided = entries.iter().all(|entry| entry.status != Status::Pending);
        Ok(is_decided.then(|| ToolResult {
            memo: Some(self.memo()),
            ..ToolResult::new(if self.declined { Outcome::Failed } else { Outcome::Acted }, text)
        }))
    }
}
