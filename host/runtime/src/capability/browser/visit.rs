//! A browser while a call drives it. Whatever waits here also answers the page, which waits in turn.

use std::collections::BTreeSet;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::Instant;

use super::again::Answers;
use super::mistake;
use super::profile::Trail;
use super::running::{Browser, Tab};
use crate::call::{Guest, Unmet};
use crate::capability::http::Web;

/// How long a page may take to load its parts, and then to fall quiet, before it is read as it is.
const LOADING: Duration = Duration::from_secs(15);
const CHATTER: Duration = Duration::from_secs(4);
const QUIET: Duration = Duration::from_millis(400);
/// How long a page gets to act on a click or on typing, as one does that saves after a pause.
const LINGER: Duration = Duration::from_millis(1500);
/// How long a page that is waiting for nothing may take over a command.
const BUSY: Duration = Duration::from_secs(10);
const MOST_NOTES: usize = 8;

/// What the page's requests are put down to.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    /// The page itself, which may send nothing.
    Page,
    /// A page that an action led to. It may pass the window on with a form, as single sign-on does.
    Arrival,
    Action,
}

pub(super) struct Visit<'t, 'a> {
    pub guest: &'t mut Guest<'a>,
    pub web: &'t mut Web,
    pub browser: Browser,
    /// The address that the guest is opening, if that could carry the user's text.
    pub carrying: Option<url::Url>,
    pub cause: Cause,
    pub wants_file: bool,
    pub last_send: Option<Instant>,
    /// Each send, with its answer's status.
    pub sent: Vec<String>,
    /// The error status that the window or a download last got.
    pub refusal: Option<u16>,
    pub has_arrived: bool,
    /// How often the window has loaded a page without coming to rest.
    pub loads: usize,
    /// What this call's action has read.
    pub answers: Answers,
    /// What a step read, while it is done again.
    pub repeating: Option<Answers>,
    pub notes: Vec<String>,
    /// The sites of the page's parts that were not granted.
    pub blocked: BTreeSet<String>,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl<'t, 'a> Visit<'t, 'a> {
    /// A call that `waits` carries the last action on.
    pub async fn begin(
        guest: &'t mut Guest<'a>,
        web: &'t mut Web,
        open: Option<Browser>,
        waits: bool,
    ) -> Result<Self, Unmet> {
        let browser = match open {
            Some(browser) => browser,
            None => Browser::start(guest).await?,
        };
        let cause = if waits && browser.is_acting { Cause::Action } else { Cause::Page };
        let mut visit = Self {
            guest,
            web,
            browser,
            cause,
            carrying: None,
            wants_file: false,
            last_send: None,
            sent: Vec::new(),
            refusal: None,
            has_arrived: false,
            loads: 0,
            answers: Answers::new(),
            repeating: None,
            notes: Vec::new(),
            blocked: BTreeSet::new(),
        };
        // What the page has asked for since the last call is not the doing of a new action.
        for _ in 0..visit.browser.chromium.messages.len() {
            visit.next(Instant::now() + QUIET).await?;
        }
        if visit.browser.tabs.is_empty() {
            visit.browser.is_live = false;
            visit.command(None, "Target.createTarget", json!({"url": "about:blank"})).await?;
        }
        while visit.browser.tabs.is_empty() {
            visit.next(Instant::now() + QUIET).await?;
        }
        Ok(visit)
    }

    pub async fn end(mut self, keeps_trail: bool) -> Result<Browser, Unmet> {
        self.cause = Cause::Page;
        if let Ok(cookies) = self.command(None, "Storage.getCookies", json!({})).await {
            self.browser.profile.keep_cookies(&cookies)?;
        }
        let Browser { profile, trail, .. } = &self.browser;
        if keeps_trail && self.holds_password(&trail.url) {
            let site = url::Url::parse(&trail.url).map(|url| url.origin().ascii_serialization());
            let url = site.unwrap_or_default();
            profile.keep_trail(&Trail { url, is_answer: true, last: trail.last, ..Trail::default() })?;
        } else if keeps_trail {
            profile.keep_trail(trail)?;
        }
        Ok(self.browser)
    }

    pub fn note(&mut self, note: String) {
        if self.notes.len() < MOST_NOTES && !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    pub fn is_tab(&self, frame: &Value) -> bool {
        self.browser.tabs.iter().any(|tab| tab.target == *frame)
    }

    pub async fn command(
        &mut self,
        session: Option<&str>,
        method: &str,
        params: Value,
    ) -> Result<Value, Unmet> {
        let id = self.browser.chromium.pipe.send(session, method, params);
        let mut start = Instant::now();
        let why = loop {
            start = start.max(self.last_send.unwrap_or(start));
            if !self.browser.fetches.is_empty() {
                start = Instant::now();
            } else if session.is_some() && (self.browser.is_stuck || start.elapsed() > BUSY) {
                self.browser.is_stuck = true;
                let message =
                    format!("a script kept the page busy for {} s, so it was closed", BUSY.as_secs());
                return Err(mistake(message, "open another page"));
            }
            match self.next(Instant::now() + QUIET).await? {
                Some(mut reply) if reply["id"] == id => match reply["error"]["message"].as_str() {
                    Some(why) => break why.to_owned(),
                    None => return Ok(reply["result"].take()),
                },
                _ if session.is_some_and(|own| self.browser.tabs.iter().all(|tab| tab.session != own)) => {
                    break "its tab has closed".into();
                }
                _ => {}
            }
        };
        Err(mistake(format!("the page did not respond: {why}"), "read the page, or open it again"))
    }

    /// A command to the tab in front.
    pub async fn tell(&mut self, method: &str, params: Value) -> Result<Value, Unmet> {
        let session = self.browser.tabs.last().map(|tab| tab.session.clone()).unwrap_or_default();
        self.command(Some(&session), method, params).await
    }

    /// Deals with the next thing that happens, and gives it. `None` if nothing did by then.
    pub async fn next(&mut self, until: Instant) -> Result<Option<Value>, Unmet> {
        let Browser { chromium, fetches, .. } = &mut self.browser;
        tokio::select! {
            biased;
            Some(Ok(fetched)) = fetches.join_next() => self.fetched(fetched).map(|()| Some(Value::Null)),
            message = chromium.messages.recv() => {
                let message = message.ok_or_else(|| self.browser.chromium.ended())?;
                self.react(&message).await.map(|()| Some(message))
            }
            () = tokio::time::sleep_until(until) => Ok(None),
        }
    }

    /// Settles after a step. If that seems to have led to nothing, it waits a little more.
    pub async fn linger(&mut self) -> Result<(), Unmet> {
        let end = Instant::now() + LINGER;
        self.settle().await?;
        while Instant::now() < end && !self.has_arrived && self.last_send.is_none() && !self.wants_file {
            if self.next(end).await?.is_some() {
                self.settle().await?;
            }
        }
        Ok(())
    }

    /// Returns when the page has done what it was going to.
    pub async fn settle(&mut self) -> Result<(), Unmet> {
        self.loads = 0;
        let mut start = Instant::now();
        loop {
            let event = self.next(Instant::now() + QUIET).await?;
            let Browser { navigations, downloads, loading, fetches, .. } = &self.browser;
            // The user may have taken a while to answer.
            start = start.max(self.last_send.unwrap_or(start));
            if *navigations > 0 || downloads.iter().any(|download| !download.is_done) {
                start = Instant::now();
            } else if event.is_none() && loading.is_empty() && fetches.is_empty()
                || start.elapsed() > if loading.is_empty() { CHATTER } else { LOADING }
            {
                return Ok(());
            }
        }
    }

    async fn react(&mut self, message: &Value) -> Result<(), Unmet> {
        let (event, session) = (&message["params"], message["sessionId"].as_str());
        let pipe = self.browser.chromium.pipe.clone();
        match text(&message["method"]) {
            "Fetch.requestPaused" => return self.paused(event).await,
            "Browser.downloadWillBegin" | "Browser.downloadProgress" => return self.downloading(event),
            "Target.attachedToTarget" => {
                let (target, session) = (text(&event["targetInfo"]["targetId"]), text(&event["sessionId"]));
                pipe.send(Some(session), "Page.enable", json!({}));
                pipe.send(Some(session), "Runtime.runIfWaitingForDebugger", json!({}));
                self.browser.tabs.push(Tab { target: target.into(), session: session.into() });
            }
            "Target.detachedFromTarget" => {
                self.browser.tabs.retain(|tab| tab.session != event["sessionId"]);
                self.browser.loading.remove(text(&event["targetId"]));
            }
            "Page.frameStartedLoading" if self.is_tab(&event["frameId"]) => {
                self.browser.loading.insert(text(&event["frameId"]).into());
            }
            "Page.frameStoppedLoading" => drop(self.browser.loading.remove(text(&event["frameId"]))),
            "Page.frameRequestedNavigation" if event["reason"] == "formSubmissionGet" => {
                self.browser
                    .forms
                    .extend(belay_policy::net::normalise(text(&event["url"])).map(String::from));
            }
            // Of a new tab, Chromium does not say whether a form or a link opens it.
            "Page.windowOpen" => {
                let url = text(&event["url"]);
                if url
                    .split_once('?')
                    .is_some_and(|(path, _)| self.browser.actions.iter().any(|it| it == path))
                {
                    self.browser.forms.extend(belay_policy::net::normalise(url).map(String::from));
                }
            }
            "Page.frameNavigated"
                if self.is_tab(&event["frame"]["id"]) && event["frame"]["url"] != "about:blank" =>
            {
                self.browser.trail.steps.clear();
                self.browser.is_acting = false;
                (self.browser.trail.is_answer, self.has_arrived) = (self.browser.went_by_send, true);
                if self.cause == Cause::Action {
                    self.cause = Cause::Arrival;
                }
            }
            "Page.javascriptDialogOpening" => return self.answer_dialog(event, session),
            _ => {}
        }
        Ok(())
    }
}
