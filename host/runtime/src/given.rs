//! What a command line granted, saved so that its call or its run can be taken up later.

use std::collections::BTreeMap;

use belay_journal::os_bytes::StoredPath;
use belay_policy::{Extras, Mode, Mount};
use serde::{Deserialize, Serialize};

use crate::{Folder, Options};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Given {
    /// Each folder's real path, its guest path, and whether it is writable.
    folders: Vec<(StoredPath, String, bool)>,
    net: Vec<String>,
    secrets: Vec<String>,
    config: BTreeMap<String, String>,
    env: Vec<String>,
    #[serde(default)]
    run: Vec<String>,
    #[serde(default)]
    run_net: bool,
    #[serde(default)]
    mail: Vec<String>,
    #[serde(default)]
    mail_to: Vec<String>,
    #[serde(default)]
    webhooks: Vec<String>,
    #[serde(default)]
    browser: bool,
}

impl Given {
    pub fn new(mounts: &[Mount], extras: Extras) -> Self {
        let folder =
            |mount: &Mount| (StoredPath(mount.real.clone()), mount.guest.clone(), mount.mode == Mode::Write);
        Self {
            folders: mounts.iter().map(folder).collect(),
            net: extras.net.iter().map(ToString::to_string).collect(),
            secrets: extras.secrets.iter().map(ToString::to_string).collect(),
            config: extras.config,
            env: extras.env,
            run: extras.run.iter().map(ToString::to_string).collect(),
            run_net: extras.run_net,
            mail: extras.mail,
            mail_to: extras.mail_to.iter().map(ToString::to_string).collect(),
            webhooks: extras.webhooks,
            browser: extras.browser,
        }
    }

    /// These grants, and after them any that `later` has.
    pub fn options(self, later: Options) -> Options {
        let folder = |(StoredPath(path), guest, is_writable)| Folder {
            path,
            guest: Some(guest),
            mode: if is_writable { Mode::Write } else { Mode::Read },
        };
        let mut extras = Extras {
            net: self.net.iter().filter_map(|rule| rule.parse().ok()).collect(),
            secrets: self.secrets.iter().filter_map(|rule| rule.parse().ok()).collect(),
            config: self.config,
            env: self.env,
            run: self.run.iter().filter_map(|rule| rule.parse().ok()).collect(),
            run_net: self.run_net,
            mail: self.mail,
            mail_to: self.mail_to.iter().filter_map(|rule| rule.parse().ok()).collect(),
            webhooks: self.webhooks,
            browser: self.browser,
        };
        extras.extend(later.extras);
        Options {
            folders: self.folders.into_iter().map(folder).chain(later.folders).collect(),
            extras,
            ..later
        }
    }
}
