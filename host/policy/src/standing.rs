//! Standing approvals: what a job may do unasked, whatever it has read.

use std::fmt;
use std::str::FromStr;

use url::Url;

use crate::{Ask, Effect, Extras, GrantKey, KEYS, NetRule, Recipients, RunRule, is_word};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Standing {
    Mail(Recipients),
    /// What is done with one item of a key that has a word of approval.
    Named(&'static GrantKey, String),
    Request(NetRule),
    Program(RunRule),
    Change(Ask),
}

/// Something that cannot be undone, as far as a standing approval tells one from another.
#[derive(Clone, Copy)]
pub enum Deed<'a> {
    /// To all of these addresses.
    Mail(&'a [String]),
    /// A key's name in the policy, and one of its items.
    Named(&'a str, &'a str),
    /// A method and a normalised URL.
    Request(&'a str, &'a Url),
    Program(&'a [String]),
    /// No standing approval covers it.
    Other,
}

const CHANGES: [(&str, Ask); 6] = [
    ("create", Ask::Effect(Effect::Create)),
    ("modify", Ask::Effect(Effect::Modify)),
    ("move", Ask::Effect(Effect::Move)),
    ("delete", Ask::Effect(Effect::Delete)),
    ("bulk", Ask::Bulk),
    ("hard-link", Ask::HardLink),
];

impl Deed<'_> {
    pub fn is_covered_by(self, approvals: &[Standing]) -> bool {
        let any = |covers: &dyn Fn(&Standing) -> bool| approvals.iter().any(covers);
        match self {
            Self::Mail(to) => {
                let is_approved =
                    |address: &String| any(&|it| matches!(it, Standing::Mail(rule) if rule.allow(address)));
                !to.is_empty() && to.iter().all(is_approved)
            }
            Self::Named(name, item) => {
                any(&|it| matches!(it, Standing::Named(key, own) if key.name == name && own == item))
            }
            Self::Request(method, url) => {
                any(&|it| matches!(it, Standing::Request(rule) if rule.allows(method, url)))
            }
            Self::Program(argv) => any(&|it| matches!(it, Standing::Program(rule) if rule.allows(argv))),
            Self::Other => false,
        }
    }
}

impl Standing {
    /// Adds the grant without which it would approve nothing.
    pub fn grant_to(&self, extras: &mut Extras) {
        fn add<T: Clone + PartialEq>(list: &mut Vec<T>, item: &T) {
            if !list.contains(item) {
                list.push(item.clone());
            }
        }
        match self {
            Self::Mail(rule) => add(&mut extras.mail_to, rule),
            Self::Named(key, name) => extras.add(key, name).expect("such a key takes any word"),
            Self::Request(rule) => add(&mut extras.net, rule),
            Self::Program(rule) => add(&mut extras.run, rule),
            Self::Change(_) => {}
        }
    }
}

impl FromStr for Standing {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        if let Some((_, ask)) = CHANGES.iter().find(|(word, _)| *word == text) {
            return Ok(Self::Change(*ask));
        }
        match text.split_once(' ').map(|(verb, rest)| (verb, rest.trim())) {
            Some(("mail", to)) => to.parse().map(Self::Mail),
            Some((word, name))
                if is_word(name)
                    && let Some(key) = KEYS.iter().find(|key| key.approval == Some(word)) =>
            {
                Ok(Self::Named(key, name.into()))
            }
            Some(("run", command)) => command.parse().map(Self::Program),
            Some(("send", rule)) => rule.parse().map(Self::Request),
            Some((method, _)) if method.chars().all(|letter| letter.is_ascii_uppercase()) => {
                text.parse().map(Self::Request)
            }
            _ => {
                let named =
                    KEYS.iter().filter_map(|key| Some(format!("\"{} {}\", ", key.approval?, key.value?)));
                Err(format!(
                    "write \"mail ADDRESS\", {}\"send [METHOD] URL\", \"run COMMAND\", create, modify, move, delete, bulk or hard-link",
                    named.collect::<String>()
                ))
            }
        }
    }
}

impl fmt::Display for Standing {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mail(rule) => write!(out, "mail {rule}"),
            Self::Named(key, name) => write!(out, "{} {name}", key.approval.unwrap_or_default()),
            Self::Request(rule) => write!(out, "send {rule}"),
            Self::Program(rule) => write!(out, "run {rule}"),
            Self::Change(ask) => {
                out.write_str(CHANGES.iter().find(|(_, own)| own == ask).map_or("", |it| it.0))
            }
        }
    }
}
