//! The public keys that `cosign generate-key-pair` makes.

use std::path::Path;

use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1, ParsedPublicKey, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use crate::{Error, ErrorKind};

#[derive(Clone, Debug)]
pub struct Key {
    /// For people: its file.
    pub name: String,
    /// The Base64 inside its PEM file.
    pub text: String,
}

/// The Base64 of the first block with this label.
pub(super) fn inside_pem(pem: &str, label: &str) -> String {
    let inside = pem.split_once(&format!("BEGIN {label}-----")).and_then(|(_, rest)| rest.split('-').next());
    inside.unwrap_or_default().split_whitespace().collect()
}

impl Key {
    pub fn read(path: &Path) -> Result<Self, Error> {
        let pem = std::fs::read(path)
            .map_err(|error| Error { kind: ErrorKind::Usage, ..Error::io(path, &error) })?;
        let text = inside_pem(&String::from_utf8_lossy(&pem), "PUBLIC KEY");
        if !STANDARD.decode(&text).is_ok_and(|der| ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, der).is_ok())
        {
            return Err(Error::usage(
                format!("{} is not an ECDSA P-256 public key", path.display()),
                "give the .pub file that `cosign generate-key-pair` made",
            ));
        }
        Ok(Self { name: path.display().to_string(), text })
    }

    pub(super) fn made(&self, message: &[u8], signature: &[u8]) -> bool {
        let der = STANDARD.decode(&self.text).unwrap_or_default();
        UnparsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, der).verify(message, signature).is_ok()
    }
}
