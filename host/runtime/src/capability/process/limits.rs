//! The limits on a program, which are watched from outside since no user needs rights for that.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use belay_journal::StageLimit;
use belay_native::{Mount, Usage};
use belay_policy::Limits;
use belay_policy::units::size;
use belay_sandbox::Limit;

use crate::call::Guest;
use crate::failure::{Failure, FailureKind, HOME_IS_FULL};

const PAUSE: Duration = Duration::from_millis(50);

/// A limit that was passed.
#[derive(Clone, Copy)]
pub(super) enum Excess {
    Time,
    Memory,
    Processes,
    Stage(StageLimit),
}

pub(super) struct Watch<'a> {
    pub limits: Limits,
    pub process: u32,
    /// Whether bubblewrap's own two processes are among its.
    pub is_confined: bool,
    pub in_memory: Vec<PathBuf>,
    pub mount: Option<&'a Mount>,
    /// Measures what it has added to its copy.
    pub gauge: Option<&'a dyn Fn() -> u64>,
}

impl Watch<'_> {
    /// Returns only once a limit is passed.
    pub async fn excess(&self) -> Excess {
        let began = Instant::now();
        let mut next_measure = began + 4 * PAUSE;
        while began.elapsed() < self.limits.run_timeout {
            tokio::time::sleep(PAUSE).await;
            let usage = Usage::of(self.process, &self.in_memory);
            if usage.processes.saturating_sub(if self.is_confined { 2 } else { 0 })
                > self.limits.run_processes
            {
                return Excess::Processes;
            } else if usage.memory > self.limits.run_memory {
                return Excess::Memory;
            } else if let Some(limit) = self.mount.and_then(|mount| mount.complaints().limit) {
                return Excess::Stage(limit);
            }
            let now = Instant::now();
            if let Some(gauge) = self.gauge.filter(|_| now >= next_measure) {
                if gauge() > self.limits.run_disk {
                    return Excess::Stage(StageLimit::Bytes);
                }
                next_measure = now + 10 * now.elapsed();
            }
        }
        Excess::Time
    }
}

impl Excess {
    /// `said` are the last words of the command `line`.
    pub fn failure(self, line: &str, said: &str, guest: &Guest) -> Failure {
        let limits = guest.grant.limits;
        let raise = |key: &str| {
            format!(
                "to allow more, raise `{key}` under [defaults] in {}",
                guest.runtime.policy().path.display()
            )
        };
        let (why, hint) = match self {
            Self::Time => (Limit::Timeout(limits.run_timeout).to_string(), raise("run_timeout")),
            Self::Memory => (Limit::Memory(limits.run_memory).to_string(), raise("run_memory")),
            Self::Processes => (
                format!("it had more processes than its limit of {}", limits.run_processes),
                raise("run_processes"),
            ),
            Self::Stage(StageLimit::Bytes) => (
                format!("it staged more than its disk limit of {}", size(limits.run_disk)),
                raise("run_disk"),
            ),
            Self::Stage(StageLimit::Entries) => {
                (Limit::Entries.to_string(), "do the work in several steps".into())
            }
            Self::Stage(StageLimit::Room) => (Limit::Room.to_string(), HOME_IS_FULL.into()),
        };
        Failure::new(FailureKind::Limit, format!("`{line}` was stopped: {why}\n{said}").trim_end())
            .hint(format!("nothing was changed; {hint}"))
    }
}
