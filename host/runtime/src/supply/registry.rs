//! The part of the OCI distribution protocol that pulls and pushes one Wasm artifact.
//!
//! It is written on the host's own client, so that every read has a cap, and proxies and CAs apply.

use std::fmt;

use aws_lc_rs::digest::{SHA256, digest};
use docker_credential::DockerCredential;
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::{Value, json};
use url::Url;

use super::download::{SMALL, Web};
use super::refusal;
use crate::{Failure, FailureKind, Plugin};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, application/vnd.docker.distribution.manifest.v2+json";
const CONFIG: &str = "application/vnd.wasm.config.v0+json";
const LAYER: &str = "application/wasm";

#[derive(Clone, Debug)]
pub struct Reference {
    pub registry: String,
    pub repository: String,
    /// A tag or a digest.
    pub version: String,
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    digest(&SHA256, bytes).as_ref().iter().fold("sha256:".into(), |text, byte| format!("{text}{byte:02x}"))
}

fn is_digest(text: &str) -> bool {
    text.strip_prefix("sha256:")
        .is_some_and(|hex| hex.len() == 64 && hex.bytes().all(|digit| digit.is_ascii_hexdigit()))
}

impl Reference {
    pub(super) fn parse(text: &str) -> Result<Self, Failure> {
        let (registry, rest) = text.split_once('/').unwrap_or((text, ""));
        let (named, digest) =
            rest.split_once('@').map_or((rest, None), |(named, digest)| (named, Some(digest)));
        let (repository, tag) = named.split_once(':').unwrap_or((named, "latest"));
        let is_word = |word: &str| {
            word.starts_with(|first: char| first.is_ascii_alphanumeric())
                && word.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
        };
        let is_host =
            Url::parse(&format!("https://{registry}")).is_ok() && !registry.contains(['@', '?', '#', '\\']);
        if !(is_host && repository.split('/').all(is_word) && is_word(tag) && digest.is_none_or(is_digest))
            || repository != repository.to_lowercase()
        {
            return Err(Failure::usage(
                format!("`{text}` is not a place in a registry"),
                "write it like registry.example.org/team/name:1.0, in lower case",
            ));
        }
        Ok(Self {
            registry: registry.to_lowercase(),
            repository: repository.into(),
            version: digest.unwrap_or(tag).into(),
        })
    }
}

impl fmt::Display for Reference {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{}/{}{}{}",
            self.registry,
            self.repository,
            if is_digest(&self.version) { '@' } else { ':' },
            self.version
        )
    }
}

pub(super) struct Registry<'a> {
    web: Web<'a>,
    reference: Reference,
    /// The repository's own URL, with a final slash.
    base: Url,
    /// What is asked of the token server, such as `pull,push`.
    actions: &'static str,
    /// What the registry's last challenge was answered with.
    login: std::cell::RefCell<Option<Login>>,
}

enum Login {
    Password(String, String),
    Token(String),
}

impl<'a> Registry<'a> {
    pub async fn open(web: Web<'a>, reference: &Reference, actions: &'static str) -> Result<Self, Failure> {
        let host =
            if reference.registry == "docker.io" { "registry-1.docker.io" } else { &reference.registry };
        let url = |scheme| {
            Url::parse(&format!("{scheme}://{host}/v2/{}/", reference.repository))
                .map_err(|error| refusal(error, "check the address"))
        };
        let mut base = url("https")?;
        // Plain HTTP is tried first, since a server that lacks TLS may wait for ever on its greeting.
        if web.allows_plain(&base) {
            let plain = url("http")?;
            let greeting = web.send(web.client.get(format!("http://{host}/v2/"))).await;
            base = if greeting.is_ok_and(|answer| answer.status() != StatusCode::BAD_REQUEST) {
                plain
            } else {
                base
            };
        }
        Ok(Self { web, reference: reference.clone(), base, actions, login: None.into() })
    }

