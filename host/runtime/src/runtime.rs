//! What every command starts from: the home, the policy, the journal and the sandbox.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use belay_agent::Transcript;
use belay_journal::Journal;
use belay_policy::{Extras, Grant, GrantError, Limits, Mount, PluginPolicy, nearest};
use belay_sandbox::{Compiled, Sandbox};

use crate::plugins::load_failure;
use crate::{
    Amendment, Failure, FailureKind, Home, Plugin, PolicyFile, Receipt, SecretSource, Secrets, zone,
};

pub(crate) const ASK_THE_TEAM: &str = "only whoever keeps your team's ceiling policy can allow it";

/// The sandbox and what it has compiled, which the runtimes of one process can share.
#[derive(Default)]
pub struct Machine {
    /// Started on the first call, since most commands make none.
    sandbox: OnceLock<Sandbox>,
    compiled: Mutex<HashMap<blake3::Hash, Compiled>>,
}

impl Machine {
    fn compiled(&self) -> MutexGuard<'_, HashMap<blake3::Hash, Compiled>> {
        self.compiled.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub struct Runtime {
    pub home: Home,
    pub policy: PolicyFile,
    pub journal: Journal,
    pub secrets: Secrets,
    /// Where compiled plugins are kept.
    pub(crate) cache: PathBuf,
    pub machine: Arc<Machine>,
}

impl Runtime {
    /// Also finishes or reverses an interrupted commit, even if the policy is then found to be bad.
    pub fn open(home: Home, policy: Result<PolicyFile, Failure>) -> Result<Self, Failure> {
        let options = policy.as_ref().map(|file| file.policy.store).map_or_else(
            |_| belay_journal::Options::default(),
            |store| belay_journal::Options { max_size: store.max_size, keep: store.keep, observer: None },
        );
        let journal = Journal::open(&home.join("journal"), options)?;
        let (policy, secrets, cache) = (policy?, Secrets::load(&home)?, home.join("cache"));
        Ok(Self { home, policy, journal, secrets, cache, machine: Arc::default() })
    }

    pub fn transcript(&self) -> Result<Transcript, Failure> {
        Ok(Transcript::open(&self.home.join("runs.db"))?)
    }

    pub fn plugin_names(&self) -> Result<Vec<String>, Failure> {
        Ok(Plugin::bundled_names().map(String::from).chain(self.installed_names()?).collect())
    }

    /// Every plugin, or why it cannot be loaded: one that is broken must not stop the rest.
    pub fn plugins(&self) -> Vec<Result<Arc<Plugin>, Failure>> {
        let installed = match self.read_lock() {
            Ok(lock) => lock.plugins.iter().map(|(name, pin)| self.trusted(name, pin)).collect(),
            Err(failure) => vec![Err(failure)],
        };
        Plugin::bundled_names().filter_map(Plugin::bundled).chain(installed).collect()
    }

    pub fn plugin(&self, name: &str) -> Result<Arc<Plugin>, Failure> {
        if let Some(plugin) = Plugin::bundled(name).or_else(|| self.installed(name).transpose()) {
            return plugin;
        }
        let names = self.plugin_names()?;
        let hint = match nearest(name, names.iter().map(String::as_str)) {
            _ if name == "python" => "run: belay plugin install python".into(),
            Some(near) => format!("did you mean {near}?"),
            None => "`belay tools` lists them all".into(),
        };
        Err(Failure::usage(format!("there is no plugin `{name}`"), hint))
    }

    pub fn plugin_at(&self, path: &Path) -> Result<Arc<Plugin>, Failure> {
        Plugin::from_file(path, &self.policy.policy.defaults.limits)
    }

    /// Belay's own files, wherever links have put them.
    fn private_paths(&self) -> Vec<PathBuf> {
        let inside = [
            "cache",
            "config.toml",
            "journal",
            "plugins",
            "plugins.lock",
            "policy.toml",
            "runs.db",
            "secrets.json",
            "state",
        ]
        .map(|name| self.home.join(name));
        let paths = inside.into_iter().chain([self.cache.clone()]).chain(self.policy.own_files());
        let resolved =
            paths.flat_map(|path| [crate::real_path(&path).ok(), path.canonicalize().ok()]).flatten();
        [self.home.path().into()]
            .into_iter()
            .chain(resolved.filter(|path| !path.starts_with(self.home.path())))
            .collect()
    }

    /// Refuses to put in the policy what no call could use.
    pub fn check_grantable(&self, plugin: &str, amendment: &Amendment) -> Result<(), Failure> {
        let plugin = self.plugin(plugin)?;
        let mounts: Vec<_> = amendment.folders.iter().filter_map(|folder| folder.mount().ok()).collect();
        for file in &self.policy.ceilings {
            let (most, mut extras) = (self.ceiling(file, &plugin)?, amendment.extras.clone());
            extras.narrow(&most.extras);
            extras.net.retain(|rule| most.extras.net.iter().any(|allowed| allowed.covers_site_of(rule)));
            let is_within =
                |mount: &Mount| most.mount_of(&mount.real).is_some_and(|above| above.mode >= mount.mode);
            if extras != amendment.extras || !mounts.iter().all(is_within) {
                let message =
                    format!("the ceiling in {} does not give {} that much", file.path.display(), plugin.name);
                return Err(Failure::new(FailureKind::Denied, message).hint(ASK_THE_TEAM));
            }
        }
        mounts
            .into_iter()
            .try_for_each(|mount| self.new_grant(&self.policy.policy.defaults, vec![mount]).map(drop))
    }

