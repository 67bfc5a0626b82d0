//! The policy file: its keys, laid over the defaults.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::document::{Document, Setting, SettingsError};
use crate::patterns::Patterns;
use crate::{Confirm, Extras, GrantKey, KEYS, Programs, Rule, Trust, nearest};

/// The commented default, which gives every key that a user leaves out its value.
pub const DEFAULT_POLICY: &str = include_str!("../../../policy.toml");

/// What one call may use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Limits {
    pub fuel: u64,
    pub memory: u64,
    pub timeout: Duration,
    pub run_timeout: Duration,
    pub run_disk: u64,
    pub run_memory: u64,
    pub run_processes: u64,
    pub disk: u64,
    pub handles: u64,
    pub output: u64,
    pub state: u64,
    pub body: u64,
    pub request_timeout: Duration,
    pub request_rate: u64,
    pub plugin_size: u64,
    pub compile_timeout: Duration,
}

/// What the policy gives one plugin, with `[defaults]` already applied.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct PluginPolicy {
    /// If set, the table is only for the plugin that was installed from there.
    pub source: Option<String>,
    /// Names from `[dirs]`.
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub hide: Patterns,
    pub protect: Patterns,
    pub extras: Extras,
    pub limits: Limits,
}

/// The `[store]` table.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Retention {
    pub max_size: u64,
    pub keep: Duration,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Policy {
    /// Paths as they were written, by name.
    pub dirs: BTreeMap<String, String>,
    pub defaults: PluginPolicy,
    pub plugins: BTreeMap<String, PluginPolicy>,
    pub confirm: Confirm,
    pub store: Retention,
    pub trust: Trust,
    pub privacy: Privacy,
    pub programs: Programs,
    /// The tools of outside servers that are called unasked, as `server.tool` or `server.*`.
    pub outside: Vec<String>,
    /// The path of a team's policy, which this one can only narrow.
    pub ceiling: Option<String>,
}

/// The `[privacy]` table, for models that are not on this machine.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Privacy {
    pub redact: bool,
    pub terms: Vec<String>,
    /// Paths as they were written.
    pub local_only: Vec<String>,
}

const TABLES: [&str; 11] = [
    "version", "ceiling", "dirs", "defaults", "plugins", "confirm", "store", "trust", "outside", "privacy",
    "programs",
];
const SHARED_KEYS: [&str; 18] = [
    "hide",
    "protect",
    "fuel",
    "memory",
    "timeout",
    "run_timeout",
    "run_disk",
    "run_memory",
    "run_processes",
    "disk",
    "handles",
    "output",
    "state",
    "body",
    "request_timeout",
    "request_rate",
    "plugin_size",
    "compile_timeout",
];
/// The keys that say what a plugin is given.
pub fn grant_keys() -> Vec<&'static str> {
    ["source", "read", "write"].into_iter().chain(KEYS.iter().map(|key| key.name)).collect()
}

impl Policy {
    /// Reads a policy file. No bytes give the default policy.
    pub fn parse(bytes: &[u8]) -> Result<Self, SettingsError> {
        let mut policy = Self::default();
        policy.apply(&Document::parse(DEFAULT_POLICY.as_bytes())?)?;
        policy.apply(&Document::parse(bytes)?)?;
        Ok(policy)
    }

    /// The policy for the installed plugin `name`.
    pub fn plugin(&self, name: &str) -> &PluginPolicy {
        self.plugins.get(name).unwrap_or(&self.defaults)
    }

    /// The table `name`, unless it is for another source than the one that has this `identity`.
    pub fn table(&self, name: &str, identity: &str) -> Option<&PluginPolicy> {
        self.plugins.get(name).filter(|table| table.source.as_ref().is_none_or(|source| source == identity))
    }

    pub fn allows_outside(&self, server: &str, tool: &str) -> bool {
        self.outside.iter().any(|allowed| {
            allowed.split_once('.').is_some_and(|own| own == (server, tool) || own == (server, "*"))
        })
    }

