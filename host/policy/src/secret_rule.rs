//! Which host gets a secret, and in which header.

use std::fmt;
use std::str::FromStr;

use crate::NetRule;
use crate::document::{Setting, SettingsError};

/// A secret that the host adds to a plugin's requests for one host.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SecretRule {
    pub name: String,
    pub host: NetRule,
    pub header: String,
    /// The header's value, with `{}` for the secret.
    pub format: String,
}

/// Whether `text` can be the name of a secret, or of its header.
pub fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.".contains(letter))
}

impl SecretRule {
    /// In place of a header: a browser types the secret into a password field. No header can have this
    /// name, so no request carries it as one.
    pub const PASSWORD: &str = "[password]";

    /// With no header, the secret is a bearer token. With no format, it is the header's whole value.
    fn new(name: &str, host: &str, header: Option<&str>, format: Option<&str>) -> Result<Self, String> {
        let (host, header): (NetRule, _) = (host.parse()?, header.unwrap_or("Authorization"));
        let format =
            format.unwrap_or(if header.eq_ignore_ascii_case("authorization") { "Bearer {}" } else { "{}" });
        if !is_word(name) {
            Err(format!("`{name}` cannot be a secret's name"))
        } else if host.has_wildcard_host() {
            Err(format!("the secret `{name}` must be for one host, with no *"))
        } else if !is_word(header) && header != Self::PASSWORD {
            Err(format!("`{header}` cannot be a header's name"))
        } else if !format.contains("{}") || format.contains(char::is_control) {
            Err(format!("the format of the secret `{name}` must be one line, with {{}} where the value goes"))
        } else {
            Ok(Self { name: name.into(), host, header: header.into(), format: format.into() })
        }
    }

    pub(crate) fn read(list: &Setting, fields: &[Setting]) -> Result<Self, SettingsError> {
        const KEYS: [&str; 4] = ["name", "host", "header", "format"];
        let mut values = [None; 4];
        for field in fields {
            let index =
                KEYS.iter().position(|key| *key == field.name()).ok_or_else(|| field.unknown(&KEYS))?;
            values[index] = Some(field.text()?);
        }
        let rule = match values {
            [Some(name), Some(host), header, format] => Self::new(name, host, header, format),
            _ => Err("a secret needs a `name` and a `host`".into()),
        };
        rule.map_err(|message| list.error(message, format!("for example: secrets = {SECRETS_EXAMPLE}")))
    }
}

pub(crate) const SECRETS_EXAMPLE: &str = r#"[{ name = "github", host = "api.github.com" }]"#;

/// As on a command line: `NAME@HOST`, or `NAME@HOST HEADER: FORMAT`.
impl FromStr for SecretRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, rest) = text.split_once('@').ok_or("write it as NAME@HOST, or 'NAME@HOST HEADER: {}'")?;
        match rest.split_once(' ').map(|(host, header)| (host, header, header.split_once(':'))) {
            Some((host, _, Some((header, format)))) => {
                Self::new(name, host, Some(header.trim()), Some(format.trim()))
            }
            Some((host, header, None)) => Self::new(name, host, Some(header.trim()), None),
            None => Self::new(name, rest, None, None),
        }
    }
}

impl fmt::Display for SecretRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{}@{} {}: {}", self.name, self.host, self.header, self.format)
    }
}
