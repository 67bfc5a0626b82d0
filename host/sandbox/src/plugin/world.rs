//! A project's WIT world, for the builds that need more of it than a compiler gives.

use std::path::Path;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER,
};
use wit_component::{ComponentEncoder, StringEncoding, dummy_module, embed_component_metadata};
use wit_parser::{ManglingAndAbi, PackageId, Resolve, WorldId};

use super::binary::invalid;
use super::{Description, HOST_WIT, LoadError};

pub struct World {
    pub resolve: Resolve,
    pub id: WorldId,
}

/// The package need not carry `belay:host` among its dependencies.
pub(super) fn package_in(folder: &Path) -> Result<(Resolve, PackageId), String> {
    let mut resolve = Resolve::new();
    if !["host.wit", "host", "belay-host"].iter().any(|name| folder.join("deps").join(name).exists()) {
        resolve.push_str("host.wit", HOST_WIT).map_err(|error| format!("{error:#}"))?;
    }
    let (package, _) = resolve.push_path(folder).map_err(|error| resolve.render_error(&error))?;
    Ok((resolve, package))
}

impl World {
    /// The one world of the package in `folder`.
    pub fn read(folder: &Path) -> Result<Self, String> {
        let (resolve, package) = package_in(folder)?;
        let id = resolve.select_world(&[package], None);
        Ok(Self { id: id.map_err(|error| format!("{error:#}"))?, resolve })
    }

    /// Makes a component of a core module that implements it, and that may use WASI preview 1.
    pub fn component(&self, mut module: Vec<u8>) -> Result<Vec<u8>, LoadError> {
        let encoded = embed_component_metadata(&mut module, &self.resolve, self.id, StringEncoding::UTF8)
            .and_then(|()| ComponentEncoder::default().validate(true).module(&module))
            .and_then(|it| {
                it.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER)
            })
            .and_then(|mut encoder| encoder.encode());
        encoded.map_err(|error| invalid(format!("{error:#}")))
    }

    /// A component with its types, and no code.
    pub(super) fn empty_component(&self) -> Result<Vec<u8>, LoadError> {
        self.component(dummy_module(&self.resolve, self.id, ManglingAndAbi::Standard32))
    }

    /// The tools that any component of it would have.
    pub fn describe(&self) -> Result<Description, LoadError> {
        Description::read(&self.empty_component()?)
    }
}
