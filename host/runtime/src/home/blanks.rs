//! Finds secrets' values in text, in the spellings that a server may echo them in.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use regex::bytes::{NoExpand, Regex, RegexBuilder};

/// A shorter piece of Base64 would be found by chance.
const SHORTEST_PIECE: usize = 6;

/// A shorter part of a value says little, and may be ordinary text.
const SHORTEST_PART: usize = 5;

pub(super) struct Finder(Vec<Sought>);

struct Sought {
    name: String,
    value: String,
    spellings: Regex,
}

/// What stands for the secret `name`.
pub(crate) fn blank_for(name: &str) -> String {
    format!("[secret:{name}]")
}

/// A pattern for one character: itself, or escaped for JSON, Markdown, a URL or HTML.
fn character(letter: char) -> String {
    if letter.is_ascii_alphanumeric() {
        return letter.into();
    }
    let (plain, number) = (regex::escape(&letter.to_string()), u32::from(letter));
    let json: String =
        letter.encode_utf16(&mut [0; 2]).iter().map(|unit| format!(r"\\u{unit:04x}")).collect();
    let url: String = letter.to_string().bytes().map(|byte| format!("%{byte:02x}")).collect();
    format!(
        r"(?:(?i:{json}|{url}|&#x0*{number:x};|&#0*{number};|&(?:amp|lt|gt|quot|apos|sol|plus|equals);)|\\?{plain})"
    )
}

/// Patterns for the Base64 that depends on `value` alone, wherever in a longer text it began.
fn base64(value: &str) -> impl Iterator<Item = String> {
    (0..3_usize).filter_map(move |shift| {
        let encoded = STANDARD_NO_PAD.encode([&[0; 2][..shift], value.as_bytes()].concat());
        let piece = encoded.get((shift * 4).div_ceil(3)..(shift + value.len()) * 4 / 3)?;
        (piece.len() >= SHORTEST_PIECE).then(|| piece.replace('+', "[+-]").replace('/', r"(?:\\?/|_)"))
    })
}

impl Finder {
    /// From each secret's name and value.
    pub fn new(mut secrets: Vec<(String, String)>) -> Self {
        // One value may hold another.
        secrets.sort_by_key(|(_, value)| std::cmp::Reverse(value.len()));
        let pattern = |(name, value): (String, String)| {
            let spellings: Vec<String> =
                [value.chars().map(character).collect()].into_iter().chain(base64(&value)).collect();
            let regex = RegexBuilder::new(&spellings.join("|")).size_limit(usize::MAX).build();
            Sought { name, value, spellings: regex.expect("every character is escaped") }
        };
        Self(secrets.into_iter().map(pattern).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|secret| secret.name.as_str())
    }

    /// `None` if the bytes hold no value.
    pub fn blank(&self, bytes: &[u8]) -> Option<Vec<u8>> {
        let mut blanked = None;
        for Sought { name, spellings, .. } in &self.0 {
            let blank = blank_for(name);
            let so_far = blanked.as_deref().unwrap_or(bytes);
            if let Cow::Owned(further) = spellings.replace_all(so_far, NoExpand(blank.as_bytes())) {
                blanked = Some(further);
            }
        }
        blanked
    }

    /// Blanks what is left of a value where a plugin has cut its text, and put an ellipsis.
    pub fn blank_parts(&self, text: String) -> String {
        if self.0.is_empty() || !text.contains('…') {
            return text;
        }
        let mut pieces: Vec<_> = text.split('…').map(String::from).collect();
        let last = pieces.len() - 1;
        for (at, piece) in pieces.iter_mut().enumerate() {
            for Sought { name, value, .. } in &self.0 {
                let cuts = || value.char_indices().map(|(cut, _)| value.split_at(cut));
                let is_long = |part: &&str| part.len() >= SHORTEST_PART;
                let start =
                    cuts().rev().map(|(start, _)| start).filter(is_long).find(|start| piece.ends_with(start));
                if let Some(start) = start.filter(|_| at < last) {
                    piece.replace_range(piece.len() - start.len().., &blank_for(name));
                }
                let end = cuts().map(|(_, end)| end).filter(is_long).find(|end| piece.starts_with(end));
                if let Some(end) = end.filter(|_| at > 0) {
                    piece.replace_range(..end.len(), &blank_for(name));
                }
            }
        }
        pieces.join("…")
    }
}
