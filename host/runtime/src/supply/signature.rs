//! cosign's key-based signatures, in its older form and as Sigstore bundles. No transparency log is asked.

use std::fmt;
use std::path::Path;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ParsedPublicKey, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::download::SMALL;
use super::refusal;
use super::registry::{Registry, items};
use crate::{Failure, FailureKind, PolicyFile, Runtime};

/// What follows a plugin's own name, in that of the file beside it that holds its signature.
pub(super) const ENDINGS: [&str; 2] = ["sigstore.json", "sig"];
/// A registry could list signatures without end.
const MOST: usize = 50;
const SIGNED_IMAGE: &str = "https://sigstore.dev/cosign/sign/v1";

#[derive(Clone, Debug)]
pub struct Key {
    /// For people: its file.
    pub name: String,
    /// The Base64 inside its PEM file.
    pub text: String,
}

#[derive(Clone, Debug)]
pub enum Signer {
    Nobody,
    /// It has a signature that no known key made.
    Unknown,
    /// Each known key that signed it.
    Keys(Vec<Key>),
}

pub(super) struct Signature {
    /// What was signed, which names the artifact. `None` if that was the plugin's own bytes.
    message: Option<Vec<u8>>,
    bytes: Vec<u8>,
}

impl Key {
    pub fn read(path: &Path) -> Result<Self, Failure> {
        let pem = std::fs::read(path)
            .map_err(|error| Failure { kind: FailureKind::Usage, ..Failure::io(path, &error) })?;
        let pem = String::from_utf8_lossy(&pem);
        let inside = pem.split_once("BEGIN PUBLIC KEY-----").and_then(|(_, rest)| rest.split('-').next());
        let text: String = inside.unwrap_or_default().split_whitespace().collect();
        if !STANDARD.decode(&text).is_ok_and(|der| ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, der).is_ok())
        {
            return Err(Failure::usage(
                format!("{} is not an ECDSA P-256 public key", path.display()),
                "give the .pub file that `cosign generate-key-pair` made",
            ));
        }
        Ok(Self { name: path.display().to_string(), text })
    }

    fn made(&self, signature: &Signature, wasm: &[u8]) -> bool {
        let key =
            UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, STANDARD.decode(&self.text).unwrap_or_default());
        key.verify(signature.message.as_deref().unwrap_or(wasm), &signature.bytes).is_ok()
    }
}

impl Signer {
    pub(super) fn of(signatures: &[Signature], wasm: &[u8], keys: &[Key]) -> Self {
        match keys
            .iter()
            .filter(|key| signatures.iter().any(|signature| key.made(signature, wasm)))
            .cloned()
            .collect::<Vec<_>>()
        {
            _ if signatures.is_empty() => Self::Nobody,
            none if none.is_empty() => Self::Unknown,
            keys => Self::Keys(keys),
        }
    }

    pub fn keys(&self) -> &[Key] {
        if let Self::Keys(keys) = self { keys } else { &[] }
    }

    pub fn is(&self, key: &Key) -> bool {
        self.keys().iter().any(|own| own.text == key.text)
    }
}

impl fmt::Display for Signer {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self, self.keys().first()) {
            (_, Some(key)) => write!(out, "signed with the key {}", key.name),
            (Self::Nobody, _) => out.write_str("not signed"),
            _ => out.write_str("signed with a key that you have not trusted"),
        }
    }
}

fn base64(value: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(value.as_str()?).ok()
}

/// The signatures that lie beside a plugin's file, or beside the file that it is a link to.
pub(super) fn beside(path: &Path) -> Vec<Signature> {
    let places = [Some(path.into()), path.canonicalize().ok().filter(|real| real != path)];
    let names =
        places.iter().flatten().flat_map(|place| ENDINGS.map(|ending| place.with_added_extension(ending)));
    names.filter_map(|name| detached(&std::fs::read(name).ok()?)).collect()
}

/// What `cosign sign-blob` wrote: a bundle, or the signature alone.
pub(super) fn detached(file: &[u8]) -> Option<Signature> {
    let bundle: Value = serde_json::from_slice(file).unwrap_or_default();
    let bytes = base64(&bundle["messageSignature"]["signature"])
        .or_else(|| STANDARD.decode(file.trim_ascii()).ok())?;
    Some(Signature { message: None, bytes })
}