    /// The plugin's grant: these from the command line, then what the policy gives it.
    pub(crate) fn grant(&self, plugin: &Plugin, mounts: &[Mount], extras: &Extras) -> Result<Grant, Failure> {
        let table =
            self.policy.policy.table(&plugin.name, &plugin.identity()).filter(|_| !plugin.is_by_path());
        let policy = table.unwrap_or(&self.policy.policy.defaults);
        let own = self.policy.mounts(policy).into_iter().collect::<Result<Vec<_>, _>>()?;
        let mut grant = self.new_grant(policy, [mounts, &own].concat())?;
        grant.extras.extend(extras.clone());
        for ceiling in &self.policy.ceilings {
            grant.narrow(self.ceiling(ceiling, plugin)?);
        }
        if plugin.description.manifest.state {
            grant.keep_state(self.state_folder(plugin)?);
        }
        Ok(grant)
    }

    /// A team's folders need not all be on this machine.
    fn ceiling(&self, file: &PolicyFile, plugin: &Plugin) -> Result<Grant, Failure> {
        // A file's name is not to be trusted, so it has what any plugin may.
        let most =
            file.policy.most_for(if plugin.is_by_path() { "*" } else { &plugin.name }, &plugin.identity());
        self.new_grant(most, file.mounts(most).into_iter().flatten().collect())
    }

    /// All that a call finds in its environment.
    pub(crate) fn variables(&self, grant: &Grant, with_zone: bool) -> Result<Vec<(String, String)>, Failure> {
        let mut variables = if with_zone { zone::variables() } else { Vec::new() };
        variables.extend(grant.state().map(|state| ("BELAY_STATE".into(), state.guest.clone())));
        for entry in &grant.extras.env {
            let is_its_source =
                |source: &SecretSource| matches!(source, SecretSource::Env(name) if name == entry);
            if entry == "BELAY_API_KEY" || self.secrets.sources.values().any(is_its_source) {
                let hint = "take it out of `env`; under `secrets`, the host adds it to the plugin's requests";
                return Err(Failure::usage(format!("{entry} holds a secret, which no plugin may see"), hint));
            }
            let given = entry.split_once('=').map(|(name, value)| (name.into(), value.into()));
            let Some((name, value)) = given.or_else(|| Some((entry.clone(), std::env::var(entry).ok()?)))
            else {
                continue;
            };
            variables.retain(|(earlier, _)| *earlier != name);
            variables.push((name, value));
        }
        Ok(variables)
    }

    /// A plugin may have read a secret's value in a file. It goes no further than that.
    pub(crate) fn blanked(&self, receipt: Receipt) -> Receipt {
        let blank = |text: &str| self.secrets.blank(text);
        let error = receipt.error.map(|failure| Failure {
            message: blank(&failure.message),
            suggestion: failure.suggestion.as_deref().map(blank),
            ..failure
        });
        Receipt {
            data: self.secrets.blank_json(receipt.data),
            printed: blank(&receipt.printed),
            error,
            ..receipt
        }
    }

    fn new_grant(&self, policy: &PluginPolicy, mounts: Vec<Mount>) -> Result<Grant, Failure> {
        Grant::new(policy, mounts, &self.private_paths()).map_err(|error| {
            let hint = match &error {
                GrantError::Clash { first, guest, .. } => {
                    format!("choose another place for one, as in {}::{guest}2", first.display())
                }
                _ => "grant a folder outside Belay's home".into(),
            };
            Failure::usage(error, hint)
        })
    }

    pub(crate) async fn load(
        &self,
        plugin: &Plugin,
        limits: &Limits,
    ) -> Result<(&Sandbox, Compiled), Failure> {
        let failed = |error| load_failure(&plugin.name, error);
        let sandbox = match self.machine.sandbox.get() {
            Some(sandbox) => sandbox,
            None => {
                let program = std::env::current_exe().map_err(|error| failed(error.into()))?;
                let sandbox = Sandbox::new(self.cache.clone(), program).map_err(failed)?;
                self.machine.sandbox.get_or_init(|| sandbox)
            }
        };
        if let Some(compiled) = self.machine.compiled().get(&plugin.hash) {
            return Ok((sandbox, compiled.clone()));
        }
        let compiled = sandbox.load(&plugin.hash, &plugin.bytes(limits)?, limits).await.map_err(failed)?;
        self.machine.compiled().insert(plugin.hash, compiled.clone());
        Ok((sandbox, compiled))
    }
}
