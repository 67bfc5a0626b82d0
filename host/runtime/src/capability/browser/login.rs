//! Signing in by hand, and forgetting it.

use std::time::Duration;

use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::actions::address;
use super::chromium::{self, Chromium};
use super::profile::Profile;
use crate::catalogue::Plugin;
use crate::failure::{Failure, FailureKind, Remedy, Wanted};
use crate::home::{Runtime, variable};

/// Shows `url` in a window on the plugin's profile, until the person closes it or `done` is cancelled.
pub async fn sign_in(
    runtime: &Runtime,
    plugin: &Plugin,
    url: &str,
    opened: impl FnOnce(),
    done: &CancellationToken,
) -> Result<(), Failure> {
    let (url, program) = (address(url)?, chromium::find(&runtime.home, None)?);
    if cfg!(not(target_os = "macos")) && variable("DISPLAY").or(variable("WAYLAND_DISPLAY")).is_none() {
        let rule = format!("NAME@{} [password]", url.origin().ascii_serialization());
        let preface = "run this on a desktop, or `belay secret set NAME` and ".into();
        let wanted = Wanted { preface, ..plugin.wanted(None, "secret", Some(&rule)) };
        let failure = Failure::new(FailureKind::Usage, "there is no display to show a browser on");
        return Err(failure.with(Remedy::Grant(wanted.into())));
    }
    let profile = Profile::take(&runtime.home, plugin).await?;
    let mut chromium = Chromium::start(&program, &profile.folder, true)?;
    profile.restore_cookies(&mut chromium).await?;
    chromium.call("Target.createTarget", json!({"url": url.as_str()})).await?;
    opened();
    // Session cookies go with the last window, so they are kept all along.
    loop {
        let pause = tokio::time::timeout(Duration::from_millis(200), done.cancelled());
        let is_done = pause.await.is_ok();
        let Ok(cookies) = chromium.call("Storage.getCookies", json!({})).await else { return Ok(()) };
        let targets = chromium.call("Target.getTargets", json!({})).await.unwrap_or_default();
        let is_page = |target: &Value| target["type"] == "page";
        if !targets["targetInfos"].as_array().is_some_and(|all| all.iter().any(is_page)) {
            return Ok(());
        }
        profile.keep_cookies(&cookies)?;
        if is_done {
            return Ok(());
        }
    }
}

/// Deletes the plugin's profile, and so every sign-in of its browser.
pub async fn forget_browser(runtime: &Runtime, plugin: &Plugin) -> Result<(), Failure> {
    let profile = Profile::take(&runtime.home, plugin).await?;
    std::fs::remove_dir_all(&profile.folder).map_err(|error| Failure::io(&profile.folder, &error))
}
