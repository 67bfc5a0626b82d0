//! Native programs: which commands a plugin may run, and the `[programs]` table.

use std::fmt;
use std::str::FromStr;

use crate::document::{Setting, SettingsError};
use crate::patterns::{LIFT_ALL, Starred};

/// A program and its arguments. A `*` in a word stands for any letters, and a last `*` for any number of words.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunRule(Vec<String>);

/// A word that a shell takes as it is, apart from the characters in `spared`.
pub fn quote(word: &str, spared: &str) -> String {
    let is_plain =
        |letter: char| letter.is_alphanumeric() || "/._-:@%+=,".contains(letter) || spared.contains(letter);
    if !word.is_empty() && word.chars().all(is_plain) {
        word.into()
    } else {
        format!("'{}'", word.replace('\'', r"'\''"))
    }
}

impl RunRule {
    pub fn exactly(argv: &[String]) -> Self {
        Self(argv.into())
    }

    pub fn words(&self) -> &[String] {
        &self.0
    }

    pub fn allows(&self, argv: &[String]) -> bool {
        let (fixed, is_open) = match self.0.split_last() {
            Some((last, fixed)) if last == "*" => (fixed, true),
            _ => (&self.0[..], false),
        };
        (argv.len() == fixed.len() || is_open && argv.len() > fixed.len())
            && fixed.iter().zip(argv).all(|(pattern, word)| Starred::new(pattern).matches(word))
    }
}

impl FromStr for RunRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match shlex::split(text) {
            None => Err(format!("`{text}` has a quote that is not closed")),
            Some(words) if words.is_empty() => Err("a command needs a program".into()),
            Some(words)
                if words.iter().any(|word| ["&&", "||", "|", ";", ">", "<"].contains(&word.as_str())) =>
            {
                Err(format!("no shell reads `{text}`, so it must be one program and its arguments"))
            }
            Some(words) => Ok(Self(words)),
        }
    }
}

impl fmt::Display for RunRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0.iter().map(|word| quote(word, "*")).collect::<Vec<_>>().join(" "))
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Programs {
    /// Paths that every program may read, as they were written.
    pub toolchains: Vec<String>,
    always_ask: Vec<String>,
    /// Whether they run even where they cannot be confined.
    pub may_run_unconfined: bool,
}

impl Programs {
    pub(crate) fn set(&mut self, setting: &Setting) -> Result<(), SettingsError> {
        match setting.name() {
            "toolchains" => self.toolchains = setting.texts()?,
            "always_ask" => self.amend_always_ask(setting.texts()?),
            "without_confinement" => {
                self.may_run_unconfined = setting.choice(&[("refuse", false), ("run unconfined", true)])?
            }
            _ => return Err(setting.unknown(&["toolchains", "always_ask", "without_confinement"])),
        }
        Ok(())
    }

    /// Adds each word to the list. `!word` takes one out, and `!*` all.
    fn amend_always_ask(&mut self, words: Vec<String>) {
        for word in words {
            match word.strip_prefix('!') {
                _ if word == LIFT_ALL => self.always_ask.clear(),
                Some(lifted) => self.always_ask.retain(|risky| !risky.eq_ignore_ascii_case(lifted)),
                None => self.always_ask.push(word),
            }
        }
    }

    pub(crate) fn narrow(&mut self, most: &Self) {
        self.toolchains.retain(|path| most.toolchains.contains(path));
        self.always_ask.extend(most.always_ask.iter().cloned());
        self.may_run_unconfined &= most.may_run_unconfined;
    }

    /// The word for which a command is always asked about, as in `git push`, `./deploy.sh` or `sh -c "psql …"`.
    pub fn risk(&self, argv: &[String]) -> Option<&str> {
        let mut words = argv.iter().flat_map(|word| word.split(|letter: char| !letter.is_alphanumeric()));
        words
            .find_map(|word| self.always_ask.iter().find(|risky| risky.eq_ignore_ascii_case(word)))
            .map(String::as_str)
    }
}
