//! The wasmtime engines, and plugins made ready to run on them.

use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use tokio::sync::Semaphore;
use wasmtime::component::{InstancePre, Linker};
use wasmtime::{Config, Enabled, Engine, PoolingAllocationConfig};

use crate::capability::tools::MOST_DEPTH;
use crate::host::{self, Host};
use crate::ticker::Ticker;
use crate::{LoadError, compile};

/// How many calls the pool has room for, by how many others each is inside. More wait their turn. With one queue, outer
/// calls could take all the room, and wait for ever on their inner ones.
const TURNS: [u32; MOST_DEPTH + 1] = [32, 8, 4, 4];

pub(crate) fn config() -> Config {
    let mut config = Config::new();
    config.consume_fuel(true).epoch_interruption(true);
    config.wasm_exceptions(true).wasm_gc(true).wasm_function_references(true).wasm_tail_call(true);
    config.wasm_component_model_map(true).wasm_component_model_fixed_length_lists(true);
    // As much as a native program has. An interpreter takes a large frame for each call in its script.
    config.max_wasm_stack(8 << 20).async_stack_size(10 << 20);
    config
}

/// Room for instances that is mapped once and wiped after each call. Each call has its own share, so
/// that no plugin can take another's.
fn pool() -> PoolingAllocationConfig {
    let (memories, tables, instances) = (2, 8, 128);
    let calls = TURNS.iter().sum();
    let mut pool = PoolingAllocationConfig::new();
    pool.total_component_instances(calls).total_stacks(calls).total_gc_heaps(calls);
    pool.max_memories_per_component(memories).total_memories((memories + 1) * calls);
    pool.max_tables_per_component(tables).total_tables(tables * calls);
    pool.max_core_instances_per_component(instances).total_core_instances(instances * calls);
    pool.table_elements(1 << 20).table_keep_resident(256 << 10).max_unused_warm_slots(8 * tables);
    // Wiping a page is quicker than faulting it in again, where the kernel can say which were written.
    if PoolingAllocationConfig::is_pagemap_scan_available() {
        pool.pagemap_scan(Enabled::Auto).linear_memory_keep_resident(8 << 20);
    }
    pool
}

/// An engine, with all that it offers to guests.
pub(crate) struct Runner {
    linker: Linker<Host>,
    pub ticker: Ticker,
    pub turns: [Semaphore; TURNS.len()],
}

impl Runner {
    fn new(config: &Config, turns: [u32; TURNS.len()]) -> wasmtime::Result<Arc<Self>> {
        let engine = Engine::new(config)?;
        Ok(Arc::new(Self {
            linker: host::linker(&engine)?,
            ticker: Ticker::new(engine)?,
            turns: turns.map(|count| Semaphore::new(count as usize)),
        }))
    }

    fn load(
        self: &Arc<Self>,
        cache: &Path,
        hash: &blake3::Hash,
    ) -> wasmtime::Result<Result<Compiled, LoadError>> {
        let engine = self.linker.engine();
        let component = compile::load_cached(engine, &compile::cache_path(engine, cache, hash))?;
        Ok(match self.linker.instantiate_pre(&component) {
            Ok(ready) => Ok(Compiled { ready, runner: self.clone() }),
            Err(error) => Err(LoadError::Imports(vec![format!("{error:#}")])),
        })
    }
}

/// Starts no engine until a plugin is loaded.
#[derive(Default)]
pub struct Sandbox {
    is_pooling: AtomicBool,
    /// `None` if the system will not reserve its addresses.
    pooled: OnceLock<Option<Arc<Runner>>>,
    /// For a lone call, which would not repay the pool, and for a plugin that does not fit in it.
    plain: OnceLock<Result<Arc<Runner>, String>>,
}

/// A plugin that is compiled and linked.
#[derive(Clone)]
pub struct Compiled {
    pub(crate) ready: InstancePre<Host>,
    pub(crate) runner: Arc<Runner>,
}

impl Sandbox {
    pub fn expect_many_calls(&self) {
        self.is_pooling.store(true, Ordering::Relaxed);
    }

    fn pooled(&self) -> Option<&Arc<Runner>> {
        let start = || Runner::new(config().allocation_strategy(pool()), TURNS).ok();
        self.is_pooling.load(Ordering::Relaxed).then(|| self.pooled.get_or_init(start).as_ref()).flatten()
    }

    fn plain(&self) -> Result<&Arc<Runner>, LoadError> {
        let start =
            || Runner::new(&config(), TURNS.map(|_| u32::MAX >> 4)).map_err(|error| format!("{error:#}"));
        self.plain.get_or_init(start).as_ref().map_err(|why| LoadError::Compile(why.clone()))
    }

    /// The plugin whose bytes have this hash, if it has been compiled.
    ///
    /// `cache` holds native code, and must be out of every plugin's reach.
    pub fn cached(&self, cache: &Path, hash: &blake3::Hash) -> Result<Compiled, LoadError> {
        match self.pooled().and_then(|pooled| pooled.load(cache, hash).ok()) {
            Some(loaded) => loaded,
            None => {
                self.plain()?.load(cache, hash).map_err(|error| LoadError::Compile(format!("{error:#}")))?
            }
        }
    }

    /// What follows a plugin's hash in the name of its file in the cache.
    pub fn compiled_ending(&self) -> Option<String> {
        self.plain().ok().map(|runner| compile::ending(runner.linker.engine()))
    }

    pub fn has_compiled(&self, cache: &Path, hash: &blake3::Hash) -> bool {
        let runner = self.pooled().or_else(|| self.plain().ok());
        runner.is_some_and(|runner| compile::cache_path(runner.linker.engine(), cache, hash).exists())
    }

    /// Compiles a trusted plugin into the cache, unless it is there. Nothing can stop this, since it starts no child.
    pub fn precompile(&self, cache: &Path, wasm: &[u8]) -> Result<(), LoadError> {
        let output = compile::cache_path(self.plain()?.linker.engine(), cache, &blake3::hash(wasm));
        if output.exists() {
            return Ok(());
        }
        compile::compile_to(wasm.into(), &output).map_err(|error| LoadError::Compile(format!("{error:#}")))
    }

    /// Compiles `wasm` into the cache, where it is known by `hash`. The running program must call
    /// [`crate::compile_main`] when its first argument is [`crate::COMPILE_COMMAND`].
    pub async fn compile(
        &self,
        cache: &Path,
        hash: &blake3::Hash,
        wasm: &[u8],
        timeout: Duration,
    ) -> Result<Compiled, LoadError> {
        let output = compile::cache_path(self.plain()?.linker.engine(), cache, hash);
        compile::in_child(&std::env::current_exe()?, wasm, &output, timeout).await?;
        self.cached(cache, hash)
    }
}
