//! What a grant holds besides folders: hosts, programs, accounts, secrets and plain settings.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use crate::document::{Setting, SettingsError};
use crate::{NetRule, Recipients, RunRule};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Extras {
    pub net: Vec<NetRule>,
    pub secrets: Vec<SecretRule>,
    /// For `wasi:config`.
    pub config: BTreeMap<String, String>,
    /// `NAME=VALUE`, or `NAME` to pass on the user's own.
    pub env: Vec<String>,
    pub run: Vec<RunRule>,
    /// Whether its programs have the network, all of it.
    pub run_net: bool,
    /// The mail accounts that it may read, and save drafts in.
    pub mail: Vec<String>,
    pub mail_to: Vec<Recipients>,
    /// Names of secrets, each the URL of a chat's webhook.
    pub webhooks: Vec<String>,
    /// Whether it may drive a browser, within `net`.
    pub browser: bool,
}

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

    fn read(list: &Setting, fields: &[Setting]) -> Result<Self, SettingsError> {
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

const SECRETS_EXAMPLE: &str = r#"[{ name = "github", host = "api.github.com" }]"#;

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

impl Extras {
    pub const KEYS: [&str; 10] =
        ["net", "secrets", "config", "env", "run", "run_net", "mail", "mail_to", "webhooks", "browser"];

    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Adds `more`, whose settings win.
    pub fn extend(&mut self, more: Self) {
        self.net.extend(more.net);
        self.secrets.extend(more.secrets);
        self.config.extend(more.config);
        self.env.extend(more.env);
        self.run.extend(more.run);
        self.run_net |= more.run_net;
        self.mail.extend(more.mail);
        self.mail_to.extend(more.mail_to);
        self.webhooks.extend(more.webhooks);
        self.browser |= more.browser;
    }

    /// Drops whatever `other` does not hold too, to the letter.
    pub fn keep_shared_with(&mut self, other: &Self) {
        self.net.retain(|rule| other.net.contains(rule));
        self.secrets.retain(|rule| other.secrets.contains(rule));
        self.config.retain(|key, value| other.config.get(key) == Some(value));
        self.env.retain(|entry| other.env.contains(entry));
        self.run.retain(|rule| other.run.contains(rule));
        self.run_net &= other.run_net;
        self.mail.retain(|name| other.mail.contains(name));
        self.mail_to.retain(|rule| other.mail_to.contains(rule));
        self.webhooks.retain(|name| other.webhooks.contains(name));
        self.browser &= other.browser;
    }

    /// The lists of plain items, each with its key in the policy.
    pub fn items(&self) -> Vec<(&'static str, String)> {
        fn under(key: &'static str, list: &[impl ToString]) -> Vec<(&'static str, String)> {
            list.iter().map(|item| (key, item.to_string())).collect()
        }
        let Self { net, env, run, mail, mail_to, webhooks, .. } = self;
        [
            under("net", net),
            under("env", env),
            under("run", run),
            under("mail", mail),
            under("mail_to", mail_to),
            under("webhooks", webhooks),
        ]
        .concat()
    }

    /// All of it, as people are shown it.
    pub fn lines(&self) -> Vec<String> {
        let word = |key: &str| key.replace("webhooks", "webhook").replace('_', " ");
        (self.items().into_iter().map(|(key, item)| format!("{} {item}", word(key))))
            .chain(self.secrets.iter().map(|rule| format!("secret {rule}")))
            .chain(self.config.iter().map(|(key, value)| format!("config {key}={value}")))
            .chain(self.run_net.then(|| "the whole network, for its programs".into()))
            .chain(self.browser.then(|| "a browser".into()))
            .collect()
    }

    /// The switches that are on, by their keys.
    pub fn flags(&self) -> impl Iterator<Item = &'static str> {
        [self.run_net.then_some("run_net"), self.browser.then_some("browser")].into_iter().flatten()
    }

    /// Reads a setting whose name is one of [`Self::KEYS`].
    pub(crate) fn set(&mut self, setting: &Setting) -> Result<(), SettingsError> {
        match setting.name() {
            "net" => {
                let hint = r#"for example: net = ["example.org", "GET https://api.github.com/repos/*"]"#;
                for rule in setting.texts()? {
                    self.net.push(rule.parse().map_err(|message| setting.error(message, hint))?);
                }
            }
            "secrets" => {
                let tables =
                    setting.tables().ok_or_else(|| setting.expected("a list of tables", SECRETS_EXAMPLE))?;
                for fields in tables {
                    self.secrets.push(SecretRule::read(setting, &fields)?);
                }
            }
            "config" => {
                for inner in setting.table()? {
                    self.config.insert(inner.name().into(), inner.scalar()?);
                }
            }
            "run" => {
                let hint = r#"for example: run = ["cargo test *", "make"]"#;
                for rule in setting.texts()? {
                    self.run.push(rule.parse().map_err(|message| setting.error(message, hint))?);
                }
            }
            "run_net" => self.run_net = setting.flag()?,
            "browser" => self.browser = setting.flag()?,
            "mail" => self.mail = setting.texts()?,
            "webhooks" => self.webhooks = setting.texts()?,
            "mail_to" => {
                let hint = r#"for example: mail_to = ["me@example.org", "*@example.com"]"#;
                for rule in setting.texts()? {
                    self.mail_to.push(rule.parse().map_err(|message| setting.error(message, hint))?);
                }
            }
            _ => self.env = setting.texts()?,
        }
        Ok(())
    }
}
