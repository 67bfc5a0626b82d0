//! What every command starts from: the home, the policy, the journal and the sandbox.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_agent::discover::{self, Places};
use belay_agent::{OpenAi, Transcript};
use belay_journal::Journal;
use belay_policy::{Grant, GrantError, Limits, Mount, PluginPolicy, nearest};
use belay_sandbox::{Compiled, Sandbox};

use crate::home::variable;
use crate::plugins::{Origin, load_failure};
use crate::settings::model_settings;
use crate::{Failure, Folder, Home, Plugin, PolicyFile};

pub struct Runtime {
    pub home: Home,
    pub policy: PolicyFile,
    pub journal: Journal,
    /// Started on the first call, since most commands make none.
    sandbox: OnceCell<Sandbox>,
    compiled: RefCell<HashMap<blake3::Hash, Compiled>>,
}

impl Runtime {
    /// Also finishes or reverses an interrupted commit, even if the policy is then found to be bad.
    pub fn open(home: Home, policy: Result<PolicyFile, Failure>) -> Result<Self, Failure> {
        let options = policy.as_ref().map(|file| file.policy.store).map_or_else(
            |_| belay_journal::Options::default(),
            |store| belay_journal::Options { max_size: store.max_size, keep: store.keep, observer: None },
        );
        let journal = Journal::open(&home.join("journal"), options)?;
        Ok(Self { home, policy: policy?, journal, sandbox: OnceCell::new(), compiled: RefCell::default() })
    }

    pub fn transcript(&self) -> Result<Transcript, Failure> {
        Ok(Transcript::open(&self.home.join("runs.db"))?)
    }

    /// The model that the settings choose, and why.
    pub async fn model(&self) -> Result<(OpenAi, String), Failure> {
        let places = Places { local: &discover::LOCAL_SERVERS, variable: &variable };
        Ok(discover::find(model_settings(&self.home)?, &places).await?)
    }

    pub fn plugin_names(&self) -> Vec<String> {
        Plugin::bundled_names().map(String::from).collect()
    }

    pub fn plugin(&self, name: &str) -> Result<Arc<Plugin>, Failure> {
        Plugin::bundled(name).unwrap_or_else(|| {
            let names = self.plugin_names();
            let hint =
                nearest(name, names.iter().map(String::as_str)).map(|near| format!("did you mean {near}?"));
            Err(Failure::usage(
                format!("there is no plugin `{name}`"),
                hint.unwrap_or("`belay tools` lists them all".into()),
            ))
        })
    }

    pub fn plugin_at(&self, path: &Path) -> Result<Arc<Plugin>, Failure> {
        Plugin::from_file(path, &self.policy.policy.defaults.limits)
    }

    /// Belay's own files, wherever links have put them.
    fn private_paths(&self) -> Vec<PathBuf> {
        let inside = ["cache", "config.toml", "journal", "policy.toml"].map(|name| self.home.join(name));
        let paths = inside.into_iter().chain([self.policy.path.clone()]);
        let resolved =
            paths.flat_map(|path| [crate::real_path(&path).ok(), path.canonicalize().ok()]).flatten();
        [self.home.path().into()]
            .into_iter()
            .chain(resolved.filter(|path| !path.starts_with(self.home.path())))
            .collect()
    }

    /// Refuses to put in the policy what no call could use.
    pub fn check_grantable(&self, plugin: &str, folders: &[Folder]) -> Result<(), Failure> {
        let plugin = self.plugin(plugin)?;
        folders.iter().filter_map(|folder| folder.mount().ok()).try_for_each(|mount| {
            self.new_grant(self.policy.policy.plugin(&plugin.name), vec![mount]).map(drop)
        })
    }

    /// The plugin's grant: `extra` from the command line, then what the policy gives it.
    pub(crate) fn grant(&self, plugin: &Plugin, extra: &[Mount]) -> Result<Grant, Failure> {
        let (policy, mounts) = match plugin.origin {
            Origin::Path => (&self.policy.policy.defaults, Vec::new()),
            _ => (self.policy.policy.plugin(&plugin.name), self.policy.mounts(&plugin.name)?),
        };
        self.new_grant(policy, [extra, &mounts].concat())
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
        let sandbox = match self.sandbox.get() {
            Some(sandbox) => sandbox,
            None => {
                let program = std::env::current_exe().map_err(|error| failed(error.into()))?;
                let sandbox = Sandbox::new(self.home.join("cache"), program).map_err(failed)?;
                self.sandbox.get_or_init(|| sandbox)
            }
        };
        if let Some(compiled) = self.compiled.borrow().get(&plugin.hash) {
            return Ok((sandbox, compiled.clone()));
        }
        let compiled =
            sandbox.load(&plugin.hash, || Ok(plugin.wasm.to_vec()), limits).await.map_err(failed)?;
        self.compiled.borrow_mut().insert(plugin.hash, compiled.clone());
        Ok((sandbox, compiled))
    }
}
