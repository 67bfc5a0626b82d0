//! What a job keeps of the policy. A later `grant` does not widen a job, and a later `revoke` narrows it.

use std::collections::BTreeMap;

use belay_policy::{Mode, PluginPolicy};
use serde::{Deserialize, Serialize};

use crate::given::Given;
use crate::{Failure, Options, Plugin, PolicyFile};

/// By plugin: what the policy gave it when the job was made.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Held(BTreeMap<String, Given>);

impl Held {
    pub(crate) fn add(&mut self, plugin: &str, file: &PolicyFile) -> Result<(), Failure> {
        let granted = file.policy.plugin(plugin);
        let mounts = file.mounts(granted).into_iter().collect::<Result<Vec<_>, _>>()?;
        if !mounts.is_empty() || !granted.extras.is_empty() {
            self.0.insert(plugin.into(), Given::new(&mounts, granted.extras.clone()));
        }
        Ok(())
    }

    /// Each plugin, with its folders and the rest.
    pub fn grants(&self) -> impl Iterator<Item = (&str, Options)> {
        self.0.iter().map(|(plugin, given)| (plugin.as_str(), given.clone().options(Options::default())))
    }

    /// The part of what the policy now gives `plugin` that the job holds too.
    pub(crate) fn part_of(&self, plugin: &Plugin, now: &PluginPolicy, file: &PolicyFile) -> PluginPolicy {
        let then = self.0.get(&plugin.name).cloned().unwrap_or_default().options(Options::default());
        let is_held = |name: &String, mode: Mode| {
            let mount = file.folder(name, mode).and_then(|folder| folder.mount());
            mount.is_ok_and(|mount| {
                then.folders.iter().any(|held| held.path == mount.real && held.mode >= mode)
            })
        };
        let mut kept = now.clone();
        kept.read.extend(kept.write.extract_if(.., |name| !is_held(name, Mode::Write)));
        kept.read.retain(|name| is_held(name, Mode::Read));
        kept.extras.keep_shared_with(&then.extras);
        kept
    }
}
