//! Where the policy's folders and Belay's own files really are. Links can change, so each call asks anew.

use std::collections::HashMap;
use std::fs;
use std::path::PathBuf;
use std::sync::Arc;

use belay_policy::{Mount, PluginPolicy};

use crate::failure::Failure;
use crate::home::{Runtime, real_path};

const OWN_FILES: [&str; 19] = [
    "browser",
    "cache",
    "config.toml",
    "documents.db",
    "drafts",
    "journal",
    "memory.db",
    "outbox.db",
    "placeholders.key",
    "plugins",
    "plugins.lock",
    "policy.toml",
    "runs.db",
    "schedules.db",
    "secrets.json",
    "sent",
    "skills",
    "state",
    "teams",
];

pub(super) fn is_own(name: &std::ffi::OsStr) -> bool {
    OWN_FILES.iter().any(|own| name == *own)
}

/// The answers since the latest call began, which a listing of many plugins asks for many times.
#[derive(Default)]
pub(super) struct Resolved {
    private: Option<Arc<[PathBuf]>>,
    /// By the names of the folders to write and to read.
    mounts: HashMap<(Vec<String>, Vec<String>), Vec<Mount>>,
}

impl Runtime {
    /// What the user's policy gives to `granted`.
    pub(crate) fn mounts(&self, granted: &PluginPolicy) -> Result<Vec<Mount>, Failure> {
        let (key, known) =
            ((granted.write.clone(), granted.read.clone()), &mut self.resolved.borrow_mut().mounts);
        if let Some(mounts) = known.get(&key) {
            return Ok(mounts.clone());
        }
        let mounts = self.policy().mounts(granted).into_iter().collect::<Result<Vec<_>, _>>()?;
        Ok(known.entry(key).or_insert(mounts).clone())
    }

    /// Belay's own files, wherever links have put them.
    pub(crate) fn private_paths(&self) -> Arc<[PathBuf]> {
        let find = || {
            let home = self.home.path();
            // Unless the home has been moved since the start, only a link in it can lead out.
            let now = home.canonicalize().unwrap_or(home.into());
            let links: Option<Vec<_>> = fs::read_dir(home).ok().filter(|_| now == home).map(|entries| {
                let links = entries
                    .flatten()
                    .filter(|entry| entry.file_type().map_or(true, |kind| kind.is_symlink()));
                links.map(|entry| entry.path()).collect()
            });
            let stays = |path: &PathBuf| links.as_ref().is_some_and(|links| !links.contains(path));
            let inside = OWN_FILES.iter().filter(|_| links.as_ref().is_none_or(|links| !links.is_empty()));
            let paths = inside
                .map(|name| home.join(name))
                .chain([self.cache.clone()])
                .chain(self.policy().own_files());
            let elsewhere = paths
                .filter(|path| path.parent() != Some(home) || !stays(path))
                .flat_map(|path| [real_path(&path).ok(), path.canonicalize().ok()])
                .flatten();
            [home.into()]
                .into_iter()
                .chain((now != home).then_some(now))
                .chain(elsewhere.filter(|path| !path.starts_with(home)))
                .collect()
        };
        self.resolved.borrow_mut().private.get_or_insert_with(find).clone()
    }
}
