//! Secrets: where their values are kept, and blanking those out of whatever leaves the host.

use std::cell::{Ref, RefCell};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::blanks::{Finder, blank_for};
use crate::home::{read_or_empty, replace, variable};
use crate::{Failure, FailureKind, Home};

/// A shorter one would be found, and blanked, in any text.
const SHORTEST: usize = 4;
const LONGEST: usize = 8192;

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum SecretSource {
    Value(String),
    /// The name of an environment variable.
    Env(String),
    /// A shell command, whose first line of output is the value.
    Command(String),
}

pub struct Secrets {
    path: PathBuf,
    bytes: Vec<u8>,
    pub sources: BTreeMap<String, SecretSource>,
    /// What commands have answered, so that each is asked once, and only when a request needs it.
    answers: RefCell<BTreeMap<String, String>>,
    finder: RefCell<Option<Finder>>,
}

fn check(name: &str, value: &str) -> Result<(), Failure> {
    let why = match value {
        _ if value.len() < SHORTEST => format!("is shorter than {SHORTEST} characters"),
        _ if value.len() > LONGEST => format!("is longer than {LONGEST} bytes"),
        _ if value.contains(char::is_control) => "is more than one line of text".into(),
        _ => return Ok(()),
    };
    Err(Failure::usage(
        format!("the secret `{name}` {why}"),
        format!("give the token itself to: belay secret set {name}"),
    ))
}

impl Secrets {
    pub(crate) fn load(home: &Home) -> Result<Self, Failure> {
        let path = home.join("secrets.json");
        let bytes = read_or_empty(&path)?;
        let sources = if bytes.is_empty() { Ok(BTreeMap::new()) } else { serde_json::from_slice(&bytes) };
        // The parser's own message could quote a value.
        let damaged = |error: serde_json::Error| {
            Failure::new(
                FailureKind::Policy,
                format!("{}:{}: this is not a list of secrets", path.display(), error.line()),
            )
            .hint("mend that line, or delete the file and set the secrets again")
        };
        Ok(Self {
            sources: sources.map_err(damaged)?,
            path,
            bytes,
            answers: RefCell::default(),
            finder: RefCell::default(),
        })
    }

    /// Whether loading them again would give the same. A command's answer may have expired.
    pub(crate) fn is_current(&self) -> bool {
        self.answers.borrow().is_empty() && read_or_empty(&self.path).is_ok_and(|bytes| bytes == self.bytes)
    }

    /// Sets the secret, or with no source removes it.
    pub fn set(&self, home: &Home, name: &str, source: Option<SecretSource>) -> Result<(), Failure> {
        if !belay_policy::is_word(name) {
            return Err(Failure::usage(
                format!("`{name}` cannot be a secret's name"),
                "use a plain word, such as github",
            ));
        } else if let Some(SecretSource::Value(value)) = &source {
            check(name, value)?;
        }
        let _lock = home.lock()?;
        let mut sources = Self::load(home)?.sources;
        match source {
            Some(source) => drop(sources.insert(name.into(), source)),
            None if sources.remove(name).is_some() => {}
            None => {
                return Err(Failure::usage(
                    format!("there is no secret `{name}`"),
                    "`belay secret list` lists them",
                ));
            }
        }
        replace(&self.path, format!("{:#}\n", serde_json::json!(sources)).as_bytes())
    }

    pub(crate) fn value(&self, name: &str) -> Result<String, Failure> {
        let missing = |why: String, hint: String| {
            Failure::new(FailureKind::Policy, format!("the secret `{name}` {why}")).hint(hint)
        };
        let value = match self.sources.get(name) {
            None => return Err(missing("is not set".into(), format!("run: belay secret set {name}"))),
            Some(SecretSource::Value(value)) => value.clone(),
            Some(SecretSource::Env(from)) => variable(from).ok_or_else(|| {
                missing(format!("comes from {from}, which is not set"), format!("set {from}"))
            })?,
            Some(SecretSource::Command(_)) if self.answers.borrow().contains_key(name) => {
                self.answers.borrow()[name].clone()
            }
            Some(SecretSource::Command(line)) => {
                // Its stderr stays the user's, since a password manager may ask for a passphrase there.
                let output = Command::new("sh").args(["-c", line]).stderr(Stdio::inherit()).output();
                let output = output.ok().filter(|output| output.status.success());
                let output = output.ok_or_else(|| {
                    missing("comes from a command that failed".into(), format!("try it yourself: {line}"))
                })?;
                let first =
                    String::from_utf8_lossy(&output.stdout).lines().next().unwrap_or_default().to_owned();
                self.answers.borrow_mut().insert(name.into(), first.clone());
                self.finder.take();
                first
            }
        };
        check(name, value.trim()).map(|()| value.trim().into())
    }

    /// Commands that have not been asked are not asked for this.
    fn finder(&self) -> Ref<'_, Finder> {
        if self.finder.borrow().is_none() {
            let is_known = |(name, source): &(&String, &SecretSource)| {
                !matches!(source, SecretSource::Command(_)) || self.answers.borrow().contains_key(*name)
            };
            let known = self
                .sources
                .iter()
                .filter(is_known)
                .filter_map(|(name, _)| Some((name.clone(), self.value(name).ok()?)));
            self.finder.replace(Some(Finder::new(known.collect())));
        }
        Ref::map(self.finder.borrow(), |finder| finder.as_ref().expect("just made"))
    }

    pub(crate) fn blank_bytes(&self, bytes: Vec<u8>) -> Vec<u8> {
        self.finder().blank(bytes)
    }

    pub fn blank(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.blank_bytes(text.into())).into()
    }

    pub(crate) fn blank_json(&self, value: Value) -> Value {
        match value {
            _ if self.sources.is_empty() => value,
            Value::String(text) => self.blank(&text).into(),
            Value::Array(items) => items.into_iter().map(|item| self.blank_json(item)).collect(),
            Value::Object(fields) => {
                fields.into_iter().map(|(key, field)| (self.blank(&key), self.blank_json(field))).collect()
            }
            other => other,
        }
    }

    /// Refuses arguments that hold a blank, which written back to a file would replace the real value.
    pub(crate) fn check_no_blank(&self, arguments: &Value) -> Result<(), Failure> {
        let text = if self.sources.is_empty() { String::new() } else { arguments.to_string() };
        match self.sources.keys().map(|name| blank_for(name)).find(|blank| text.contains(blank)) {
            Some(blank) => Err(Failure::new(FailureKind::Arguments, format!("the arguments hold {blank}, which only stands for a value that is kept from you"))
                .suggest("leave that part of a file as it is, and edit around it; a request gets its secrets by itself")),
            None => Ok(()),
        }
    }
}

/// Text that nobody can guess.
pub fn random_token() -> String {
    let mut bytes = [0; 24];
    aws_lc_rs::rand::fill(&mut bytes).expect("the system has randomness");
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
