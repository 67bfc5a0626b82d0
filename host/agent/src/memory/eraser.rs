//! Blanks a memory's words in other text, whatever their case, spacing, punctuation or escaping there.

use std::collections::HashSet;
use std::ops::Range;

use aho_corasick::AhoCorasick;
use serde_json::Value;

use super::is_unspaced;
use crate::Check;

const BLANK: &str = "[forgotten]";
/// Keys whose value is prose even if it is one word. Elsewhere, such a value is a name, an id or a tag.
const PROSE: [&str; 9] =
    ["arguments", "input", "text", "rest", "line", "summary", "question", "content", "output"];
/// Parts of a request that are Belay's own, where a lone word of a memory is only chance.
const FIXED: [&str; 5] = ["tools", "system", "instructions", "format", "response_format"];

/// Where each word is. In a script without spaces, each character is one.
fn spans(text: &str) -> Vec<Range<usize>> {
    let mut spans: Vec<Range<usize>> = Vec::new();
    let mut is_in_word = false;
    let mut previous = ' ';
    for (at, letter) in text.char_indices() {
        let is_escape = previous == '\\' && "nrt".contains(letter);
        let is_letter = letter.is_alphanumeric() && !is_escape;
        let is_spaced = is_letter && !is_unspaced(letter);
        let end = at + letter.len_utf8();
        match spans.last_mut() {
            Some(last) if is_in_word && is_spaced => last.end = end,
            _ if is_letter => spans.push(at..end),
            _ => {}
        }
        is_in_word = is_spaced;
        previous = letter;
    }
    spans
}

/// A text's words, in lower case.
pub(crate) fn words_of(text: &str) -> impl Iterator<Item = String> {
    spans(text).into_iter().map(|span| text[span].to_lowercase())
}

/// Words with a space on each side, so that only whole ones match.
fn spaced(words: &[String]) -> String {
    format!(" {} ", words.join(" "))
}

/// Finds whole phrases, and optionally lone words, and puts `[forgotten]` in their place.
#[derive(Clone)]
pub struct Eraser {
    phrases: AhoCorasick,
    lone_words: HashSet<String>,
}

impl Eraser {
    pub fn new<'a>(phrases: impl IntoIterator<Item = &'a str>) -> Self {
        let patterns = phrases.into_iter().map(|phrase| words_of(phrase).collect::<Vec<_>>());
        let blank: Vec<_> = words_of(BLANK).collect();
        let patterns: HashSet<_> = patterns
            .filter(|words| !words.is_empty() && *words != blank)
            .map(|words| spaced(&words))
            .collect();
        Self { phrases: AhoCorasick::new(patterns).expect("memories are short"), lone_words: HashSet::new() }
    }

    pub(crate) fn with_lone_words(&self, mut lone_words: HashSet<String>) -> Self {
        for word in words_of(BLANK) {
            lone_words.remove(&word);
        }
        Self { phrases: self.phrases.clone(), lone_words }
    }

    /// Gives whether the text changed.
    pub fn erase(&self, text: &mut String) -> bool {
        let spans = spans(text);
        let words: Vec<_> = spans.iter().map(|span| text[span.clone()].to_lowercase()).collect();
        let mut is_erased: Vec<_> = words.iter().map(|word| self.lone_words.contains(word)).collect();
        let plain = spaced(&words);
        let spaces: Vec<_> = plain.match_indices(' ').map(|(at, _)| at).collect();
        let word_after = |space: usize| spaces.partition_point(|at| *at < space);
        for found in self.phrases.find_overlapping_iter(&plain) {
            is_erased[word_after(found.start())..word_after(found.end() - 1)].fill(true);
        }
        if !is_erased.contains(&true) {
            return false;
        }
        let mut erased = String::new();
        let mut copied = 0;
        for (index, span) in spans.iter().enumerate().filter(|(index, _)| is_erased[*index]) {
            if index == 0 || !is_erased[index - 1] {
                erased += &text[copied..span.start];
                erased += BLANK;
            }
            copied = span.end;
        }
        *text = erased + &text[copied..];
        true
    }

    /// Erases within the strings of a step or a request, and keeps its structure. Gives whether it changed.
    pub(crate) fn erase_json(&self, value: &mut Value) -> bool {
        self.erase_within(value, false, false)
    }

    fn erase_within(&self, value: &mut Value, is_prose: bool, is_arguments: bool) -> bool {
        let mut has_changed = false;
        match value {
            Value::String(text) if is_prose || text.contains(|letter: char| !letter.is_ascii_graphic()) => {
                let is_check = |text: &str| Check::try_from(text.to_owned()).is_ok();
                let was_check = !is_prose && is_check(text);
                has_changed = self.erase(text);
                // A saved check must still parse. This one fails, as one that is lost should.
                if has_changed && was_check && !is_check(text) {
                    *text = format!("{BLANK} exists");
                }
            }
            Value::Array(items) => {
                for item in items {
                    has_changed |= self.erase_within(item, is_prose, is_arguments);
                }
            }
            Value::Object(fields)
                if is_arguments || fields.get("role").is_none_or(|role| role != "system") =>
            {
                for (key, field) in fields {
                    if is_arguments || !FIXED.contains(&key.as_str()) {
                        let is_prose = is_arguments || PROSE.contains(&key.as_str());
                        let is_arguments =
                            is_arguments || key == "arguments" || key == "input" && field.is_object();
                        has_changed |= self.erase_within(field, is_prose, is_arguments);
                    }
                }
            }
            _ => {}
        }
        has_changed
    }

    /// The same for the body of a request to a model.
    pub fn erase_request(&self, body: &mut String) -> bool {
        let Ok(mut json) = serde_json::from_str(body) else { return self.erase(body) };
        let has_changed = self.erase_json(&mut json);
        if has_changed {
            *body = json.to_string();
        }
        has_changed
    }
}
