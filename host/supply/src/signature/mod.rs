//! cosign's key-based signatures, in its older form and as Sigstore bundles. No transparency log is asked.

use std::fmt;
use std::path::Path;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ParsedPublicKey, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use crate::registry::items;
use crate::web::SMALL;
use crate::{Error, ErrorKind, Registry};

/// What follows a plugin's own name, in that of the file beside it that holds its signature.
pub(crate) const ENDINGS: [&str; 2] = ["sigstore.json", "sig"];
/// A registry could list signatures without end.
const MOST: usize = 50;
const SIGNED_IMAGE: &str = "https://sigstore.dev/cosign/sign/v1";

/// A public key that `cosign generate-key-pair` made.
#[derive(Clone, Debug)]
pub struct Key {
    /// For people: its file.
    pub name: String,
    /// The Base64 inside its PEM file.
    pub text: String,
}

/// Who signed a plugin.
#[derive(Clone, Debug)]
pub enum Signer {
    Nobody,
    /// It has a signature that no known key made.
    Unknown,
    /// Each known key that signed it.
    Keys(Vec<Key>),
}

pub(crate) struct Signature {
    /// What was signed, which names the artifact. `None` if that was the plugin's own bytes.
    message: Option<Vec<u8>>,
    bytes: Vec<u8>,
}

impl Key {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let pem = std::fs::read(path)
            .map_err(|error| Error { kind: ErrorKind::Usage, ..Error::io(path, &error) })?;
        let pem = String::from_utf8_lossy(&pem);
        let inside = pem.split_once("BEGIN PUBLIC KEY-----").and_then(|(_, rest)| rest.split('-').next());
        let text: String = inside.unwrap_or_default().split_whitespace().collect();
        if !STANDARD.decode(&text).is_ok_and(|der| ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, der).is_ok())
        {
            return Err(Error::usage(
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
    pub(crate) fn of(signatures: &[Signature], wasm: &[u8], keys: &[Key]) -> Self {
        if signatures.is_empty() {
            return Self::Nobody;
        }
        let has_signed = |key: &&Key| signatures.iter().any(|signature| key.made(signature, wasm));
        let signers: Vec<_> = keys.iter().filter(has_signed).cloned().collect();
        if signers.is_empty() { Self::Unknown } else { Self::Keys(signers) }
    }

    /// Which of `keys` signed `wasm`, by the signatures beside its file at `path`.
    pub fn of_file(path: &Path, wasm: &[u8], keys: &[Key]) -> Self {
        Self::of(&beside(path), wasm, keys)
    }

    /// The [`Key::text`] of each known key that signed.
    pub fn key_texts(&self) -> Vec<String> {
        self.keys().iter().map(|key| key.text.clone()).collect()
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
fn beside(path: &Path) -> Vec<Signature> {
    let places = [Some(path.into()), path.canonicalize().ok().filter(|real| real != path)];
    let names =
        places.iter().flatten().flat_map(|place| ENDINGS.map(|ending| place.with_added_extension(ending)));
    names.filter_map(|name| detached(&std::fs::read(name).ok()?)).collect()
}

/// What `cosign sign-blob` wrote: a bundle, or the signature alone.
pub(crate) fn detached(file: &[u8]) -> Option<Signature> {
    let bundle: Value = serde_json::from_slice(file).unwrap_or_default();
    let bytes = base64(&bundle["messageSignature"]["signature"])
        .or_else(|| STANDARD.decode(file.trim_ascii()).ok())?;
    Some(Signature { message: None, bytes })
}

/// The signatures whose messages name the manifest `digest`. One for anything else proves nothing.
pub(crate) async fn in_registry(registry: &Registry<'_>, digest: &str) -> Result<Vec<Signature>, Error> {
    let tag = digest.replace(':', "-");
    let mut found = Vec::new();
    for layer in items(&registry.document("manifests", &format!("{tag}.sig")).await?["layers"]).take(MOST) {
        let message = registry.part("blobs", layer, SMALL).await?;
        let claim: Value = serde_json::from_slice(&message).unwrap_or_default();
        if claim["critical"]["image"]["docker-manifest-digest"] == digest
            && let Some(bytes) = base64(&layer["annotations"]["dev.cosignproject.cosign/signature"])
        {
            found.push(Signature { message: Some(message), bytes });
        }
    }

    // A registry that cannot list referrers has their index under a tag.
    let referrers = match registry.document("referrers", digest).await {
        Ok(index) if index["manifests"].is_array() => index,
        _ => registry.document("manifests", &tag).await?,
    };
    for referrer in items(&referrers["manifests"]).take(MOST) {
        let manifest = registry.manifest(referrer).await?;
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

/// The signature in a Sigstore bundle, if it signs the manifest `digest`.
fn in_bundle(bundle: &[u8], digest: &str) -> Option<Signature> {
    let envelope = &serde_json::from_slice::<Value>(bundle).ok()?["dsseEnvelope"];
    let kind = envelope["payloadType"].as_str()?;
    let payload = base64(&envelope["payload"])?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let names_it = |subject: &Value| subject["digest"]["sha256"].as_str() == digest.strip_prefix("sha256:");
    // An attestation, such as a scan's result, is no approval of what it describes.
    if statement["predicateType"] != SIGNED_IMAGE || !items(&statement["subject"]).any(names_it) {
        return None;
    }
    let message = [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), &payload].concat();
    Some(Signature { message: Some(message), bytes: base64(&envelope["signatures"][0]["sig"])? })
}
