//! Serves `belay:host/mail`.

use crate::net::{Stop, Traffic};

impl Traffic<'_> {
    pub(crate) async fn serve_mail(&mut self, request: belay_sandbox::mail::Request) -> Result<(), Stop> {
        match request {}
    }
}