/// The signatures whose messages name the manifest `digest`. One for anything else proves nothing.
pub(super) async fn in_registry(registry: &Registry<'_>, digest: &str) -> Result<Vec<Signature>, Failure> {
    let (tag, mut found) = (digest.replace(':', "-"), Vec::new());
    for layer in items(&registry.document("manifests", &format!("{tag}.sig")).await?["layers"]).take(MOST) {
        let message = registry.part("blobs", layer, SMALL).await?;
        let claim: Value = serde_json::from_slice(&message).unwrap_or_default();
        let bytes = base64(&layer["annotations"]["dev.cosignproject.cosign/signature"]);
        let bytes = bytes.filter(|_| claim["critical"]["image"]["docker-manifest-digest"] == digest);
        found.extend(bytes.map(|bytes| Signature { message: Some(message), bytes }));
    }

    // A registry that cannot list referrers has their index under a tag.
    let referrers = match registry.document("referrers", digest).await {
        Ok(index) if index["manifests"].is_array() => index,
        _ => registry.document("manifests", &tag).await?,
    };
    for referrer in items(&referrers["manifests"]).take(MOST) {
        let manifest: Value =
            serde_json::from_slice(&registry.part("manifests", referrer, SMALL).await?).unwrap_or_default();
        let is_bundle = |layer: &&Value| {
            layer["mediaType"]
                .as_str()
                .is_some_and(|kind| kind.starts_with("application/vnd.dev.sigstore.bundle"))
        };
        if let Some(layer) = items(&manifest["layers"]).find(is_bundle) {
            found.extend(in_bundle(&registry.part("blobs", layer, SMALL).await?, digest));
        }
    }
    Ok(found)
}

fn in_bundle(bundle: &[u8], digest: &str) -> Option<Signature> {
    let envelope = &serde_json::from_slice::<Value>(bundle).ok()?["dsseEnvelope"];
    let (kind, payload) = (envelope["payloadType"].as_str()?, base64(&envelope["payload"])?);
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let names_it = |subject: &Value| subject["digest"]["sha256"].as_str() == digest.strip_prefix("sha256:");
    // An attestation, such as a scan's result, is no approval of what it describes.
    (statement["predicateType"] == SIGNED_IMAGE && items(&statement["subject"]).any(names_it))
        .then_some(())?;
    let message = [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), &payload].concat();
    Some(Signature { message: Some(message), bytes: base64(&envelope["signatures"][0]["sig"])? })
}

impl PolicyFile {
    fn keys(&self) -> Result<Vec<Key>, Failure> {
        let read = |path: &String| {
            let hint = format!("{} names it as a public key, in `keys` under [trust]", self.path.display());
            Key::read(&self.beside(path)?).map_err(|failure| Failure::usage(failure.message, hint))
        };
        self.policy.trust.keys.iter().map(read).collect()
    }
}

impl Runtime {
    /// `given`, then those that the policy and its ceilings trust.
    pub(super) fn keys(&self, given: Option<&Key>) -> Result<Vec<Key>, Failure> {
        let trusted = [&self.policy].into_iter().chain(&self.policy.ceilings).map(PolicyFile::keys);
        Ok(given.cloned().into_iter().chain(trusted.collect::<Result<Vec<_>, _>>()?.concat()).collect())
    }

    /// The file of a trusted key, or else the end of the key itself.
    pub fn key_name(&self, text: &str) -> String {
        let trusted = self.keys(None).unwrap_or_default().into_iter().find(|key| key.text == text);
        trusted.map_or_else(
            || format!("…{}", &text[text.ceil_char_boundary(text.len().saturating_sub(16))..]),
            |key| key.name,
        )
    }

    fn requiring_signatures(&self) -> impl Iterator<Item = &PolicyFile> {
        [&self.policy]
            .into_iter()
            .chain(&self.policy.ceilings)
            .filter(|file| file.policy.trust.require_signature)
    }

    /// As [`Self::check_signed`], for a file that is not installed.
    pub(crate) fn check_signed_file(&self, path: &Path, wasm: &[u8]) -> Result<(), Failure> {
        if self.requiring_signatures().next().is_none() {
            return Ok(());
        }
        let signer = Signer::of(&beside(path), wasm, &self.keys(None)?);
        let signers: Vec<_> = signer.keys().iter().map(|key| key.text.clone()).collect();
        // Whole, so that no file passes for the source of the bundled plugins.
        let path = std::path::absolute(path).map_err(|error| Failure::io(path, &error))?;
        self.check_signed(&path.display().to_string(), &signers).map_err(|failure| {
            failure.hint(
                "put a signature from `cosign sign-blob` beside it, by one of the `keys` under [trust] there",
            )
        })
    }

    /// Refuses what is not signed as each policy requires. `signers` are [`Key::text`]s.
    pub(crate) fn check_signed(&self, source: &str, signers: &[String]) -> Result<(), Failure> {
        for file in self.requiring_signatures().filter(|_| source != crate::BUNDLED_SOURCE) {
            if !file.keys()?.iter().any(|key| signers.contains(&key.text)) {
                let message = format!(
                    "{source} has no signature by a key that {} trusts, and it requires one",
                    file.path.display()
                );
                let hint = match file.path == self.policy.path {
                    true => {
                        "have it signed, and if you trust the signer, add their key to `keys` under [trust] there"
                    }
                    false => {
                        "have it signed with one of your team's keys; only whoever keeps the ceiling policy can add one"
                    }
                };
                return Err(refusal(message, hint));
            }
        }
        Ok(())
    }
}
