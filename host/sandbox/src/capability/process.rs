//! `belay:host/process`. The sandbox itself starts nothing: it hands each command to whoever made the call.

use std::path::{Component, Path};

use wasmtime::component::{ComponentType, Lift, Linker, Lower};

use super::Interface;
use super::ask::{Reply, ask};

use crate::host::Host;

pub(super) const INTERFACE: Interface = Interface {
    name: "belay:host/process@0.1.0",
    ability: Some("run the programs that you allow, confined to its folders"),
    link,
};

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct Command {
    pub argv: Vec<String>,
    pub dir: Option<String>,
    pub stdin: Option<Vec<u8>>,
    #[component(name = "read-only")]
    pub read_only: bool,
}

#[derive(Clone, ComponentType, Lower, serde::Serialize, serde::Deserialize)]
#[component(record)]
pub struct Output {
    pub code: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    pub cut: bool,
}

#[derive(Clone, Copy, ComponentType, Lower)]
#[component(enum)]
#[repr(u8)]
enum Access {
    #[component(name = "hidden")]
    Hidden,
    #[component(name = "read-only")]
    ReadOnly,
    #[component(name = "writable")]
    Writable,
}

#[derive(ComponentType, Lift)]
#[component(record)]
pub struct CommitFile {
    pub path: String,
    #[component(name = "in-head")]
    pub in_head: Option<String>,
}

pub enum Request {
    Run(Launch),
    /// The files that the guest is about to commit to a repository, by its own paths.
    WillCommit(Vec<CommitFile>, Reply<()>),
}

/// A guest's command, and where its output goes.
pub struct Launch {
    pub command: Command,
    /// Whether the call has staged writes, which a program would not see.
    pub has_writes: bool,
    pub answer: Reply<Output>,
}

fn access_to(host: &Host, guest: &Path) -> Access {
    let is_plain = guest.components().all(|part| part != Component::ParentDir);
    let real = host.grant.real_path(guest).filter(|_| is_plain);
    if let Some(folder) = real.as_deref().and_then(Path::parent) {
        host.files.approach(folder);
    }
    match real.map(|real| host.grant.access(&real, false)) {
        Some(belay_policy::Access::Write) => Access::Writable,
        Some(belay_policy::Access::Read | belay_policy::Access::Protected) => Access::ReadOnly,
        _ => Access::Hidden,
    }
}

fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut instance = linker.instance(INTERFACE.name)?;
    instance
        .func_wrap("access-to", |host, (path,): (String,)| Ok((access_to(host.data(), path.as_ref()),)))?;
    instance.func_wrap_async("will-commit", |host, (files,): (Vec<CommitFile>,)| {
        Box::new(ask(host.data().events.clone(), |reply| Request::WillCommit(files, reply)))
    })?;
    instance.func_wrap_async("run", |host, (command,): (Command,)| {
        let (events, files) = (host.data().events.clone(), host.data().files.clone());
        Box::new(async move {
            let has_writes = files.has_writes();
            let output = ask(events, |answer| Request::Run(Launch { command, has_writes, answer })).await;
            files.refresh();
            output
        })
    })
}
