//! Signatures by a short-lived certificate, which a log has recorded while that held.

use std::path::Path;
use std::sync::Arc;

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use belay_policy::Identity;
use serde_json::{Value, json};
use sigstore_verify::trust_root::{SIGSTORE_PRODUCTION_TRUSTED_ROOT, TrustedRoot};
use sigstore_verify::types::{Artifact, Bundle, Sha256Hash};
use sigstore_verify::{VerificationPolicy, Verifier};

use super::key::inside_pem;
use super::{Signature, Subject};
use crate::Error;

/// The authorities and logs that count: by default, those of Sigstore's public service.
#[derive(Clone, Default)]
pub struct Root(Option<Arc<TrustedRoot>>);

impl Root {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let bad = |why: String| {
            let message = format!("{} cannot be used as a Sigstore trusted root: {why}", path.display());
            Error::usage(message, "correct `root` under [trust] in the policy")
        };
        let root = TrustedRoot::from_file(path).map_err(|error| bad(error.to_string()))?;
        Verifier::new(&root).map_err(|error| bad(error.to_string()))?;
        Ok(Self(Some(root.into())))
    }
}

/// Who made the signature, or `None` if it was made with a key. Fails with the reason if it does not hold.
pub(super) fn verify(signature: &Signature, wasm: &[u8], root: &Root) -> Result<Option<Identity>, String> {
    let stated = &signature.bundle["messageSignature"]["messageDigest"];
    if stated["algorithm"] == "SHA2_256"
        && stated["digest"] != STANDARD.encode(digest(&SHA256, signature.signed(wasm)))
    {
        return Err("the signature is for other bytes".into());
    }
    let material = &signature.bundle["verificationMaterial"];
    if material["certificate"].is_null() && material["x509CertificateChain"].is_null() {
        return Ok(None);
    }
    identity(signature, wasm, root).map(Some).map_err(|error| error.to_string())
}

fn identity(signature: &Signature, wasm: &[u8], root: &Root) -> Result<Identity, Box<dyn std::error::Error>> {
    let root = match &root.0 {
        Some(own) => own.clone(),
        None => TrustedRoot::from_json(SIGSTORE_PRODUCTION_TRUSTED_ROOT)?.into(),
    };
    let artifact: Artifact = match &signature.subject {
        Subject::Envelope(_, manifest) => {
            Sha256Hash::from_hex(manifest.trim_start_matches("sha256:"))?.into()
        }
        _ => signature.signed(wasm).into(),
    };
    // A private service may keep no log of its certificates.
    let policy = VerificationPolicy::any_identity();
    let policy = if root.ctlogs.is_empty() { policy.skip_sct() } else { policy };
    let bundle = Bundle::from_json(&signature.bundle.to_string())?;
    let verified = Verifier::new(&root)?.verify(artifact, &bundle, &policy)?;
    let (name, issuer) = verified.identity().zip(verified.issuer()).ok_or("its certificate names nobody")?;
    // Once it is pinned, neither may read as a pattern, or as more than one word.
    if name.as_str().ends_with('*') || issuer.contains(' ') {
        return Err("its certificate names nobody in particular".into());
    }
    Ok(Identity { name: name.as_str().into(), issuer: issuer.into() })
}

/// What cosign 2 keeps apart, as a bundle. `promise` is the log's, to include the entry. Null without a certificate.
pub(super) fn as_bundle(signature: &Value, certificate: &str, promise: &Value) -> Value {
    let certificate = inside_pem(certificate, "CERTIFICATE");
    if certificate.is_empty() {
        return Value::Null;
    }
    let entry = &promise["Payload"];
    let log = Sha256Hash::from_hex(entry["logID"].as_str().unwrap_or_default());
    let logged = log.ok().map(|log| {
        json!({
            "logIndex": entry["logIndex"].to_string(),
            "logId": {"keyId": STANDARD.encode(log.as_bytes())},
            "kindVersion": {"kind": "hashedrekord", "version": "0.0.1"},
            "integratedTime": entry["integratedTime"].to_string(),
            "inclusionPromise": {"signedEntryTimestamp": promise["SignedEntryTimestamp"]},
            "canonicalizedBody": entry["body"],
        })
    });
    json!({
        "mediaType": "application/vnd.dev.sigstore.bundle+json;version=0.1",
        "verificationMaterial": {
            "x509CertificateChain": {"certificates": [{"rawBytes": certificate}]},
            "tlogEntries": Vec::from_iter(logged),
        },
        "messageSignature": {"signature": signature},
    })
}
