//! The limits that end a call, and the means of enforcing memory and time.

use std::sync::{Arc, Mutex, MutexGuard};
use std::time::{Duration, Instant};

use belay_journal::StageLimit;
use belay_policy::units::size;

/// A limit that was passed, with its value.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Limit {
    #[error("it used up its fuel ({0})")]
    Fuel(u64),
    #[error("it needed more memory than its limit of {}", size(*.0))]
    Memory(u64),
    #[error("it ran past its timeout of {0:?}")]
    Timeout(Duration),
    #[error("it staged more than its disk limit of {}", size(*.0))]
    Disk(u64),
    #[error("it made more than {} files and folders in one call", StageLimit::MAX_ENTRIES)]
    Entries,
    #[error("what it writes is staged in Belay's home, whose drive is full or read-only")]
    Room,
    #[error("it held more open handles than its limit of {0}")]
    Handles(u64),
    #[error("it handed over more at once than its output limit of {} allows", size(*.0))]
    Output(u64),
    #[error("its state would pass its limit of {}", size(*.0))]
    State(u64),
    #[error("its HTTP bodies passed their limit of {}", size(*.0))]
    Body(u64),
    #[error("it made more than {MAX_INSTANCES} instances, memories or tables")]
    Instances,
    #[error("its calls of tools went more than {} deep", crate::capability::tools::MOST_DEPTH)]
    Depth,
    #[error("its functions called each other past the limit of its stack")]
    Stack,
    #[error("it is larger than the plugin size limit of {}", size(*.0))]
    PluginSize(u64),
    #[error("compiling it took longer than the limit of {0:?}")]
    CompileTimeout(Duration),
}

impl Limit {
    /// The key in the policy that sets it, if one does.
    pub fn setting(self) -> Option<&'static str> {
        Some(match self {
            Self::Fuel(_) => "fuel",
            Self::Memory(_) => "memory",
            Self::Timeout(_) => "timeout",
            Self::Disk(_) => "disk",
            Self::Handles(_) => "handles",
            Self::Output(_) => "output",
            Self::State(_) => "state",
            Self::Body(_) => "body",
            Self::PluginSize(_) => "plugin_size",
            Self::CompileTimeout(_) => "compile_timeout",
            Self::Entries | Self::Room | Self::Instances | Self::Depth | Self::Stack => return None,
        })
    }
}

const MAX_INSTANCES: usize = 1000;

/// Sums all of a call's memories and tables. Growing past the limit traps: a plain refusal could
/// be swallowed, or be reported as some other failure.
pub(crate) struct Memory {
    limit: u64,
    used: u64,
}

impl Memory {
    pub fn new(limit: u64) -> Self {
        Self { limit, used: 0 }
    }

    pub fn limit(&self) -> Limit {
        Limit::Memory(self.limit)
    }

    pub fn left(&self) -> u64 {
        self.limit.saturating_sub(self.used)
    }

    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: usize,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        self.used =
            self.used.saturating_add((desired.saturating_sub(current) as u64).saturating_mul(unit as u64));
        if self.used > self.limit { Err(self.limit().into()) } else { Ok(true) }
    }
}

impl wasmtime::ResourceLimiter for Memory {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES
    }

    fn tables(&self) -> usize {
        MAX_INSTANCES
    }

    fn memories(&self) -> usize {
        MAX_INSTANCES
    }
}

/// A wall-clock deadline that stands still while the call waits for the user.
#[derive(Clone)]
pub struct Deadline(Arc<Mutex<Clock>>);

struct Clock {
    ends: Instant,
    pauses: usize,
    paused_at: Instant,
    /// That of the call which this one is inside.
    outer: Option<Deadline>,
}

/// The clock runs again when this is dropped.
pub struct Pause {
    own: Deadline,
    _outer: Option<Box<Pause>>,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        let now = Instant::now();
        Self(Arc::new(Mutex::new(Clock { ends: now + timeout, pauses: 0, paused_at: now, outer: None })))
    }

    /// One that passes with this one at the latest, and pauses it too.
    pub fn within(&self, timeout: Duration) -> Self {
        let inner = Self::after(timeout);
        inner.clock().outer = Some(self.clone());
        inner
    }

    pub fn has_passed(&self) -> bool {
        self.left().is_zero()
    }

    fn clock(&self) -> MutexGuard<'_, Clock> {
        crate::host::lock(&self.0)
    }

    pub fn pause(&self) -> Pause {
        let mut clock = self.clock();
        if clock.pauses == 0 {
            clock.paused_at = Instant::now();
        }
        clock.pauses += 1;
        Pause { own: self.clone(), _outer: clock.outer.as_ref().map(|outer| outer.pause().into()) }
    }

    fn left(&self) -> Duration {
        let clock = self.clock();
        let own = match clock.pauses {
            0 => clock.ends.saturating_duration_since(Instant::now()),
            _ => Duration::from_millis(100),
        };
        clock.outer.as_ref().map_or(own, |outer| own.min(outer.left()))
    }

    pub(crate) async fn passed(&self) {
        while !self.has_passed() {
            tokio::time::sleep(self.left()).await;
        }
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        let mut clock = self.own.clock();
        clock.pauses -= 1;
        if clock.pauses == 0 {
            let waited = clock.paused_at.elapsed();
            clock.ends += waited;
        }
    }
}