    /// Logs in if the registry asks for that. `path` may be a whole URL that the registry gave.
    async fn request(
        &self,
        method: Method,
        path: &str,
        dress: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let url = self.base.join(path).map_err(|error| {
            refusal(format!("the registry gave a bad address: {error}"), "try again later")
        })?;
        let attempt = || {
            let request = dress(self.web.client.request(method.clone(), url.clone()));
            self.web.send(match self.login.borrow().as_ref().filter(|_| url.origin() == self.base.origin()) {
                Some(Login::Password(user, password)) => request.basic_auth(user, Some(password)),
                Some(Login::Token(token)) => request.bearer_auth(token),
                None => request,
            })
        };
        let mut response = attempt().await?;
        if response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == self.base.origin() {
            let challenge = response.headers().get("www-authenticate").and_then(|value| value.to_str().ok());
            self.login.replace(Some(self.log_in(challenge.unwrap_or_default()).await?));
            response = attempt().await?;
        }
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            Err(self.not_let_in())
        } else {
            Ok(response)
        }
    }

    fn not_let_in(&self) -> Failure {
        let Reference { registry, repository, .. } = &self.reference;
        let message =
            format!("{registry} does not let you {} {repository}", self.actions.replace(',', " and "));
        Failure::new(FailureKind::Network, message)
            .hint(format!("check the name, or log in with: docker login {registry}"))
    }

    async fn log_in(&self, challenge: &str) -> Result<Login, Failure> {
        let registry = &self.reference.registry;
        let saved = docker_credential::get_credential(if registry == "docker.io" {
            "https://index.docker.io/v1/"
        } else {
            registry
        })
        .ok();
        let value = |key: &str| {
            challenge.split_once(&format!("{key}=\"")).and_then(|(_, rest)| rest.split('"').next())
        };
        let realm = value("realm")
            .filter(|_| challenge.to_lowercase().starts_with("bearer"))
            .and_then(|realm| Url::parse(realm).ok());
        let Some(mut realm) = realm else {
            let Some(DockerCredential::UsernamePassword(user, password)) = saved else {
                return Err(self.not_let_in());
            };
            return Ok(Login::Password(user, password));
        };
        let scope = format!("repository:{}:{}", self.reference.repository, self.actions);
        let asked = [("scope", &*scope), ("service", value("service").unwrap_or(registry))];
        let request = match saved {
            Some(DockerCredential::IdentityToken(token)) => {
                let more =
                    [("grant_type", "refresh_token"), ("client_id", "belay"), ("refresh_token", &token)];
                let form = url::form_urlencoded::Serializer::new(String::new())
                    .extend_pairs(asked)
                    .extend_pairs(more)
                    .finish();
                self.web
                    .client
                    .post(realm)
                    .header("content-type", "application/x-www-form-urlencoded")
                    .body(form)
            }
            saved => {
                realm.query_pairs_mut().extend_pairs(asked);
                match (self.web.client.get(realm), saved) {
                    (request, Some(DockerCredential::UsernamePassword(user, password))) => {
                        request.basic_auth(user, Some(password))
                    }
                    (request, _) => request,
                }
            }
        };
        let answer =
            self.web.body(self.web.send(request).await?, SMALL).await.ok().flatten().unwrap_or_default();
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token = ["token", "access_token"]
            .iter()
            .find_map(|key| answer[key].as_str().filter(|token| !token.is_empty()));
        token.map(|token| Login::Token(token.into())).ok_or_else(|| self.not_let_in())
    }

    /// Whatever is asked for by a digest is checked against it.
    async fn get(&self, kind: &str, name: &str, cap: u64) -> Result<Option<Vec<u8>>, Failure> {
        let response = self
            .request(Method::GET, &format!("{kind}/{name}"), |request| request.header("accept", ACCEPTED))
            .await?;
        let bytes = self.web.body(response, cap).await?;
        match bytes.as_deref().filter(|_| is_digest(name) && kind != "referrers").map(sha256) {
            Some(found) if found != name => {
                let message = format!(
                    "the registry gave other bytes for {}: their digest is {found}, and should be {name}",
                    self.reference
                );
                Err(refusal(
                    message,
                    "nothing was changed; it is damaged or was tampered with, so tell its publisher",
                ))
            }
            _ => Ok(bytes),
        }
    }

    /// A manifest or an index, or null if there is none.
    pub async fn document(&self, kind: &str, name: &str) -> Result<Value, Failure> {
        Ok(serde_json::from_slice(&self.get(kind, name, SMALL).await?.unwrap_or_default())
            .unwrap_or_default())
    }

    /// What a manifest's or an index's `descriptor` stands for.
    pub async fn part(&self, kind: &str, descriptor: &Value, cap: u64) -> Result<Vec<u8>, Failure> {
        let lacks = || {
            refusal(
                format!("the registry lacks a part of {}", self.reference),
                "ask its publisher to push it again",
            )
        };
        let digest = descriptor["digest"].as_str().filter(|digest| is_digest(digest)).ok_or_else(lacks)?;
        self.get(kind, digest, cap).await?.ok_or_else(lacks)
    }

    /// The plugin's bytes, and the digest of what the reference names.
    pub async fn pull(&self, cap: u64) -> Result<(Vec<u8>, String), Failure> {
        let reference = &self.reference;
        let top = self.get("manifests", &reference.version, SMALL).await?;
        let top = top.ok_or_else(|| {
            refusal(format!("the registry has no {reference}"), "check the name and the tag")
        })?;
        let mut manifest: Value = serde_json::from_slice(&top).unwrap_or_default();
        let inner =
            items(&manifest["manifests"]).find(|inner| inner["platform"]["architecture"] == "wasm").cloned();
        if let Some(inner) = &inner {
            manifest =
                serde_json::from_slice(&self.part("manifests", inner, SMALL).await?).unwrap_or_default();
        }
        let layer = items(&manifest["layers"]).find(|layer| layer["mediaType"] == LAYER);
        let layer = layer.ok_or_else(|| {
            refusal(
                format!("{reference} is not a Wasm artifact: it has no {LAYER} layer"),
                "push it with `belay plugin publish`",
            )
        })?;
        Ok((self.part("blobs", layer, cap).await?, sha256(&top)))
    }

    /// Gives the manifest's digest.
    pub async fn push(&self, plugin: &Plugin) -> Result<String, Failure> {
        let (about, layer) = (&plugin.description.manifest, sha256(&plugin.wasm));
        let config = match plugin.description.exports.is_empty() {
            true => json!({"architecture": "wasm", "os": "wasip1", "layerDigests": [layer]}),
            false => {
                let component =
                    json!({"imports": plugin.description.imports, "exports": plugin.description.exports});
                json!({"architecture": "wasm", "os": "wasip2", "layerDigests": [layer], "component": component})
            }
        };
        let mut layer = self.upload(LAYER, plugin.wasm.to_vec().into()).await?;
        layer["annotations"] = json!({"org.opencontainers.image.title": format!("{}.wasm", plugin.name)});
        let manifest = json!({
            "schemaVersion": 2,
            "mediaType": MANIFEST,
            "config": self.upload(CONFIG, config.to_string().into()).await?,
            "layers": [layer],
            "annotations": {"org.opencontainers.image.version": about.version, "org.opencontainers.image.description": about.description},
        }).to_string();
        self.write(
            Method::PUT,
            &format!("manifests/{}", self.reference.version),
            MANIFEST,
            manifest.clone().into(),
        )
        .await?;
        Ok(sha256(manifest.as_bytes()))
    }

    /// Gives the blob's descriptor.
    async fn upload(&self, media_type: &str, bytes: bytes::Bytes) -> Result<Value, Failure> {
        const BYTES: &str = "application/octet-stream";
        let (place, digest) =
            (self.write(Method::POST, "blobs/uploads/", BYTES, bytes::Bytes::new()).await?, sha256(&bytes));
        let place = format!("{place}{}digest={digest}", if place.contains('?') { '&' } else { '?' });
        self.write(Method::PUT, &place, BYTES, bytes.clone()).await?;
        Ok(json!({"mediaType": media_type, "digest": digest, "size": bytes.len()}))
    }

    /// Gives the `Location` of the answer.
    async fn write(
        &self,
        method: Method,
        path: &str,
        media_type: &str,
        body: bytes::Bytes,
    ) -> Result<String, Failure> {
        let dress = |request: RequestBuilder| {
            request.header("content-type", media_type).header("content-length", body.len()).body(body.clone())
        };
        let response = self.request(method, path, dress).await?;
        let location = response
            .headers()
            .get("location")
            .and_then(|value| value.to_str().ok())
            .unwrap_or_default()
            .to_owned();
        let missing = || {
            refusal(
                format!("{} takes no uploads for that name", self.reference.registry),
                "check the name, and that the repository exists",
            )
        };
        self.web.body(response, SMALL).await?.map(|_| location).ok_or_else(missing)
    }
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
