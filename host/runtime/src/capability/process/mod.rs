//! Serves `belay:host/process`. A native program is allowed by a grant, confined by the system, and works on its
//! call's stage like the guest itself.

mod authorship;
mod bubblewrap;
mod child;
mod commit;
mod confine;
mod environment;
mod launch;
mod limits;
mod orphans;
mod permit;
mod proxy;
mod readable;
mod tree;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::SystemTime;

use belay_journal::CacheWrites;
use belay_native::Copy;
use belay_sandbox::capability::process::{Launch, Request};
pub(crate) use bubblewrap::bubblewrap;
pub(crate) use permit::check_runnable;
use tokio_util::sync::CancellationToken;
pub(crate) use tree::try_mount;

use crate::call::{Capability, Guest, Receipt, Scope, Status, Stop};
use crate::failure::Failure;

/// What the programs of one run share.
pub(super) struct Workshop {
    /// A folder is a cache only if it was tagged before then.
    began: SystemTime,
    /// What its checks have built, so that the next starts warm. It never reaches the disk.
    built_by_checks: RefCell<CacheWrites>,
}

impl Workshop {
    pub fn new() -> Self {
        Self { began: SystemTime::now(), built_by_checks: RefCell::default() }
    }
}

/// One call's programs.
pub(super) struct Process {
    workshop: Rc<Workshop>,
    /// Kept for the next program, where there is no mount.
    copy: Option<Copy>,
    /// Kept here, so that a call that is stopped can still wait for its end.
    running: Option<child::Child>,
    /// Goes to the disk if the call's change does.
    caches: CacheWrites,
}

impl Process {
    pub fn new(workshop: Rc<Workshop>) -> Self {
        Self { workshop, copy: None, running: None, caches: CacheWrites::default() }
    }
}

impl Capability for Process {
    type Request = Request;

    async fn serve(&mut self, request: Request, guest: &mut Guest<'_>) -> Result<(), Stop> {
        match request {
            Request::Run(Launch { command, view, answer }) => {
                let output = self.launch(command, &view, guest).await;
                guest.reply(output, answer)
            }
            Request::WillCommit(files, reply) => {
                let confirmed = commit::confirm(&files, guest);
                guest.reply(confirmed, reply)
            }
        }
    }

    async fn end(&mut self, _: &mut Guest<'_>) -> Result<(), Failure> {
        if let Some(child) = self.running.take() {
            child.end().await;
        }
        self.copy = None;
        Ok(())
    }

    async fn conclude(
        &mut self,
        guest: &mut Guest<'_>,
        receipt: &Receipt,
        _: &CancellationToken,
    ) -> Result<(), Failure> {
        let is_whole =
            receipt.status == Status::Ok && receipt.left_out.is_none() && !guest.has_failed_program;
        let Scope { options, user, .. } = guest.gate.scope;
        if !is_whole || options.dry_run || self.caches.is_empty() {
            return Ok(());
        }
        // `try` asks about any change, and with nothing else changed, it has not asked yet.
        if guest.trial.is_some() && !options.yes && receipt.change.is_none() {
            let folders: Vec<_> =
                guest.fed_caches.iter().map(|folder| folder.display().to_string()).collect();
            let news =
                format!("It has changed only the cache {}, which undo does not cover", folders.join(" and "));
            if user.confirm(&format!("{news}. Keep that?")) != Some(true) {
                user.note(&format!("{news}. That is dropped; --yes keeps it."));
                return Ok(());
            }
        }
        self.workshop.built_by_checks.take();
        if let Err(error) = guest.runtime.journal.land(&self.caches) {
            user.warn(&format!("a cache was only partly written, and is best emptied: {error}"));
        }
        Ok(())
    }
}
