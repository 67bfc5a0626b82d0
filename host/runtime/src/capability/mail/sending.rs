//! A call's drafts and sends. A send is asked about at once, and leaves only after the call's commit.

use belay_journal::SendKind;
use belay_policy::Deed;
use belay_sandbox::capability::mail::Letter;
use tokio_util::sync::CancellationToken;

use super::deliver::in_doubt;
use super::letter::Checked;
use super::outbox::Outbox;
use super::terms::Terms;
use super::{Entry, Mail, State, invalid};
use crate::call::{
    Admission, Delivery, Guest, Outbound, Party, Permit, Receipt, Recorded, Scope, SendPreview, Status,
    Unmet, plugin_source, refusal,
};
use crate::failure::{Failure, FailureKind};

/// Each is held in memory until the call ends.
const MOST_IN_A_CALL: usize = 20;

/// A mail that may leave if its call succeeds.
pub(super) struct Approved {
    /// It has no id yet.
    entry: Entry,
    message: Vec<u8>,
    terms: Terms,
    permit: Permit,
}

/// A draft leaves the machine with its attachments, and cannot be undone.
pub(super) async fn draft(guest: &mut Guest<'_>, letter: Letter) -> Result<String, Unmet> {
    let account = super::account(guest, letter.account.as_deref(), false).map_err(refusal)?;
    let letter = Checked::new(letter, &account, &guest.runtime.secrets).map_err(refusal)?;
    let party = Party {
        name: format!("{} drafts in {}", guest.plugin.name, account.name),
        sources: Some(vec![plugin_source(guest.plugin), super::mail_source(&account.name)]),
    };
    let outbound = Outbound {
        deed: Deed::Named("mail", &account.name),
        preview: letter.preview(),
        ..Outbound::new(SendKind::Draft, letter.heading(), format!("draft-{}", letter.fingerprint()), party)
    };
    let permit = match guest.gate.admit(outbound)? {
        Admission::Replayed(answer) => return Ok(answer.json()?),
        Admission::Admitted(permit) => permit,
    };
    let (_, message) = letter.write()?;
    let mut imap = super::open_mailbox(guest, account).await.map_err(refusal)?;
    let ticket = guest.gate.open(permit)?;
    let saved = imap.save_draft(&message).await;
    match &saved {
        Ok(folder) => guest.gate.close(
            ticket,
            Delivery::Answered(format!("saved in {folder}"), Some(Recorded::of_json(folder))),
        )?,
        // The connection broke, so its outcome stays unknown.
        Err(failure) if failure.retryable => {}
        Err(_) => guest.gate.close(ticket, Delivery::NotSent)?,
    }
    saved.map_err(refusal)
}

impl Mail {
    /// Has the gate admit a mail, and keeps it for the end of the call. Gives whether it is a new one.
    pub(super) fn approve(&mut self, guest: &mut Guest, letter: Letter) -> Result<bool, Unmet> {
        let Scope { runtime, run, .. } = *guest.gate.scope;
        let account = super::account(guest, letter.account.as_deref(), true).map_err(refusal)?;
        let letter = Checked::new(letter, &account, &runtime.secrets).map_err(refusal)?;
        let (recipients, fingerprint) = (letter.recipients(), letter.fingerprint());
        let is_allowed = |to: &&String| guest.grant.extras.mail_to.iter().any(|rule| rule.allow(to));
        if let Some(to) = recipients.iter().find(|to| !is_allowed(to)) {
            let message = format!("{} may not send mail to {to}", guest.plugin.name);
            return Err(refusal(guest.lacks(message, "mail-to", Some(to))));
        } else if account.smtp.is_none() {
            return Err(refusal(account.lacks("smtp")));
        } else if self.approved.len() == MOST_IN_A_CALL {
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
            None if self.approved.iter().all(|mail| mail.entry.fingerprint != fingerprint) => {}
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

        let heading = letter.heading();
        let mut preview = letter.preview();
        preview.is_personal = guest.gate.ledger.holds_restored([heading.as_bytes(), preview.body.as_bytes()]);
        let party = Party::of(guest.plugin, format!("mail to {}", recipients.join(", ")));
        let outbound = Outbound {
            deed: Deed::Mail(&recipients),
            preview,
            ..Outbound::new(SendKind::Mail, heading, fingerprint.clone(), party)
        };
        let Admission::Admitted(permit) = guest.gate.admit(outbound)? else { return Ok(false) };
        let what = permit.what.clone();
        let (message_id, message) = letter.write()?;
        let terms = Terms::new(guest, SendPreview { what: what.clone(), ..letter.preview() }, &recipients);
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
        self.approved.push(Approved { entry, message, terms, permit });
        Ok(true)
    }
}

/// Puts the mail of a call that has succeeded in the outbox, and sends it unless the call's change awaits approval.
pub(super) async fn post(
    guest: &mut Guest<'_>,
    mails: Vec<Approved>,
    receipt: &Receipt,
    cancel: &CancellationToken,
) -> Result<(), Failure> {
    if mails.is_empty() {
        return Ok(());
    } else if guest.gate.scope.options.dry_run {
        return Err(Failure::new(FailureKind::Declined, "no mail was sent, because this is a dry run"));
    }
    let awaited = receipt.change_id().filter(|_| receipt.status == Status::Pending);
    let outbox = Outbox::open(guest.runtime)?;
    let mut entries = Vec::new();
    for Approved { entry, message, terms, permit } in mails {
        let ticket = guest.gate.open(permit)?;
        let entry = Entry { id: ticket.id.expect("every mail is logged"), change: awaited, ..entry };
        let added = outbox.add(&entry, &message, &terms);
        guest.gate.close(ticket, if added.is_ok() { Delivery::Queued } else { Delivery::NotSent })?;
        added?;
        entries.push(entry);
    }
    let mut ended = Ok(());
    for mut entry in entries.into_iter().filter(|_| awaited.is_none()) {
        ended = ended.and(outbox.deliver(&mut entry, guest.grant.limits.request_timeout, cancel).await);
        guest.gate.report(entry.id, entry.state.outcome());
    }
    ended
}
