//! `wasi:filesystem` on a staged tree. Nothing here writes to the user's disk.

mod descriptor;
mod links;
mod listing;
mod mentions;
mod streams;

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use belay_journal::{Access, FsError, Refusal, Rules, SharedView, Stage, StageLimit, View};
use belay_policy::{Grant, Mode};
use serde_json::Value;
use wasmtime::component::{HasSelf, Linker};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::ErrorCode;
use wasmtime_wasi::p2::bindings::sync::filesystem::types;

pub use links::LinkFinder;
use mentions::Mentions;

use crate::Limit;
use crate::host::{Denials, Host, lock};

/// One call's view, shared by its descriptors and streams.
#[derive(Clone)]
pub struct Files {
    pub view: SharedView,
    denials: Denials,
    quota: u64,
    /// A command that was granted nothing has no folder at all, as under any other WASI host.
    pub has_root: bool,
}

pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    // The synchronous bindings: a staged operation is over sooner than a hop to another thread.
    types::add_to_linker::<_, HasSelf<Host>>(linker, |host| host)?;
    preopens::add_to_linker::<_, HasSelf<Host>>(linker, |host| host)
}

/// Real paths, up to [`Seen::MOST`] of each kind.
#[derive(Debug, Default)]
pub struct Seen {
    /// Whether to note `read` and `listed`, which costs a little for each.
    pub notes_reads: bool,
    /// The files that a call opened.
    pub read: BTreeSet<PathBuf>,
    /// The folders that it listed.
    pub listed: BTreeSet<PathBuf>,
    /// What was left out of its listings.
    pub hidden: BTreeSet<PathBuf>,
    /// What the system did not let it read.
    pub unreadable: BTreeSet<PathBuf>,
}

impl Seen {
    pub const MOST: usize = 10_000;
}

fn note(paths: &mut BTreeSet<PathBuf>, path: &Path) {
    paths.extend((paths.len() < Seen::MOST).then(|| path.into()));
}

/// A grant, as one call's view asks it.
struct GrantRules {
    grant: Arc<Grant>,
    seen: Arc<Mutex<Seen>>,
    mentions: Mentions,
    links_for_reading: RefCell<LinkFinder>,
    links_for_writing: RefCell<LinkFinder>,
}

impl Rules for GrantRules {
    fn access(&self, path: &Path, is_folder: bool) -> Access {
        match self.grant.access(path, is_folder) {
            belay_policy::Access::Outside => Access::Outside,
            belay_policy::Access::Hidden => Access::Hidden,
            belay_policy::Access::Protected => Access::Protected,
            belay_policy::Access::Read => Access::Read,
            belay_policy::Access::Write => Access::Write,
        }
    }

    fn is_plain(&self, name: &OsStr) -> bool {
        self.grant.is_plain(name)
    }

    fn is_pinned(&self, path: &Path) -> bool {
        self.grant.is_pinned(path)
    }

    fn shapes_contents(&self, path: &Path) -> bool {
        self.grant.shapes_contents(path)
    }

    fn approach(&self, folder: &Path, writing: bool) {
        let finder = if writing { &self.links_for_writing } else { &self.links_for_reading };
        finder.borrow_mut().approach(&self.grant, folder);
    }

    fn version(&self) -> usize {
        self.grant.link_count()
    }

    fn steers_link(&self, path: &Path) -> bool {
        self.grant.steers_link(path)
    }

    fn is_in_packages(&self, path: &Path) -> bool {
        self.grant.is_in_packages(path)
    }

    fn is_absolute(&self, path: &str) -> bool {
        self.mentions.is_absolute(path)
    }

    fn was_read(&self, path: &Path) {
        let mut seen = lock(&self.seen);
        if seen.notes_reads {
            note(&mut seen.read, path);
        }
    }

    fn was_listed(&self, path: &Path) {
        let mut seen = lock(&self.seen);
        if seen.notes_reads {
            note(&mut seen.listed, path);
        }
    }

    fn was_hidden(&self, path: &Path) {
        note(&mut lock(&self.seen).hidden, path);
    }

    fn was_unreadable(&self, path: &Path) {
        note(&mut lock(&self.seen).unreadable, path);
    }

    /// A move into the plugin's state would hide a delete, and a hard link would outlive the grant.
    fn are_apart(&self, from: &Path, to: &Path) -> bool {
        self.grant.is_state(from) != self.grant.is_state(to)
    }
}

/// The files as a call with this grant would see them.
pub fn view(stage: Stage, grant: &Arc<Grant>) -> Result<View, belay_journal::Error> {
    watched_view(stage, grant, Arc::default(), Mentions::default())
}

fn watched_view(
    stage: Stage,
    grant: &Arc<Grant>,
    seen: Arc<Mutex<Seen>>,
    mentions: Mentions,
) -> Result<View, belay_journal::Error> {
    let mounts = grant.mounts().iter().chain(grant.state());
    let mounts: Vec<_> = mounts.map(|mount| (mount.guest.as_str(), mount.real.as_path())).collect();
    let rules = GrantRules {
        grant: grant.clone(),
        seen,
        mentions,
        links_for_reading: LinkFinder::new(Mode::Read).into(),
        links_for_writing: LinkFinder::new(Mode::Write).into(),
    };
    let mut view = View::new(stage, &mounts, Box::new(rules), grant.limits.disk)?;
    view.relative_to_first = !grant.mounts().is_empty();
    Ok(view)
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
    /// `input` is all that the guest is given, in which it may find paths.
    pub fn new(
        stage: Stage,
        grant: &Arc<Grant>,
        denials: Denials,
        seen: Arc<Mutex<Seen>>,
        input: Value,
    ) -> Result<Self, belay_journal::Error> {
        let view = watched_view(stage, grant, seen, Mentions::new(input))?;
        Ok(Self { view: Arc::new(Mutex::new(Some(view))), denials, quota: grant.limits.disk, has_root: true })
    }

    /// The first grant, or for a single file, the folder that it appears in.
    pub fn working_folder(&self) -> Option<String> {
        let folder = |view: &View| if view.relative_to_first { view.working_folder() } else { "/".into() };
        lock(&self.view).as_ref().map(folder)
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

    /// The stage, unless the call left it in a state that the grant does not allow.
    pub fn finish(&self) -> Option<Stage> {
        let view = lock(&self.view).take()?;
        view.finish().map_err(|error| self.failure(error)).ok()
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
