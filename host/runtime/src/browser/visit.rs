//! A browser while a call drives it. Whatever waits here also answers the page, which waits in turn.

use std::collections::{BTreeSet, HashSet};
use std::sync::Arc;
use std::time::Duration;

use belay_policy::SecretRule;
use serde_json::{Value, json};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::Instant;

use super::chromium::{self, Chromium};
use super::files::Download;
use super::mistake;
use super::profile::{Profile, Trail};
use super::requests::Fetched;
use crate::net::{Traffic, Unmet};

/// How long a page may take to load its parts, and then to fall quiet, before it is read as it is.
const LOADING: Duration = Duration::from_secs(15);
const CHATTER: Duration = Duration::from_secs(4);
const QUIET: Duration = Duration::from_millis(400);
const MOST_NOTES: usize = 8;

pub(super) struct Tab {
    /// Also the id of its top frame.
    pub target: String,
    pub session: String,
}

pub(super) struct Browser {
    /// First, so that it has ended before the profile is let go.
    pub chromium: Chromium,
    pub profile: Profile,
    pub trail: Trail,
    /// Whether the window shows the trail's page.
    pub is_live: bool,
    /// The last is the one in front.
    pub tabs: Vec<Tab>,
    loading: HashSet<String>,
    pub fetches: JoinSet<Fetched>,
    pub connections: Arc<Semaphore>,
    /// How many of the fetches are for a whole window.
    pub navigations: usize,
    /// Whether the latest of those was a send.
    pub went_by_send: bool,
    /// Where forms are about to go by GET.
    pub forms: Vec<String>,
    pub downloads: Vec<Download>,
    pub typed: Vec<String>,
    pub passwords: Vec<String>,
    pub secrets: Vec<SecretRule>,
}

impl Browser {
    pub fn is_running(&self) -> bool {
        !self.chromium.messages.is_closed()
    }
}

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
    pub traffic: &'t mut Traffic<'a>,
    pub browser: Browser,
    pub cause: Cause,
    pub wants_file: bool,
    pub last_send: Option<Instant>,
    pub has_arrived: bool,
    pub notes: Vec<String>,
    /// The sites of the page's parts that were not granted.
    pub blocked: BTreeSet<String>,
}

pub(super) fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

impl<'t, 'a> Visit<'t, 'a> {
    pub async fn begin(traffic: &'t mut Traffic<'a>, open: Option<Browser>) -> Result<Self, Unmet> {
        let browser = match open {
            Some(browser) => browser,
            None => Self::start(traffic).await?,
        };
        let (wants_file, last_send, has_arrived, notes, blocked) = Default::default();
        let mut visit = Self { traffic, browser, cause: Cause::Page, wants_file, last_send, has_arrived, notes, blocked };
        // What the page has asked for since the last call is not this one's doing.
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

    async fn start(traffic: &Traffic<'_>) -> Result<Browser, Unmet> {
        let home = &traffic.session.runtime.home;
        let program = chromium::find(home, Some(traffic.grant))?;
        let profile = Profile::take(home, traffic.plugin).await?;
        let _ = std::fs::remove_dir_all(profile.downloads());
        let mut chromium = Chromium::start(&program, &profile.folder, false)?;
        profile.restore_cookies(&mut chromium).await?;
        let folder = profile.downloads().display().to_string();
        let downloads = json!({"behavior": "allowAndName", "downloadPath": folder, "eventsEnabled": true});
        let tabs = json!({"autoAttach": true, "waitForDebuggerOnStart": true, "flatten": true, "filter": [{"type": "page"}]});
        // Asked of the browser itself, it pauses the requests of every tab, frame and worker.
        chromium.pipe.send(None, "Fetch.enable", json!({}));
        chromium.pipe.send(None, "Browser.setDownloadBehavior", downloads);
        chromium.pipe.send(None, "Target.setAutoAttach", tabs);
        let (tabs, loading, fetches, forms, downloads, typed, passwords, secrets) = Default::default();
        Ok(Browser {
            chromium,
            trail: profile.trail(),
            profile,
            is_live: false,
            tabs,
            loading,
            fetches,
            connections: Arc::new(Semaphore::new(12)),
            navigations: 0,
            went_by_send: false,
            forms,
            downloads,
            typed,
            passwords,
            secrets,
        })
    }

    pub async fn end(mut self, keeps_trail: bool) -> Result<Browser, Unmet> {
        self.cause = Cause::Page;
        if let Ok(cookies) = self.command(None, "Storage.getCookies", json!({})).await {
            self.browser.profile.keep_cookies(&cookies)?;
        }
        if keeps_trail {
            self.browser.profile.keep_trail(&self.browser.trail)?;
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

    pub async fn command(&mut self, session: Option<&str>, method: &str, params: Value) -> Result<Value, Unmet> {
        let id = self.browser.chromium.pipe.send(session, method, params);
        let why = loop {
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

    /// Returns when the page has done what it was going to.
    pub async fn settle(&mut self) -> Result<(), Unmet> {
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
                self.browser.forms.extend(belay_policy::net::normalise(text(&event["url"])).map(String::from));
            }
            "Page.frameNavigated" if self.is_tab(&event["frame"]["id"]) && event["frame"]["url"] != "about:blank" => {
                self.browser.trail.steps.clear();
                (self.browser.trail.is_answer, self.has_arrived) = (self.browser.went_by_send, true);
                if self.cause == Cause::Action {
                    self.cause = Cause::Arrival;
                }
            }
            "Page.javascriptDialogOpening" => {
                // To agree is safe after an action, since whatever it then sends is asked about.
                let accept = event["type"] != "prompt" && (self.cause == Cause::Action || event["type"] != "confirm");
                pipe.send(session, "Page.handleJavaScriptDialog", json!({"accept": accept}));
                let said: String = self.blank(text(&event["message"])).chars().take(300).collect();
                self.note(format!("A dialog said {said:?}, and got {}.", if accept { "OK" } else { "Cancel" }));
            }
            _ => {}
        }
        Ok(())
    }
}
