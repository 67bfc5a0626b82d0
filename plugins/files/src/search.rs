//! Searches names and contents.

use std::io::{BufRead, Read};
use std::path::Path;

use belay_sdk::text::{MARGIN, excerpt};
use belay_sdk::{Context, Error, Result};

use crate::{Hit, Hits, Within, encoding, paths};

/// A longer line is searched in pieces that overlap.
const PIECE: u64 = 1 << 20;
const OVERLAP: usize = 2 * MARGIN;
const SHOWN: usize = 200;

pub enum Pattern {
    Text(String, Option<glob::Pattern>),
    Regex(regex_lite::Regex),
}

/// For comparing without regard to case or to how accents are composed.
pub fn fold(text: &str) -> String {
    if text.is_ascii() { text.to_ascii_lowercase() } else { paths::look(text).to_lowercase() }
}

impl Pattern {
    pub fn new(pattern: &str, regex: bool) -> Result<Self> {
        if !regex {
            let text = fold(pattern);
            let wildcard =
                glob::Pattern::new(text.trim_start_matches("**/")).ok().filter(|_| text.contains(['*', '?']));
            return Ok(Self::Text(text, wildcard));
        }
        let built = regex_lite::RegexBuilder::new(pattern).case_insensitive(true).build();
        built.map(Self::Regex).map_err(|error| {
            Error::new(format!("the pattern is not a regular expression: {error}"))
                .suggest("leave `regex` out to search for plain text")
        })
    }

    /// Roughly where it first occurs, in bytes.
    fn find(&self, text: &str) -> Option<usize> {
        match self {
            Self::Text(pattern, _) => fold(text).find(pattern),
            Self::Regex(regex) => regex.find(text).map(|found| found.start()),
        }
    }

    pub fn matches_name(&self, name: &str) -> bool {
        match self {
            Self::Text(_, Some(wildcard)) => wildcard.matches(&fold(name)),
            _ => self.find(name).is_some(),
        }
    }
}

pub fn search(start: &Path, pattern: &Pattern, within: Within, limit: usize) -> Result<Hits> {
    let entries: Box<dyn Iterator<Item = _>> = match start.metadata().context(start.display())?.file_type() {
        kind if kind.is_dir() => Box::new(paths::walk(start, true)?),
        kind => Box::new([(start.to_owned(), kind)].into_iter()),
    };
    let mut matches = Vec::new();
    for (path, kind) in entries {
        if within != Within::Content && pattern.matches_name(paths::name(&path)) {
            matches.push(Hit { path: path.display().to_string(), line: None, text: None });
        }
        // A file that cannot be read should not end the search of all the others.
        if within != Within::Name
            && kind.is_file()
            && let Ok(Some(reader)) = encoding::open_text(&path)
        {
            search_lines(&path, reader, pattern, limit, &mut matches).context(path.display())?;
        }
        if matches.len() > limit {
            matches.truncate(limit);
            return Ok(Hits {
                matches,
                more: Some("there are more: narrow the search, or raise `limit`".into()),
            });
        }
    }
    Ok(Hits { matches, more: None })
}

fn search_lines(
    path: &Path,
    mut reader: impl BufRead,
    pattern: &Pattern,
    limit: usize,
    matches: &mut Vec<Hit>,
) -> std::io::Result<()> {
    let (mut number, mut bytes) = (1, Vec::new());
    while matches.len() <= limit && reader.by_ref().take(PIECE).read_until(b'\n', &mut bytes)? > 0 {
        let line = String::from_utf8_lossy(&bytes);
        let line = line.trim_end_matches(['\r', '\n']);
        let mut is_whole = bytes.ends_with(b"\n");
        // A match at the end of a piece is left for the next, which has the text on both sides of it.
        let goes_on = !is_whole && !reader.fill_buf()?.is_empty();
        if let Some(at) = pattern.find(line).filter(|at| !goes_on || at + MARGIN < line.len()) {
            let text = excerpt(line, at, SHOWN);
            matches.push(Hit { path: path.display().to_string(), line: Some(number), text: Some(text) });
            if !is_whole {
                is_whole = reader.skip_until(b'\n').map(|_| true)?;
            }
        }
        number += u64::from(is_whole);
        bytes.drain(..if is_whole { bytes.len() } else { bytes.len().saturating_sub(OVERLAP) });
    }
    Ok(())
}
