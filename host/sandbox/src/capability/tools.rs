//! `belay:host/tools`. Whoever made the call makes each inner one, on its stage and out of its limits.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use belay_journal::SharedView;
use wasmtime::component::{ComponentType, Linker, Lower};

use super::Interface;
use super::ask::{Reply, ask};
use crate::Limit;
use crate::host::{Host, lock};

pub(crate) const NAME: &str = "belay:host/tools@0.1.0";
pub(super) const INTERFACE: Interface =
    Interface { name: NAME, ability: Some("call the other tools that you allow"), link };

/// How many calls may wait around the innermost.
pub(crate) const MOST_DEPTH: usize = 3;

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct ToolInfo {
    pub name: String,
    pub description: String,
    pub signature: String,
}

pub enum Request {
    Available(Reply<Vec<ToolInfo>>),
    Call {
        tool: String,
        /// JSON, as is the answer.
        arguments: String,
        outer: Outer,
        reply: Reply<String>,
    },
}

/// A call that waits for an inner one, with what it has left.
#[derive(Clone)]
pub struct Outer {
    pub(crate) view: SharedView,
    pub(crate) depth: usize,
    /// The inner call takes what it uses from here.
    pub(crate) fuel: Arc<AtomicU64>,
    pub(crate) memory: u64,
    /// The bytes that it may still stage.
    pub disk: u64,
    /// Where the relative paths in its arguments start, unless it has no folders.
    pub working_folder: Option<String>,
}

impl Outer {
    /// Must follow each inner call, once that has no program left. Unless it `keeps` them, its changes are taken back.
    pub fn end_inner(&self, keeps: bool) {
        if let Some(view) = lock(&self.view).as_mut().filter(|view| view.depth() > self.depth) {
            view.end_inner(keeps);
        }
    }
}

fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut instance = linker.instance(NAME)?;
    instance.func_wrap_async("available", |host, ()| {
        Box::new(async move {
            Ok((ask(host.data().events.clone(), Request::Available).await?.0.unwrap_or_default(),))
        })
    })?;
    instance.func_wrap_async("call", |mut store, (tool, arguments): (String, String)| {
        Box::new(async move {
            let fuel = Arc::new(AtomicU64::new(store.get_fuel()?));
            let host = store.data();
            let view = host.files.view.clone();
            let (depth, disk) =
                lock(&view).as_ref().map(|view| (view.depth(), view.bytes_left())).unwrap_or_default();
            if depth == MOST_DEPTH {
                return Err(Limit::Depth.into());
            }
            let working_folder = host.environment.working_folder.clone().filter(|folder| folder != "/");
            let outer =
                Outer { view, depth, fuel: fuel.clone(), memory: host.memory.left(), disk, working_folder };
            let answer =
                ask(host.events.clone(), |reply| Request::Call { tool, arguments, outer, reply }).await?;
            store.set_fuel(fuel.load(Ordering::Relaxed))?;
            Ok(answer)
        })
    })
}
