//! An index: one JSON file that lists plugins. It grants nothing and vouches for nothing, so all that it says of a
//! plugin is checked against the plugin itself.

use std::io::Read;
use std::path::Path;

use belay_policy::Identity;
use belay_policy::units::size;
use belay_sandbox::{Manifest, Requests};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::registry::sha256;
use crate::web::SMALL;
use crate::{Error, Key, Known, Source, Web, check_name};

const FORMAT: u64 = 1;

#[derive(Serialize, Deserialize)]
pub struct Index {
    version: u64,
    pub plugins: Vec<Listed>,
    #[serde(flatten)]
    keepers_own: Map<String, Value>,
}

/// One version of one plugin.
#[derive(Clone, Serialize, Deserialize)]
pub struct Listed {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default)]
    pub description: String,
    /// A place in a registry, or a URL.
    pub reference: String,
    /// `sha256:` and the hash of its `.wasm` file.
    pub digest: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub signer: Option<ListedSigner>,
    #[serde(default)]
    pub requests: Requests,
    #[serde(flatten)]
    keepers_own: Map<String, Value>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(untagged)]
pub enum ListedSigner {
    Key { key: String },
    Identity(Identity),
}

impl Listed {
    pub fn new(manifest: &Manifest, reference: String, wasm: &[u8], signer: &Known) -> Self {
        let key = signer.keys.first().map(|key| ListedSigner::Key { key: key.text.clone() });
        Self {
            name: manifest.name.clone(),
            version: manifest.version.clone(),
            description: manifest.description.clone(),
            reference,
            digest: sha256(wasm),
            signer: key.or(signer.identities.first().cloned().map(ListedSigner::Identity)),
            requests: manifest.requests.clone(),
            keepers_own: Map::new(),
        }
    }

    /// Never a file, or an index could have the user's own read or built.
    pub fn source(&self) -> Result<Source, Error> {
        let scheme = if self.reference.contains("://") { "" } else { "oci://" };
        Source::parse(&format!("{scheme}{}", self.reference))
    }

    /// Who must have signed it.
    pub fn signer(&self) -> Known {
        let mut known = Known::default();
        match self.signer.clone() {
            Some(ListedSigner::Key { key }) => {
                known.keys.push(Key { name: "that its index names".into(), text: key })
            }
            Some(ListedSigner::Identity(identity)) => known.identities.push(identity),
            None => {}
        }
        known
    }

    /// What the plugin has that is not as listed.
    pub fn mismatch(&self, manifest: &Manifest, wasm: &[u8]) -> Option<&'static str> {
        let checks = [
            ("bytes", sha256(wasm) == self.digest),
            ("name", manifest.name.is_empty() || manifest.name == self.name),
            ("version", manifest.version == self.version),
            ("requests", manifest.requests == self.requests),
        ];
        checks.into_iter().find(|(_, holds)| !holds).map(|(part, _)| part)
    }
}

fn bad(place: &dyn std::fmt::Display, why: impl std::fmt::Display) -> Error {
    Error::plugin(
        format!("the index {place} cannot be used: {why}"),
        "tell whoever keeps it, or correct `indexes` in config.toml",
    )
}

impl Index {
    pub async fn fetch(web: &Web<'_>, source: &Source) -> Result<Self, Error> {
        match source {
            Source::File(path) => Self::read(path),
            Source::Url(url) => match web.download(url, SMALL).await? {
                Some(bytes) => Self::parse(&bytes).map_err(|why| bad(source, why)),
                None => Err(bad(source, "there is nothing at that address")),
            },
            Source::Registry(_) => Err(bad(source, "an index is a file, or an HTTPS URL")),
        }
    }

    fn read(path: &Path) -> Result<Self, Error> {
        let mut bytes = Vec::new();
        let read = std::fs::File::open(path).and_then(|file| file.take(SMALL + 1).read_to_end(&mut bytes));
        read.map_err(|error| error.to_string())
            .and_then(|_| Self::parse(&bytes))
            .map_err(|why| bad(&path.display(), why))
    }

    fn parse(bytes: &[u8]) -> Result<Self, String> {
        if bytes.len() as u64 > SMALL {
            return Err(format!("it is larger than {}", size(SMALL)));
        }
        let text = belay_text::decode(bytes, None);
        let json: Value = serde_json::from_str(&text).map_err(|error| format!("it is not JSON: {error}"))?;
        if json["version"].as_u64().is_some_and(|version| version > FORMAT) {
            return Err("it is for a newer Belay".into());
        }
        let index: Self = serde_json::from_value(json).map_err(|error| error.to_string())?;
        for listed in &index.plugins {
            check_name(&listed.name).and_then(|()| listed.source()).map_err(|error| error.message)?;
        }
        Ok(index)
    }

    /// The one at `path`, or an empty one if there is none yet.
    pub fn to_edit(path: &Path) -> Result<Self, Error> {
        if path.exists() {
            Self::read(path)
        } else {
            Ok(Self { version: FORMAT, plugins: Vec::new(), keepers_own: Map::new() })
        }
    }

    /// Refuses a plugin with no version, and without `replaces`, other bytes under a version that is listed.
    pub fn check_addable(&self, manifest: &Manifest, wasm: &[u8], replaces: bool) -> Result<(), Error> {
        let Manifest { name, version, .. } = manifest;
        if name.is_empty() || version.is_empty() {
            let hint = "give it both in a plugin.toml, and attach that with `belay plugin pack`";
            return Err(Error::usage("an index needs a plugin's name and its version", hint));
        }
        check_name(name)?;
        match self.plugins.iter().find(|old| (&old.name, &old.version) == (name, version)) {
            Some(old) if !replaces && old.digest != sha256(wasm) => Err(Error::usage(
                format!("the index lists {name} {version} already, with other bytes"),
                "raise its version in plugin.toml, or add --force",
            )),
            _ => Ok(()),
        }
    }

    /// It takes the place of the same version, and unless it has a signer, gets that of the last that had one. The order suits a diff.
    pub fn add(&mut self, mut new: Listed) {
        let mut earlier = self.plugins.iter().rev().filter(|old| old.name == new.name);
        new.signer = new.signer.or(earlier.find_map(|old| old.signer.clone()));
        if let Some(old) =
            self.plugins.iter().find(|old| (&old.name, &old.version) == (&new.name, &new.version))
        {
            new.keepers_own.clone_from(&old.keepers_own);
        }
        self.plugins.retain(|old| (&old.name, &old.version) != (&new.name, &new.version));
        self.plugins.push(new);
        self.plugins.sort_by_cached_key(|listed| (listed.name.clone(), crate::version_of(&listed.version)));
    }
}
