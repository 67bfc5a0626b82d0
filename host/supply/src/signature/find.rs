//! Where cosign 2 and 3 put signatures, and in what forms.

use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::keyless::as_bundle;
use super::{Signature, Subject};
use crate::registry::items;
use crate::web::SMALL;
use crate::{Error, Registry};

/// What follows a plugin's own name, in that of the file beside it that holds its signature.
pub(crate) const ENDINGS: [&str; 4] = ["sigstore.json", "sigstore", "bundle", "sig"];
/// A registry could list signatures without end.
const MOST: usize = 50;
const SIGNED_IMAGE: &str = "https://sigstore.dev/cosign/sign/v1";

fn base64(value: &Value) -> Option<Vec<u8>> {
    STANDARD.decode(value.as_str()?).ok()
}

/// The signatures that lie beside a plugin's file, or beside the file that it is a link to.
pub(super) fn beside(path: &Path) -> Vec<Signature> {
    let places = [Some(path.into()), path.canonicalize().ok().filter(|real| real != path)];
    let names =
        places.iter().flatten().flat_map(|place| ENDINGS.map(|ending| place.with_added_extension(ending)));
    let is_small =
        |name: &std::path::PathBuf| name.metadata().is_ok_and(|it| it.is_file() && it.len() <= SMALL);
    names.filter(is_small).filter_map(|name| detached(&std::fs::read(name).ok()?)).collect()
}

/// What `cosign sign-blob` wrote: a bundle of either version, or the signature alone.
pub(crate) fn detached(file: &[u8]) -> Option<Signature> {
    let mut bundle: Value = serde_json::from_slice(file).unwrap_or_default();
    let bytes = if let Some(bytes) = base64(&bundle["base64Signature"]) {
        let certificate = base64(&bundle["cert"]).unwrap_or_default();
        bundle = as_bundle(
            &bundle["base64Signature"],
            &String::from_utf8_lossy(&certificate),
            &bundle["rekorBundle"],
        );
        bytes
    } else {
        base64(&bundle["messageSignature"]["signature"])
            .or_else(|| STANDARD.decode(file.trim_ascii()).ok())?
    };
    Some(Signature { subject: Subject::Plugin, bytes, bundle })
}

/// The signatures whose messages name the manifest `digest`. One for anything else proves nothing.
pub(crate) async fn in_registry(registry: &Registry<'_>, digest: &str) -> Result<Vec<Signature>, Error> {
    let tag = digest.replace(':', "-");
    let mut found = Vec::new();
    for layer in items(&registry.document("manifests", &format!("{tag}.sig")).await?["layers"]).take(MOST) {
        let message = registry.part("blobs", layer, SMALL).await?;
        found.extend(in_layer(message, &layer["annotations"], digest));
    }

    // A registry that cannot list referrers has their index under a tag.
    let referrers = match registry.pages(&format!("referrers/{digest}"), "manifests").await {
        Ok(Some(listed)) => listed,
        _ => items(&registry.document("manifests", &tag).await?["manifests"]).cloned().collect(),
    };
    let is_bundle =
        |kind: &Value| kind.as_str().is_some_and(|it| it.starts_with("application/vnd.dev.sigstore.bundle"));
    // Not every registry says which kind each is.
    let (bundles, others): (Vec<_>, Vec<_>) = referrers.iter().partition(|it| is_bundle(&it["artifactType"]));
    for referrer in bundles.into_iter().chain(others).take(MOST) {
        let manifest = registry.manifest(referrer).await?;
        if let Some(layer) = items(&manifest["layers"]).find(|layer| is_bundle(&layer["mediaType"])) {
            found.extend(in_bundle(&registry.part("blobs", layer, SMALL).await?, digest));
        }
    }
    Ok(found)
}

/// The signature that cosign 2 puts in a layer's annotations, if its message names the manifest `digest`.
fn in_layer(message: Vec<u8>, annotations: &Value, digest: &str) -> Option<Signature> {
    let claim: Value = serde_json::from_slice(&message).ok()?;
    if claim["critical"]["image"]["docker-manifest-digest"] != digest {
        return None;
    }
    let signature = &annotations["dev.cosignproject.cosign/signature"];
    let text = |name: &str| annotations[format!("dev.sigstore.cosign/{name}")].as_str().unwrap_or_default();
    let bundle =
        as_bundle(signature, text("certificate"), &serde_json::from_str(text("bundle")).unwrap_or_default());
    Some(Signature { subject: Subject::Message(message), bytes: base64(signature)?, bundle })
}

/// The signature in a Sigstore bundle, if it signs the manifest `digest`.
fn in_bundle(bundle: &[u8], digest: &str) -> Option<Signature> {
    let bundle: Value = serde_json::from_slice(bundle).ok()?;
    let envelope = &bundle["dsseEnvelope"];
    let kind = envelope["payloadType"].as_str()?;
    let payload = base64(&envelope["payload"])?;
    let statement: Value = serde_json::from_slice(&payload).ok()?;
    let names_it = |subject: &Value| subject["digest"]["sha256"].as_str() == digest.strip_prefix("sha256:");
    // An attestation, such as a scan's result, is no approval of what it describes.
    if statement["predicateType"] != SIGNED_IMAGE || !items(&statement["subject"]).any(names_it) {
        return None;
    }
    let signed = [format!("DSSEv1 {} {kind} {} ", kind.len(), payload.len()).as_bytes(), &payload].concat();
    let bytes = base64(&envelope["signatures"][0]["sig"])?;
    Some(Signature { subject: Subject::Envelope(signed, digest.into()), bytes, bundle })
}
