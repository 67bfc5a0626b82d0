//! Opening, clicking, typing and waiting.

use std::time::Duration;

use belay_policy::SecretRule;
use belay_sandbox::Fault;
use belay_sandbox::capability::browser::{Action, Entry, Page};
use serde_json::json;
use tokio::time::Instant;
use url::Url;

use super::mistake;
use super::outline::Element;
use super::profile::Step;
use super::visit::{Cause, Visit, text};
use crate::call::{Unmet, refusal};
use crate::capability::http::may_carry_address;
use crate::failure::{Failure, FailureKind};

const LONGEST_WAIT: u32 = 45;
/// In bytes, of an address or of what is typed.
const LONGEST_TEXT: usize = 100_000;

/// Keeps the fragment, by which many sites choose what to show.
pub(super) fn address(typed: &str) -> Result<Url, Failure> {
    // Or the host of `localhost:8443/home` would be taken for a scheme.
    let authority = typed.split(['/', '?', '#']).next().unwrap_or_default();
    let has_port = authority.rsplit_once(':').is_some_and(|(host, port)| {
        (host == "localhost" || host.contains(['.', '['])) && port.parse::<u16>().is_ok()
    });
    let whole = if has_port { format!("https://{typed}") } else { typed.into() };
    let mut url = belay_policy::net::normalise(&whole).map_err(|why| {
        Failure::new(FailureKind::Arguments, format!("that address cannot be opened: {why}"))
            .suggest("give a whole address, such as https://example.org/")
    })?;
    url.set_fragment(typed.split_once('#').map(|(_, fragment)| fragment));
    Ok(url)
}

/// Refuses what is wrong on any page, before a browser is started for it.
pub(super) fn check(action: &Action) -> Result<(), Unmet> {
    match action {
        Action::Open(text) | Action::Click(text) | Action::Fill { entry: Entry::Text(text), .. }
            if text.len() > LONGEST_TEXT =>
        {
            Err(mistake(format!("the text is longer than {LONGEST_TEXT} bytes"), "give a shorter one"))
        }
        Action::Open(url) => address(url).map(drop).map_err(|failure| Unmet::Fault(Fault::Invalid, failure)),
        Action::Wait { seconds, .. } if *seconds > LONGEST_WAIT => {
            Err(mistake(format!("a wait can be {LONGEST_WAIT} seconds at most"), "wait several times"))
        }
        _ => Ok(()),
    }
}

impl Visit<'_, '_> {
    pub async fn act(&mut self, action: Action) -> Result<Page, Unmet> {
        if !matches!(action, Action::Open(_)) {
            self.come_back().await?;
        }
        match action {
            Action::Open(url) => {
                for tab in self.browser.tabs.split_off(1) {
                    self.browser.chromium.pipe.send(
                        None,
                        "Target.closeTarget",
                        json!({"targetId": tab.target}),
                    );
                }
                self.open(&url).await?;
            }
            Action::Read => self.settle().await?,
            Action::Click(element) => {
                let element = self.find(&element, |_| true).await?;
                self.step(&element, None, false).await?;
            }
            Action::Fill { element, entry, submit } => {
                let element = self.find(&element, Element::takes_text).await?;
                self.confirm_typing(&element, &entry)?;
                self.step(&element, Some(entry), submit).await?;
            }
            Action::Wait { text, seconds } => self.wait(text, seconds).await?,
        }
        self.page().await
    }

    /// Goes to an address that the guest has chosen. One that could carry the user's text is sent as a form is.
    pub async fn open(&mut self, url: &str) -> Result<(), Unmet> {
        let typed = address(url).map_err(|failure| Unmet::Fault(Fault::Invalid, failure))?;
        let mut whole = typed.clone();
        whole.set_fragment(None);
        // The page's scripts can read a fragment, though it is not sent.
        let has_own_fragment =
            typed.fragment().is_some_and(|part| !self.guest.gate.ledger.knowledge.vouches_for(part));
        if may_carry_address(&whole, self.guest) {
            self.carrying = Some(whole);
        }
        if has_own_fragment {
            self.confirm_text(&typed.origin().ascii_serialization(), typed.fragment().unwrap_or_default())?;
        }
        self.go(url).await
    }

