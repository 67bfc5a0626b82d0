//! Whom a plugin may mail.

use std::fmt;
use std::str::FromStr;

/// One address, `*@DOMAIN` or `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Recipients(String);

/// With `%`, `!` or quotes before its `@`, an address can ask a server to pass the mail on elsewhere.
fn is_plain(part: &str) -> bool {
    !part.is_empty() && part.chars().all(|letter| letter.is_alphanumeric() || ".-_+'=&#".contains(letter))
}

impl Recipients {
    /// `address` is bare, with no name. Only ASCII letters ignore case, so that no look-alike passes.
    pub fn allow(&self, address: &str) -> bool {
        match (self.0.strip_prefix("*@"), address.split_once('@')) {
            (Some(own), Some((user, domain))) => is_plain(user) && domain.eq_ignore_ascii_case(own),
            _ => self.0 == "*" || self.0.eq_ignore_ascii_case(address),
        }
    }

    fn cover(&self, other: &Self) -> bool {
        self == other || self.allow(&other.0)
    }

    /// The rules for whoever is in both lists.
    pub(crate) fn shared(own: &[Self], most: &[Self]) -> Vec<Self> {
        let mut shared = Vec::new();
        for one in own {
            for other in most {
                let narrower = if other.cover(one) { one } else { other };
                if one.cover(narrower) && !shared.contains(narrower) {
                    shared.push(narrower.clone());
                }
            }
        }
        shared
    }
}

impl FromStr for Recipients {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_rule = |(user, domain)| (user == "*" || is_plain(user)) && is_plain(domain);
        match text == "*" || text.split_once('@').is_some_and(is_rule) {
            true => Ok(Self(text.to_ascii_lowercase())),
            false => Err(format!("`{text}` is not one mail address, *@DOMAIN or *")),
        }
    }
}

impl fmt::Display for Recipients {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
