//! What a run was started with, and the lock that keeps two processes from working on it.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;

use belay_agent::{Budget, RunRecord};
use serde::{Deserialize, Serialize};

use crate::given::Given;
use crate::{Failure, FailureKind, Held, Options, Runtime, Session};

/// `runs.db` stores this as JSON.
#[derive(Serialize, Deserialize)]
pub struct Setup {
    #[serde(flatten)]
    given: Given,
    yes: bool,
    yes_to_all: bool,
    dry_run: bool,
    pub budget: Budget,
    pub profile: Option<String>,
    /// Where its history has been sent.
    pub server: String,
    #[serde(default)]
    team: Option<String>,
    /// For a job's run, which is resumed with its grants, and without its standing approvals.
    #[serde(default)]
    held: Option<Arc<Held>>,

    /// A policy that was named for the run holds for all of it.
    #[serde(with = "belay_journal::os_bytes")]
    policy: PathBuf,
}

impl Setup {
    pub fn to_json(session: &Session, budget: Budget, profile: Option<String>, server: String) -> String {
        let Options { yes, yes_to_all, dry_run, .. } = session.options;
        let (given, policy) = (
            Given::new(&session.mounts, session.options.extras.clone()),
            session.runtime.policy.path.clone(),
        );
        let (team, held) = (session.options.team.clone(), session.options.held.clone());

        serde_json::json!(Self {
            given,
            yes,
            yes_to_all,
            dry_run,
            budget,
            profile,
            server,
            team,
            held,
            policy
        })
        .to_string()
    }

    pub fn of(record: &RunRecord, runtime: &Runtime) -> Result<Self, Failure> {
        let refuse = |why: &str, hint: &str| {
            Failure::usage(format!("run r{} cannot be resumed: {why}", record.id), hint)
        };
        match record.setup.as_deref().and_then(|json| serde_json::from_str::<Self>(json).ok()) {
            None => Err(refuse(
                "it was a worker's, or its options were not saved",
                "resume the run that led it, or start again",
            )),
            Some(Self { dry_run: true, .. }) => {
                Err(refuse("it was a dry run", "`belay approve` applies what it staged, or start it again"))
            }
            Some(Self { policy, .. }) if policy != runtime.policy.path => {
                Err(refuse("it ran under another policy", &format!("add --policy {}", policy.display())))
            }
            Some(setup) => Ok(setup),
        }
    }

    /// The run's options, with what `later` adds.
    pub fn options(self, later: Options) -> Options {
        self.given.options(Options {
            yes: self.yes || later.yes,
            yes_to_all: self.yes_to_all || later.yes_to_all,
            team: self.team,
            held: self.held,

            ..later
        })
    }
}

/// Held while this process works on a run. The system lets go of it if the process dies.
pub struct Claim(PathBuf, #[expect(dead_code, reason = "closing the file releases the lock")] File);

impl Runtime {
    pub fn is_running(&self, run: u64) -> bool {
        crate::pages::held(&self.home.join(&format!("r{run}.lock"))).is_some()
    }

    pub fn claim(&self, run: u64) -> Result<Claim, Failure> {
        let path = self.home.join(&format!("r{run}.lock"));
        let file = File::create(&path).map_err(|error| Failure::io(&path, &error))?;
        // The last holder may have removed the file just after it was opened here.
        let inode = |meta: std::io::Result<fs::Metadata>| meta.ok().map(|meta| meta.ino());
        // Whoever only looks holds it for a moment.
        let is_free = |tries| {
            std::thread::sleep(std::time::Duration::from_millis(tries));
            file.try_lock().is_ok()
        };
        if !(0..5).any(is_free) || inode(file.metadata()) != inode(path.metadata()) {
            let failure =
                Failure::new(FailureKind::Conflict, format!("another Belay is working on run r{run}"));
            return Err(failure.hint("wait for it, or stop it first"));
        }
        Ok(Claim(path, file))
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}
