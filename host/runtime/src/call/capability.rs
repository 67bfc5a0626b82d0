//! What a guest can ask of the host, as the path of a call sees it.

use std::any::Any;

use belay_sandbox::{Fault, Limit};
use futures_util::future::LocalBoxFuture;
use tokio_util::sync::CancellationToken;

use crate::call::{Guest, Receipt, SendPreview};
use crate::failure::{Failure, FailureKind};

/// The host's side of one interface, for one call. Nothing leaves it but through the guest's gate.
pub(crate) trait Capability {
    /// What the sandbox hands over when the guest uses the interface.
    type Request: Any;

    /// Answers one request. An error ends the call.
    async fn serve(&mut self, request: Self::Request, guest: &mut Guest<'_>) -> Result<(), Stop>;

    /// The guest has ended, in whatever way, and its stage is yet to be settled. An error fails the call.
    async fn end(&mut self, _guest: &mut Guest<'_>) -> Result<(), Failure> {
        Ok(())
    }

    /// Whether [`Self::conclude`] would do anything.
    fn has_more_to_do(&self) -> bool {
        false
    }

    /// The call has succeeded, and its change is applied or awaits approval. An error fails the call, and the change stays.
    async fn conclude(
        &mut self,
        _guest: &mut Guest<'_>,
        _receipt: &Receipt,
        _cancel: &CancellationToken,
    ) -> Result<(), Failure> {
        Ok(())
    }
}

/// Makes the capabilities for one call.
pub(crate) type Capabilities = Box<dyn Fn() -> Vec<Box<dyn Served>>>;

/// Any [`Capability`], whatever its request.
pub(crate) trait Served {
    fn takes(&self, request: &dyn Any) -> bool;
    fn has_more_to_do(&self) -> bool;
    fn serve<'a>(
        &'a mut self,
        request: Box<dyn Any>,
        guest: &'a mut Guest,
    ) -> LocalBoxFuture<'a, Result<(), Stop>>;
    fn end<'a>(&'a mut self, guest: &'a mut Guest) -> LocalBoxFuture<'a, Result<(), Failure>>;
    fn conclude<'a>(
        &'a mut self,
        guest: &'a mut Guest,
        receipt: &'a Receipt,
        cancel: &'a CancellationToken,
    ) -> LocalBoxFuture<'a, Result<(), Failure>>;
}

impl<T: Capability> Served for T {
    fn takes(&self, request: &dyn Any) -> bool {
        request.is::<T::Request>()
    }

    fn has_more_to_do(&self) -> bool {
        Capability::has_more_to_do(self)
    }

    fn serve<'a>(
        &'a mut self,
        request: Box<dyn Any>,
        guest: &'a mut Guest,
    ) -> LocalBoxFuture<'a, Result<(), Stop>> {
        Box::pin(Capability::serve(self, *request.downcast().expect("a request that it takes"), guest))
    }

    fn end<'a>(&'a mut self, guest: &'a mut Guest) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(Capability::end(self, guest))
    }

    fn conclude<'a>(
        &'a mut self,
        guest: &'a mut Guest,
        receipt: &'a Receipt,
        cancel: &'a CancellationToken,
    ) -> LocalBoxFuture<'a, Result<(), Failure>> {
        Box::pin(Capability::conclude(self, guest, receipt, cancel))
    }
}

/// Why a request ends its call.
pub(crate) enum Stop {
    Failed(Failure),
    Limit(Limit),
    /// A send awaits approval. It has this fingerprint.
    Pending(Box<SendPreview>, String),
}

/// How a request failed: with an error for the guest, or in a way that ends the call.
pub(crate) enum Unmet {
    Fault(Fault, Failure),
    Stop(Stop),
}

/// A failure that the guest is told of, and may get over.
pub(crate) fn refusal(failure: Failure) -> Unmet {
    Unmet::Fault(if failure.kind == FailureKind::Denied { Fault::Denied } else { Fault::Invalid }, failure)
}

impl<T: Into<Failure>> From<T> for Unmet {
    fn from(failure: T) -> Self {
        Self::Stop(Stop::Failed(failure.into()))
    }
}
