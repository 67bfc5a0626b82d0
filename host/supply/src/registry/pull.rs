//! Reads manifests and blobs, each capped and checked against its digest.

use reqwest::Method;
use serde_json::Value;

use super::reference::{is_digest, sha256};
use super::{LAYER, Registry, items};
use crate::Error;
use crate::web::SMALL;

const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json";

impl Registry<'_> {
    /// The bytes at `kind/name`, if there are any. What is asked for by a digest is checked against it.
    async fn get(&self, kind: &str, name: &str, cap: u64) -> Result<Option<Vec<u8>>, Error> {
        let path = format!("{kind}/{name}");
        let response = self.request(Method::GET, &path, |request| request.header("accept", ACCEPTED)).await?;
        let Some(bytes) = self.web.body(response, cap).await? else { return Ok(None) };
        // A list of referrers is named by the digest of what they refer to.
        if is_digest(name) && kind != "referrers" {
            let found = sha256(&bytes);
            if found != name {
                let reference = &self.reference;
                return Err(Error::plugin(
                    format!(
                        "the registry gave other bytes for {reference}: their digest is {found}, and should be {name}"
                    ),
                    "nothing was changed; it is damaged or was tampered with, so tell its publisher",
                ));
            }
        }
        Ok(Some(bytes))
    }

    /// A manifest or an index, or null if there is none.
    pub(crate) async fn document(&self, kind: &str, name: &str) -> Result<Value, Error> {
        let bytes = self.get(kind, name, SMALL).await?.unwrap_or_default();
        Ok(serde_json::from_slice(&bytes).unwrap_or_default())
    }

    /// What a manifest's or an index's `descriptor` stands for.
    pub(crate) async fn part(&self, kind: &str, descriptor: &Value, cap: u64) -> Result<Vec<u8>, Error> {
        let lacks = || {
            Error::plugin(
                format!("the registry lacks a part of {}", self.reference),
                "ask its publisher to push it again",
            )
        };
        let digest = descriptor["digest"].as_str().filter(|digest| is_digest(digest)).ok_or_else(lacks)?;
        self.get(kind, digest, cap).await?.ok_or_else(lacks)
    }

    /// The manifest that an index's `descriptor` stands for.
    pub(crate) async fn manifest(&self, descriptor: &Value) -> Result<Value, Error> {
        let bytes = self.part("manifests", descriptor, SMALL).await?;
        Ok(serde_json::from_slice(&bytes).unwrap_or_default())
    }

    /// The plugin's bytes, and the digest of what the reference names.
    pub(crate) async fn pull(&self, cap: u64) -> Result<(Vec<u8>, String), Error> {
        let reference = &self.reference;
        let Some(top) = self.get("manifests", &reference.version, SMALL).await? else {
            return Err(Error::plugin(
                format!("the registry has no {reference}"),
                "check the name and the tag",
            ));
        };
        let mut manifest: Value = serde_json::from_slice(&top).unwrap_or_default();
        let inner =
            items(&manifest["manifests"]).find(|inner| inner["platform"]["architecture"] == "wasm").cloned();
        if let Some(inner) = &inner {
            manifest = self.manifest(inner).await?;
        }
        let Some(layer) = items(&manifest["layers"]).find(|layer| layer["mediaType"] == LAYER) else {
            return Err(Error::plugin(
                format!("{reference} is not a Wasm artifact: it has no {LAYER} layer"),
                "push it with `belay plugin publish`",
            ));
        };
        Ok((self.part("blobs", layer, cap).await?, sha256(&top)))
    }
}
