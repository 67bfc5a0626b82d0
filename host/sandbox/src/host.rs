//! The host's side of one instance, and the linker that offers each capability to it.

use std::sync::{Arc, Mutex, MutexGuard};

use belay_journal::Denial;
use wasmtime::Engine;
use wasmtime::component::{Linker, ResourceTable};
use wasmtime_wasi::{WasiCtx, WasiCtxView, WasiView};

use crate::capability::{INTERFACES, environment, files, network, progress};
use crate::limits::Memory;
use crate::plugin::preview1;

pub(crate) struct Host {
    pub table: ResourceTable,
    /// Clocks, randomness and stdio. It has no folders, no environment and no sockets.
    pub wasi: WasiCtx,
    pub memory: Memory,
    pub environment: environment::Environment,
    pub files: files::Files,
    pub network: network::Network,
    pub grant: Arc<belay_policy::Grant>,
    /// To whoever made the call.
    pub events: tokio::sync::mpsc::Sender<crate::Event>,
    pub progress: progress::Reporter,
}

impl WasiView for Host {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        WasiCtxView { ctx: &mut self.wasi, table: &mut self.table }
    }
}

pub(crate) fn linker(engine: &Engine) -> wasmtime::Result<Linker<Host>> {
    let mut linker = Linker::new(engine);
    wasmtime_wasi::p2::add_to_linker_async(&mut linker)?;
    // From here on, our own interfaces take the place of wasmtime's.
    linker.allow_shadowing(true);
    environment::link(&mut linker)?;
    files::link(&mut linker)?;
    network::link(&mut linker)?;
    for interface in INTERFACES {
        (interface.link)(&mut linker)?;
    }
    preview1::link(&mut linker)?;
    Ok(linker)
}

/// Whether the linker has the interface `name`, such as `wasi:io/poll@0.2.3`.
pub(crate) fn offers(name: &str) -> bool {
    let (interface, version) = name.split_once('@').unwrap_or((name, ""));
    match interface.split_once('/').map(|(package, _)| package) {
        Some(
            "wasi:cli" | "wasi:clocks" | "wasi:filesystem" | "wasi:http" | "wasi:io" | "wasi:random"
            | "wasi:sockets",
        ) => version.strip_prefix("0.2.").is_some_and(|patch| patch.parse::<u32>().is_ok()),
        Some("wasi:config") => environment::CONFIG_VERSIONS.contains(&version),
        _ => INTERFACES.iter().any(|interface| interface.name == name),
    }
}

/// What a call was refused, most recent last.
#[derive(Clone, Default)]
pub(crate) struct Denials(Arc<Mutex<Vec<Denial>>>);

impl Denials {
    const KEPT: usize = 32;

    pub fn note(&self, denied: Denial) {
        let mut all = lock(&self.0);
        all.retain(|earlier| *earlier != denied);
        if all.len() == Self::KEPT {
            all.remove(0);
        }
        all.push(denied);
    }

    pub fn take(&self) -> Vec<Denial> {
        std::mem::take(&mut lock(&self.0))
    }
}

/// A panic ends the call that shares the value, so a poisoned lock guards nothing worth refusing.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
