//! Whom a reply goes to, and what keeps it in its thread.

use belay_sdk::mail::{Letter, Message};
use belay_sdk::{Error, Result};
use mail_parser::{Address, HeaderValue};

use crate::read;

fn addresses(list: Option<&Address>) -> Vec<String> {
    list.into_iter().flat_map(Address::iter).filter_map(|person| person.address()).map(String::from).collect()
}

fn ids(header: &HeaderValue) -> Option<Vec<String>> {
    Some(header.as_text_list()?.iter().map(|id| id.to_string()).collect())
}

/// A reply that has no text yet.
pub fn to(Message { account, address: own, raw }: &Message, is_to_all: bool) -> Result<Letter> {
    let mail = read::parse(raw)?;
    let is_own = |address: &String| address.eq_ignore_ascii_case(own);
    // An answer to one's own mail goes to whom that went. But a contact form writes as oneself too, and
    // names the visitor in Reply-To.
    let is_redirected = !addresses(mail.reply_to()).iter().all(is_own);
    let to = match addresses(mail.from()).iter().any(is_own) && !is_redirected {
        true => addresses(mail.to()),
        false => addresses(mail.reply_to().or(mail.from())),
    };
    if to.is_empty() {
        return Err(Error::new("this mail names nobody to answer").suggest("write a new one with send-mail"));
    }
    let others = [mail.to(), mail.cc()].into_iter().filter(|_| is_to_all).flat_map(addresses);
    let subject = match read::line(mail.subject().unwrap_or_default()) {
        subject if subject.to_lowercase().starts_with("re:") => subject,
        subject => format!("Re: {subject}"),
    };
    let mut thread = Vec::new();
    if let Some(id) = mail.message_id() {
        thread = ids(mail.references()).or(ids(mail.in_reply_to())).unwrap_or_default();
        thread.push(id.into());
    }
    Ok(Letter {
        account: Some(account.clone()),
        to,
        cc: others.filter(|address| !is_own(address)).collect(),
        subject,
        body: String::new(),
        thread,
        attachments: Vec::new(),
    })
}
