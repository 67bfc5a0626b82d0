//! What every command starts from: the home, the policy, the journal and the sandbox.

use std::cell::{OnceCell, RefCell};
use std::path::PathBuf;
use std::sync::Arc;

use belay_agent::privacy::SharedShield;
use belay_agent::{RunRecord, Transcript};
use belay_journal::Journal;
use belay_policy::{Extras, Grant, GrantError, Mount, PluginPolicy, nearest};

use crate::places::Resolved;
use crate::{
    Amendment, Failure, FailureKind, Held, Home, Machine, Plugin, PolicyFile, Receipt, SecretSource, Secrets,
    zone,
};

pub(crate) const ASK_THE_TEAM: &str = "only whoever keeps your team's ceiling policy can allow it";

pub struct Runtime {
    pub home: Home,
    pub policy: PolicyFile,
    pub journal: Journal,
    pub secrets: Secrets,
    /// Where compiled plugins are kept.
    pub(crate) cache: PathBuf,
    pub machine: Arc<Machine>,
    pub(crate) resolved: RefCell<Resolved>,
    pub(crate) shield: OnceCell<SharedShield>,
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
        Ok(Self {
            home,
            policy,
            journal,
            secrets,
            cache,
            machine: Arc::default(),
            resolved: RefCell::default(),
            shield: OnceCell::new(),
        })
    }

    /// For another thread of the process that has `machine`.
    pub fn open_on(
        machine: &Arc<Machine>,
        home: Home,
        policy: Result<PolicyFile, Failure>,
    ) -> Result<Self, Failure> {
        Ok(Self { machine: machine.clone(), ..Self::open(home, policy)? })
    }

    /// Whether it can serve another request as a newly opened one would. Files are compared by their
    /// bytes, since a grant may be revoked sooner than a date can tell.
    pub fn renew(&self) -> bool {
        self.resolved.take();
        self.policy.is_current() && self.secrets.is_current() && self.journal.is_current()
    }

    pub fn transcript(&self) -> Result<Transcript, Failure> {
        Ok(Transcript::open(&self.home.join("runs.db"))?)
    }

    pub fn run_record(&self, run: u64) -> Result<RunRecord, Failure> {
        let missing = || Failure::usage(format!("there is no run r{run}"), "`belay log --runs` lists them");
        self.transcript()?.runs(Some(run))?.pop().ok_or_else(missing)
    }

    pub fn plugin_names(&self) -> Result<Vec<String>, Failure> {
        Ok(Plugin::bundled_names().map(String::from).chain(self.installed_names()?).collect())
    }

    /// Every plugin, or why it cannot be loaded: one that is broken must not stop the rest.
    pub fn plugins(&self) -> Vec<Result<Arc<Plugin>, Failure>> {
        let installed = match self.pins() {
            Ok(lock) => lock.plugins.iter().map(|(name, pin)| self.trusted(name, pin)).collect(),
            Err(failure) => vec![Err(failure)],
        };
        Plugin::bundled_names().filter_map(|name| self.bundled(name)).chain(installed).collect()
    }

    pub fn plugin(&self, name: &str) -> Result<Arc<Plugin>, Failure> {
        if let Some(plugin) = self.bundled(name).or_else(|| self.installed(name).transpose()) {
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

    /// Refuses to put in the policy what no call could use.
    pub fn check_grantable(&self, plugin: &str, amendment: &Amendment) -> Result<(), Failure> {
        let plugin = self.plugin(plugin)?;
        let mounts: Vec<_> = amendment.folders.iter().filter_map(|folder| folder.mount().ok()).collect();
        for file in &self.policy.ceilings {
            let (most, mut extras) = (self.ceiling(file, &plugin)?, amendment.extras.clone());
            extras.narrow(&most.extras);
            extras.net.retain(|rule| most.extras.net.iter().any(|allowed| allowed.covers_site_of(rule)));
            extras.run.retain(|rule| most.extras.run.iter().any(|allowed| allowed.allows(rule.words())));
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
    pub(crate) fn grant(
        &self,
        plugin: &Plugin,
        mounts: &[Mount],
        extras: &Extras,
        held: Option<&Held>,
    ) -> Result<Grant, Failure> {
        let table =
            self.policy.policy.table(&plugin.name, &plugin.identity()).filter(|_| !plugin.is_by_path());
        let policy = table.unwrap_or(&self.policy.policy.defaults);
        let kept = held.map(|held| held.part_of(plugin, policy, &self.policy));
        let policy = kept.as_ref().unwrap_or(policy);
        let own = self.mounts(policy)?;
        let mut grant = self.new_grant(policy, [mounts, &own].concat())?;
        grant.extras.extend(extras.clone());
        for ceiling in &self.policy.ceilings {
            grant.narrow(self.ceiling(ceiling, plugin)?);
        }
        if plugin.is_bundled("git") {
            grant.open_git_folders();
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
            if self.is_key_variable(entry) || self.secrets.sources.values().any(is_its_source) {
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
}
