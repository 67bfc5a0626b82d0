//! Serves `belay:host/mail`: holds each request to the grant, and keeps the passwords from the guest.

mod check;
mod deliver;
mod folders;
mod imap;
mod letter;
mod outbox;
mod review;
mod search;
mod sending;
mod server;
mod smtp;
mod terms;

use belay_sandbox::capability::mail::{Found, Heading, Message, Query, Request};
pub use check::check;
pub use deliver::flush;
pub use outbox::{Entry, State};
pub use review::{clear, unsent, unsent_mail};
use tokio_util::sync::CancellationToken;

use self::imap::Imap;
use self::search::Id;
use self::server::Office;
use crate::call::{Capability, Guest, Receipt, Stop, refusal};
use crate::failure::{Failure, FailureKind};
use crate::home::{Account, missing_account, no_account};

fn invalid(message: impl std::fmt::Display, suggestion: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Arguments, message).suggest(suggestion)
}

#[derive(Default)]
pub(super) struct Mail {
    /// What goes into the outbox if the call succeeds.
    approved: Vec<sending::Approved>,
}

impl Capability for Mail {
    type Request = Request;

    async fn serve(&mut self, request: Request, guest: &mut Guest<'_>) -> Result<(), Stop> {
        match request {
            Request::Search(query, reply) => {
                let found = search_mail(guest, query).await.map_err(refusal);
                guest.reply(found, reply)
            }
            Request::Fetch(id, reply) => {
                let message = fetch_mail(guest, &id).await.map_err(refusal);
                guest.reply(message, reply)
            }
            Request::Draft(letter, reply) => {
                let folder = sending::draft(guest, letter).await;
                guest.reply(folder, reply)
            }
            Request::Send(letter, reply) => {
                let is_new = self.approve(guest, letter);
                guest.reply(is_new, reply)
            }
        }
    }

    fn has_more_to_do(&self) -> bool {
        !self.approved.is_empty()
    }

    async fn conclude(
        &mut self,
        guest: &mut Guest<'_>,
        receipt: &Receipt,
        cancel: &CancellationToken,
    ) -> Result<(), Failure> {
        sending::post(guest, std::mem::take(&mut self.approved), receipt, cancel).await
    }
}

/// A plugin that is granted no account may still send from the first.
fn account(guest: &Guest<'_>, name: Option<&str>, is_to_send: bool) -> Result<Account, Failure> {
    let (all, granted) = (guest.runtime.mail_accounts()?, &guest.grant.extras.mail);
    let first = all.first().ok_or_else(no_account)?;
    let name = name.or(granted.first().map(String::as_str)).unwrap_or(&first.name);
    let is_granted = |account: &&Account| {
        granted.contains(&account.name) || is_to_send && granted.is_empty() && account.name == first.name
    };
    let named = all.iter().find(|account| account.name == name);
    match named.or_else(|| all.iter().find(|account| account.from.email.to_string() == name)) {
        Some(account) if is_granted(&account) => Ok(account.clone()),
        Some(Account { name, .. }) => {
            let message = format!("{} may not use the mail account `{name}`", guest.plugin.name);
            Err(guest.lacks(message, "mail", Some(name)))
        }
        None if granted.iter().any(|granted| granted == name) => Err(missing_account(name)),
        None => {
            let names: Vec<_> = all.iter().filter(is_granted).map(|account| &*account.name).collect();
            let or = if names.is_empty() { String::new() } else { format!(", or use {}", names.join(", ")) };
            Err(invalid(missing_account(name).message, format!("leave out `account`{or}")))
        }
    }
}

async fn open_mailbox<'a>(guest: &mut Guest<'a>, account: Account) -> Result<Imap<'a>, Failure> {
    let office = {
        // A password manager may wait for the user.
        let _pause = guest.gate.deadline.pause();
        Office::new(guest.runtime, account, guest.grant.limits.request_timeout)?
    };
    guest.gate.trace.contacted.extend(office.account.imap.iter().map(ToString::to_string));
    Imap::open(office).await
}

/// How untrusted input from an account is named.
fn mail_source(account: &str) -> String {
    format!("the mail in the account {account}")
}

/// Mail is a stranger's text, and may hold a secret.
fn taken_in(guest: &mut Guest<'_>, account: &str, bytes: Vec<u8>) -> Vec<u8> {
    guest.gate.sources.insert(mail_source(account));
    guest.has_private_answers = true;
    if guest.saves_unread() { bytes } else { guest.blanked(bytes) }
}

async fn search_mail(guest: &mut Guest<'_>, query: Query) -> Result<Found, Failure> {
    let account = account(guest, query.account.as_deref(), false)?;
    let (name, command) = (account.name.clone(), search::command(&query)?);
    let mut imap = open_mailbox(guest, account).await?;
    let Found { total, newest } = imap.search(&query, &command).await?;
    let blank = |heading: Heading| Heading { header: taken_in(guest, &name, heading.header), ..heading };
    Ok(Found { total, newest: newest.into_iter().map(blank).collect() })
}

async fn fetch_mail(guest: &mut Guest<'_>, id: &str) -> Result<Message, Failure> {
    let id: Id = id.parse()?;
    let account = account(guest, Some(&id.account), false)?;
    let (name, address) = (account.name.clone(), account.from.email.to_string());
    let raw = open_mailbox(guest, account).await?.fetch(&id, guest.grant.limits.body).await?;
    Ok(Message { raw: taken_in(guest, &name, raw), account: name, address })
}
