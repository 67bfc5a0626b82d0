//! Ctrl-C stops the step in progress. A second one, before that has ended, stops the program.

use std::sync::{LazyLock, Mutex, MutexGuard};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

pub struct Interrupt(());

fn current() -> MutexGuard<'static, CancellationToken> {
    static CURRENT: LazyLock<Mutex<CancellationToken>> = LazyLock::new(Mutex::default);
    belay_runtime::locked(&CURRENT)
}

impl Interrupt {
    pub fn watch() -> Self {
        static WATCHING: std::sync::Once = std::sync::Once::new();
        WATCHING.call_once(|| {
            // Without the handler Ctrl-C kills the process, which loses nothing either.
            let Ok(mut presses) = signal(SignalKind::interrupt()) else { return };
            tokio::spawn(async move {
                while presses.recv().await.is_some() {
                    match current() {
                        token if token.is_cancelled() => std::process::exit(130),
                        token => token.cancel(),
                    }
                }
            });
        });
        Self(())
    }

    /// For a Ctrl-C that a line editor has read as a key.
    pub fn press() {
        current().cancel();
    }

    /// The token for the next piece of work.
    pub fn next(&self) -> CancellationToken {
        let token = CancellationToken::new();
        *current() = token.clone();
        token
    }
}
