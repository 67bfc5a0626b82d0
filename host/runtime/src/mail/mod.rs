//! Serves `belay:host/mail`: holds each request to the grant, and keeps the passwords from the guest.

mod account;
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

pub(crate) use account::Account;
use belay_sandbox::mail::{Found, Heading, Message, Query, Request};
pub use outbox::{Entry, State};
pub(crate) use sending::Approved;

use self::imap::Imap;
use self::search::Id;
use self::server::Office;
use crate::net::{Stop, Traffic, refusal};
use crate::{Failure, FailureKind};

/// How a send of mail begins, in a preview, a receipt and the journal.
pub(crate) const MAIL: &str = "mail to ";

fn invalid(message: impl std::fmt::Display, suggestion: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Arguments, message).suggest(suggestion)
}

impl<'a> Traffic<'a> {
    pub(crate) async fn serve_mail(&mut self, request: Request) -> Result<(), Stop> {
        match request {
            Request::Search(query, reply) => {
                let found = self.search_mail(query).await.map_err(refusal);
                self.reply(found, reply)
            }
            Request::Fetch(id, reply) => {
                let message = self.fetch_mail(&id).await.map_err(refusal);
                self.reply(message, reply)
            }
            Request::Draft(letter, reply) => {
                let folder = self.draft_mail(letter).await;
                self.reply(folder, reply)
            }
            Request::Send(letter, reply) => {
                let is_new = self.send_mail(letter);
                self.reply(is_new, reply)
            }
        }
    }

    /// A plugin that is granted no account may still send from the first.
    fn account(&self, name: Option<&str>, is_to_send: bool) -> Result<Account, Failure> {
        let (all, granted) = (self.session.runtime.mail_accounts()?, &self.grant.extras.mail);
        let first = all.first().ok_or_else(account::none)?;
        let name = name.or(granted.first().map(String::as_str)).unwrap_or(&first.name);
        let is_granted = |account: &&Account| {
            granted.contains(&account.name) || is_to_send && granted.is_empty() && account.name == first.name
        };
        let named = all.iter().find(|account| account.name == name);
        match named.or_else(|| all.iter().find(|account| account.from.email.to_string() == name)) {
            Some(account) if is_granted(&account) => Ok(account.clone()),
            Some(Account { name, .. }) => {
                let message = format!("{} may not use the mail account `{name}`", self.plugin.name);
                Err(Failure::new(FailureKind::Denied, message).hint(self.plugin.allow("mail", name)))
            }
            None if granted.iter().any(|granted| granted == name) => Err(account::missing(name)),
            None => {
                let names: Vec<_> = all.iter().filter(is_granted).map(|account| &*account.name).collect();
                let or =
                    if names.is_empty() { String::new() } else { format!(", or use {}", names.join(", ")) };
                Err(invalid(account::missing(name).message, format!("leave out `account`{or}")))
            }
        }
    }

    async fn open_mailbox(&mut self, account: Account) -> Result<Imap<'a>, Failure> {
        let office = {
            // A password manager may wait for the user.
            let _pause = self.deadline.pause();
            Office::new(self.session.runtime, account, self.grant.limits.request_timeout)?
        };
        self.trace.contacted.extend(office.account.imap.iter().map(ToString::to_string));
        Imap::open(office).await
    }

    /// Mail is a stranger's text, and may hold a secret.
    fn taken_in(&mut self, account: &str, bytes: Vec<u8>) -> Vec<u8> {
        self.sources.insert(format!("the mail in the account {account}"));
        let (length, blanked) = (bytes.len(), self.session.runtime.secrets.blank_bytes(bytes));
        self.has_blanked |= blanked.len() != length;
        blanked
    }

    async fn search_mail(&mut self, query: Query) -> Result<Found, Failure> {
        let account = self.account(query.account.as_deref(), false)?;
        let (name, command) = (account.name.clone(), search::command(&query)?);
        let mut imap = self.open_mailbox(account).await?;
        let Found { total, newest } = imap.search(&query, &command).await?;
        let blank = |heading: Heading| Heading { header: self.taken_in(&name, heading.header), ..heading };
        Ok(Found { total, newest: newest.into_iter().map(blank).collect() })
    }

    async fn fetch_mail(&mut self, id: &str) -> Result<Message, Failure> {
        let id: Id = id.parse()?;
        let account = self.account(Some(&id.account), false)?;
        let (name, address) = (account.name.clone(), account.from.email.to_string());
        let raw = self.open_mailbox(account).await?.fetch(&id, self.grant.limits.body).await?;
        Ok(Message { raw: self.taken_in(&name, raw), account: name, address })
    }
}
