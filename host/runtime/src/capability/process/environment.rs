//! The variables that a program starts with.

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use belay_native::PROXY_PORT;
use belay_policy::{Grant, NetRule};

use super::bubblewrap::{find_trusted, search_path};
use super::permit::{Allowed, Network};
use super::readable::{SYSTEM, is_granted};
use crate::call::Guest;
use crate::failure::Failure;
use crate::home::expand_tilde;

/// Of the user's variables, those that say where toolchains are, how to write, and who commits.
const PASSED_ON: &str = "HOME PATH USER LANG LC_ALL TZ RUSTUP_HOME RUSTUP_TOOLCHAIN CARGO_HOME PYENV_ROOT PYENV_VERSION \
    VIRTUAL_ENV JAVA_HOME GOROOT GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL";
/// Those that describe the terminal, for a program that has it.
const OF_TERMINAL: &str = "TERM COLORTERM NO_COLOR";

#[derive(Default)]
pub(super) struct Environment {
    pub variables: Vec<(String, String)>,
    /// Files that those name, and that the program must be shown.
    pub files: Vec<PathBuf>,
}

struct GitSetting {
    key: String,
    value: String,
    /// Whether it is from the user's own config, and not the repository's.
    is_users: bool,
}

/// Who the user is to git in `folder`, and the like. Their whole config may hold tokens, and stays outside.
fn git_settings(grant: &Grant, folder: &Path) -> Vec<GitSetting> {
    let keys = r"^(user\.(name|email)|core\.(autocrlf|excludesfile|hookspath)|safe\.directory)$";
    let ask = |git| {
        let mut git = Command::new(git);
        git.args(["config", "-z", "--show-scope", "--get-regexp", keys])
            .current_dir(folder)
            .stdin(Stdio::null())
            .output()
            .ok()
    };
    let listed =
        find_trusted("git", Some(grant)).and_then(ask).map(|output| output.stdout).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let setting = |[scope, entry]: &[&str; 2]| {
        let (key, value) = entry.split_once('\n')?;
        Some(GitSetting { key: key.into(), value: value.into(), is_users: *scope == "global" })
    };
    Vec::from_iter(listed.split('\0')).as_chunks().0.iter().filter_map(setting).collect()
}

/// A repository can name any path in a setting, so one outside the grant is shown only if it has `word` in its name.
fn named_path(written: &str, word: &str, grant: &Grant) -> Option<PathBuf> {
    let path = expand_tilde(written.as_ref()).ok().filter(|path| path.is_absolute())?;
    let real = path.canonicalize().ok()?;
    let is_named_so = real.file_name()?.to_string_lossy().contains(word);
    (is_named_so && !is_granted(grant, &path) && !grant.is_private(&real)).then_some(path)
}

impl Environment {
    pub fn new(allowed: &Allowed, guest: &Guest) -> Result<Self, Failure> {
        let grant = &*guest.grant;
        let mut environment = Self::default();
        environment.pass_on(PASSED_ON);
        if guest.trial.is_some() {
            environment.pass_on(OF_TERMINAL);
        } else {
            environment.set("NO_COLOR", "1");
            environment.set("TERM", "dumb");
        }
        // Or `git status` would write a new index, and that would be a change.
        environment.set("GIT_OPTIONAL_LOCKS", "0");
        match allowed.network {
            Network::None => environment.set("CARGO_NET_OFFLINE", "true"),
            Network::ByRules => environment.add_proxy(&grant.extras.net),
            Network::Whole => {}
        }
        // The user's own script may well commit.
        let may_commit =
            guest.trial.is_some() && allowed.folder.ancestors().any(|top| top.join(".git").exists());
        if allowed.command.argv[0] == "git" || may_commit {
            environment.add_git_settings(grant, &allowed.folder);
        }
        environment.variables.extend(guest.runtime.variables(grant, false)?);
        if allowed.is_git {
            environment.restrain_git(grant);
        }
        Ok(environment)
    }

    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.variables.push((name.into(), value.into()));
    }

    fn pass_on(&mut self, names: &str) {
        self.variables
            .extend(names.split(' ').filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?))));
    }

    fn add_proxy(&mut self, rules: &[NetRule]) {
        for name in ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"] {
            self.set(name, format!("http://127.0.0.1:{PROXY_PORT}"));
        }
        self.set("NODE_USE_ENV_PROXY", "1");
        // These lead to its own servers, unless a rule gives it the user's.
        let is_own = |host: &&str| rules.iter().all(|rule| !rule.site_name().starts_with(host));
        let own: Vec<_> = ["localhost", "127.0.0.1"].into_iter().filter(is_own).collect();
        for name in ["no_proxy", "NO_PROXY"] {
            self.set(name, own.join(","));
        }
    }

    fn add_git_settings(&mut self, grant: &Grant, folder: &Path) {
        let settings = git_settings(grant, folder);
        self.set("GIT_CONFIG_COUNT", settings.len().to_string());
        for (index, GitSetting { key, value, is_users }) in settings.into_iter().enumerate() {
            self.files.extend(match key.as_str() {
                "core.excludesfile" => named_path(&value, if is_users { "" } else { "gitignore" }, grant)
                    .filter(|path| path.is_file()),
                "core.hookspath" => named_path(&value, "hooks", grant),
                _ => None,
            });
            self.set(format!("GIT_CONFIG_KEY_{index}"), key);
            self.set(format!("GIT_CONFIG_VALUE_{index}"), value);
        }
    }

    /// Keeps the bundled git from starting a program that a plugin chose.
    fn restrain_git(&mut self, grant: &Grant) {
        let mut folders = search_path();
        folders.retain(|folder| {
            SYSTEM.split(' ').any(|system| folder.starts_with(system)) || !is_granted(grant, folder)
        });
        self.set("PATH", std::env::join_paths(folders).unwrap_or_default().to_string_lossy());
        // A missing object is fetched with a command from the config. No setting overrides this list.
        self.set("GIT_ALLOW_PROTOCOL", "");
    }
}
