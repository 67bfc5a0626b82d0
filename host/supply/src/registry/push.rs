//! Pushes a plugin as a Wasm OCI artifact.

use belay_sandbox::Description;
use bytes::Bytes;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::reference::sha256;
use super::{LAYER, Reference, Registry, header};
use crate::Error;
use crate::web::SMALL;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const BYTES: &str = "application/octet-stream";

impl Registry<'_> {
    /// Pushes the plugin `name`, and gives the reference that names exactly what was pushed.
    pub async fn push(&self, name: &str, description: &Description, wasm: &[u8]) -> Result<Reference, Error> {
        let Description { manifest: about, imports, exports, .. } = description;
        let created = jiff::Timestamp::now().to_string();
        let mut config = json!({"created": created, "architecture": "wasm", "os": "wasip1", "layerDigests": [sha256(wasm)]});
        if !exports.is_empty() {
            config["os"] = json!("wasip2");
            config["component"] = json!({"imports": imports, "exports": exports});
        }
        let mut layer = self.upload(LAYER, Bytes::copy_from_slice(wasm)).await?;
        layer["annotations"] = json!({"org.opencontainers.image.title": format!("{name}.wasm")});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.upload(CONFIG, config.to_string().into()).await?,
            "layers": [layer],
            "annotations": {
                "org.opencontainers.image.version": about.version,
                "org.opencontainers.image.description": about.description,
            },
        });
        let manifest = Bytes::from(manifest.to_string());
        let path = format!("manifests/{}", self.reference.version);
        self.write(Method::PUT, &path, MANIFEST, manifest.clone()).await?;
        Ok(Reference { version: sha256(&manifest), ..self.reference.clone() })
    }

    /// Uploads a blob, and gives its descriptor.
    async fn upload(&self, media_type: &str, bytes: Bytes) -> Result<Value, Error> {
        let digest = sha256(&bytes);
        let place = self.write(Method::POST, "blobs/uploads/", BYTES, Bytes::new()).await?;
        let place = format!("{place}{}digest={digest}", if place.contains('?') { '&' } else { '?' });
        self.write(Method::PUT, &place, BYTES, bytes.clone()).await?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": bytes.len()}))
    }

    /// Sends `body`, and gives the `Location` of the answer.
    async fn write(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: Bytes,
    ) -> Result<String, Error> {
        let with_body = |request: RequestBuilder| {
            request.header("content-type", media_type).header("content-length", body.len()).body(body.clone())
        };
        let response = self.request(method, path, with_body).await?;
        let location = header(&response, "location").to_owned();
        if self.web.body(response, SMALL).await?.is_none() {
            return Err(Error::plugin(
                format!("{} takes no uploads for that name", self.reference.registry),
                "check the name, and that the repository exists",
            ));
        }
        Ok(location)
    }
}
