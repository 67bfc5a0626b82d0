//! Serves `belay:host/browser`. Chromium has no network: each request of a page is paused, judged as the
//! plugin's own would be, and made by the host.

mod actions;
mod again;
mod chromium;
mod files;
mod form;
mod input;
mod leaks;
mod login;
mod outline;
mod profile;
mod requests;
mod running;
mod traffic;
mod visit;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fmt::Display;
use std::rc::Rc;

use belay_sandbox::Fault;
use belay_sandbox::capability::browser::{Action, Request};
use form::Form;
pub use login::{forget_browser, sign_in};
use running::Browser;
use visit::Visit;

use super::http::Web;
use crate::call::{Capability, Guest, Stop, Unmet, refusal};
use crate::failure::{Failure, FailureKind};

/// The browsers that a caller has open, by profile. They outlive each call.
pub(super) type Browsers = Rc<RefCell<HashMap<String, Browser>>>;

pub(super) struct Browsing {
    browsers: Browsers,
    web: Web,
}

/// An error for the guest, with what it can do instead.
fn mistake(message: impl Display, suggestion: &str) -> Unmet {
    Unmet::Fault(Fault::Invalid, Failure::new(FailureKind::Tool, message).suggest(suggestion))
}

fn denial(message: impl Display, hint: impl Display) -> Unmet {
    Unmet::Fault(Fault::Denied, Failure::new(FailureKind::Denied, message).hint(hint))
}

impl Capability for Browsing {
    type Request = Request;

    async fn serve(&mut self, request: Request, guest: &mut Guest<'_>) -> Result<(), Stop> {
        match request {
            Request::Act(action, reply) => {
                let waits = matches!(action, Action::Wait { .. });
                let page = match actions::check(&action) {
                    Ok(()) => self.visit(guest, waits, async |visit| visit.act(action).await).await,
                    Err(unmet) => Err(unmet),
                };
                guest.reply(page, reply)
            }
            Request::Screenshot(reply) => {
                let file = self.visit(guest, false, async |visit| visit.screenshot().await).await;
                guest.reply(file, reply)
            }
            Request::Download(source, reply) => {
                let file = self.visit(guest, false, async |visit| visit.download(source).await).await;
                guest.reply(file, reply)
            }
        }
    }
}

impl Browsing {
    pub fn new(browsers: Browsers) -> Self {
        Self { browsers, web: Web::default() }
    }

    /// The browser is out of the list meanwhile, so that a call which is cut short ends it.
    async fn visit<'a, T>(
        &mut self,
        guest: &mut Guest<'a>,
        waits: bool,
        work: impl AsyncFnOnce(&mut Visit<'_, 'a>) -> Result<T, Unmet>,
    ) -> Result<T, Unmet> {
        if !guest.grant.extras.browser {
            let message = format!("{} may not drive a browser", guest.plugin.name);
            return Err(refusal(guest.lacks(message, "browser", None)));
        }
        let name = guest.plugin.folder_name();
        let open = self.browsers.borrow_mut().remove(&name).filter(Browser::is_running);
        let mut visit = Visit::begin(guest, &mut self.web, open, waits).await?;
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
            self.browsers.borrow_mut().insert(name, browser);
        }
        result
    }
}
