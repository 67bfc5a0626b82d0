//! Reads manifests and blobs, each capped and checked against its digest.

use reqwest::Method;
use serde_json::Value;

use super::reference::{is_digest, sha256};
use super::{LAYER, Registry, header, items};
use crate::web::SMALL;
use crate::{Error, Reference, version_of};

const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json";

impl Registry<'_> {
    /// The bytes at `kind/name`, if there are any. What is asked for by a digest is checked against it.
    async fn get(&self, kind: &str, name: &str, cap: u64) -> Result<Option<Vec<u8>>, Error> {
        let path = format!("{kind}/{name}");
        let response = self.request(Method::GET, &path, |request| request.header("accept", ACCEPTED)).await?;
        let Some(bytes) = self.web.body(response, cap).await? else { return Ok(None) };
        if is_digest(name) {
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

    /// The items under `key` in each page of the list at `path`. `None` if the registry has no such list.
    pub(crate) async fn pages(&self, path: &str, key: &str) -> Result<Option<Vec<Value>>, Error> {
        const MOST_PAGES: usize = 20;
        let (mut all, mut next) = (None::<Vec<Value>>, Some(path.to_owned()));
        for _ in 0..MOST_PAGES {
            let Some(path) = next else { break };
            let response = self.request(Method::GET, &path, |request| request).await?;
            let link = header(&response, "link").split(',').find(|link| link.contains("next"));
            let link = link.and_then(|link| Some(link.split_once('<')?.1.split_once('>')?.0));
            next = link.and_then(|link| response.url().join(link).ok()).map(String::from);
            let bytes = self.web.body(response, SMALL).await?.unwrap_or_default();
            let page: Value = serde_json::from_slice(&bytes).unwrap_or_default();
            let Some(listed) = page[key].as_array() else { break };
            all.get_or_insert_default().extend_from_slice(listed);
        }
        Ok(all)
    }

    /// Without those under which signatures are kept. None if the registry will not list them.
    pub async fn tags(&self) -> Vec<String> {
        let all = self.pages("tags/list", "tags").await.ok().flatten().unwrap_or_default();
        all.iter()
            .filter_map(Value::as_str)
            .filter(|tag| !tag.starts_with("sha256-"))
            .map(String::from)
            .collect()
    }

    /// What the reference names now, if anything: by its digest, and with whether that holds just this plugin.
    pub async fn occupant(&self, wasm: &[u8]) -> Result<Option<(Reference, bool)>, Error> {
        let Some(top) = self.get("manifests", &self.reference.version, SMALL).await? else { return Ok(None) };
        let manifest: Value = serde_json::from_slice(&top).unwrap_or_default();
        let is_same = manifest["layers"][0]["digest"] == sha256(wasm);
        Ok(Some((Reference { version: sha256(&top), ..self.reference.clone() }, is_same)))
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
            let mut tags = self.tags().await;
            tags.sort_by_cached_key(|tag| std::cmp::Reverse(version_of(tag)));
            tags.truncate(20);
            let hint = match tags.join(", ") {
                none if none.is_empty() => "check the name and the tag".into(),
                some => format!("name one of its tags: {some}"),
            };
            return Err(Error::plugin(format!("the registry has no {reference}"), hint));
        };
        let mut manifest: Value = serde_json::from_slice(&top).unwrap_or_default();
        let inner =
            items(&manifest["manifests"]).find(|inner| inner["platform"]["architecture"] == "wasm").cloned();
        if let Some(inner) = &inner {
            manifest = self.manifest(inner).await?;
        }
        // Older tools have types of their own, such as application/vnd.wasm.content.layer.v1+wasm, and oras gives only a name.
        let is_wasm = |layer: &&Value| {
            let title = layer["annotations"]["org.opencontainers.image.title"].as_str().unwrap_or_default();
            layer["mediaType"].as_str().is_some_and(|it| it == LAYER || it.ends_with("+wasm"))
                || title.ends_with(".wasm")
        };
        let layers: Vec<_> = items(&manifest["layers"]).filter(is_wasm).collect();
        let Some(layer) = layers.iter().find(|layer| layer["mediaType"] == LAYER).or(layers.first()) else {
            return Err(Error::plugin(
                format!("{reference} is not a Wasm artifact: it has no {LAYER} layer"),
                "push it with `belay plugin publish`",
            ));
        };
        Ok((self.part("blobs", layer, cap).await?, sha256(&top)))
    }
}
