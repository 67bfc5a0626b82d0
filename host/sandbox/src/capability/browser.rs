//! `belay:host/browser`. The sandbox hands each request to whoever made the call.

use wasmtime::component::Linker;

use crate::host::Host;

pub(crate) const INTERFACE: &str = "belay:host/browser@0.1.0";

pub enum Request {}

pub(crate) fn link(_linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    Ok(())
}
