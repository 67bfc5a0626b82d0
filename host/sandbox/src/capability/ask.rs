//! What the sandbox cannot do itself, it asks of whoever made the call.

use std::any::Any;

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
pub(crate) async fn ask<T, R: Any + Send>(
    events: mpsc::Sender<Event>,
    request: impl FnOnce(Reply<T>) -> R,
) -> wasmtime::Result<(Result<T, Refusal>,)> {
    let (reply, replied) = oneshot::channel();
    let _ = events.send(Event::Request(Box::new(request(reply)))).await;
    Ok((replied.await?,))
}
