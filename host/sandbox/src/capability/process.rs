//! `belay:host/process`. The sandbox itself starts nothing: it hands each command to whoever made the call.

use std::path::{Component, Path};

use belay_journal::SharedView;
use serde_json::json;
use wasmtime::component::{ComponentType, Lift, Linker, Lower};

use super::Interface;
use super::ask::{Refusal, Reply, ask};

use super::files::Files;
use crate::host::{Denials, Host};
use crate::{Call, CallError, Finished, Footing, ToolError};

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
    /// The call's own files, which the program is to work on.
    pub view: SharedView,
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
        let view = host.data().files.view.clone();
        Box::new(ask(host.data().events.clone(), |answer| Request::Run(Launch { command, view, answer })))
    })
}

/// Makes a call that has no guest, and only runs this command. It succeeds whatever the exit code, which is in its data.
pub async fn call_program(call: Call<'_>, footing: Footing, command: Command) -> Finished {
    let denials = Denials::default();
    let result = async {
        let files = Files::new(&call, footing, denials.clone()).map_err(CallError::Stage)?;
        let view = files.view.clone();
        let answered = tokio::select! {
            answered = ask(call.events, |answer| Request::Run(Launch { command, view, answer })) => answered,
            () = call.cancel.cancelled() => return Err(CallError::Cancelled),
        };
        let (output,) = answered.map_err(|_| CallError::Cancelled)?;
        let output = output.map_err(|refusal| {
            let Refusal { message, suggestion, retryable } = refusal;
            CallError::Tool(ToolError { message, suggestion, retryable, exit_code: None })
        })?;
        let data = json!({"code": output.code, "stdout": String::from_utf8_lossy(&output.stdout)});
        Ok((data, files.finish()?))
    };
    Finished { result: result.await, denials: denials.take(), stdout: String::new(), stderr: String::new() }
}
