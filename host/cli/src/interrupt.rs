//! Ctrl-C stops the step in progress. A second one, before that has ended, stops the program.

use std::sync::{Arc, Mutex, PoisonError};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub struct Interrupt(Arc<Mutex<CancellationToken>>);

impl Interrupt {
    pub fn watch() -> Self {
        let current = Arc::<Mutex<CancellationToken>>::default();
        // Without the handler Ctrl-C kills the process, which loses nothing either.
        if let Ok(mut presses) = signal(SignalKind::interrupt()) {
            let current = current.clone();
            tokio::spawn(async move {
                while presses.recv().await.is_some() {
                    match current.lock().unwrap_or_else(PoisonError::into_inner) {
                        token if token.is_cancelled() => std::process::exit(130),
                        token => token.cancel(),
                    }
                }
            });
        }
        Self(current)
    }

    /// The token for the next piece of work.
    pub fn next(&self) -> CancellationToken {
        let token = CancellationToken::new();
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = token.clone();
        token
    }
}
