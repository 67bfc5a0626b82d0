//! Makes running guests give way now and then, so that a deadline or a cancellation can stop them.

use std::sync::{Arc, Weak};
use std::thread::{self, Thread};
use std::time::Duration;

use wasmtime::Engine;

const TICK: Duration = Duration::from_millis(10);

pub(crate) struct Ticker {
    /// Each call in progress holds a clone. With none, the thread sleeps.
    calls: Arc<()>,
    thread: Thread,
}

impl Ticker {
    pub fn new(engine: Engine) -> std::io::Result<Self> {
        let calls = Arc::new(());
        let watched = Arc::downgrade(&calls);
        let thread = thread::Builder::new().name("epoch".into()).spawn(move || tick(&engine, &watched))?;
        Ok(Self { calls, thread: thread.thread().clone() })
    }

    /// Keeps the epoch ticking until the result is dropped.
    pub fn running(&self) -> Arc<()> {
        let running = self.calls.clone();
        self.thread.unpark();
        running
    }
}

impl Drop for Ticker {
    fn drop(&mut self) {
        self.calls = Arc::default();
        self.thread.unpark();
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
