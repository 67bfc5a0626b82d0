//! A plugin's browser, and what is known of it from one call to the next.

use std::collections::HashSet;
use std::sync::Arc;

use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use super::chromium::{self, Chromium};
use super::files::Download;
use super::profile::{Profile, Trail};
use super::requests::Fetched;
use crate::call::{Guest, Unmet};

pub(super) struct Tab {
    /// Also the id of its top frame.
    pub(super) target: String,
    pub(super) session: String,
}

pub(crate) struct Browser {
    /// First, so that it has ended before the profile is let go.
    pub(super) chromium: Chromium,
    pub(super) profile: Profile,
    pub(super) trail: Trail,
    /// Whether the window shows the trail's page.
    pub(super) is_live: bool,
    /// The last is the one in front.
    pub(super) tabs: Vec<Tab>,
    /// The tabs whose page has not finished loading.
    pub(super) loading: HashSet<String>,
    pub(super) fetches: JoinSet<Fetched>,
    pub(super) connections: Arc<Semaphore>,
    /// How many of the fetches are for a whole window.
    pub(super) navigations: usize,
    /// Whether the latest of those was a send.
    pub(super) went_by_send: bool,
    /// Where forms are about to go by GET.
    pub(super) forms: Vec<String>,
    /// Where the page's forms lead, without a query.
    pub(super) actions: Vec<String>,
    pub(super) downloads: Vec<Download>,
    pub(super) typed: Vec<String>,
    pub(super) passwords: Vec<String>,
    /// The addresses that last answered with a web page, and not with a file.
    pub(super) pages: HashSet<String>,
    /// Whether the page has been clicked or typed on, so that a late request may come of that.
    pub(super) is_acting: bool,
    /// Whether a page has stopped answering, which only ending the browser mends.
    pub(super) is_stuck: bool,
}

impl Browser {
    pub(super) async fn start(guest: &Guest<'_>) -> Result<Self, Unmet> {
        let home = &guest.runtime.home;
        let program = chromium::find(home, Some(&guest.grant))?;
        let profile = Profile::take(home, guest.plugin).await?;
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
        let (tabs, loading, fetches, forms, downloads, typed, passwords, pages) = Default::default();
        Ok(Self {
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
            actions: Vec::new(),
            downloads,
            typed,
            passwords,
            pages,
            is_acting: false,
            is_stuck: false,
        })
    }

    pub(super) fn is_running(&self) -> bool {
        !self.chromium.messages.is_closed()
    }
}
