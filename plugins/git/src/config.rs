//! A repository's config, and which of the commands in it may run.
//!
//! A plugin can write most files in a repository, and git reads config from wherever `.git`, `commondir` and
//! `include.path` lead. So a command counts only where it stands in a file that no plugin can write.

use std::collections::BTreeMap;
use std::path::Path;

use belay_sdk::process::Access;
use belay_sdk::{Error, Result};

use crate::repository::Repository;
use crate::text;

const FILTER_COMMANDS: [&str; 3] = ["clean", "smudge", "process"];
/// Leaves the work tree, where `python -m`, `make` and the like would find files to run.
const LEAVE_WORK_TREE: &str =
    r#"GIT_DIR=$(git rev-parse --absolute-git-dir) && export GIT_DIR && cd / || exit; "#;

#[derive(Default)]
struct Filter {
    /// By `clean`, `smudge` or `process`.
    commands: BTreeMap<String, String>,
    /// A file that has a say in what it runs, and that a plugin could have written.
    untrusted: Option<String>,
}

#[derive(Default)]
pub struct Config {
    values: BTreeMap<String, String>,
    filters: BTreeMap<String, Filter>,
    /// The names of the hooks that are commands in the config, which `core.hooksPath` does not turn off.
    hooks: Vec<String>,
}

impl Config {
    /// As git sees it in the top folder, without this plugin's settings.
    pub fn read(repo: &Repository) -> Result<Self> {
        let list = text(&repo.look("config --list -z --show-scope --show-origin", &[], b"")?);
        let mut fields = list.split_terminator('\0');
        let mut config = Self::default();
        while let (Some(scope), Some(origin), Some(entry)) = (fields.next(), fields.next(), fields.next()) {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            config.values.insert(key.into(), value.into());
            let Some((section, rest)) = key.split_once('.') else { continue };
            let Some((name, setting)) = rest.rsplit_once('.') else { continue };
            if section == "hook" && setting == "command" {
                config.hooks.push(checked(name, key)?);
            } else if section == "filter" && FILTER_COMMANDS.contains(&setting) {
                let filter = config.filters.entry(checked(name, key)?).or_default();
                filter.commands.insert(setting.into(), value.into());
                let origin = origin.strip_prefix("file:").unwrap_or(origin);
                if !is_protected(repo, scope, origin) {
                    filter.untrusted = Some(origin.into());
                } else if let Some(script) = script_in(repo, value) {
                    filter.untrusted = Some(script.into());
                }
            }
        }
        Ok(config)
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.values.get(key).map(String::as_str)
    }

    pub fn hooks(&self) -> impl Iterator<Item = &str> {
        self.hooks.iter().map(String::as_str)
    }

    /// Settings for `-c` that turn off each command that may not run.
    pub fn overrides(&self, read_only: bool) -> Vec<String> {
        let mut settings = Vec::new();
        for (name, filter) in &self.filters {
            let is_trusted = filter.untrusted.is_none();
            for setting in FILTER_COMMANDS {
                let command = match filter.commands.get(setting) {
                    Some(command) if is_trusted && !command.is_empty() => {
                        format!("{LEAVE_WORK_TREE}{command}")
                    }
                    _ if is_trusted && setting != "process" => "cat".into(),
                    Some(_) => String::new(),
                    None => continue,
                };
                settings.push(format!("filter.{name}.{setting}={command}"));
            }
            // Git passes over a filter that fails, and would store the wrong bytes.
            settings.push(format!("filter.{name}.required={}", is_trusted && !read_only));
        }
        settings
    }

    /// Why the filter `name` cannot be run, if it cannot.
    pub fn fault_of_filter(&self, name: &str) -> Option<String> {
        let Some(filter) = self.filters.get(name) else {
            return Some("which the repository does not define".into());
        };
        filter.untrusted.as_ref().map(|file| format!("which is not run, since a plugin could write {file}"))
    }
}

/// The name of a filter or a hook, if `-c` can name it too.
fn checked(name: &str, key: &str) -> Result<String> {
    if name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_. ".contains(&byte)) {
        return Ok(name.into());
    }
    Err(Error::new(format!("the repository's config has the command {key:?}, which cannot be turned off"))
        .suggest("ask the user to give it a name of letters and digits"))
}

/// Whether a config file is the machine's, or is a repository's own under the protected name `.git`.
fn is_protected(repo: &Repository, scope: &str, origin: &str) -> bool {
    let path = repo.top.join(origin);
    if matches!(scope, "system" | "global") {
        let is_plain = Path::new(origin).is_absolute() && !origin.contains("/../");
        return is_plain && repo.access(&path) == Access::Hidden;
    }
    path == repo.shared.join("config")
        && repo.shared.iter().any(|name| name == ".git")
        && path.symlink_metadata().is_ok_and(|meta| meta.is_file())
        && repo.access(&path) != Access::Writable
}

/// The first word of a command that names a granted file.
fn script_in<'a>(repo: &Repository, command: &'a str) -> Option<&'a str> {
    let words = command.split(|letter: char| letter.is_whitespace() || "\"'`;&|()<>=".contains(letter));
    let quoted = ['"', '\''].into_iter().flat_map(|quote| command.split(quote));
    words.chain(quoted).find(|word| {
        // What follows a variable, such as `$HOME/`, may start anywhere.
        let tail = word.split_once('/').filter(|(start, _)| start.is_empty() || start.contains(['$', '~']));
        let is_below_top = tail.is_some_and(|(_, tail)| {
            let mut starts = [0].into_iter().chain(tail.match_indices('/').map(|(at, _)| at + 1));
            !word.starts_with("/dev/") && starts.any(|start| repo.top.join(&tail[start..]).is_file())
        });
        is_below_top || repo.top.join(word).is_file()
    })
}
