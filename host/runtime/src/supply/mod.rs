//! Where plugins come from: a file, a URL or a registry, and who signed what was found there.

mod download;
mod registry;
mod review;
mod signature;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_sandbox::Progress;
use url::Url;

use download::Web;
use registry::{Reference, Registry};
pub use review::{Review, differences};
pub use signature::{Key, Signer};

use crate::plugins::Origin;
use crate::{BUNDLED_SOURCE, Failure, FailureKind, Plugin, Runtime, author};

#[derive(Clone, Debug)]
pub enum Source {
    /// The bundled `python`, which is built here.
    Python,
    File(PathBuf),
    Url(Url),
    Registry(Reference),
}

/// A plugin that is here and checked, and not installed.
pub struct Candidate {
    pub plugin: Arc<Plugin>,
    pub source: Source,
    /// The digest of its manifest in a registry, which still names it when its tag has moved on.
    pub artifact: Option<String>,
    pub signer: Signer,
}

pub struct Fetching<'a> {
    /// Keys to recognise, besides those that the policy trusts.
    pub known: Vec<Key>,
    /// It must be signed with this key.
    pub key: Option<Key>,
    /// Allows HTTP without TLS, to more than this machine.
    pub plain_http: bool,
    pub progress: &'a dyn Fn(Option<&Progress>),
}

impl Source {
    pub fn parse(text: &str) -> Result<Self, Failure> {
        let looks_remote = text.split_once('/').is_some_and(|(host, _)| {
            host == "localhost"
                || host.contains(['.', ':']) && !host.starts_with('.') && !text.ends_with(".wasm")
        });
        match text.split_once("://") {
            Some(("oci", rest)) => Reference::parse(rest).map(Self::Registry),
            Some(_) => belay_policy::net::normalise(text).map(Self::Url).map_err(|why| {
                Failure::usage(
                    format!("a plugin cannot come from that URL: {why}"),
                    "give a file, https://… or oci://REGISTRY/NAME:TAG",
                )
            }),
            None if text == "python" || text == BUNDLED_SOURCE => Ok(Self::Python),
            None if looks_remote && !Path::new(text).exists() => Reference::parse(text).map(Self::Registry),
            None => Ok(Self::File(Path::new(text).canonicalize().unwrap_or(text.into()))),
        }
    }

    /// What all versions of one plugin have in common. Grants and state belong to this.
    pub fn identity(&self) -> String {
        match self {
            Self::Registry(reference) => format!("oci://{}/{}", reference.registry, reference.repository),
            other => other.to_string(),
        }
    }

    /// The same source, at exactly this artifact.
    pub fn at(mut self, artifact: Option<&String>) -> Self {
        if let (Self::Registry(reference), Some(digest)) = (&mut self, artifact) {
            reference.version.clone_from(digest);
        }
        self
    }
}

impl std::fmt::Display for Source {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Python => out.write_str(BUNDLED_SOURCE),
            Self::File(path) => path.display().fmt(out),
            Self::Url(url) => url.fmt(out),
            Self::Registry(reference) => write!(out, "oci://{reference}"),
        }
    }
}

fn refusal(message: impl std::fmt::Display, hint: impl std::fmt::Display) -> Failure {
    Failure::new(FailureKind::Plugin, message).hint(hint)
}

impl Runtime {
    /// Gets the plugin and checks its digests and signatures. None of it runs, and nothing is stored.
    pub async fn fetch(&self, source: Source, fetching: &Fetching<'_>) -> Result<Candidate, Failure> {
        let (limit, shown) = (self.policy.policy.defaults.limits.plugin_size, source.to_string());
        let load = |name: &str, wasm: Vec<u8>| {
            Plugin::new(name, &shown, Origin::Path(shown.clone().into()), wasm.into())
        };
        let keys = [self.keys(fetching.key.as_ref())?, fetching.known.clone()].concat();
        let (plugin, artifact, signatures) = match &source {
            Source::Python => {
                let folder =
                    tempfile::tempdir().map_err(|error| Failure::io(&std::env::temp_dir(), &error))?;
                (self.read_plugin(&author::build_python_plugin(folder.path())?)?, None, Vec::new())
            }
            Source::File(path) => (self.read_plugin(path)?, None, signature::beside(path)),
            Source::Url(url) => {
                let web = Web::new(self, fetching)?;
                let wasm = web
                    .download(url, limit)
                    .await?
                    .ok_or_else(|| refusal(format!("there is nothing at {url}"), "check the address"))?;
                let mut signatures = Vec::new();
                for ending in signature::ENDINGS {
                    let mut beside = url.clone();
                    beside.set_path(&format!("{}.{ending}", url.path()));
                    signatures.extend(
                        web.download(&beside, download::SMALL)
                            .await
                            .ok()
                            .flatten()
                            .and_then(|file| signature::detached(&file)),
                    );
                }
                (
                    load(&Path::new(url.path()).file_stem().unwrap_or_default().to_string_lossy(), wasm)?,
                    None,
                    signatures,
                )
            }
            Source::Registry(reference) => {
                let registry = Registry::open(Web::new(self, fetching)?, reference, "pull").await?;
                let (wasm, digest) = registry.pull(limit).await?;
                let signatures = match signature::in_registry(&registry, &digest).await {
                    Err(_) if keys.is_empty() => Vec::new(),
                    found => found?,
                };
                (
                    load(reference.repository.rsplit('/').next().unwrap_or_default(), wasm)?,
                    Some(digest),
                    signatures,
                )
            }
        };
        let signer = Signer::of(&signatures, &plugin.wasm, &keys);
        match (&fetching.key, &signer) {
            (Some(key), signer) if !signer.is(key) => {
                let message = format!("{shown} is not signed with the key {}: it is {signer}", key.name);
                Err(refusal(message, "nothing was changed; ask its author which key signs it"))
            }
            _ => Ok(Candidate { plugin, source, artifact, signer }),
        }
    }

    /// Pushes the plugin, and gives the reference that names exactly what was pushed.
    pub async fn publish(
        &self,
        plugin: &Plugin,
        target: &str,
        fetching: &Fetching<'_>,
    ) -> Result<String, Failure> {
        let mut reference = Reference::parse(target.trim_start_matches("oci://"))?;
        let registry = Registry::open(Web::new(self, fetching)?, &reference, "pull,push").await?;
        let digest = registry.push(plugin).await?;
        reference.version = digest;
        Ok(reference.to_string())
    }
}
