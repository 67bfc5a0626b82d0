//! An account's folders, by the names that people know them by.

use async_imap::imap_proto::{MailboxDatum, NameAttribute, Response};
use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;

use super::imap::Imap;
use super::invalid;
use crate::failure::Failure;

#[derive(Clone)]
struct Folder {
    name: String,
    /// As the server writes it.
    coded: String,
    /// What it is for, whatever its language.
    role: Option<&'static str>,
}

/// From IMAP's modified UTF-7, where Base64 of UTF-16 stands between `&` and `-`.
fn decode(coded: &str) -> Option<String> {
    let mut pieces = coded.split('&');
    let mut name = pieces.next()?.to_owned();
    for piece in pieces {
        let (shifted, plain) = piece.split_once('-')?;
        let bytes = STANDARD_NO_PAD.decode(shifted.replace(',', "/")).ok()?;
        let units: Vec<_> = bytes.as_chunks().0.iter().map(|pair| u16::from_be_bytes(*pair)).collect();
        name += &if shifted.is_empty() { "&".into() } else { String::from_utf16(&units).ok()? };
        name += plain;
    }
    Some(name)
}

fn role(attribute: &NameAttribute) -> Option<&'static str> {
    match attribute {
        NameAttribute::All => Some("all"),
        NameAttribute::Archive => Some("archive"),
        NameAttribute::Drafts => Some("drafts"),
        NameAttribute::Junk => Some("junk"),
        NameAttribute::Sent => Some("sent"),
        NameAttribute::Trash => Some("trash"),
        _ => None,
    }
}

impl Imap<'_> {
    async fn folders(&mut self) -> Result<Vec<Folder>, Failure> {
        let mut all = Vec::new();
        let take = |response: &Response| {
            if let Response::MailboxData(MailboxDatum::List(listed)) = response
                && !listed.name_attributes.contains(&NameAttribute::NoSelect)
            {
                let (coded, role) = (listed.name.to_string(), listed.name_attributes.iter().find_map(role));
                all.push(Folder { name: decode(&coded).unwrap_or(coded.clone()), coded, role });
            }
        };
        self.command(&[r#"LIST "" "*""#.into()], 0, take).await?;
        Ok(all)
    }

    /// Opens a folder so that nothing in it can change. Gives its name and its UIDVALIDITY.
    pub async fn examine(&mut self, typed: &str) -> Result<(String, u32), Failure> {
        let wanted = typed.to_lowercase();
        let all = match &*wanted {
            "inbox" => vec![Folder { name: "INBOX".into(), coded: "INBOX".into(), role: None }],
            _ => self.folders().await?,
        };
        let folder = (all.iter().find(|folder| folder.name == typed))
            .or_else(|| all.iter().find(|folder| folder.name.to_lowercase() == wanted))
            .or_else(|| all.iter().find(|folder| folder.role == Some(&*wanted)));
        let Some(Folder { name, coded, .. }) = folder else {
            let names: Vec<_> = all.iter().take(40).map(|folder| &*folder.name).collect();
            return Err(invalid(
                format!("there is no mail folder `{typed}`"),
                format!("use one of: {}", names.join(", ")),
            ));
        };
        let opened = self.office.wait(&self.server, 0, self.session.examine(coded)).await?;
        Ok((name.clone(), opened.map_err(|error| self.explain(&error))?.uid_validity.unwrap_or_default()))
    }

    /// Gives the name of the folder.
    pub async fn save_draft(&mut self, message: &[u8]) -> Result<String, Failure> {
        let all = self.folders().await?;
        let is_named = |folder: &&Folder| {
            ["drafts", "inbox.drafts", "inbox/drafts"].contains(&&*folder.name.to_lowercase())
        };
        let known = all.iter().find(|folder| folder.role == Some("drafts")).or(all.iter().find(is_named));
        if known.is_none() {
            self.command(&["CREATE Drafts".into()], 0, |_| {}).await?;
        }
        let (name, coded) = known.map_or(("Drafts", "Drafts"), |folder| (&folder.name, &folder.coded));
        let appending = self.session.append(coded, Some(r"(\Draft \Seen)"), None, message);
        let appended = self.office.wait(&self.server, message.len(), appending).await?;
        appended.map(|()| name.into()).map_err(|error| self.explain(&error))
    }
}
