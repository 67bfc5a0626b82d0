//! Serves `belay:host/browser`. Chromium has no network: each request of a page is paused, judged as the
//! plugin's own would be, and made by the host.

mod actions;
mod again;
mod chromium;
mod files;
mod form;
mod leaks;
mod login;
mod outline;
mod profile;
mod requests;
mod running;
mod visit;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::path::PathBuf;

use belay_policy::SettingsError;
use belay_policy::document::Setting;
use belay_sandbox::Fault;
use belay_sandbox::browser::{Action, Request};
pub(crate) use form::Form;
use running::Browser;
use visit::Visit;

use crate::net::{Stop, Traffic, Unmet};
use crate::{Failure, FailureKind};

/// The browsers that a session has open, by profile. They outlive each call.
#[derive(Default)]
pub(crate) struct Browsers(RefCell<HashMap<String, Browser>>);

/// The `[browser]` table of config.toml.
#[derive(Default)]
pub(crate) struct Settings {
    program: Option<PathBuf>,
}

impl Settings {
    pub fn parse(table: &Setting) -> Result<Self, SettingsError> {
        let mut settings = Self::default();
        for setting in table.table()? {
            match setting.name() {
                "program" => settings.program = Some(setting.text()?.into()),
                _ => return Err(setting.unknown(&["program"])),
            }
        }
        Ok(settings)
    }
}

/// An error for the guest, with what it can do instead.
fn mistake(message: impl Display, suggestion: &str) -> Unmet {
    Unmet::Fault(Fault::Invalid, Failure::new(FailureKind::Tool, message).suggest(suggestion))
}

fn denial(message: impl Display, hint: impl Display) -> Unmet {
    Unmet::Fault(Fault::Denied, Failure::new(FailureKind::Denied, message).hint(hint))
}

impl<'a> Traffic<'a> {
    pub(crate) async fn serve_browser(&mut self, request: Request) -> Result<(), Stop> {
        match request {
            Request::Act(action, reply) => {
                let waits = matches!(action, Action::Wait { .. });
                let page = match actions::check(&action) {
                    Ok(()) => self.visit(waits, async |visit| visit.act(action).await).await,
                    Err(unmet) => Err(unmet),
                };
                self.reply(page, reply)
            }
            Request::Screenshot(reply) => {
                let file = self.visit(false, async |visit| visit.screenshot().await).await;
                self.reply(file, reply)
            }
            Request::Download(source, reply) => {
                let file = self.visit(false, async |visit| visit.download(source).await).await;
                self.reply(file, reply)
            }
        }
    }

    /// The browser is out of the session meanwhile, so that a call which is cut short ends it.
    async fn visit<T>(
        &mut self,
        waits: bool,
        work: impl AsyncFnOnce(&mut Visit<'_, 'a>) -> Result<T, Unmet>,
    ) -> Result<T, Unmet> {
        if !self.grant.extras.browser {
            let hint = self.plugin.allow("browser", "X");
            let message = format!("{} may not drive a browser", self.plugin.name);
            return Err(denial(message, hint.trim_end_matches(" X")));
        }
        let (browsers, name) = (&self.session.browsers.0, self.plugin.folder_name());
        let open = browsers.borrow_mut().remove(&name).filter(Browser::is_running);
        let mut visit = Visit::begin(self, open, waits).await?;
        let mut result = work(&mut visit).await;
        // Or whoever mends the cause would send the form a second time.
        if let Err(Unmet::Fault(_, failure) | Unmet::Stop(Stop::Failed(failure))) = &mut result
            && !visit.sent.is_empty()
        {
            let sent = visit.sent.join("; ");
            failure.message = format!(
                "{}. Already sent, so do not repeat it: {sent}",
                failure.message.trim_end_matches('.')
            );
        }
        // `belay approve` needs the profile, and the page as it was before this call.
        let is_pending = matches!(result, Err(Unmet::Stop(Stop::Pending(..))));
        let browser = visit.end(!is_pending).await?;
        if !is_pending && !browser.is_stuck {
            browsers.borrow_mut().insert(name, browser);
        }
        result
    }
}
