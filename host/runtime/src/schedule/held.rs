//! What a job keeps of the policy. A later `grant` does not widen a job, and a later `revoke` narrows it.

use std::collections::BTreeMap;

use belay_policy::{Extras, Mode, Mount, PluginPolicy};
use serde::{Deserialize, Serialize};

use crate::given::Given;
use crate::{Failure, Options, Plugin, PolicyFile};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Held {
    /// By plugin: what the policy gave it when the job was made.
    plugins: BTreeMap<String, Given>,
    /// Whether its runs recall the user's memories. They never add one.
    pub memory: bool,
    /// Set for each run, so that a hint can name the job.
    #[serde(default)]
    pub(super) job: u64,
}

impl Held {
    pub(super) fn add(&mut self, plugin: &str, file: &PolicyFile) -> Result<(), Failure> {
        let granted = file.policy.plugin(plugin);
        let mounts = file.mounts(granted).into_iter().collect::<Result<Vec<_>, _>>()?;
        self.plugins.remove(plugin);
        self.add_part(plugin, &mounts, granted.extras.clone());
        Ok(())
    }

    pub(super) fn add_part(&mut self, plugin: &str, mounts: &[Mount], extras: Extras) {
        if !mounts.is_empty() || !extras.is_empty() {
            self.plugins.entry(plugin.into()).or_insert_with(|| Given::new(mounts, extras));
        }
    }

    /// A grant in the policy would not reach the job, so the hint is to edit that.
    pub(crate) fn mend_hint(&self, failure: &mut Failure, plugin: &Plugin) {
        let (grant, edit) =
            (format!("belay grant {}", plugin.name), format!("belay schedule edit {}", self.job));
        match &mut failure.suggestion {
            Some(hint) if hint.contains(&grant) && plugin.source() == crate::BUNDLED_SOURCE => {
                *hint = hint.replace(&grant, &edit)
            }
            Some(hint) if hint.contains(&grant) => *hint += &format!(" && {edit} --with {}", plugin.name),
            _ => {}
        }
    }

    /// Each plugin, with its folders and the rest.
    pub fn grants(&self) -> impl Iterator<Item = (&str, Options)> {
        self.plugins
            .iter()
            .map(|(plugin, given)| (plugin.as_str(), given.clone().options(Options::default())))
    }

    /// The part of what the policy now gives `plugin` that the job holds too.
    pub(crate) fn part_of(&self, plugin: &Plugin, now: &PluginPolicy, file: &PolicyFile) -> PluginPolicy {
        let then = self.plugins.get(&plugin.name).cloned().unwrap_or_default().options(Options::default());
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
