//! A call's drafts and sends. A send is asked about at once, and leaves only after the call's commit.

use belay_journal::Author;
use belay_policy::{Deed, Grant};
use belay_sandbox::mail::Letter;
use tokio_util::sync::CancellationToken;

use super::deliver::in_doubt;
use super::letter::Checked;
use super::outbox::Outbox;
use super::terms::Terms;
use super::{Entry, MAIL, State, invalid, refusal};
use crate::net::{Recorded, Sent, Traffic, Unmet};
use crate::{Failure, FailureKind, Receipt, SendPreview, SendReceipt, Session, Status};

/// Each is held in memory until the call ends.
const MOST_IN_A_CALL: usize = 20;

/// A mail that may leave if its call succeeds.
pub(crate) struct Approved {
    /// It has no id yet.
    entry: Entry,
    message: Vec<u8>,
    terms: Terms,
    /// The pending request that it fulfils.
    request: Option<u64>,
}

impl Approved {
    pub fn fingerprint(&self) -> String {
        self.entry.fingerprint.clone()
    }
}

impl Traffic<'_> {
    /// It cannot be undone, so the journal has it. Nobody else sees it, so nobody is asked.
    pub(super) async fn draft_mail(&mut self, letter: Letter) -> Result<String, Unmet> {
        let runtime = self.session.runtime;
        let account = self.account(letter.account.as_deref(), false).map_err(refusal)?;
        let letter = Checked::new(letter, &account, &runtime.secrets).map_err(refusal)?;
        let (what, fingerprint) =
            (format!("draft to {}", letter.heading()), format!("draft-{}", letter.fingerprint()));
        if self.session.options.dry_run {
            let message = format!("the {what} was not saved, because this is a dry run");
            return Err(Failure::new(FailureKind::Declined, message).into());
        } else if let Some(replayed) = self.replay(&fingerprint, &what) {
            return Ok(serde_json::from_slice(replayed?.body()).unwrap_or_default());
        }
        let ((_, message), mut imap) = (letter.write()?, self.open_mailbox(account).await.map_err(refusal)?);
        let id = runtime.journal.begin_send(self.author.clone(), (&what, &fingerprint), None)?;
        self.receipts.push(SendReceipt { id, request: what.clone(), outcome: "unknown".into() });
        let saved = imap.save_draft(&message).await;
        let outcome = match &saved {
            Ok(folder) => format!("saved in {folder}"),
            Err(failure) if failure.retryable => return saved.map_err(refusal),
            Err(_) => State::Failed.outcome().into(),
        };
        runtime.journal.end_send(id, &outcome)?;
        self.receipts.last_mut().into_iter().for_each(|receipt| receipt.outcome.clone_from(&outcome));
        let folder = saved.map_err(refusal)?;
        self.sent.push(Sent { id, what, fingerprint, answer: Some(Recorded::of_json(&folder)) });
        Ok(folder)
    }

    /// Whether it is a new mail.
    pub(super) fn send_mail(&mut self, letter: Letter) -> Result<bool, Unmet> {
        let (runtime, run) = (self.session.runtime, self.author.run);
        let account = self.account(letter.account.as_deref(), true).map_err(refusal)?;
        let letter = Checked::new(letter, &account, &runtime.secrets).map_err(refusal)?;
        let (recipients, fingerprint) = (letter.recipients(), letter.fingerprint());
        let is_allowed = |to: &&String| self.grant.extras.mail_to.iter().any(|rule| rule.allow(to));
        if let Some(to) = recipients.iter().find(|to| !is_allowed(to)) {
            let failure =
                Failure::new(FailureKind::Denied, format!("{} may not send mail to {to}", self.plugin.name));
            return Err(refusal(failure.hint(self.plugin.allow("mail-to", to))));
        } else if account.smtp.is_none() {
            return Err(refusal(account.lacks("smtp")));
        } else if self.mails.len() == MOST_IN_A_CALL {
            return Err(refusal(invalid(
                format!("one call may send at most {MOST_IN_A_CALL} mails"),
                "send fewer",
            )));
        }

        let (earlier, doubted) = {
            let outbox = Outbox::open(runtime)?;
            (outbox.like(&fingerprint, run)?, outbox.doubted(run)?)
        };
        match earlier.iter().find(|entry| entry.state != State::Failed) {
            None if self.mails.iter().all(|mail| mail.entry.fingerprint != fingerprint) => {}
            Some(entry) if entry.state == State::Unknown => {
                return Err(refusal(in_doubt(
                    entry,
                    "an earlier try got no answer, so it is not sent again",
                )));
            }
            Some(entry) if entry.state == State::Waiting => {
                let message = format!("the {} is waiting in the outbox already", entry.what);
                let hint = "`belay serve` sends it, or at once: belay mail outbox --send";
                return Err(refusal(Failure::new(FailureKind::Network, message).hint(hint)));
            }
            _ => return Ok(false),
        }
        if let Some(entry) = doubted.iter().find(|entry| letter.resembles(entry)) {
            let cause = format!(
                "that is {} in the outbox, and this one has the same recipients and subject, so it is not sent",
                entry.id
            );
            return Err(refusal(in_doubt(entry, &cause)));
        }

        let what = format!("{MAIL}{}", letter.heading());
        let preview = |traffic: &Self| {
            let preview = letter.preview();
            let texts = [what.as_bytes(), preview.body.as_bytes()];
            SendPreview { is_personal: traffic.session.holds_restored(texts.into_iter()), ..preview }
        };
        let party = (Deed::Mail(&recipients), format!("{MAIL}{}", recipients.join(", ")));
        let request = match self.ledger.approved_mail.contains(&fingerprint) {
            true => None,
            false => self.confirm_send((&what, &fingerprint), party, preview)?,
        };
        let (message_id, message) = letter.write()?;
        let terms = Terms::new(self, SendPreview { what: what.clone(), ..letter.preview() }, &recipients);
        let entry = Entry {
            id: 0,
            time: jiff::Timestamp::now().as_second(),
            run,
            change: None,
            account: account.name,
            recipients,
            what,
            fingerprint,
            message_id,
            state: State::Waiting,
            note: None,
            // One draft is enough, however often the run tries.
            draft: earlier.into_iter().find_map(|entry| entry.draft),
        };
        self.mails.push(Approved { entry, message, terms, request });
        Ok(true)
    }
}

