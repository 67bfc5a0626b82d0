//! How things in a registry are named: references and digests.

use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use url::Url;

use crate::Error;

/// A place in a registry, such as `registry.example.org/team/name:1.0`.
#[derive(Clone, Debug)]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    /// A tag or a digest.
    pub version: String,
}

/// The digest of `bytes`, as a registry writes it.
pub(crate) fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}"))
}

pub(super) fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:")
        .is_some_and(|hex| hex.len() == 64 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

impl Reference {
    pub fn tag(&self) -> Option<&str> {
        Some(self.version.as_str()).filter(|version| !is_digest(version))
    }

    pub fn parse(text: &str) -> Result<Self, Error> {
        let (registry, rest) = text.split_once('/').unwrap_or((text, ""));
        let (named, digest) =
            rest.split_once('@').map_or((rest, None), |(named, digest)| (named, Some(digest)));
        let (repository, tag) = named.split_once(':').unwrap_or((named, "latest"));
        let is_word = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
                && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
        };
        let is_host =
            Url::parse(&format!("https://{registry}")).is_ok() && !registry.contains(['@', '?', '#', '\\']);
        if !(is_host && repository.split('/').all(is_word) && is_word(tag) && digest.is_none_or(is_digest))
            || repository != repository.to_lowercase()
        {
            return Err(Error::usage(
                format!("`{text}` is not a place in a registry"),
                "write it like registry.example.org/team/name:1.0, in lower case",
            ));
        }
        Ok(Self {
            registry: registry.to_lowercase(),
            repository: repository.into(),
            version: digest.unwrap_or(tag).into(),
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let separator = if is_digest(&self.version) { '@' } else { ':' };
        write!(out, "{}/{}{separator}{}", self.registry, self.repository, self.version)
    }
}
