//! Downloads and screenshots. They go to the guest as bytes, so that it is the guest who writes them.

use std::fs;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use belay_sandbox::Limit;
use belay_sandbox::capability::browser::{File, Page, Source};
use serde_json::{Value, json};
use tokio::time::Instant;

use super::mistake;
use super::visit::{Visit, text};
use crate::call::{Stop, Unmet};
use crate::failure::Failure;

/// How long a page that is doing nothing else gets to begin a download.
const PATIENCE: Duration = Duration::from_secs(5);
/// A page could otherwise fill the disk with files that nobody asks for.
const MOST_KEPT: usize = 8;
const SIGN_IN: &str = "read the page; the site may want you to sign in";

pub(super) struct Download {
    /// Its name in the profile's folder.
    id: String,
    /// Where it came from, after any redirects.
    url: String,
    pub name: String,
    pub is_done: bool,
}

impl Visit<'_, '_> {
    fn within_limit(&self, size: u64) -> Result<(), Unmet> {
        let limit = self.guest.grant.limits.body;
        if size > limit { Err(Unmet::Stop(Stop::Limit(Limit::Body(limit)))) } else { Ok(()) }
    }

    pub fn downloading(&mut self, event: &Value) -> Result<(), Unmet> {
        let (id, size) = (text(&event["guid"]), event["receivedBytes"].as_f64().unwrap_or_default() as u64);
        let (allowed, browser) = (self.within_limit(size), &mut self.browser);
        let name = event["suggestedFilename"].as_str();
        if allowed.is_err()
            || event["state"] == "canceled"
            || name.is_some() && browser.downloads.len() >= MOST_KEPT
        {
            browser.chromium.pipe.send(None, "Browser.cancelDownload", json!({"guid": id}));
            browser.downloads.retain(|download| download.id != id);
        } else if let Some(name) = name {
            let url = belay_policy::net::normalise(text(&event["url"])).map(String::from).unwrap_or_default();
            browser.downloads.push(Download { id: id.into(), url, name: name.into(), is_done: false });
        } else if let Some(download) = browser.downloads.iter_mut().find(|download| download.id == id) {
            download.is_done = event["state"] == "completed";
        }
        allowed
    }

    pub async fn download(&mut self, source: Source) -> Result<File, Unmet> {
        if !matches!(source, Source::Begun) {
            for unwanted in std::mem::take(&mut self.browser.downloads) {
                let _ = fs::remove_file(self.browser.profile.downloads().join(unwanted.id));
            }
        }
        match source {
            Source::Element(element) => {
                self.come_back().await?;
                let element = self.find(&element, |_| true).await?;
                self.wants_file = true;
                self.step(&element, None, false).await?;
            }
            Source::Url(url) => {
                self.wants_file = true;
                self.open(&url).await?;
            }
            Source::Begun if self.browser.downloads.is_empty() => {
                return Err(mistake(
                    "no download is waiting",
                    "name the element that begins it, or its address",
                ));
            }
            Source::Begun => {}
        }
        let end = Instant::now() + PATIENCE;
        while self.browser.downloads.is_empty() && (Instant::now() < end || !self.browser.fetches.is_empty())
        {
            self.next(Instant::now() + PATIENCE / 20).await?;
        }
        while self.browser.downloads.iter().any(|download| !download.is_done) {
            self.next(Instant::now() + PATIENCE).await?;
        }
        let Some(Download { id, url, name, .. }) = self.browser.downloads.pop() else {
            let Page { title, url, notes, .. } = self.page().await?;
            let message = format!("no file came, and the page is {title:?} at {url}. {}", notes.join(" "));
            let next = match self.refusal {
                None | Some(401 | 403) => SIGN_IN,
                Some(429 | 500..) => "the trouble is the site's, so try again later",
                Some(_) => "check the address, or read the page",
            };
            return Err(mistake(message.trim_end(), next));
        };
        if self.browser.is_live || self.has_arrived {
            self.page().await?;
        }
        let path = self.browser.profile.downloads().join(id);
        let bytes = fs::read(&path).and_then(|bytes| fs::remove_file(&path).map(|()| bytes));
        let bytes = bytes.map_err(|error| Failure::io(&path, &error))?;
        // A link may name its file, whatever the site then answers with.
        let is_named = |end: &str| name.to_lowercase().ends_with(end);
        let is_page = self.browser.pages.contains(&url) && !bytes.starts_with(b"%PDF")
            || is_named(".pdf") && bytes.trim_ascii_start().starts_with(b"<");
        if is_page && !is_named(".html") && !is_named(".htm") {
            let message =
                format!("the site gave a web page in place of {:?}, so nothing was saved", self.blank(&name));
            return Err(mistake(message, SIGN_IN));
        }
        let bytes = if self.guest.saves_unread() { bytes } else { self.guest.blanked(bytes) };
        Ok(File { name: self.blank(&name), bytes })
    }

    pub async fn screenshot(&mut self) -> Result<File, Unmet> {
        self.come_back().await?;
        // No secret can be blanked out of a picture.
        let (shown, secrets) = (self.see().await?.text, &self.guest.runtime.secrets);
        if secrets.blank(&shown) != shown {
            return Err(mistake("the page shows a secret, so no picture is taken of it", "read the page"));
        }
        self.script("mask", Value::Null).await?;
        let picture = self.tell("Page.captureScreenshot", json!({"format": "png"})).await?;
        let bytes = STANDARD.decode(text(&picture["data"])).unwrap_or_default();
        self.within_limit(bytes.len() as u64)?;
        Ok(File { name: "screenshot.png".into(), bytes })
    }
}
