//! Hands a call's view to a program, by a mount or as a copy, and takes it back.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use belay_journal::{CacheWrites, FsError, SharedView, View};
use belay_native::{Complaints, Copy, Mount};
use belay_policy::Grant;

use super::Process;
use super::permit::Allowed;
use crate::call::Guest;
use crate::failure::{Failure, FailureKind};
use crate::home::{Runtime, locked};

/// A granted folder or file that lies in no other.
pub(super) struct Root {
    pub real: PathBuf,
    /// Where its staged form is.
    pub source: PathBuf,
}

pub(super) struct Tree {
    pub roots: Vec<Root>,
    /// Without one, the call has a copy.
    pub mount: Option<Arc<Mount>>,
}

/// The mount that was last used, with the sight of its grant. The next program that sees the same takes it, and so
/// finds what the kernel has learnt, whichever run or client it is of.
static SPARE: Mutex<Option<(String, Arc<Mount>)>> = Mutex::new(None);

fn outermost(grant: &Grant) -> Vec<PathBuf> {
    let mut roots: Vec<_> = grant.mounts().iter().map(|mount| mount.real.clone()).collect();
    roots.sort();
    roots.dedup_by(|inner, outer| inner.starts_with(outer));
    roots
}

fn with_view<T>(view: &SharedView, work: impl FnOnce(&mut View) -> Result<T, FsError>) -> Result<T, Failure> {
    let result = locked(view)
        .as_mut()
        .ok_or_else(|| io::Error::from(io::ErrorKind::NotConnected).into())
        .and_then(work);
    result.map_err(|error| {
        Failure::new(
            FailureKind::Io,
            format!("a program's files could not be staged, so nothing was changed: {error}"),
        )
        .hint("check the room on the drive of Belay's home, and the permissions in the granted folders")
    })
}

/// A mount of these real paths, or why FUSE cannot be had.
pub(crate) fn try_mount(runtime: &Runtime, bubblewrap: &Path, roots: &[PathBuf]) -> io::Result<Mount> {
    // It stays empty for all but the programs.
    let point = runtime.home.join("journal/mount");
    std::fs::create_dir_all(&point)?;
    let mut brief = std::process::Command::new(bubblewrap);
    brief.arg("--version");
    Mount::new(&point, roots, brief)
}

/// `None` where FUSE cannot be had.
fn mount(allowed: &Allowed, reals: &[PathBuf], guest: &Guest) -> Option<Arc<Mount>> {
    let bubblewrap = allowed.bubblewrap.as_ref()?;
    let spare = locked(&SPARE).take_if(|(sight, _)| *sight == guest.grant.sight());
    spare.map(|(_, mount)| mount).or_else(|| try_mount(guest.runtime, bubblewrap, reals).ok().map(Arc::new))
}

impl Process {
    pub(super) fn hand_over(
        &mut self,
        view: &SharedView,
        allowed: &Allowed,
        guest: &Guest,
    ) -> Result<Tree, Failure> {
        let built = self.workshop.built_by_checks.borrow();
        let earlier = if guest.is_check && built.is_current() { &built } else { &CacheWrites::default() };
        with_view(view, |view| Ok(view.begin_program(earlier, guest.grant.limits.run_disk)?))?;

        let reals = outermost(&guest.grant);
        let mount = mount(allowed, &reals, guest);
        let sources: Vec<_> = if let Some(mount) = &mount {
            mount.attach(view.clone()).map_err(|error| Failure::io(&allowed.folder, &error))?;
            (0..reals.len()).map(|index| mount.source(index)).collect()
        } else {
            let copy = match with_view(view, |view| Ok(self.copy.take().filter(|copy| copy.is_of(view))))? {
                Some(copy) => copy,
                None => {
                    let folder = guest.runtime.journal.scratch_folder()?;
                    with_view(view, |view| Copy::new(view, folder, &reals))?
                }
            };
            let copy = self.copy.insert(copy);
            (0..reals.len()).map(|index| copy.source(index)).collect()
        };
        Ok(Tree {
            roots: reals.into_iter().zip(sources).map(|(real, source)| Root { real, source }).collect(),
            mount,
        })
    }

    /// Once the program has ended. Gives what it was refused.
    pub(super) fn take_back(
        &mut self,
        tree: &Tree,
        view: &SharedView,
        guest: &mut Guest,
    ) -> Result<Complaints, Failure> {
        let complaints = match (&tree.mount, &mut self.copy) {
            (Some(mount), _) => {
                mount.detach();
                let complaints = mount.complaints();
                *locked(&SPARE) = Some((guest.grant.sight(), mount.clone()));
                complaints
            }
            (None, Some(copy)) => with_view(view, |view| Ok(copy.replay(view)?))?,
            (None, None) => Complaints::default(),
        };
        // In doubt, a folder is journalled like any other. An inner call's caller may have written there itself.
        let is_cache = |folder: &Path| {
            !guest.is_inner
                && !guest.grant.is_pinned(folder)
                && !guest.gate.ledger.knowledge.has_written_in(folder)
                && guest.runtime.journal.is_cache(folder, self.workshop.began).unwrap_or(false)
        };
        let caches = with_view(view, |view| {
            view.end_program();
            Ok(view.cache_writes(&is_cache, guest.is_check)?)
        })?;
        if !guest.is_check {
            guest.fed_caches = caches.folders().cloned().collect();
            self.caches = caches;
        } else if !caches.rest_on_edits {
            self.workshop.built_by_checks.replace(caches);
        }
        Ok(complaints)
    }
}
