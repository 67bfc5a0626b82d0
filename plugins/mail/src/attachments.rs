//! Attachments, to and from granted folders.

use std::fs;
use std::path::Path;

use belay_sdk::mail::Attachment;
use belay_sdk::text::shorten;
use belay_sdk::{Context, Error, Result};
use mail_parser::decoders::base64::base64_decode;
use mail_parser::decoders::quoted_printable::quoted_printable_decode;
use mail_parser::{Encoding, Message, MessagePart, MimeHeaders};

/// The host's limit, known here so that a huge file is not read first.
const LARGEST: u64 = 25 << 20;

/// By the name's ending. An attachment is sent in Base64, which MIME forbids for a mail or a multipart.
fn media_type(path: &Path) -> &'static str {
    let known = mime_guess::from_path(path).first_raw();
    let known = known.filter(|kind| !kind.starts_with("message/") && !kind.starts_with("multipart/"));
    known.unwrap_or("application/octet-stream")
}

pub fn load(paths: Vec<String>) -> Result<Vec<Attachment>> {
    let mut total = 0;
    let load = |typed: &String| {
        let path = belay_sdk::path(typed);
        let about = path.metadata().context(path.display())?;
        total += about.len();
        if about.is_dir() {
            return Err(
                Error::new(format!("{} is a folder", path.display())).suggest("attach its files one by one")
            );
        } else if total > LARGEST {
            let message = format!("with {}, the attachments pass their limit of 25 MiB", path.display());
            return Err(Error::new(message).suggest("attach fewer or smaller files"));
        }
        Ok(Attachment {
            name: path.file_name().unwrap_or_default().to_string_lossy().into(),
            media_type: media_type(&path).into(),
            bytes: fs::read(&path).context(path.display())?,
        })
    };
    paths.iter().filter(|typed| !typed.trim().is_empty()).map(load).collect()
}

/// The sender's name for it chooses no folder and no hidden file, and cannot disguise its ending.
fn name(part: &MessagePart) -> String {
    let is_unseen = |letter: char| {
        letter.is_control()
            || matches!(letter, '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let last = part.attachment_name().unwrap_or_default().rsplit(['/', '\\']).next().unwrap_or_default();
    let name = last.replace(is_unseen, "");
    let name = name.trim_start_matches(['.', '-', ' ']).trim_end_matches(['.', ' ']);
    let ending = || {
        let kind = part.content_type()?;
        mime2ext::mime2ext(format!("{}/{}", kind.ctype(), kind.subtype()?).to_lowercase())
    };
    match name.len() {
        0 if part.is_message() => "attachment.eml".into(),
        0 => format!("attachment.{}", ending().unwrap_or("bin")),
        1..=200 => name.into(),
        _ => {
            let ending = name.rfind('.').map(|at| &name[at..]).filter(|ending| ending.len() <= 20);
            let most = name[..name.floor_char_boundary(180)].chars().count();
            shorten(name, most) + ending.unwrap_or_default()
        }
    }
}

/// The parser turns text into UTF-8, but a saved file must have the sender's bytes.
pub fn bytes(mail: &[u8], part: &MessagePart) -> Vec<u8> {
    let raw = mail.get(part.offset_body as usize..part.offset_end as usize).filter(|_| part.is_text());
    let own = raw.and_then(|raw| match part.encoding {
        Encoding::None => Some(raw.into()),
        Encoding::Base64 => base64_decode(raw),
        Encoding::QuotedPrintable => quoted_printable_decode(raw),
    });
    own.unwrap_or_else(|| part.contents().into())
}

/// Its own, and then those of the mails that it has attached.
pub fn of<'a>(message: &'a Message<'a>) -> impl Iterator<Item = (String, Vec<u8>)> + 'a {
    let own = |mail: &'a Message<'a>| {
        mail.attachments().map(move |part| (name(part), bytes(&mail.raw_message, part)))
    };
    crate::read::with_attached(message).into_iter().flat_map(own)
}

pub fn save(message: &Message, folder: &Path, only: Option<String>) -> Result<Vec<String>> {
    let (wanted, others): (Vec<_>, Vec<_>) =
        of(message).partition(|(name, _)| only.as_ref().is_none_or(|only| only == name));
    if wanted.is_empty() {
        let names: Vec<_> = others.into_iter().map(|(name, _)| name).collect();
        return Err(match only.filter(|_| !names.is_empty()) {
            Some(only) => Error::new(format!("this mail has no attachment {only}"))
                .suggest(format!("it has: {}", names.join(", "))),
            None => Error::new("this mail has no attachments"),
        });
    }
    if !folder.is_dir() {
        fs::create_dir_all(folder).context(folder.display())?;
    }
    let save = |(name, bytes): (String, Vec<u8>)| {
        let (stem, end) = name.split_at(name.rfind('.').unwrap_or(name.len()));
        let (mut path, mut number) = (folder.join(&name), 1);
        while let Ok(about) = path.symlink_metadata() {
            if about.is_file()
                && about.len() == bytes.len() as u64
                && fs::read(&path).is_ok_and(|old| old == bytes)
            {
                return Ok(format!("{} (there already)", path.display()));
            }
            number += 1;
            path = folder.join(format!("{stem} ({number}){end}"));
        }
        fs::write(&path, bytes).context(path.display())?;
        Ok(path.display().to_string())
    };
    wanted.into_iter().map(save).collect()
}
