//! A mail as text, whatever its MIME parts and charsets.

use std::ops::Range;

use belay_sdk::mail::Heading;
use belay_sdk::text::{decode, page, shorten};
use belay_sdk::{Error, Result};
use mail_parser::{Addr, Address, Message, MessageParser, MimeHeaders, PartType};

use crate::{Item, Opened, attachments, charset, invitation};

/// In bytes.
const PAGE: usize = 8000;
/// In bytes. A plain alternative that is shorter may only point to the HTML.
const STUB: usize = 500;
/// For mails that are attached to each other.
const DEEPEST: usize = 5;

pub fn parse(raw: &[u8]) -> Result<Message<'_>> {
    let mut message = MessageParser::default()
        .parse(raw)
        .ok_or_else(|| Error::new("this mail is empty, or too damaged to read"))?;
    charset::mend(&mut message, DEEPEST);
    Ok(message)
}

/// The mail, then those attached to it, then theirs.
pub fn with_attached<'a>(message: &'a Message<'a>) -> Vec<&'a Message<'a>> {
    let (mut all, mut start) = (vec![message], 0);
    for _ in 0..DEEPEST {
        let level = start..all.len();
        start = level.end;
        for index in level {
            let mail = all[index];
            all.extend(mail.attachments().filter_map(|part| part.message()));
        }
    }
    all
}

/// A sender chooses these words, and must not pass them off as further fields.
pub fn line(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    shorten(&words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" "), 400)
}

fn people(list: Option<&Address>) -> Option<String> {
    Some(first_people(list?, 20))
}

fn first_people(list: &Address, most: usize) -> String {
    let person = |person: &Addr| match (person.name(), person.address()) {
        (Some(name), Some(address)) => format!("{} <{}>", line(name), line(address)),
        (name, address) => line(address.or(name).unwrap_or_default()),
    };
    let more =
        list.iter().count().checked_sub(most).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    list.iter().take(most).map(person).chain(more).collect::<Vec<_>>().join(", ")
}

fn date(message: &Message) -> Option<String> {
    let time =
        jiff::Timestamp::from_second(message.date().filter(|date| date.is_valid())?.to_timestamp()).ok()?;
    Some(belay_sdk::time_zone().to_datetime(time).strftime("%F %R").to_string())
}

pub fn item(Heading { id, unread, header }: Heading) -> Item {
    let header = decode(&header, None);
    let message = MessageParser::default().parse_headers(header.as_bytes()).unwrap_or_default();
    if message.parts.is_empty() {
        return Item {
            id,
            date: None,
            from: String::new(),
            to: String::new(),
            subject: String::new(),
            unread,
        };
    }
    let (from, subject) =
        (people(message.from()).unwrap_or_default(), line(message.subject().unwrap_or_default()));
    let to = message.to().map(|to| first_people(to, 3)).unwrap_or_default();
    Item { id, date: date(&message), from, to, subject, unread }
}

fn text(message: &Message) -> String {
    let of = |part: &mail_parser::MessagePart| match &part.body {
        PartType::Text(text) => Some(text.replace("\r\n", "\n").trim().to_owned()),
        PartType::Html(html) => Some(crate::html::text(html).trim().to_owned()),
        _ => None,
    };
    let plain = message.text_bodies().filter_map(of).collect::<Vec<_>>().join("\n\n");
    if plain.len() >= STUB {
        return plain;
    }
    let rich = message.html_bodies().filter_map(of).collect::<Vec<_>>().join("\n\n");
    if rich.len() > 2 * plain.len() || !rich.is_empty() && plain.to_lowercase().contains("html") {
        return rich;
    }
    let calendar = message.attachments().find(|part| part.is_content_type("text", "calendar"));
    calendar
        .filter(|_| plain.is_empty())
        .and_then(|part| part.text_contents())
        .map_or(plain, invitation::text)
}

pub fn open(message: &Message, offset: usize) -> Result<Opened> {
    let mut all = text(message);
    for inner in with_attached(message).into_iter().skip(1) {
        let (from, subject) =
            (people(inner.from()).unwrap_or_default(), line(inner.subject().unwrap_or_default()));
        all += &format!("\n\n[An attached mail from {from}: {subject}]\n{}", text(inner));
    }
    if offset > all.len() {
        return Err(
            Error::new(format!("the text has only {} bytes", all.len())).suggest("leave out `offset`")
        );
    }
    let Range { start, end } = page(&all, offset, belay_sdk::page_size(PAGE));
    let files: Vec<_> =
        attachments::of(message).map(|(name, bytes)| format!("{name} ({} bytes)", bytes.len())).collect();
    let from = people(message.from()).unwrap_or_default();
    Ok(Opened {
        reply_to: people(message.reply_to()).filter(|other| *other != from),
        from,
        to: people(message.to()).unwrap_or_default(),
        cc: people(message.cc()),
        date: date(message),
        subject: line(message.subject().unwrap_or_default()),
        attachments: (!files.is_empty()).then_some(files),
        text: all[start..end].into(),
        more: (end < all.len())
            .then(|| format!("{} more bytes; call again with offset {end}", all.len() - end)),
    })
}
