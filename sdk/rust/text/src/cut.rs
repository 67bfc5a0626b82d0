//! Cuts text without splitting a value.
//!
//! The host blanks secrets and redacts cards, keys and the like after a plugin has cut its text, and it knows
//! neither half of a value, nor one that has lost its label. A plugin knows no secret, so it goes by shape.

use std::ops::Range;

/// How far a cut may move. The longest value is a private key.
const REACH: usize = 4096;
/// How much text a caller that holds only a part must have on each side of a cut.
pub const MARGIN: usize = 2 * REACH;
/// The endings of words that say that a secret follows.
const LABELS: &str = "password passwd passphrase passcode passwort passe pass pwd contraseña secret token key pin \
    cvv cvc bearer authorization 密码 密碼 口令 密钥 パスワード 暗証番号 -----begin -----end";
/// What parts values in text without spaces, such as JSON, CSV and markup.
const SEPARATORS: [char; 9] = [',', ';', '|', '>', '}', '，', '、', '。', '；'];

/// Where a cut falls, from the safest place to the worst.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Place {
    /// Between lines, or between words that are far from any value.
    Clear,
    /// Between words, one of which may label a number.
    NearNumber,
    AfterSeparator,
    /// In a run of letters that is longer than a key.
    InFiller,
    /// Between words, where a secret may follow its label.
    AfterLabel,
    /// Between the groups of a number, or the lines of a key.
    BetweenGroups,
    InValue,
}

impl Place {
    /// Whether the text on either side can be shown alone.
    fn is_safe(self) -> bool {
        self < Self::AfterLabel
    }

    fn of(text: &str, at: usize) -> Self {
        let (before, after) = text.split_at(at);
        let (Some(last), Some(next)) = (before.chars().next_back(), after.chars().next()) else {
            return Self::Clear;
        };
        if last == '\n' || matches!(next, '\r' | '\n') {
            let line = last_line(before.trim_end_matches(['\r', '\n']), 100);
            return if is_line_of_key(line) { Self::BetweenGroups } else { Self::Clear };
        }
        let is_gap = last.is_whitespace() || next.is_whitespace() || is_in_unspaced_script(before, after);
        if !is_gap && !SEPARATORS.contains(&last) {
            return if is_in_filler(before, after) { Self::InFiller } else { Self::InValue };
        }
        let before = last_line(before, 96);
        let after = &after[..after.floor_char_boundary(32)];
        let is_grouped = is_gap
            && !before.trim_end_matches(' ').ends_with([',', ';', '|', '\t'])
            && before.split_whitespace().next_back().is_none_or(is_group)
            && after.split_whitespace().next().is_none_or(is_group)
            && before.contains(char::is_numeric);
        match since_label(before, after) {
            _ if is_grouped => Self::BetweenGroups,
            Some(since) if !is_gap || has_open_quote(&since) => Self::InValue,
            Some(_) => Self::AfterLabel,
            None if !is_gap => Self::AfterSeparator,
            None if after.contains(char::is_numeric) => Self::NearNumber,
            None => Self::Clear,
        }
    }
}

/// At most the last `most` bytes of the last line.
fn last_line(text: &str, most: usize) -> &str {
    let end = &text[text.ceil_char_boundary(text.len().saturating_sub(most))..];
    end.rsplit('\n').next().unwrap_or(end)
}

fn is_line_of_key(line: &str) -> bool {
    let line = line.trim_start();
    let is_base64 = |byte: u8| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte);
    line.starts_with("-----BEGIN") || line.len() >= 60 && line.bytes().all(is_base64)
}

/// Chinese, Japanese and Thai have no spaces to cut at.
fn is_in_unspaced_script(before: &str, after: &str) -> bool {
    let mut around = before.chars().rev().take(8).chain(after.chars().take(8));
    around.all(|letter| !letter.is_ascii() && !matches!(letter, '！'..='～'))
}

fn is_in_filler(before: &str, after: &str) -> bool {
    const RUN: usize = 128;
    let mut around = before.bytes().rev().take(RUN).chain(after.bytes().take(RUN));
    before.len() >= RUN && after.len() >= RUN && around.all(|byte| byte.is_ascii_alphabetic())
}