    pub async fn go(&mut self, url: &str) -> Result<(), Unmet> {
        let url = address(url).map_err(|failure| Unmet::Fault(Fault::Invalid, failure))?;
        self.cause = Cause::Arrival;
        let went = self.tell("Page.navigate", json!({"url": url.as_str()})).await?;
        self.settle().await?;
        self.cause = Cause::Page;
        match text(&went["errorText"]) {
            // A download, or an error page with no text.
            "" | "net::ERR_ABORTED" | "net::ERR_HTTP_RESPONSE_CODE_FAILURE" => Ok(()),
            why => Err(mistake(format!("{url} could not be shown: {why}"), "check the address")),
        }
    }

    pub async fn step(&mut self, element: &Element, entry: Option<Entry>, submit: bool) -> Result<(), Unmet> {
        let downloads = self.browser.downloads.len();
        self.cause = Cause::Action;
        self.perform(element, entry.as_ref()).await?;
        if submit {
            for kind in ["keyDown", "keyUp"] {
                let key = json!({"type": kind, "key": "Enter", "code": "Enter", "windowsVirtualKeyCode": 13, "text": "\r"});
                self.tell("Input.dispatchKeyEvent", key).await?;
            }
        }
        self.linger().await?;
        self.browser.is_acting = self.cause == Cause::Action;
        let is_file = self.wants_file || self.browser.downloads.len() > downloads;
        if !self.has_arrived && self.last_send.is_none() && !is_file {
            let answers = std::mem::take(&mut self.answers);
            self.browser.trail.steps.push(Step { key: element.key.clone(), entry, answers });
        }
        Ok(())
    }

    pub async fn perform(&mut self, element: &Element, entry: Option<&Entry>) -> Result<(), Unmet> {
        let typed = match entry {
            None => None,
            Some(_) if !element.takes_text() => {
                return Err(mistake(
                    format!("that {} takes no text", element.kind),
                    "click it, or name a field",
                ));
            }
            Some(Entry::Text(text)) => Some(text.clone()),
            Some(Entry::Secret(name)) => Some(self.password(name, element)?),
        };
        self.browser.typed.extend(typed.clone());
        self.browser
            .passwords
            .extend(typed.clone().filter(|text| element.kind == "password" && !text.is_empty()));
        let verb = if typed.is_some() { "fill" } else { "click" };
        let argument =
            json!({"key": element.key, "origin": element.origin, "kind": element.kind, "text": typed});
        match self.script(verb, argument).await?.as_str() {
            Some(why) => Err(mistake(self.blank(why), "read the page again")),
            None => Ok(()),
        }
    }

    fn password(&mut self, name: &str, field: &Element) -> Result<String, Unmet> {
        let guest = &*self.guest;
        let site = Url::parse(&field.origin).map(|url| belay_policy::NetRule::site("GET", &url));
        let is_it = |rule: &SecretRule| {
            rule.name == name
                && rule.header == SecretRule::PASSWORD
                && site.as_ref().is_ok_and(|site| rule.host.covers_site_of(site))
        };
        if !guest.grant.extras.secrets.iter().any(is_it) {
            let rules = guest.grant.extras.secrets.iter().filter(|rule| rule.header == SecretRule::PASSWORD);
            let granted: String =
                rules.map(|rule| format!("; it has `{}` for {}", rule.name, rule.host)).collect();
            let message = format!(
                "{} may not type the secret `{name}` on {}{granted}",
                guest.plugin.name, field.origin
            );
            let rule = format!("{name}@{} {}", field.origin, SecretRule::PASSWORD);
            return Err(refusal(guest.lacks(message, "secret", Some(&rule))));
        }
        if field.kind != "password" {
            return Err(mistake("a secret is typed only into a password field", "name that field"));
        }
        Ok(guest.secret(name)?)
    }

    async fn wait(&mut self, wanted: Option<String>, seconds: u32) -> Result<(), Unmet> {
        let end = Instant::now() + Duration::from_secs(seconds.into());
        if self.browser.is_acting {
            self.cause = Cause::Action;
        }
        loop {
            self.loads = 0;
            // Blanked first, or waiting would be a way to guess a secret letter by letter.
            let shown = self.see().await?.text;
            let shown = self.blank(&shown).to_lowercase();
            match &wanted {
                Some(text) if shown.contains(&text.to_lowercase()) => return Ok(()),
                Some(text) if Instant::now() >= end => {
                    let message = format!("the page did not show {text:?} within {seconds} s");
                    return Err(mistake(message, "read the page to see what it shows"));
                }
                None if Instant::now() >= end => return Ok(()),
                _ => {}
            }
            let pause = Instant::now() + Duration::from_millis(250);
            while Instant::now() < pause {
                self.next(pause).await?;
            }
        }
    }
}
