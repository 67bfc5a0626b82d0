//! `belay browser`.

use belay_runtime::Runtime;
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::interrupt::Interrupt;
use crate::show::Printer;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// Open a window in which you sign in by hand. The plugin's browser then stays signed in
    Login {
        /// The address of the page to sign in on
        url: String,
        /// The plugin whose browser it is
        #[arg(long, default_value = "browser")]
        plugin: String,
    },
    /// Delete a plugin's browser profile, with all its sign-ins
    Forget {
        /// The plugin whose browser it is
        #[arg(long, default_value = "browser")]
        plugin: String,
    },
}

pub async fn browser(runtime: &Runtime, command: Command, out: Printer) -> Outcome {
    match command {
        Command::Login { url, plugin } => {
            let (plugin, done) = (runtime.plugin(&plugin)?, Interrupt::watch().next());
            let opened = || out.note("Sign in, then close the window or press Ctrl-C.");
            belay_runtime::capability::sign_in(runtime, &plugin, &url, opened, &done).await?;
            out.line(&format!("Kept for the plugin {}, until `belay browser forget`.", plugin.name));
        }
        Command::Forget { plugin } => {
            belay_runtime::capability::forget_browser(runtime, &*runtime.plugin(&plugin)?).await?;
            out.line(&format!("Deleted the browser profile of the plugin {plugin}."));
        }
    }
    out.value(&json!({"status": "ok"}));
    Ok(Exit::DONE)
}