/// Whether a word could be a part of a number, as are `4111`, `(020)`, `-` and an IBAN's `WEST`.
fn is_group(word: &str) -> bool {
    word.contains(char::is_numeric) || word.len() <= 5 && !word.contains(char::is_lowercase)
}

/// What stands between the nearest label and the cut. A label just after the cut counts, as in `API key`.
fn since_label(before: &str, after: &str) -> Option<String> {
    let before = before.to_lowercase();
    let near = before.clone() + &after[..after.floor_char_boundary(8)].to_lowercase();
    let ends = LABELS.split(' ').flat_map(|label| near.match_indices(label));
    let ends = ends.map(|(start, label)| start + label.len());
    let end = ends.filter(|end| !near[*end..].starts_with(|next: char| next.is_ascii_alphabetic())).min()?;
    Some(before.get(end..).unwrap_or_default().into())
}

/// A quote straight after a label closes the label, as in JSON.
fn has_open_quote(since_label: &str) -> bool {
    let quotes = ['"', '\'', '`', '“', '”', '‘', '’', '「', '」'];
    since_label.trim_start_matches(quotes).matches(quotes).count() % 2 == 1
}

/// The first of the safest among `offsets`. Every cut is chosen here.
fn safest(text: &str, offsets: impl Iterator<Item = usize>) -> Option<(Place, usize)> {
    let mut best: Option<(Place, usize)> = None;
    for at in offsets.filter(|at| text.is_char_boundary(*at)) {
        let place = Place::of(text, at);
        if best.is_none_or(|(best, _)| place < best) {
            best = Some((place, at));
        }
        if place == Place::Clear {
            break;
        }
    }
    best
}

fn safe(text: &str, offsets: impl Iterator<Item = usize>) -> Option<usize> {
    safest(text, offsets).filter(|(place, _)| place.is_safe()).map(|(_, at)| at)
}

/// About `size` bytes from `offset` on. The next page has its end for an offset.
///
/// It starts earlier if `offset` is inside a value, and is longer if one value fills it. Only a run of
/// several thousand bytes with no safe place is cut all the same.
pub fn page(text: &str, offset: usize, size: usize) -> Range<usize> {
    let offset = text.floor_char_boundary(offset);
    let start = safe(text, offset..=offset)
        .or_else(|| safe(text, (offset.saturating_sub(REACH)..offset).rev()))
        .unwrap_or(offset);
    let limit = offset.saturating_add(size).min(text.len());
    let earlier = || (limit.saturating_sub(REACH).max(offset + 1)..=limit).rev();
    let end = safe(text, earlier())
        .or_else(|| safe(text, limit + 1..=limit + REACH))
        .or_else(|| Some(safest(text, earlier())?.1))
        .unwrap_or(text.ceil_char_boundary(limit));
    start..end
}

/// At most the first `most` characters, and `…` if there were more.
pub fn shorten(text: &str, most: usize) -> String {
    let Some((limit, _)) = text.char_indices().nth(most) else { return text.into() };
    let earlier = || (1..=limit).rev().filter(|at| text.is_char_boundary(*at));
    // A label may lose its value, since the rest is not shown.
    let is_between_words =
        |at: &usize| matches!(Place::of(text, *at), Place::Clear | Place::NearNumber | Place::AfterLabel);
    let end = earlier().take(REACH).find(is_between_words).or_else(|| safe(text, earlier().take(REACH)));
    format!("{}…", text[..end.unwrap_or(0)].trim_end())
}

/// About `size` bytes of `line` around the offset `at`, with `…` for each end that is left out.
pub fn excerpt(line: &str, at: usize, size: usize) -> String {
    if line.chars().nth(size).is_none() {
        return line.into();
    }
    let at = at.min(line.len());
    let from = at.saturating_sub(size / 4);
    let to = line.len().min(from + size);
    let around = |reach: usize| {
        let start = safe(line, (from.saturating_sub(reach)..=from).rev().chain(from..=at))?;
        let end = safe(line, (to..=to + reach).chain((at + size / 8..to).rev()));
        Some(start..end.or_else(|| safe(line, (at + 1..to).rev()))?)
    };
    let Some(shown) = around(size / 2).or_else(|| around(REACH)) else { return "…".into() };
    let mark = |is_cut: bool| if is_cut { "…" } else { "" };
    format!("{}{}{}", mark(shown.start > 0), line[shown.clone()].trim(), mark(shown.end < line.len()))
}
