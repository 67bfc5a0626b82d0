//! Who signed a plugin: with one of cosign's keys, or without a key, as Sigstore has it. All is checked offline.

mod find;
mod key;
mod keyless;

use std::fmt;
use std::path::Path;

use belay_policy::Identity;
pub(crate) use find::{ENDINGS, detached, in_registry};
pub use key::Key;
pub use keyless::Root;
use serde_json::Value;

/// The signers that the user knows.
#[derive(Clone, Default)]
pub struct Known {
    pub keys: Vec<Key>,
    pub identities: Vec<Identity>,
    /// A key that an index names. It is recognised, and no more trusted for that.
    pub listed_key: Option<Key>,
    pub root: Root,
}

/// What a plugin's signatures show.
#[derive(Clone, Debug, Default)]
pub struct Signer {
    /// Each known key that signed it.
    pub keys: Vec<Key>,
    /// Each known identity that signed it.
    pub identities: Vec<Identity>,
    /// The key that its index names, if that did.
    listed_key: Option<Key>,
    /// The other identities that did. The user is shown the first.
    pub strangers: Vec<Identity>,
    /// Whether any key, known or not, may have signed it.
    has_key: bool,
    /// Why a signature does not hold.
    fault: Option<String>,
}

/// What a signature is of.
pub(crate) enum Subject {
    /// The plugin's own bytes.
    Plugin,
    /// A message that names its manifest.
    Message(Vec<u8>),
    /// An envelope, as it is signed, whose statement names the manifest with this digest.
    Envelope(Vec<u8>, String),
}

pub(crate) struct Signature {
    subject: Subject,
    bytes: Vec<u8>,
    /// As a Sigstore bundle, or null.
    bundle: Value,
}

impl Signature {
    fn signed<'a>(&'a self, wasm: &'a [u8]) -> &'a [u8] {
        match &self.subject {
            Subject::Plugin => wasm,
            Subject::Message(message) | Subject::Envelope(message, _) => message,
        }
    }
}

/// An identity as a lock file has it. A key is there as its Base64, which has no space.
pub fn identity_text(Identity { name, issuer }: &Identity) -> String {
    format!("{name} {issuer}")
}

pub fn identity_of(text: &str) -> Option<Identity> {
    text.rsplit_once(' ').map(|(name, issuer)| Identity { name: name.into(), issuer: issuer.into() })
}

/// Whether one of `signers` is among the `wanted`. Both are as a lock file has them.
pub fn is_signed_by(wanted: &[String], signers: &[String]) -> bool {
    let covers = |wanted: &String, signer: &String| match identity_of(wanted).zip(identity_of(signer)) {
        Some((wanted, signer)) => wanted.covers(&signer),
        None => wanted == signer,
    };
    wanted.iter().any(|wanted| signers.iter().any(|signer| covers(wanted, signer)))
}

impl Known {
    /// Those in a lock file's list.
    pub fn pinned(texts: &[String]) -> Self {
        let key = |text: &String| Key { name: "that the lock file pins".into(), text: text.clone() };
        Self {
            keys: texts.iter().filter(|text| identity_of(text).is_none()).map(key).collect(),
            identities: texts.iter().filter_map(|text| identity_of(text)).collect(),
            ..Self::default()
        }
    }

    pub fn add(&mut self, more: &Self) {
        self.listed_key = self.listed_key.take().or(more.listed_key.clone());
        self.keys.extend_from_slice(&more.keys);
        self.identities.extend_from_slice(&more.identities);
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.identities.is_empty()
    }

    /// As a lock file has them.
    pub fn texts(&self) -> Vec<String> {
        self.keys
            .iter()
            .map(|key| key.text.clone())
            .chain(self.identities.iter().map(identity_text))
            .collect()
    }
}

/// The first of them, after "signed".
impl fmt::Display for Known {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.keys.first(), self.identities.first()) {
            (Some(key), _) => write!(out, "with the key {}", key.name),
            (_, Some(identity)) => write!(out, "by {identity}"),
            _ => out.write_str("by nobody"),
        }
    }
}

impl Signer {
    pub(crate) fn of(signatures: &[Signature], wasm: &[u8], known: &Known) -> Self {
        let mut found = Self::default();
        for signature in signatures {
            let signers = known.keys.iter().filter(|key| key.made(signature.signed(wasm), &signature.bytes));
            let listed =
                known.listed_key.clone().filter(|key| key.made(signature.signed(wasm), &signature.bytes));
            found.listed_key = found.listed_key.or(listed);
            found.keys.extend(signers.cloned());
            match keyless::verify(signature, wasm, &known.root) {
                Ok(Some(own)) if known.identities.iter().any(|it| it.covers(&own)) => {
                    found.identities.push(own)
                }
                Ok(Some(own)) => found.strangers.push(own),
                Ok(None) => found.has_key = true,
                Err(fault) => found.fault = Some(fault),
            }
        }
        found
    }

    /// By the signatures beside its file at `path`.
    pub fn of_file(path: &Path, wasm: &[u8], known: &Known) -> Self {
        Self::of(&find::beside(path), wasm, known)
    }

    /// All that signed, as a lock file has them.
    pub fn texts(&self) -> Vec<String> {
        let keys = self.keys.iter().chain(&self.listed_key).map(|key| key.text.clone());
        unique(keys.chain(self.identities.iter().chain(&self.strangers).map(identity_text)))
    }

    /// Those of which one must sign its updates. Anyone who can push can add a signature, so where nobody known has
    /// signed, only the one signer that the user is shown counts.
    pub fn to_keep(&self) -> Vec<String> {
        let for_any_release = |identity: &Identity| identity_text(&identity.for_any_release());
        let keys = self.keys.iter().map(|key| key.text.clone());
        let known = unique(keys.chain(self.identities.iter().map(for_any_release)));
        match (&self.listed_key, self.strangers.first()) {
            _ if !known.is_empty() => known,
            (Some(key), _) => vec![key.text.clone()],
            (None, stranger) => Vec::from_iter(stranger.map(for_any_release)),
        }
    }

    /// Why its signature does not hold, if it has no other that does.
    pub fn fault(&self) -> Option<&str> {
        self.fault.as_deref().filter(|_| self.texts().is_empty())
    }

    pub fn has_unknown_key(&self) -> bool {
        self.has_key && self.texts().is_empty()
    }
}

fn unique(texts: impl Iterator<Item = String>) -> Vec<String> {
    Vec::from_iter(std::collections::BTreeSet::from_iter(texts))
}

impl fmt::Display for Signer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.keys[..], &self.identities[..], &self.strangers[..], &self.fault) {
            ([key, ..], ..) => write!(out, "signed with the key {}", key.name),
            (_, [identity, ..], ..) => write!(out, "signed by {identity}"),
            _ if self.listed_key.is_some() => out.write_str("signed with the key that its index names"),
            (_, _, [identity, ..], _) => write!(out, "signed by {identity}, whom you have not trusted"),
            (.., Some(fault)) => write!(out, "signed in a way that does not hold ({fault})"),
            _ if self.has_key => out.write_str("signed with a key that you have not trusted"),
            _ => out.write_str("not signed"),
        }
    }
}