impl Session<'_> {
    /// Sends the mail of a call that has succeeded, and makes its receipt say what became of each.
    pub(crate) async fn post_mail(
        &self,
        mails: Vec<Approved>,
        (author, grant): (&Author, &Grant),
        receipt: &mut Receipt,
        cancel: &CancellationToken,
    ) {
        if mails.is_empty() || receipt.error.is_some() || receipt.request.is_some() {
            return;
        }
        let (journal, mut entries) = (&self.runtime.journal, Vec::new());
        let change = receipt.change.as_ref().and_then(|change| change.id);
        let awaited = change.filter(|_| receipt.status == Status::Pending);
        let posting = async {
            if self.options.dry_run {
                return Err(Failure::new(
                    FailureKind::Declined,
                    "no mail was sent, because this is a dry run",
                ));
            }
            let (outbox, mut ended) = (Outbox::open(self.runtime)?, Ok(()));
            for Approved { entry, message, terms, request } in mails {
                let id = journal.begin_send(author.clone(), (&entry.what, &entry.fingerprint), request)?;
                let entry = Entry { id, change: awaited, ..entry };
                outbox
                    .add(&entry, &message, &terms)
                    .inspect_err(|_| drop(journal.end_send(id, State::Failed.outcome())))?;
                entries.push(entry);
                change.iter().try_for_each(|change| journal.tie_send(id, *change))?;
            }
            for entry in entries.iter_mut().filter(|_| awaited.is_none()) {
                ended = ended.and(outbox.deliver(entry, grant.limits.request_timeout, cancel).await);
            }
            ended
        };
        if let Err(failure) = posting.await {
            (receipt.status, receipt.data, receipt.error) =
                (Status::Error, serde_json::Value::Null, Some(failure));
        }
        let told = |entry: Entry| SendReceipt {
            id: entry.id,
            request: entry.what,
            outcome: entry.state.outcome().into(),
        };
        receipt.sends.extend(entries.into_iter().map(told));
    }
}
