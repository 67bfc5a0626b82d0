//! One call that the user makes, with no model.

use std::sync::Arc;

use belay_sandbox::Streams;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::belay::Belay;
use crate::call::{Call, Options, Receipt, Unwatched, User};
use crate::capability::Outside;
use crate::catalogue::Plugin;
use crate::failure::{Failure, FailureKind};

/// What is called.
pub enum Target {
    /// A plugin's tool.
    Plugin(Arc<Plugin>, String),
    /// An outside server's tool.
    Outside(Arc<Outside>, String),
}

impl Belay {
    pub async fn call(
        &self,
        target: &Target,
        arguments: &Value,
        options: Options,
        user: &dyn User,
        cancel: &CancellationToken,
    ) -> Result<Receipt, Failure> {
        let runtime = self.lease()?;
        let mut caller = crate::capability::caller(&runtime, user, options)?;
        Ok(match target {
            Target::Plugin(plugin, tool) => caller.call(Call::new(plugin, tool, arguments, cancel)).await,
            Target::Outside(server, tool) => {
                server.call(&mut caller, tool, arguments, &Unwatched, cancel).await
            }
        })
    }

    /// Runs a WASI command with these arguments, on the host's own streams.
    pub async fn exec(
        &self,
        plugin: &Plugin,
        words: &[String],
        streams: Streams,
        options: Options,
        user: &dyn User,
        cancel: &CancellationToken,
    ) -> Result<Receipt, Failure> {
        let runtime = self.lease()?;
        let mut caller = crate::capability::caller(&runtime, user, options)?;
        let Some(command) = plugin.description.tools.iter().find(|tool| tool.is_command()) else {
            let failure = Failure::new(FailureKind::Plugin, format!("{} is not a WASI command", plugin.name));
            return Err(failure.hint("use `belay call` for its tools"));
        };
        let arguments = json!({"args": words});
        Ok(caller
            .call(Call { streams: Some(streams), ..Call::new(plugin, &command.name, &arguments, cancel) })
            .await)
    }
}
