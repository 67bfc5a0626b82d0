//! Secrets: where their values are kept, and blanking those out of whatever leaves the host.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use base64::Engine;
use base64::engine::general_purpose::{STANDARD_NO_PAD, URL_SAFE_NO_PAD};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::home::{read_or_empty, replace, variable};
use crate::{Failure, FailureKind, Home};

/// A shorter one would be found, and blanked, in any text.
const SHORTEST: usize = 4;
const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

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
    pub sources: BTreeMap<String, SecretSource>,
    /// What commands have answered, so that each is asked once, and only when a request needs it.
    answers: RefCell<BTreeMap<String, String>>,
}

fn check(name: &str, value: &str) -> Result<(), Failure> {
    let why = match value {
        _ if value.len() < SHORTEST => format!("is shorter than {SHORTEST} characters"),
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
        Ok(Self { sources: sources.map_err(damaged)?, path, answers: RefCell::default() })
    }

    /// Sets the secret, or with no source removes it.
    pub fn set(&self, home: &Home, name: &str, source: Option<SecretSource>) -> Result<(), Failure> {
        if name.is_empty()
            || !name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
        {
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
                first
            }
        };
        check(name, value.trim()).map(|()| value.trim().into())
    }

    /// Each known value, in the ways that a server may echo it, with what stands for it. Longest first.
    fn spellings(&self) -> Vec<(String, String)> {
        let mut all = Vec::new();
        for (name, source) in &self.sources {
            let is_known =
                !matches!(source, SecretSource::Command(_)) || self.answers.borrow().contains_key(name);
            let Some(value) = is_known.then(|| self.value(name).ok()).flatten() else { continue };
            let json = Value::from(value.as_str()).to_string();
            let json = &json[1..json.len() - 1];
            let encoded = utf8_percent_encode(&value, RESERVED).to_string();
            let forms = [
                json.into(),
                json.replace('/', "\\/"),
                encoded.replace("%2F", "/"),
                encoded,
                STANDARD_NO_PAD.encode(&value),
                URL_SAFE_NO_PAD.encode(&value),
                value,
            ];
            all.extend(forms.map(|form| (form, format!("[secret:{name}]"))));
        }
        all.sort_by(|(a, _), (b, _)| b.len().cmp(&a.len()).then(a.cmp(b)));
        all.dedup_by(|(a, _), (b, _)| a == b);
        all
    }

    pub(crate) fn blank_bytes(&self, mut bytes: Vec<u8>) -> Vec<u8> {
        for (spelling, blank) in self.spellings() {
            let (mut blanked, mut done) = (Vec::new(), 0);
            for start in memchr::memmem::find_iter(&bytes, &spelling) {
                blanked.extend([&bytes[done..start], blank.as_bytes()].concat());
                done = start + spelling.len();
            }
            if done > 0 {
                blanked.extend(&bytes[done..]);
                bytes = blanked;
            }
        }
        bytes
    }

    pub fn blank(&self, text: &str) -> String {
        blank_with(&self.spellings(), text)
    }

    pub(crate) fn blank_json(&self, value: Value) -> Value {
        fn walk(spellings: &[(String, String)], value: Value) -> Value {
            match value {
                Value::String(text) => blank_with(spellings, &text).into(),
                Value::Array(items) => items.into_iter().map(|item| walk(spellings, item)).collect(),
                Value::Object(fields) => fields
                    .into_iter()
                    .map(|(key, field)| (blank_with(spellings, &key), walk(spellings, field)))
                    .collect(),
                other => other,
            }
        }
        if self.sources.is_empty() { value } else { walk(&self.spellings(), value) }
    }
}

fn blank_with(spellings: &[(String, String)], text: &str) -> String {
    spellings.iter().fold(text.into(), |text, (spelling, blank)| text.replace(spelling, blank))
}
