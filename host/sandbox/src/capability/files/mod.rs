//! `wasi:filesystem` on a staged tree. Nothing here writes to the user's disk.

mod descriptor;
mod links;
mod listing;
mod mentions;
mod rules;
mod streams;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use belay_journal::{FsError, Handle, Refusal, SharedView, Stage, StageLimit, View};
use belay_policy::Grant;
use serde_json::{Value, json};
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::sync::filesystem::types;

pub use links::LinkFinder;
use mentions::Mentions;
use rules::GrantRules;
pub use rules::Seen;

use super::tools::Outer;
use crate::host::{Denials, Host, lock};
use crate::plugin::Export;
use crate::script::SOURCE_FOLDER;
use crate::{Call, CallError, Entry, Limit, Script};

/// One call's view, shared by its descriptors and streams.
#[derive(Clone)]
pub struct Files {
    pub view: SharedView,
    denials: Denials,
    quota: u64,
    /// A command that was granted nothing has no folder but its `/tmp`, much as under any other WASI host.
    has_root: bool,
    callers_folder: Option<String>,
}

pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    // The synchronous bindings: a staged operation is over sooner than a hop to another thread.
    types::add_to_linker::<_, HasSelf<Host>>(linker, |host| host)?;
    preopens::add_to_linker::<_, HasSelf<Host>>(linker, |host| host)
}

/// What a call's changes are made on.
pub enum Footing {
    Stage(Box<Stage>),
    Inside(Outer),
}

/// Which `/tmp` a call has.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Temporary {
    Own,
    /// That of the call which it is inside. Outside any, it has none.
    Outers,
}

fn mounts_of<'a>(grant: &'a Grant, libraries: &'a [(String, PathBuf)]) -> Vec<(&'a str, &'a Path)> {
    let granted = grant.mounts().iter().chain(grant.state()).map(|mount| (&*mount.guest, &*mount.real));
    granted.chain(libraries.iter().map(|(guest, real)| (&**guest, &**real))).collect()
}

/// The files as a call with this grant would see them.
pub fn view(stage: Stage, grant: &Arc<Grant>) -> Result<View, belay_journal::Error> {
    let rules = GrantRules::new(grant, Arc::default(), Mentions::default(), Vec::new());
    let mut view = View::new(stage, &mounts_of(grant, &[]), Box::new(rules), grant.limits.disk)?;
    view.relative_to_first = !grant.mounts().is_empty();
    Ok(view)
}

/// All that the guest is given, in which it may find paths.
fn input(call: &Call) -> Value {
    let code = match call.script.as_ref().map(|script| &script.entry) {
        Some(Entry::File { code, .. }) => code,
        _ => "",
    };
    json!([call.arguments, call.variables, call.grant.extras.config, code])
}

/// How an operation failed: with a code for the guest, or in a way that ends the call.
enum Failure {
    Code(ErrorCode),
    Limit(Limit),
}

impl From<Failure> for wasmtime_wasi::p2::FsError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Code(code) => code.into(),
            Failure::Limit(limit) => Self::trap(limit),
        }
    }
}

impl Files {
    pub fn new(call: &Call, footing: Footing, denials: Denials) -> Result<Self, belay_journal::Error> {
        let grant = &call.grant;
        let libraries = call.script.as_ref().map(Script::libraries).unwrap_or_default();
        let reals = libraries.iter().map(|(_, real)| real.clone()).collect();
        let rules = Box::new(GrantRules::new(grant, call.seen.clone(), Mentions::new(input(call)), reals));
        let mounts = mounts_of(grant, &libraries);
        let quota = grant.limits.disk;
        let (shared, callers_folder) = match footing {
            Footing::Stage(stage) => {
                (Arc::new(Mutex::new(Some(View::new(*stage, &mounts, rules, quota)?))), None)
            }
            Footing::Inside(outer) => {
                if let Some(view) = &mut *lock(&outer.view) {
                    view.begin_inner(&mounts, rules, quota)?;
                }
                (outer.view, outer.working_folder)
            }
        };
        if let Some(view) = &mut *lock(&shared) {
            view.relative_to_first = !grant.mounts().is_empty()
                && callers_folder.as_ref().is_none_or(|folder| *folder == view.working_folder());
            match call.temporary {
                _ if call.tool.export == Export::Filter => {}
                Temporary::Own => view.add_temporary(),
                Temporary::Outers => view.share_temporary(),
            }
            if call.script.as_ref().is_some_and(Script::has_source) {
                view.mount_private(SOURCE_FOLDER);
            }
        }
        let has_root = !call.tool.is_command() || call.script.is_some() || !mounts.is_empty();
        Ok(Self { view: shared, denials, quota, has_root, callers_folder })
    }

    fn preopens(&self) -> Vec<(Handle, String)> {
        match &*lock(&self.view) {
            Some(view) if self.has_root => view.preopens(),
            Some(view) => Vec::from_iter(view.temporary_preopen()),
            None => Vec::new(),
        }
    }

    /// An inner call's is its caller's. Any other's is the first grant, or for a single file, the folder that it appears in.
    pub fn working_folder(&self) -> Option<String> {
        let folder = |view: &View| if view.relative_to_first { view.working_folder() } else { "/".into() };
        self.callers_folder.clone().or_else(|| lock(&self.view).as_ref().map(folder))
    }

    /// The guest knows its working directory, so whatever it asks for in `/` is meant to be there.
    pub fn expect_absolute_paths(&self) {
        lock(&self.view).iter_mut().for_each(|view| view.relative_to_first = false);
    }

    /// Tells the grant of the links that bear on a write in this real folder.
    pub fn approach(&self, folder: &Path) {
        if let Some(view) = &*lock(&self.view) {
            view.approach(folder, true);
        }
    }

    /// Fails if the call has left its stage in a state that the grant does not allow. An inner call gives no stage.
    pub fn finish(&self) -> Result<Option<Stage>, CallError> {
        let mut shared = lock(&self.view);
        let finished = match shared.take_if(|view| view.depth() == 0) {
            Some(view) => view.finish().map(Some),
            None => shared.as_mut().ok_or(CallError::Refused)?.end_call().map(|()| None),
        };
        finished.map_err(|error| {
            self.failure(error);
            CallError::Refused
        })
    }

    fn with<T>(&self, operation: impl FnOnce(&mut View) -> Result<T, FsError>) -> Result<T, Failure> {
        let mut view = lock(&self.view);
        operation(view.as_mut().ok_or(Failure::Code(ErrorCode::BadDescriptor))?)
            .map_err(|error| self.failure(error))
    }

    fn failure(&self, error: FsError) -> Failure {
        match error {
            FsError::Os(error) => Failure::Code(match error.kind() {
                std::io::ErrorKind::CrossesDevices => ErrorCode::CrossDevice,
                std::io::ErrorKind::ReadOnlyFilesystem => ErrorCode::ReadOnly,
                _ => error.into(),
            }),
            FsError::Limit(StageLimit::Bytes) => Failure::Limit(Limit::Disk(self.quota)),
            FsError::Limit(StageLimit::Entries) => Failure::Limit(Limit::Entries),
            FsError::Limit(StageLimit::Room) => Failure::Limit(Limit::Room),
            FsError::Denied(denial) => {
                let is_unseen =
                    matches!(denial.refusal, Refusal::Hidden | Refusal::NotGranted) && !denial.writing;
                let code = if is_unseen { ErrorCode::NoEntry } else { ErrorCode::NotPermitted };
                self.denials.note(denial);
                Failure::Code(code)
            }
        }
    }
}
