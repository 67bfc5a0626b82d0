//! One module for each thing that a guest can reach. Each has a `link`, and state for one instance.

pub(crate) mod ask;
pub mod browser;
pub(crate) mod environment;
pub(crate) mod files;
pub mod mail;
pub(crate) mod network;
pub mod process;
pub(crate) mod progress;
pub(crate) mod stdio;
pub mod tools;
pub mod webhook;

use wasmtime::component::Linker;

use crate::host::Host;

/// An interface of the package `belay:host`.
pub(crate) struct Interface {
    /// Its full name, with the version.
    pub name: &'static str,
    /// What importing it lets a plugin try, for someone about to install one. `None` if it gives no authority.
    ability: Option<&'static str>,
    pub link: fn(&mut Linker<Host>) -> wasmtime::Result<()>,
}

/// Every interface of `belay:host` that has functions.
pub(crate) const INTERFACES: [Interface; 6] = [
    progress::INTERFACE,
    process::INTERFACE,
    mail::INTERFACE,
    webhook::INTERFACE,
    browser::INTERFACE,
    tools::INTERFACE,
];

/// What the `belay:host` interfaces among `imports`, of any version, let a plugin try, in plain words.
pub fn host_abilities(imports: &[String]) -> Vec<&'static str> {
    let is_imported = |interface: &&Interface| {
        imports.iter().any(|import| import.split('@').next() == interface.name.split('@').next())
    };
    INTERFACES.iter().filter(is_imported).filter_map(|interface| interface.ability).collect()
}
