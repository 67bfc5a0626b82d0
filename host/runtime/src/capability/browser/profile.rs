//! What is kept of a plugin's browser between commands: its cookies, and the way back to its page.

use std::collections::BTreeMap;
use std::fs::{self, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use belay_sandbox::capability::browser::Entry;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::again::Answers;
use super::chromium::Chromium;
use crate::catalogue::Plugin;
use crate::failure::{Failure, FailureKind};
use crate::home::{Home, replace};

/// Where Chromium keeps what sites have stored. The rest, such as its history, may name any address.
const STORES: [&str; 6] =
    ["Local Storage", "IndexedDB", "WebStorage", "File System", "Service Worker", "Preferences"];

pub(super) struct Profile {
    pub folder: PathBuf,
    _lock: fs::File,
}

/// Enough for another process to bring the page back.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Trail {
    pub url: String,
    /// The page is the answer to a send, so loading it again would repeat that.
    pub is_answer: bool,
    /// What was typed and clicked on it, and sent nothing.
    pub steps: Vec<Step>,
    /// The number of each element, by the key that page.js knows it by.
    pub references: BTreeMap<String, u32>,
    /// The last number given. The next page's go on from there, so that an old one fits nothing.
    pub last: u32,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Step {
    pub key: String,
    /// `None` for a click.
    pub entry: Option<Entry>,
    pub answers: Answers,
}

impl Profile {
    /// Waits a little, since the command before may still be closing its browser.
    pub async fn take(home: &Home, plugin: &Plugin) -> Result<Self, Failure> {
        let folder = home.join("browser").join(plugin.folder_name());
        let io = |error| Failure::io(&folder, &error);
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(io)?;
        let lock = fs::File::open(&folder).map_err(io)?;
        for _ in 0..50 {
            match lock.try_lock() {
                Ok(()) => return Ok(Self { folder, _lock: lock }),
                Err(TryLockError::Error(error)) => return Err(io(error)),
                Err(TryLockError::WouldBlock) => tokio::time::sleep(Duration::from_millis(100)).await,
            }
        }
        let message = format!("the browser of {} is in use by another run or a sign-in window", plugin.name);
        Err(Failure { retryable: true, ..Failure::new(FailureKind::Conflict, message) }
            .suggest("try again when that has ended"))
    }

    /// A file that is damaged costs no more than signing in again.
    fn load<T: DeserializeOwned>(&self, name: &str) -> Option<T> {
        serde_json::from_slice(&fs::read(self.folder.join(name)).ok()?).ok()
    }

    fn keep(&self, name: &str, value: &Value) -> Result<(), Failure> {
        match self.load::<Value>(name) {
            Some(kept) if kept == *value => Ok(()),
            _ => replace(&self.folder.join(name), value.to_string().as_bytes()),
        }
    }

    pub fn trail(&self) -> Trail {
        self.load("trail.json").unwrap_or_default()
    }

    pub fn keep_trail(&self, trail: &Trail) -> Result<(), Failure> {
        self.keep("trail.json", &json!(trail))
    }

    /// Chromium's own file leaves out session cookies, and is written only now and then.
    pub fn keep_cookies(&self, reply: &Value) -> Result<(), Failure> {
        if reply["cookies"].is_array() { self.keep("cookies.json", &reply["cookies"]) } else { Ok(()) }
    }

    pub async fn restore_cookies(&self, chromium: &mut Chromium) -> Result<(), Failure> {
        chromium.call("Storage.clearCookies", json!({})).await?;
        // One at a time, since one that is refused would take the rest with it.
        for cookie in self.load::<Vec<Value>>("cookies.json").unwrap_or_default() {
            chromium.call("Storage.setCookies", json!({"cookies": [cookie]})).await?;
        }
        Ok(())
    }

    pub fn downloads(&self) -> PathBuf {
        self.folder.join("downloads")
    }
}

impl Drop for Profile {
    /// A form that goes by GET puts its password into an address.
    fn drop(&mut self) {
        let data = self.folder.join("data");
        let _ = fs::remove_dir_all(data.join("segmentation_platform"));
        for entry in fs::read_dir(data.join("Default")).into_iter().flatten().flatten() {
            if !STORES.iter().any(|name| entry.file_name() == *name) {
                let _ = fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
            }
        }
    }
}
