//! Finds secrets' values in text, in the spellings that a server may echo them in.

use std::borrow::Cow;

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use regex::bytes::{NoExpand, Regex, RegexBuilder};

/// A shorter piece of Base64 would be found by chance.
const SHORTEST_PIECE: usize = 6;

pub(crate) struct Finder(Vec<(Regex, String)>);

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
            (regex.expect("every character is escaped"), blank_for(&name))
        };
        Self(secrets.into_iter().map(pattern).collect())
    }

    pub fn blank(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for (regex, blank) in &self.0 {
            if let Cow::Owned(blanked) = regex.replace_all(&bytes, NoExpand(blank.as_bytes())) {
                bytes = blanked;
            }
        }
        bytes
    }
}
