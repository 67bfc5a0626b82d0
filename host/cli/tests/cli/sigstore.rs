//! A Sigstore of our own: an authority that certifies anyone, and a log with one entry.

use aws_lc_rs::digest::{SHA256, digest};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, CustomExtension, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose, PublicKeyData, SanType, SigningKey,
};
use serde_json::{Value, json};

pub const ISSUER: &str = "https://accounts.example.org";
const SIGNED_AT: u64 = 1_700_000_000;
const ISSUER_EXTENSION: [u64; 9] = [1, 3, 6, 1, 4, 1, 57264, 1, 1];

pub struct Sigstore {
    authority: CertifiedIssuer<'static, KeyPair>,
    log: KeyPair,
}

pub fn base64(bytes: impl AsRef<[u8]>) -> String {
    STANDARD.encode(bytes)
}

fn new_key() -> KeyPair {
    KeyPair::generate_for(&rcgen::PKCS_ECDSA_P256_SHA256).unwrap()
}

fn hash(bytes: &[u8]) -> Vec<u8> {
    digest(&SHA256, bytes).as_ref().into()
}

pub fn hex_hash(bytes: &[u8]) -> String {
    hash(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// One signature, in all the forms that it can take.
pub struct Signed {
    pub bundle: Value,
    pub signature: String,
    pub certificate: String,
    /// The log's, as cosign 2 keeps it.
    pub promise: Value,
}

impl Sigstore {
    pub fn new() -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
        let authority = CertifiedIssuer::self_signed(params, new_key()).unwrap();
        Self { authority, log: new_key() }
    }

    pub fn root(&self) -> String {
        let (key, valid) = (self.log.subject_public_key_info(), json!({"start": "2020-01-01T00:00:00Z"}));
        let root = json!({
            "mediaType": "application/vnd.dev.sigstore.trustedroot+json;version=0.1",
            "certificateAuthorities": [{
                "subject": {"organization": "tests", "commonName": "tests"},
                "uri": "https://authority.example.org",
                "certChain": {"certificates": [{"rawBytes": base64(self.authority.der())}]},
                "validFor": valid,
            }],
            "tlogs": [{
                "baseUrl": "https://log.example.org",
                "hashAlgorithm": "SHA2_256",
                "publicKey": {"rawBytes": base64(&key), "keyDetails": "PKIX_ECDSA_P256_SHA_256", "validFor": valid},
                "logId": {"keyId": base64(hash(&key))},
            }],
        });
        root.to_string()
    }

    fn certify(&self, name: &str, key: &KeyPair) -> rcgen::Certificate {
        let mut params = CertificateParams::default();
        let is_url = name.contains("://");
        let name = name.try_into().unwrap();
        params.subject_alt_names = vec![if is_url { SanType::URI(name) } else { SanType::Rfc822Name(name) }];
        params.distinguished_name.push(rcgen::DnType::CommonName, "signer");
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::CodeSigning];
        params.custom_extensions = vec![CustomExtension::from_oid_content(&ISSUER_EXTENSION, ISSUER.into())];
        (params.not_before, params.not_after) =
            (rcgen::date_time_ymd(2023, 11, 14), rcgen::date_time_ymd(2023, 11, 15));
        params.signed_by(key, &self.authority).unwrap()
    }

    /// The entry as a bundle has it, and the promise.
    fn record(&self, kind: &str, spec: Value) -> (Value, Value) {
        let body = json!({"apiVersion": "0.0.1", "kind": kind, "spec": spec}).to_string();
        let (key, top) =
            (self.log.subject_public_key_info(), base64(hash(&[&[0], body.as_bytes()].concat())));
        let payload = json!({"body": base64(&body), "integratedTime": SIGNED_AT, "logID": hex_hash(&key), "logIndex": 0});
        let promise = base64(self.log.sign(payload.to_string().as_bytes()).unwrap());
        let note = format!("log.example.org\n1\n{top}\n");
        let seal = base64([&hash(&key)[..4], &self.log.sign(note.as_bytes()).unwrap()].concat());
        let entry = json!({
            "logIndex": "0",
            "logId": {"keyId": base64(hash(&key))},
            "kindVersion": {"kind": kind, "version": "0.0.1"},
            "integratedTime": SIGNED_AT.to_string(),
            "inclusionPromise": {"signedEntryTimestamp": promise},
            "inclusionProof": {
                "logIndex": "0", "rootHash": top, "treeSize": "1", "hashes": [],
                "checkpoint": {"envelope": format!("{note}\n— log.example.org {seal}\n")},
            },
            "canonicalizedBody": base64(&body),
        });
        (entry, json!({"SignedEntryTimestamp": promise, "Payload": payload}))
    }

    /// With `is_statement`, the bytes are an in-toto statement, and are signed in an envelope.
    pub fn sign(&self, name: &str, bytes: &[u8], is_statement: bool) -> Signed {
        const KIND: &str = "application/vnd.in-toto+json";
        let key = new_key();
        let certificate = self.certify(name, &key);
        let head = if is_statement {
            format!("DSSEv1 {} {KIND} {} ", KIND.len(), bytes.len())
        } else {
            String::new()
        };
        let signature = base64(key.sign(&[head.as_bytes(), bytes].concat()).unwrap());
        let (hashed, pem) =
            (json!({"algorithm": "sha256", "value": hex_hash(bytes)}), base64(certificate.pem()));
        let mut bundle = json!({"mediaType": "application/vnd.dev.sigstore.bundle.v0.3+json"});
        let (entry, promise) = if is_statement {
            bundle["dsseEnvelope"] =
                json!({"payload": base64(bytes), "payloadType": KIND, "signatures": [{"sig": signature}]});
            let whole = json!({"algorithm": "sha256", "value": hex_hash(bundle["dsseEnvelope"].to_string().as_bytes())});
            let signatures = json!([{"signature": signature, "verifier": pem}]);
            self.record(
                "dsse",
                json!({"envelopeHash": whole, "payloadHash": hashed, "signatures": signatures}),
            )
        } else {
            let digest = json!({"algorithm": "SHA2_256", "digest": base64(hash(bytes))});
            bundle["messageSignature"] = json!({"messageDigest": digest, "signature": signature});
            let signed = json!({"content": signature, "publicKey": {"content": pem}});
            self.record("hashedrekord", json!({"data": {"hash": hashed}, "signature": signed}))
        };
        bundle["verificationMaterial"] =
            json!({"certificate": {"rawBytes": base64(certificate.der())}, "tlogEntries": [entry]});
        Signed { bundle, signature, certificate: certificate.pem(), promise }
    }
}
