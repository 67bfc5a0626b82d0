//! What a job keeps of the policy. A later change of the policy can narrow a job, and never widens it.

use std::collections::BTreeMap;
use std::path::Path;

use belay_policy::{Extras, Mode, Mount, Patterns, PluginPolicy, Policy};
use serde::{Deserialize, Serialize};

use crate::call::{Given, Options};
use crate::failure::Failure;
use crate::home::PolicyFile;

/// Jobs, and their runs and requests, store this as JSON.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Held {
    /// By plugin: what the policy gave it when the job was made.
    plugins: BTreeMap<String, Given>,
    /// By plugin: its patterns at that time. Those of [`DEFAULTS`] are for any other.
    #[serde(default)]
    patterns: BTreeMap<String, Lines>,
    /// Whether its runs recall the user's memories. They never add one.
    pub memory: bool,
    /// Set for each run, so that a hint can name the job.
    pub(crate) job: u64,
}

/// No plugin can have this name.
const DEFAULTS: &str = "*";

/// The `hide` and `protect` lines of one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Lines {
    hide: Vec<String>,
    protect: Vec<String>,
}

impl Lines {
    fn of(table: &PluginPolicy) -> Self {
        Self { hide: table.hide.to_vec(), protect: table.protect.to_vec() }
    }
}

/// Patterns that cover all that either list does: a lift counts only if both have it.
pub(super) fn stricter(now: &Patterns, then: &[String]) -> Patterns {
    let is_lift = |line: &String| line.trim_start().starts_with('!');
    let kept = now.iter().filter(|line| !is_lift(line) || then.contains(line));
    let dropped_since = then.iter().filter(|line| !is_lift(line) && !now.contains(line));
    Patterns::new(kept.chain(dropped_since).cloned().collect()).expect("lines that a policy has held")
}

/// How the innermost of `mounts` that holds `path` may be used.
fn mode_at(mounts: &[Mount], path: &Path) -> Option<Mode> {
    let holding = mounts.iter().filter(|mount| path.starts_with(&mount.real));
    holding.map(|mount| (mount.real.as_os_str().len(), mount.mode)).max().map(|(_, mode)| mode)
}

impl Held {
    /// Holds no grant, and keeps to the patterns that the policy has now.
    pub(crate) fn new(policy: &Policy) -> Self {
        let defaults = Lines::of(&policy.defaults);
        let tables = policy.plugins.iter().map(|(name, table)| (name.clone(), Lines::of(table)));
        let mut patterns: BTreeMap<_, _> = tables.filter(|(_, lines)| *lines != defaults).collect();
        patterns.insert(DEFAULTS.into(), defaults);
        Self { patterns, ..Self::default() }
    }

    /// Holds what the policy now gives `plugin`, in place of what it gave before.
    pub(crate) fn add(&mut self, plugin: &str, file: &PolicyFile) -> Result<(), Failure> {
        let table = file.policy.plugin(plugin);
        let mounts = file.mounts(table).into_iter().collect::<Result<Vec<_>, _>>()?;
        self.plugins.remove(plugin);
        self.patterns.insert(plugin.into(), Lines::of(table));
        self.add_part(plugin, Given::new(mounts, table.extras.clone()));
        Ok(())
    }

    pub(crate) fn add_part(&mut self, plugin: &str, part: Given) {
        if !part.mounts.is_empty() || !part.extras.is_empty() {
            self.plugins.entry(plugin.into()).or_insert(part);
        }
    }

    /// Each plugin, with its folders and the rest.
    pub fn grants(&self) -> impl Iterator<Item = (&str, Options)> {
        self.plugins
            .iter()
            .map(|(plugin, given)| (plugin.as_str(), given.clone().options(Options::default())))
    }

    /// Mounts that give each path the lesser of what the plugin has `now` and what it had then. `own` are the job's own.
    pub(super) fn mounts(&self, plugin: &str, own: &[Mount], now: Vec<Mount>) -> Vec<Mount> {
        let held = self.plugins.get(plugin).map_or(&[][..], |given| &given.mounts);
        let then = [own, held].concat();
        // A read-only folder whose grant is gone must not become writable through the folder around it.
        let fences = held
            .iter()
            .filter(|mount| mount.mode == Mode::Read && now.iter().all(|it| it.real != mount.real));
        let narrow = |mount: &Mount| {
            let mode = mode_at(&now, &mount.real)?.min(mode_at(&then, &mount.real)?);
            Some(Mount { mode, ..mount.clone() })
        };
        now.iter().chain(fences).filter_map(narrow).collect()
    }

    /// Makes the table's patterns cover what they did then too. With no record of that, the built-in ones stand for it.
    pub(super) fn keep_patterns(&self, plugin: &str, table: &mut PluginPolicy) {
        let built_in = || Lines::of(&Policy::parse(&[]).expect("the default policy").defaults);
        let then =
            self.patterns.get(plugin).or(self.patterns.get(DEFAULTS)).cloned().unwrap_or_else(built_in);
        table.hide = stricter(&table.hide, &then.hide);
        table.protect = stricter(&table.protect, &then.protect);
    }

    pub(super) fn keep_extras(&self, plugin: &str, extras: &mut Extras) {
        match self.plugins.get(plugin) {
            Some(then) => extras.keep_shared_with(&then.extras),
            None => *extras = Extras::default(),
        }
    }
}
