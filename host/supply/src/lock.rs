//! `plugins.lock`, which pins each installed plugin's source, bytes and signers.

use std::collections::BTreeMap;
use std::path::Path;

use belay_policy::document::Document;
use serde::{Deserialize, Serialize};

use crate::{BUNDLED_SOURCE, Error, Source};

const FORMAT: u32 = 1;

/// A lock file: the pin of each plugin, by its name.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lock {
    version: u32,
    #[serde(default)]
    pub plugins: BTreeMap<String, Pin>,
}

/// One version of a plugin, exactly as it was installed.
#[derive(Clone, Serialize, Deserialize)]
pub struct Pin {
    pub source: String,
    pub version: String,
    /// `blake3:` and the hash of its bytes.
    pub digest: String,
    /// The digest of its manifest in a registry.
    pub artifact: Option<String>,
    /// The public keys and the identities of which one must sign its updates. They outlast a rollback.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<String>,
    /// Those that signed this version.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub signers: Vec<String>,
    /// The index that it was found in, which is asked for its updates.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    /// What it was granted with the update to this version, each as a key of the policy and an item.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub gained: Vec<(String, String)>,
    /// The rules for secrets whose place those took.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub displaced: Vec<String>,
    /// What `plugin rollback` returns to.
    pub previous: Option<Box<Pin>>,
}

impl Lock {
    /// Reads a lock file that must exist.
    pub fn read(path: &Path) -> Result<Self, Error> {
        Self::parse(path, &std::fs::read(path).map_err(|error| Error::io(path, &error))?)
    }

    /// Parses the bytes of the file at `path`. An empty file pins nothing.
    pub fn parse(path: &Path, bytes: &[u8]) -> Result<Self, Error> {
        if bytes.is_empty() {
            return Ok(Self { version: FORMAT, plugins: BTreeMap::new() });
        }
        let bad = |why: &str, hint| Error::plugin(format!("{}: {why}", path.display()), hint);
        let document = Document::parse(bytes).map_err(|error| Error::settings(path, error))?;
        let mut lock: Self = toml_edit::de::from_document(document.into_editable())
            .map_err(|error| bad(error.message(), "mend it, or delete it and install the plugins again"))?;
        if lock.version != FORMAT {
            return Err(bad("a newer Belay wrote it", "upgrade Belay"));
        }
        // A file may pin a build of `python`, whose place the bundled one takes, with its grants.
        lock.plugins.retain(|_, pin| pin.source != BUNDLED_SOURCE);
        Ok(lock)
    }

    /// Whether a plugin, or the version that it can roll back to, has this digest.
    pub fn names_digest(&self, digest: &str) -> bool {
        self.plugins
            .values()
            .any(|pin| pin.digest == digest || pin.previous.as_ref().is_some_and(|old| old.digest == digest))
    }
}

impl Pin {
    /// Where it is fetched from. A file's path was resolved at installation, and a link that is put on it later
    /// must not make it another source.
    pub fn origin(&self) -> Result<Source, Error> {
        if self.source.starts_with('/') {
            Ok(Source::File((&self.source).into()))
        } else {
            Source::parse(&self.source)
        }
    }

    /// Its source, whatever the version.
    pub fn identity(&self) -> String {
        self.origin().map_or(self.source.clone(), |source| source.identity())
    }
}
