//! Where a plugin comes from: a file, a URL or a registry.

use std::path::{Path, PathBuf};

use url::Url;

use crate::{Error, Reference};

/// The source of the plugins that come with Belay.
pub const BUNDLED_SOURCE: &str = "bundled";

#[derive(Clone, Debug)]
pub enum Source {
    /// A `.wasm` file, or a project that is its source.
    File(PathBuf),
    Url(Url),
    Registry(Reference),
}

impl Source {
    /// Reads a source as the user types it, or as the lock file has it.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let looks_remote = text.split_once('/').is_some_and(|(host, _)| {
            host == "localhost"
                || host.contains(['.', ':']) && !host.starts_with('.') && !text.ends_with(".wasm")
        });
        match text.split_once("://") {
            Some(("oci", rest)) => Reference::parse(rest).map(Self::Registry),
            Some(_) => belay_policy::net::normalise(text).map(Self::Url).map_err(|why| {
                Error::usage(
                    format!("a plugin cannot come from that URL: {why}"),
                    "give a file, https://… or oci://REGISTRY/NAME:TAG",
                )
            }),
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
            Self::File(path) => path.display().fmt(out),
            Self::Url(url) => url.fmt(out),
            Self::Registry(reference) => write!(out, "oci://{reference}"),
        }
    }
}