    fn apply(&mut self, document: &Document) -> Result<(), SettingsError> {
        let mut settings = document.settings();
        // The version decides what the rest means, and some tables build on `[dirs]` and `[defaults]`.
        let is_last = |setting: &Setting| matches!(setting.name(), "plugins" | "privacy");
        settings.sort_by_key(|setting| (setting.name() != "version", is_last(setting)));
        for setting in settings {
            let apply = match setting.name() {
                "version" if setting.count()? == 1 => continue,
                "version" => {
                    let message = format!("this Belay reads policy version 1, not {}", setting.count()?);
                    return Err(setting.error(message, "upgrade Belay, or write version = 1"));
                }
                "dirs" => Self::set_dir,
                "defaults" => Self::set_default,
                "plugins" => Self::set_plugin,
                "confirm" => Self::set_confirm,
                "store" => Self::set_store,
                "trust" => |policy: &mut Self, setting: &Setting| policy.trust.set(setting),
                "outside" => Self::set_outside,
                "privacy" => Self::set_privacy,
                "programs" => |policy: &mut Self, setting: &Setting| policy.programs.set(setting),
                "ceiling" => {
                    self.ceiling = Some(setting.text()?.into());
                    continue;
                }
                name if SHARED_KEYS.contains(&name) => {
                    let message = format!("unknown key `{name}` outside any table");
                    return Err(setting.error(message, "put it below a line [defaults]"));
                }
                _ => return Err(setting.unknown(&TABLES)),
            };
            in_order(&setting)?.iter().try_for_each(|inner| apply(self, inner))?;
        }
        Ok(())
    }

    fn set_dir(&mut self, setting: &Setting) -> Result<(), SettingsError> {
        let (name, path) = (setting.name(), setting.text()?);
        // A name with slashes, such as "/home/work", is the whole guest path.
        if name.is_empty() || name.contains('\0') || name.split('/').any(|part| matches!(part, "." | "..")) {
            let message = format!("`{name}` cannot be a folder's name");
            return Err(setting.error(message, "use a plain word, such as: notes = \"~/Notes\""));
        }
        if path.trim().is_empty() {
            return Err(setting.expected("a path", "\"~/Notes\""));
        }
        self.dirs.insert(name.into(), path.into());
        Ok(())
    }

    fn set_default(&mut self, setting: &Setting) -> Result<(), SettingsError> {
        match setting.name() {
            "hide" => self.defaults.hide = patterns(&self.defaults.hide, setting)?,
            "protect" => self.defaults.protect = patterns(&self.defaults.protect, setting)?,
            _ => set_limit(&mut self.defaults.limits, setting, &SHARED_KEYS)?,
        }
        Ok(())
    }

    fn set_plugin(&mut self, table: &Setting) -> Result<(), SettingsError> {
        let mut plugin = self.defaults.clone();
        for setting in &in_order(table)? {
            match setting.name() {
                "source" => plugin.source = Some(setting.text()?.into()),
                "read" => plugin.read = self.dir_names(setting)?,
                "write" => plugin.write = self.dir_names(setting)?,
                "hide" => plugin.hide = patterns(&plugin.hide, setting)?,
                "protect" => plugin.protect = patterns(&plugin.protect, setting)?,
                name if let Some(key) = GrantKey::named(name) => key.read(&mut plugin.extras, setting)?,
                _ => set_limit(&mut plugin.limits, setting, &[&grant_keys()[..], &SHARED_KEYS].concat())?,
            }
        }
        self.plugins.insert(table.name().into(), plugin);
        Ok(())
    }

    fn dir_names(&self, setting: &Setting) -> Result<Vec<String>, SettingsError> {
        let names = setting.texts()?;
        let Some(name) = names.iter().find(|name| !self.dirs.contains_key(*name)) else {
            return Ok(names);
        };
        let hint = match nearest(name, self.dirs.keys().map(String::as_str)) {
            _ if name.contains('/') => {
                format!(
                    "name it under [dirs], as in: work = \"{name}\", then write {} = [\"work\"]",
                    setting.name()
                )
            }
            Some(known) => format!("did you mean `{known}`?"),
            None => format!("add it under [dirs], as in: {name} = \"~/{name}\""),
        };
        Err(setting.error(format!("`{name}` is not a name in [dirs]"), hint))
    }

    fn set_confirm(&mut self, setting: &Setting) -> Result<(), SettingsError> {
        let confirm = &mut self.confirm;
        let rule = match setting.name() {
            "create" => &mut confirm.create,
            "modify" => &mut confirm.modify,
            "move" => &mut confirm.r#move,
            "delete" => &mut confirm.delete,
            "send" => &mut confirm.send,
            "run" => &mut confirm.run,
            "bulk" => return setting.count().map(|count| confirm.bulk = count),
            _ => return Err(setting.unknown(&["create", "modify", "move", "delete", "bulk", "send", "run"])),
        };
        *rule = setting.choice(&[("ask", Rule::Ask), ("allow", Rule::Allow), ("deny", Rule::Deny)])?;
        Ok(())
    }

