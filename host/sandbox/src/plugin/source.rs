//! A plugin that is its Python source. Its file is a component with no code, which only gives the tools their types,
//! and has the source in Belay's section. So it is pinned, signed and published like any other.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use wit_parser::Resolve;

use super::binary::{self, invalid};
use super::{Docs, HOST_WIT, LoadError, Manifest, World};

/// The plugin's own code may have written the WIT.
const LONGEST_WIT: usize = 256 << 10;

/// Plugin files store this as JSON.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Source {
    /// By their paths in the project.
    pub files: BTreeMap<String, SourceFile>,
    pub wheels: Vec<Wheel>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub enum SourceFile {
    Text(String),
    Bytes { base64: String },
}

/// Exactly one file of a Python package. Where it is fetched from is the user's choice, and not the author's.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Wheel {
    pub name: String,
    pub version: String,
    pub file: String,
    pub sha256: String,
}

impl Source {
    /// `None` for a plugin that is compiled.
    pub fn read(wasm: &[u8]) -> Result<Option<Self>, LoadError> {
        Ok(binary::split(wasm)?.source)
    }

    /// The plugin's file. `wit` is a package whose interface `tools` has its tools.
    pub fn pack(self, manifest: Manifest, wit: &str) -> Result<Vec<u8>, LoadError> {
        if wit.len() > LONGEST_WIT {
            return Err(invalid("the types and descriptions of its tools are too long"));
        }
        let wit = format!("{wit}\nworld plugin {{ export tools; }}");
        let mut resolve = Resolve::new();
        let typed = (|| {
            resolve.push_str("host.wit", HOST_WIT)?;
            let package = resolve.push_str("tools.wit", &wit)?;
            resolve.select_world(&[package], Some("plugin")).map(|id| (package, id))
        })();
        let (package, id) = typed.map_err(|error| invalid(format!("{error:#}")))?;
        let docs = Docs::of_package(&resolve, package, &|_| wit.clone());
        let wasm = World { resolve, id }.empty_component()?;
        binary::embed_with(&wasm, manifest, docs, Some(self))
    }
}
