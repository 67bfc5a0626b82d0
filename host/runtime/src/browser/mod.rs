//! Serves `belay:host/browser`.

use crate::net::{Stop, Traffic};

impl Traffic<'_> {
    pub(crate) async fn serve_browser(
        &mut self,
        request: belay_sandbox::browser::Request,
    ) -> Result<(), Stop> {
        match request {}
    }
}

/// The browsers that a session has open, which outlive each call.
#[derive(Default)]
pub(crate) struct Browsers {}

/// The `[browser]` table of config.toml.
#[derive(Default)]
pub(crate) struct Settings {}

impl Settings {
    pub fn parse(_table: &belay_policy::document::Setting) -> Result<Self, belay_policy::SettingsError> {
        Ok(Self {})
    }
}
