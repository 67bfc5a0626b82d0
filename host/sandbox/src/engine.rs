//! The wasmtime engine, and plugins made ready to run on it.

use std::path::PathBuf;
use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use belay_policy::Limits;
use wasmtime::component::{InstancePre, Linker};
use wasmtime::{Config, Engine};

use crate::host::{self, Host};
use crate::{LoadError, compile};

/// How often a running guest gives way, so that a deadline or a cancellation can stop it.
const TICK: Duration = Duration::from_millis(10);

pub(crate) fn engine() -> wasmtime::Result<Engine> {
    Engine::new(Config::new().consume_fuel(true).epoch_interruption(true))
}

pub struct Sandbox {
    pub(crate) engine: Engine,
    linker: Linker<Host>,
    cache: PathBuf,
    compiler: PathBuf,
    /// Each call in progress holds a clone.
    calls: Arc<()>,
    ticker: Thread,
}

/// A plugin that is compiled and linked.
#[derive(Clone)]
pub struct Compiled(pub(crate) InstancePre<Host>);

impl Sandbox {
    /// `cache` holds native code, and must be out of every plugin's reach. `compiler` is a program
    /// that calls [`crate::compile_main`] when its first argument is [`crate::COMPILE_COMMAND`].
    pub fn new(cache: PathBuf, compiler: PathBuf) -> Result<Self, LoadError> {
        let failed = |error: wasmtime::Error| LoadError::Compile(format!("{error:#}"));
        let (engine, calls) = (engine().map_err(failed)?, Arc::new(()));
        let linker = host::linker(&engine).map_err(failed)?;
        let (ticked, watched) = (engine.clone(), Arc::downgrade(&calls));
        let ticker = thread::Builder::new().name("epoch".into()).spawn(move || tick(&ticked, &watched))?;
        Ok(Self { engine, linker, cache, compiler, calls, ticker: ticker.thread().clone() })
    }

    /// Loads `wasm`, whose hash is `hash`, from the cache, or compiles it.
    pub async fn load(
        &self,
        hash: &blake3::Hash,
        wasm: &[u8],
        limits: &Limits,
    ) -> Result<Compiled, LoadError> {
        let path = compile::cache_path(&self.engine, &self.cache, hash);
        let component = match compile::load_cached(&self.engine, &path) {
            Ok(component) => component,
            Err(_) => {
                compile::in_child(&self.compiler, wasm, &path, limits.compile_timeout).await?;
                compile::load_cached(&self.engine, &path)
                    .map_err(|error| LoadError::Compile(format!("{error:#}")))?
            }
        };
        self.linker
            .instantiate_pre(&component)
            .map(Compiled)
            .map_err(|error| LoadError::Imports(vec![format!("{error:#}")]))
    }

    /// Keeps the epoch ticking until the result is dropped.
    pub(crate) fn running(&self) -> Arc<()> {
        let running = self.calls.clone();
        self.ticker.unpark();
        running
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.calls = Arc::default();
        self.ticker.unpark();
    }
}

fn tick(engine: &Engine, calls: &Weak<()>) {
    loop {
        match calls.strong_count() {
            0 => return,
            1 => thread::park(),
            _ => {
                thread::sleep(TICK);
                engine.increment_epoch();
            }
        }
    }
}
