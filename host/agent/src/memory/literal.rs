//! Searches for the words of a query that the index has no terms for, by reading each entry's text.
//!
//! The index leaves out common words and symbols. Usually a query is better without them, but "Will",
//! "IT" or "€" may be just what is sought.

use std::collections::HashMap;

use regex::RegexSet;
use rusqlite::{Connection, Row};

use super::words::{is_unspaced, terms};

const MOST_WORDS: usize = 16;
const LONGEST_WORD: usize = 64;

/// The words of a query that have no terms.
#[derive(Default)]
pub(super) struct Unindexed<'a> {
    /// Names, symbols, or all of a query that has nothing else.
    sought: Vec<&'a str>,
    /// Common words, which are not searched for.
    ignored: Vec<&'a str>,
    is_whole_query: bool,
}

fn is_unindexed(word: &str) -> bool {
    // Hangul, Thai and kana are indexed by pairs, so one character alone has no term.
    let is_one_syllable = word.chars().count() == 1 && word.chars().all(is_unspaced);
    is_one_syllable || terms(word).is_empty()
}

fn pattern(word: &str) -> String {
    let edge = |letter: Option<char>| match letter {
        Some(letter) if letter.is_ascii_alphanumeric() => r"(?-u:\b)",
        _ => "",
    };
    format!("{}{}{}", edge(word.chars().next()), regex::escape(word), edge(word.chars().last()))
}

impl<'a> Unindexed<'a> {
    pub fn of(query: &'a str) -> Self {
        let bare = |word: &'a str| match word.trim_matches(|letter: char| letter.is_ascii_punctuation()) {
            "" => word,
            trimmed => trimmed,
        };
        let words: Vec<_> = query.split_whitespace().map(bare).take(MOST_WORDS * 16).collect();
        let unindexed: Vec<_> = words.iter().enumerate().filter(|(_, word)| is_unindexed(word)).collect();
        let mut split = Self { is_whole_query: unindexed.len() == words.len(), ..Self::default() };
        for &(position, word) in unindexed.iter().take(MOST_WORDS) {
            let is_acronym = word.len() > 1 && word.bytes().all(|byte| byte.is_ascii_uppercase());
            // The first word of a question has a capital too, and other common words come with it.
            let is_name = word.len() > 1
                && word.starts_with(char::is_uppercase)
                && !word.starts_with("I'")
                && (position > 0 || unindexed.len() == 1);
            if split.is_whole_query || is_acronym || is_name || !word.is_ascii() {
                split.sought.push(&word[..word.floor_char_boundary(LONGEST_WORD)]);
            } else {
                split.ignored.push(word);
            }
        }
        split
    }

    /// Raises the score of each entry that has a sought word. A match in the same case counts for more.
    ///
    /// `sql` selects an id, a text and the columns that `is_wanted` reads.
    pub(super) fn add_matches(
        &self,
        scores: &mut HashMap<u64, f64>,
        db: &Connection,
        sql: &str,
        is_wanted: impl Fn(&Row) -> rusqlite::Result<bool>,
    ) -> rusqlite::Result<()> {
        if self.sought.is_empty() {
            return Ok(());
        }
        let mut patterns: Vec<_> = self.sought.iter().map(|word| pattern(word)).collect();
        if self.is_whole_query {
            let phrase = patterns.join(r"\s+");
            patterns = patterns
                .iter()
                .chain([&phrase])
                .flat_map(|one| [one.clone(), format!("(?i){one}")])
                .collect();
        }
        let patterns = RegexSet::new(patterns).expect("a few short, escaped words");
        let worth = scores.values().copied().reduce(f64::max).unwrap_or(1.0) / 2.0;
        let mut query = db.prepare(sql)?;
        let mut rows = query.query([])?;
        while let Some(row) = rows.next()? {
            if !is_wanted(row)? {
                continue;
            }
            let matches = patterns.matches(row.get_ref(1)?.as_str()?).iter().count();
            if matches > 0 {
                *scores.entry(row.get::<_, i64>(0)? as u64).or_default() += worth * matches as f64;
            }
        }
        Ok(())
    }
}

/// A sentence that names the words of `query` that no search looks for, if it has any.
pub fn ignored_words(query: &str) -> Option<String> {
    let ignored = Unindexed::of(query).ignored;
    (!ignored.is_empty()).then(|| {
        format!("Not searched for, as too common: {}. Search for one alone to find it.", ignored.join(", "))
    })
}

/// What to say when a search of the memories finds nothing.
pub fn no_memory_has(query: &str) -> String {
    let ignored = ignored_words(query).map(|sentence| format!(" {sentence}"));
    format!("No memory has those words.{}", ignored.unwrap_or_default())
}