    fn set_outside(&mut self, setting: &Setting) -> Result<(), SettingsError> {
        match setting.name() {
            "allow" => setting.texts().map(|tools| self.outside = tools),
            _ => Err(setting.unknown(&["allow"])),
        }
    }

    fn set_privacy(&mut self, setting: &Setting) -> Result<(), SettingsError> {
        match setting.name() {
            "redact" => self.privacy.redact = setting.flag()?,
            "terms" => self.privacy.terms = setting.texts()?,
            "local_only" => {
                // A misspelt name would keep nothing at home.
                let path = |name: String| match self.dirs.get(&name) {
                    Some(path) => Ok(path.clone()),
                    None if name.contains('/') || name == "~" => Ok(name),
                    None => Err(setting.error(
                        format!("`{name}` is neither a name in [dirs] nor a path"),
                        format!("write it like \"~/{name}\""),
                    )),
                };
                self.privacy.local_only = setting.texts()?.into_iter().map(path).collect::<Result<_, _>>()?;
            }
            _ => return Err(setting.unknown(&["redact", "terms", "local_only"])),
        }
        Ok(())
    }

    fn set_store(&mut self, setting: &Setting) -> Result<(), SettingsError> {
        match setting.name() {
            "max_size" => self.store.max_size = setting.size()?,
            // `keep = 30` surely means days, and read as seconds it would drop everything.
            "keep" if setting.count().is_ok_and(|number| number > 0) => {
                return Err(setting.expected("a length of time with its unit", "\"30 days\""));
            }
            "keep" => self.store.keep = setting.duration()?,
            _ => return Err(setting.unknown(&["max_size", "keep"])),
        }
        Ok(())
    }
}

/// `timeout` also sets `run_timeout`, so that comes after it.
fn in_order<'a>(table: &Setting<'a>) -> Result<Vec<Setting<'a>>, SettingsError> {
    let mut settings = table.table()?;
    settings.sort_by_key(|setting| matches!(setting.name(), "run_timeout" | "run_disk"));
    Ok(settings)
}

fn set_limit(limits: &mut Limits, setting: &Setting, known: &[&str]) -> Result<(), SettingsError> {
    match setting.name() {
        "fuel" => limits.fuel = setting.count()?,
        "memory" => limits.memory = setting.size()?,
        "timeout" => (limits.timeout, limits.run_timeout) = (setting.duration()?, setting.duration()?),
        "run_timeout" => limits.run_timeout = setting.duration()?,
        "disk" => (limits.disk, limits.run_disk) = (setting.size()?, setting.size()?),
        "run_disk" => limits.run_disk = setting.size()?,
        "run_memory" => limits.run_memory = setting.size()?,
        "run_processes" => limits.run_processes = setting.count()?,
        "handles" => limits.handles = setting.count()?,
        "output" => limits.output = setting.size()?,
        "state" => limits.state = setting.size()?,
        "body" => limits.body = setting.size()?,
        "request_timeout" => limits.request_timeout = setting.duration()?,
        "request_rate" if setting.count()? == 0 => return Err(setting.expected("at least 1", "20")),
        "request_rate" => limits.request_rate = setting.count()?,
        "plugin_size" => limits.plugin_size = setting.size()?,
        "compile_timeout" => limits.compile_timeout = setting.duration()?,
        _ => return Err(setting.unknown(known)),
    }
    Ok(())
}

fn patterns(earlier: &[String], setting: &Setting) -> Result<Patterns, SettingsError> {
    let lines = setting.texts()?;
    let hint =
        "write gitignore patterns, which start at each granted folder, such as \"*.pem\" or \"/private\"";
    if let Some(line) = lines.iter().find(|line| line.starts_with("~/")) {
        return Err(setting.error(format!("the pattern `{line}` would match nothing"), hint));
    }
    Patterns::new([earlier, &lines].concat())
        .map_err(|error| setting.error(format!("`{}` has a bad pattern: {error}", setting.name()), hint))
}
