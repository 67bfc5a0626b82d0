//! A condition on files, or on a command. The user's, a plan's and an eval's are all of this one kind, and the host judges them.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Check {
    /// As the tools see it. A `*` in a name stands for any letters.
    pub path: String,
    pub test: Test,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Test {
    Exists,
    IsAbsent,
    Contains(String),
    Lacks(String),
    /// Apart from white space at either end.
    Equals(String),
    /// How many entries the path matches.
    Counts(usize),
    /// The path is a command, which must exit with 0. Only the user can give one.
    Passes,
}

const WORDS: [&str; 7] = ["passes", "exists", "is absent", "contains", "lacks", "equals", "counts"];
pub(crate) const FORMS: &str =
    "PATH exists, PATH is absent, PATH contains TEXT, PATH lacks TEXT, PATH equals TEXT or PATTERN counts N";

/// Text in double quotes is read as in JSON.
fn unquoted(text: &str) -> String {
    let single = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\''));
    serde_json::from_str(text).unwrap_or_else(|_| single.unwrap_or(text).into())
}

impl FromStr for Check {
    type Err = String;

    fn from_str(line: &str) -> Result<Self, String> {
        let line = line.trim();
        // A path may hold one of the words, so the first place where the line makes sense is taken.
        let read = |(at, _): (usize, &str)| {
            let (path, rest) = (line[..at].trim(), line[at..].trim());
            let word = WORDS.iter().find(|word| {
                rest.strip_prefix(**word).is_some_and(|text| text.is_empty() || text.starts_with(' '))
            })?;
            let test = match (*word, rest[word.len()..].trim()) {
                _ if path.starts_with('"') && !path.ends_with('"') => return None,
                ("passes", "") if path.starts_with('"') => Test::Passes,
                ("exists", "") => Test::Exists,
                ("is absent", "") => Test::IsAbsent,
                ("counts", number) => Test::Counts(number.parse().ok()?),
                ("passes" | "exists" | "is absent", _) | (_, "") => return None,
                ("contains", text) => Test::Contains(unquoted(text)),
                ("lacks", text) => Test::Lacks(unquoted(text)),
                (_, text) => Test::Equals(unquoted(text)),
            };
            Some(Self { path: unquoted(path), test })
        };
        line.match_indices(' ')
            .find_map(read)
            .ok_or_else(|| format!("`{line}` is not a check; write {FORMS}"))
    }
}

impl fmt::Display for Check {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let quoted = |text: &str| serde_json::Value::from(text).to_string();
        let path = if self.path.contains([' ', '"', '\'']) || self.path.is_empty() {
            quoted(&self.path)
        } else {
            self.path.clone()
        };
        match &self.test {
            Test::Passes => write!(out, "{} passes", quoted(&self.path)),
            Test::Exists => write!(out, "{path} exists"),
            Test::IsAbsent => write!(out, "{path} is absent"),
            Test::Contains(text) => write!(out, "{path} contains {}", quoted(text)),
            Test::Lacks(text) => write!(out, "{path} lacks {}", quoted(text)),
            Test::Equals(text) => write!(out, "{path} equals {}", quoted(text)),
            Test::Counts(number) => write!(out, "{path} counts {number}"),
        }
    }
}

impl TryFrom<String> for Check {
    type Error = String;

    fn try_from(line: String) -> Result<Self, String> {
        line.parse()
    }
}

impl From<Check> for String {
    fn from(check: Check) -> Self {
        check.to_string()
    }
}
