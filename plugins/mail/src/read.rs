//! A mail as text, whatever its MIME parts and charsets.

use belay_sdk::mail::Heading;
use belay_sdk::{Error, Result};
use mail_parser::{Addr, Address, Message, MessageParser, PartType};

use crate::{Item, Opened, attachments};

/// In bytes.
const PAGE: usize = 8000;

pub fn parse(raw: &[u8]) -> Result<Message<'_>> {
    MessageParser::default()
        .parse(raw)
        .ok_or_else(|| Error::new("this mail is empty, or too damaged to read"))
}

/// A sender chooses these words, and must not pass them off as further fields.
pub fn line(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ").chars().take(400).collect()
}

fn people(list: Option<&Address>) -> Option<String> {
    let person = |person: &Addr| match (person.name(), person.address()) {
        (Some(name), Some(address)) => format!("{} <{}>", line(name), line(address)),
        (name, address) => line(address.or(name).unwrap_or_default()),
    };
    let (list, most) = (list?, 20);
    let more =
        list.iter().count().checked_sub(most).filter(|more| *more > 0).map(|more| format!("and {more} more"));
    Some(list.iter().take(most).map(person).chain(more).collect::<Vec<_>>().join(", "))
}

fn date(message: &Message) -> Option<String> {
    let time =
        jiff::Timestamp::from_second(message.date().filter(|date| date.is_valid())?.to_timestamp()).ok()?;
    Some(belay_sdk::time_zone().to_datetime(time).strftime("%F %R").to_string())
}

pub fn item(Heading { id, unread, header }: Heading) -> Item {
    let message = MessageParser::default().parse_headers(&header).unwrap_or_default();
    if message.parts.is_empty() {
        return Item { id, date: None, from: String::new(), subject: String::new(), unread };
    }
    let (from, subject) =
        (people(message.from()).unwrap_or_default(), line(message.subject().unwrap_or_default()));
    Item { id, date: date(&message), from, subject, unread }
}

fn text(message: &Message) -> String {
    let of = |part: &mail_parser::MessagePart| match &part.body {
        PartType::Text(text) => Some(text.replace("\r\n", "\n").trim().to_owned()),
        PartType::Html(html) => Some(crate::html::text(html).trim().to_owned()),
        _ => None,
    };
    let plain = message.text_bodies().filter_map(of).collect::<Vec<_>>().join("\n\n");
    // Some senders leave the plain alternative empty.
    if plain.is_empty() {
        message.html_bodies().filter_map(of).collect::<Vec<_>>().join("\n\n")
    } else {
        plain
    }
}

pub fn open(message: &Message, offset: usize) -> Result<Opened> {
    let mut all = text(message);
    for inner in message.attachments().filter_map(|part| part.message()) {
        let (from, subject) =
            (people(inner.from()).unwrap_or_default(), line(inner.subject().unwrap_or_default()));
        all += &format!("\n\n[An attached mail from {from}: {subject}]\n{}", text(inner));
    }
    if offset > all.len() {
        return Err(
            Error::new(format!("the text has only {} bytes", all.len())).suggest("leave out `offset`")
        );
    }
    let [start, end] = [offset, offset + PAGE].map(|at| all.floor_char_boundary(at));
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
