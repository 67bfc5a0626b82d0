//! What the sandbox cannot do itself, it asks of whoever made the call.

use tokio::sync::{mpsc, oneshot};
use wasmtime::component::{ComponentType, Lower};

use crate::Event;

/// Why the host did not do it. It returns to the guest, as `belay:host/types.error`.
#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Refusal {
    pub message: String,
    pub retryable: bool,
    pub suggestion: Option<String>,
}

/// Where the answer goes.
pub type Reply<T> = oneshot::Sender<Result<T, Refusal>>;

/// Fails only once the call has ended, when nobody listens.
pub(crate) async fn ask<T>(
    events: mpsc::Sender<Event>,
    event: impl FnOnce(Reply<T>) -> Event,
) -> wasmtime::Result<(Result<T, Refusal>,)> {
    let (reply, replied) = oneshot::channel();
    let _ = events.send(event(reply)).await;
    Ok((replied.await?,))
}
