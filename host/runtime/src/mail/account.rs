//! The `[mail.NAME]` tables of `config.toml`.

use belay_policy::document::{Document, Setting};
use belay_policy::{SettingsError, is_word};
use lettre::message::Mailbox;
use toml_edit::{Item, Table, value};

use super::imap::Imap;
use super::server::{Office, Server};
use super::{letter, smtp};
use crate::checkup::Finding;
use crate::home::{read_or_empty, replace};
use crate::settings::Config;
use crate::{Failure, FailureKind, Runtime};

#[derive(Clone)]
pub struct Account {
    pub name: String,
    pub from: Mailbox,
    pub user: String,
    /// The name of the secret that holds its password.
    pub secret: Option<String>,
    pub(super) smtp: Option<Server>,
    pub(super) imap: Option<Server>,
}

fn adding(name: &str) -> String {
    format!("run: belay mail add {name} --address ADDRESS --smtp smtps://HOST --imap imaps://HOST")
}

pub(super) fn none() -> Failure {
    Failure::new(FailureKind::Policy, "no mail account is set up").hint(adding("NAME"))
}

pub(super) fn missing(name: &str) -> Failure {
    Failure::new(FailureKind::Policy, format!("there is no mail account `{name}`")).hint(adding(name))
}

impl Account {
    pub fn parse(table: &Setting) -> Result<Self, SettingsError> {
        let (mut address, mut person, mut user, mut secret, mut smtp, mut imap) = Default::default();
        let name = table.name();
        if !is_word(name) {
            return Err(table
                .error(format!("`{name}` cannot be an account's name"), "use a plain word, such as home"));
        }
        for setting in table.table()? {
            let line = || match setting.text()? {
                text if text.contains(char::is_control) => Err(setting.expected("one line", "\"text\"")),
                text => Ok(text.to_owned()),
            };
            match setting.name() {
                "address" => {
                    let parsed = letter::address(setting.text()?);
                    address =
                        Some(parsed.ok_or_else(|| setting.expected("a mail address", "\"me@example.org\""))?)
                }
                "name" => person = Some(line()?),
                "user" => user = Some(line()?),
                "secret" if is_word(setting.text()?) => secret = Some(line()?),
                // What is there may be the password, so it is not repeated.
                "secret" => {
                    let hint = "keep the password with `belay secret set NAME`, and write that NAME here";
                    return Err(setting.error("`secret` must be the name of a secret", hint));
                }
                "smtp" => smtp = Some(Server::parse(&setting)?),
                "imap" => imap = Some(Server::parse(&setting)?),
                _ => return Err(setting.unknown(&["address", "name", "user", "secret", "smtp", "imap"])),
            }
        }
        let lacks = |what, example| {
            Err(table.error(format!("[mail.{name}] needs {what}"), format!("for example: {example}")))
        };
        let Some(address): Option<lettre::Address> = address else {
            return lacks("an `address`", "address = \"me@example.org\"");
        };
        if smtp.is_none() && imap.is_none() {
            return lacks("`smtp` or `imap`", "smtp = \"smtps://mail.example.org\"");
        } else if imap.is_some() && secret.is_none() {
            return lacks("a `secret` to sign in to IMAP", "secret = \"mail-password\"");
        }
        let user = user.unwrap_or(address.to_string());
        Ok(Self { name: name.into(), from: Mailbox::new(person, address), user, secret, smtp, imap })
    }

    /// The URLs of its SMTP and IMAP servers.
    pub fn servers(&self) -> [Option<String>; 2] {
        [&self.smtp, &self.imap].map(|server| server.as_ref().map(Server::to_string))
    }

    pub(super) fn lacks(&self, key: &str) -> Failure {
        let name = &self.name;
        Failure::new(FailureKind::Policy, format!("the mail account `{name}` has no `{key}` server"))
            .hint(format!("run: belay mail add {name} --{key} {key}s://HOST"))
    }
}

impl Runtime {
    pub fn mail_accounts(&self) -> Result<Vec<Account>, Failure> {
        Ok(Config::load(&self.home)?.mail)
    }

    /// The accounts' own addresses, the first account's first.
    pub fn mail_addresses(&self) -> Result<Vec<String>, Failure> {
        Ok(self.mail_accounts()?.iter().map(|account| account.from.email.to_string()).collect())
    }

    /// Sets these keys of `[mail.NAME]`, and keeps the rest of the file as it is. An account that
    /// `signs_in` has a secret, whose name this gives.
    pub fn save_mail_account(
        &self,
        name: &str,
        keys: &[(&str, String)],
        signs_in: bool,
    ) -> Result<Option<String>, Failure> {
        let (_lock, path) = (self.home.lock()?, self.home.join("config.toml"));
        let (old, invalid) = (read_or_empty(&path)?, |error| Failure::settings(&path, error));
        let mut document = Document::parse(&old).map_err(invalid)?.into_editable();
        let mut empty = Table::new();
        empty.set_implicit(true);
        let all = document.entry("mail").or_insert(Item::Table(empty)).as_table_like_mut();
        if let Some(table) =
            all.and_then(|all| all.entry(name).or_insert(toml_edit::table()).as_table_like_mut())
        {
            let is_new = table.is_empty();
            for (key, text) in keys {
                let item = table.entry(key).or_insert(value(text));
                let comments = item.as_value().map(|old| old.decor().clone()).unwrap_or_default();
                *item = value(text);
                item.as_value_mut().into_iter().for_each(|new| *new.decor_mut() = comments.clone());
            }
            if !signs_in {
                table.remove("secret");
            } else if is_new || table.contains_key("imap") {
                table.entry("secret").or_insert(value(format!("mail-{name}")));
            }
        }
        let text = document.to_string();
        let config = Config::parse(text.as_bytes()).map_err(|error| match Config::parse(&old) {
            Ok(_) => Failure::usage(error.message, error.hint),
            Err(_) => invalid(error),
        })?;
        replace(&path, text.trim_start().as_bytes())?;
        Ok(config.mail.into_iter().find(|account| account.name == name).and_then(|account| account.secret))
    }

    /// Signs in to each server of that account, or of all. Gives each finding after its account's name.
    pub async fn check_mail(&self, name: Option<&str>) -> Result<Vec<(String, Finding)>, Failure> {
        let (mut accounts, mut findings) = (self.mail_accounts()?, Vec::new());
        accounts.retain(|account| name.is_none_or(|name| name == account.name));
        if accounts.is_empty() {
            return Err(name.map_or_else(none, missing));
        }
        for account in accounts {
            let mut add = |finding| findings.push((account.name.clone(), finding));
            let office = match Office::new(
                self,
                account.clone(),
                self.policy.policy.defaults.limits.request_timeout,
            ) {
                Ok(office) => office,
                Err(failure) => {
                    add(Err(failure));
                    continue;
                }
            };
            let reached = |server: &Server| match account.secret {
                Some(_) => format!("signed in to {server} as {}", account.user),
                None => format!("reached {server}, with no login"),
            };
            if let Some(server) = &account.smtp {
                add(smtp::check(&office).await.map(|()| reached(server)));
            }
            if let Some(server) = &account.imap {
                add(Imap::open(office).await.map(|_| reached(server)));
            }
        }
        Ok(findings)
    }
}
