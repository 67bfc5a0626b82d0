//! The policy on disk: finding it, reading it, and amending it with its comments kept.

use std::path::{Path, PathBuf};

use belay_policy::document::Document;
use belay_policy::{DEFAULT_POLICY, Extras, GRANT_KEYS, Mode, Mount, PluginPolicy, Policy};
use toml_edit::{Array, DocumentMut, InlineTable, Item, Table, TableLike};

use crate::folders::{expand_tilde, guest_path};
use crate::home::{read_or_empty, replace, variable};
use crate::{Failure, FailureKind, Folder, Home};

const MACHINE_CEILING: &str = "/etc/belay/ceiling.toml";

#[derive(Clone)]
pub struct PolicyFile {
    /// Absolute. The file need not exist.
    pub path: PathBuf,
    /// Its questions and limits are already held to the ceilings'.
    pub policy: Policy,
    pub ceilings: Vec<PolicyFile>,
    bytes: Vec<u8>,
}

/// What `belay grant` adds to a plugin's table, or `belay revoke` takes from it.
#[derive(Clone, Debug, Default)]
pub struct Amendment {
    /// Paths, or names from `[dirs]`.
    pub folders: Vec<Folder>,
    pub extras: Extras,
    /// Items of other lists, by key. To `revoke`, also a secret's or a setting's name.
    pub items: Vec<(&'static str, String)>,
}

impl Amendment {
    pub fn is_empty(&self) -> bool {
        self.folders.is_empty() && self.extras.is_empty() && self.items.is_empty()
    }

    fn all_items(&self) -> Vec<(&'static str, String)> {
        [self.extras.items(), self.items.clone()].concat()
    }
}

impl PolicyFile {
    /// Reads `named`, else `BELAY_POLICY`, else the one in Belay's home. Never the working folder's.
    pub fn load(home: &Home, named: Option<&Path>) -> Result<Self, Failure> {
        let from_variable =
            std::env::var_os("BELAY_POLICY").filter(|path| !path.is_empty()).map(PathBuf::from);
        let Some(named) = named.map(PathBuf::from).or(from_variable) else {
            return Self::read(home.join("policy.toml"));
        };
        let path = std::path::absolute(expand_tilde(&named)?).unwrap_or(named);
        if !path.is_file() {
            let message = format!("there is no policy file at {}", path.display());
            return Err(Failure::new(FailureKind::Policy, message).hint("correct --policy or BELAY_POLICY"));
        }
        Self::read(path)
    }

    /// Reads the one at `path` anew. Only the one in Belay's home may be missing.
    pub fn again(home: &Home, path: &Path) -> Result<Self, Failure> {
        if path == home.join("policy.toml") { Self::read(path.into()) } else { Self::load(home, Some(path)) }
    }

    /// Grants nothing, and is nowhere on disk.
    pub fn blank() -> Result<Self, Failure> {
        Self::read_alone(PathBuf::new())
    }

    /// Also reads the ceilings: the machine's, the one in `BELAY_CEILING`, and the one that it names.
    pub fn read(path: PathBuf) -> Result<Self, Failure> {
        let mut file = Self::read_alone(path)?;
        let named = file.policy.ceiling.as_ref().map(|path| file.beside(path)).transpose()?;
        let from_variable =
            variable("BELAY_CEILING").map(|path| std::path::absolute(&path).unwrap_or(path.into()));
        let machines = Some(PathBuf::from(MACHINE_CEILING)).filter(|path| path.symlink_metadata().is_ok());
        for path in [machines, from_variable, named].into_iter().flatten() {
            if !path.is_file() {
                let message = format!("there is no ceiling policy at {}", path.display());
                return Err(Failure::new(FailureKind::Policy, message)
                    .hint("get it from your team, or correct `ceiling` or BELAY_CEILING"));
            }
            let ceiling = Self::read_alone(path)?;
            file.policy.narrow(&ceiling.policy);
            file.ceilings.push(ceiling);
        }
        Ok(file)
    }

    fn read_alone(path: PathBuf) -> Result<Self, Failure> {
        let bytes =
            read_or_empty(&path).map_err(|failure| Failure { kind: FailureKind::Policy, ..failure })?;
        let policy = Policy::parse(&bytes).map_err(|error| Failure::settings(&path, error))?;
        Ok(Self { policy, path, ceilings: Vec::new(), bytes })
    }

    /// Whether reading it again would give the same.
    pub(crate) fn is_current(&self) -> bool {
        let machines = Path::new(MACHINE_CEILING);
        read_or_empty(&self.path).is_ok_and(|bytes| bytes == self.bytes)
            && self
                .ceilings
                .iter()
                .all(|file| std::fs::read(&file.path).is_ok_and(|bytes| bytes == file.bytes))
            && (machines.symlink_metadata().is_err()
                || self.ceilings.iter().any(|file| file.path == machines))
    }

    /// Whatever decides what plugins may do: the policies, and the keys that they trust.
    pub(crate) fn own_files(&self) -> Vec<PathBuf> {
        let keys = self.policy.trust.keys.iter().filter_map(|key| self.beside(key).ok());
        [self.path.clone()]
            .into_iter()
            .chain(keys)
            .chain(self.ceilings.iter().flat_map(Self::own_files))
            .collect()
    }

    /// A path as the file has it. A relative one starts beside the file.
    pub(crate) fn beside(&self, path: &str) -> Result<PathBuf, Failure> {
        Ok(self.path.parent().unwrap_or(&self.path).join(expand_tilde(path.as_ref())?))
    }

    /// The folder `name` of `[dirs]`.
    pub(crate) fn folder(&self, name: &str, mode: Mode) -> Result<Folder, Failure> {
        let path = self.beside(&self.policy.dirs[name])?;
        Ok(Folder { path, guest: guest_path(&format!("/{name}")), mode })
    }

    /// What `granted` may write, then what it may read.
    pub(crate) fn mounts(&self, granted: &PluginPolicy) -> Vec<Result<Mount, Failure>> {
        let names = granted
            .write
            .iter()
            .map(|name| (name, Mode::Write))
            .chain(granted.read.iter().map(|name| (name, Mode::Read)));
        let mount = |(name, mode): (&String, Mode)| {
            self.folder(name, mode)?.mount().map_err(|failure| {
                let message = format!("{}: `{name}` in [dirs]: {}", self.path.display(), failure.message);
                Failure { kind: FailureKind::Policy, message, ..failure }
            })
        };
        names.map(mount).collect()
    }

    /// The name in `[dirs]` that `folder` is, or that already stands for it.
    fn known_name(&self, folder: &Folder) -> Option<&String> {
        let typed = self
            .policy
            .dirs
            .keys()
            .find(|name| folder.guest.is_none() && folder.path.as_os_str() == name.as_str());
        let wanted = folder.mount().ok();
        let is_same = |name: &&String| {
            let known = self.folder(name, folder.mode).and_then(|known| known.mount()).ok();
            known.zip(wanted.as_ref()).is_some_and(|(known, wanted)| {
                known.real == wanted.real && (folder.guest.is_none() || known.guest == wanted.guest)
            })
        };
        typed.or_else(|| self.policy.dirs.keys().find(is_same))
    }

    pub fn grant(&self, plugin: &str, amendment: &Amendment) -> Result<Self, Failure> {
        self.amend(|document| {
            let mut items = amendment.all_items();
            for folder in &amendment.folders {
                let name = match self.known_name(folder) {
                    Some(name) => name.clone(),
                    None => add_dir(table(document.as_table_mut(), "dirs"), folder)?,
                };
                items.push((if folder.mode == Mode::Write { "write" } else { "read" }, name));
            }
            let granted = table(table(document.as_table_mut(), "plugins"), plugin);
            for (key, item) in items {
                let list = list(granted, key);
                if !list.iter().any(|there| is_item(key, there, &item)) {
                    list.push(item);
                }
            }
            for rule in &amendment.extras.secrets {
                let fields = [
                    ("name", &rule.name),
                    ("host", &rule.host.to_string()),
                    ("header", &rule.header),
                    ("format", &rule.format),
                ];
                take(granted, "secrets", &rule.name);
                list(granted, "secrets").push(InlineTable::from_iter(fields));
            }
            for key in amendment.extras.flags() {
                granted.insert(key, toml_edit::value(true));
            }
            for (key, value) in &amendment.extras.config {
                granted.entry("config").or_insert(toml_edit::value(InlineTable::new()));
                table(granted, "config").insert(key, toml_edit::value(value));
            }
            Ok(())
        })
    }

    /// An empty amendment takes away everything. Taking away reading takes away writing too.
    pub fn revoke(&self, plugin: &str, amendment: &Amendment) -> Result<Self, Failure> {
        let not_held = |what: &str| {
            Failure::usage(
                format!("the policy does not give {plugin} {what}"),
                format!("`belay grant {plugin}` shows what it has"),
            )
        };
        self.amend(|document| {
            let plugins = table(document.as_table_mut(), "plugins");
            if !plugins.contains_key(plugin) {
                return Err(not_held("anything"));
            }
            let granted = table(plugins, plugin);
            if amendment.is_empty() {
                GRANT_KEYS.iter().for_each(|key| drop(granted.remove(key)));
                for key in ["hide", "protect"]
                    .into_iter()
                    .filter(|key| granted.contains_key(key))
                    .collect::<Vec<_>>()
                {
                    list(granted, key).retain(|pattern| {
                        !pattern.as_str().is_some_and(|text| text.trim_start().starts_with('!'))
                    });
                }
            }
            for folder in &amendment.folders {
                let name = self.known_name(folder).map_or("", String::as_str);
                let keys = if folder.mode == Mode::Read { &["read", "write"][..] } else { &["write"] };
                if keys.iter().filter(|key| take(granted, key, name)).count() == 0 {
                    return Err(not_held(&folder.path.display().to_string()));
                }
            }
            if let Some(key) = amendment.extras.flags().find(|key| granted.remove(key).is_none()) {
                return Err(not_held(&format!("`{key}`")));
            }
            amendment.all_items().iter().try_for_each(|(key, item)| {
                take(granted, key, item).then_some(()).ok_or_else(|| not_held(item))
            })
        })
    }

    /// Writes nothing unless the amended policy reads back.
    fn amend(&self, change: impl FnOnce(&mut DocumentMut) -> Result<(), Failure>) -> Result<Self, Failure> {
        let bytes = read_or_empty(&self.path)?;
        let first = format!(
            "# Keys that are left out have Belay's defaults.\n{}\n",
            DEFAULT_POLICY.lines().find(|line| line.starts_with("version")).unwrap_or_default()
        );
        let invalid = |error| Failure::settings(&self.path, error);
        let mut document = Document::parse(if bytes.is_empty() { first.as_bytes() } else { &bytes })
            .map_err(invalid)?
            .into_editable();
        change(&mut document)?;
        let text = document.to_string();
        Policy::parse(text.as_bytes()).map_err(|error| Failure::usage(error.message, error.hint))?;
        let text = if bytes.contains(&b'\r') { text.replace('\n', "\r\n") } else { text };
        replace(&self.path, text.as_bytes())?;
        Self::read(self.path.clone())
    }
}

/// The policy was read before, so what is there under `key` is a table.
fn table<'a>(parent: &'a mut dyn TableLike, key: &str) -> &'a mut dyn TableLike {
    let mut empty = Table::new();
    empty.set_implicit(true);
    parent.entry(key).or_insert(Item::Table(empty)).as_table_like_mut().expect("a checked policy")
}

fn list<'a>(table: &'a mut dyn TableLike, key: &str) -> &'a mut Array {
    let item = table.entry(key).or_insert(toml_edit::value(Array::new()));
    if !item.is_array() {
        *item = toml_edit::value(match std::mem::take(item).into_value() {
            Ok(toml_edit::Value::Array(tables)) => tables,
            lone => Array::from_iter(lone.ok().map(|value| value.decorated("", ""))),
        });
    }
    item.as_array_mut().expect("just made a list")
}

/// Whether `there`, in the list `key`, is `item` however it is spelled, or has that name.
fn is_item(key: &str, there: &toml_edit::Value, item: &str) -> bool {
    let text = there.as_str().or_else(|| there.as_inline_table()?.get("name")?.as_str()).unwrap_or_default();
    match key {
        "net" => text.parse::<belay_policy::NetRule>().is_ok_and(|rule| rule.to_string() == item),
        "run" => text.parse::<belay_policy::RunRule>().is_ok_and(|rule| rule.to_string() == item),
        "mail_to" => text.eq_ignore_ascii_case(item),
        "env" => text == item || text.split('=').next() == Some(item),
        _ => text == item,
    }
}

/// Whether the item was there.
fn take(granted: &mut dyn TableLike, key: &str, item: &str) -> bool {
    if !granted.contains_key(key) {
        return false;
    } else if key == "config" {
        return table(granted, key).remove(item).is_some();
    }
    let list = list(granted, key);
    let before = list.len();
    list.retain(|there| !is_item(key, there, item));
    if !list.to_string().contains('\n') {
        list.fmt();
    }
    let left = list.len();
    if left == 0 {
        granted.remove(key);
    }
    left < before
}

fn add_dir(dirs: &mut dyn TableLike, folder: &Folder) -> Result<String, Failure> {
    let Mount { guest, real, .. } = folder.mount()?;
    let name = if guest.len() > 1 && guest.rfind('/') == Some(0) { &guest[1..] } else { &guest };
    let unwritable = || {
        Failure::usage(
            format!("{} is not a name that a policy can hold", real.display()),
            "grant a folder above it",
        )
    };
    if dirs.contains_key(name) {
        let hint = format!("choose another place for it, as in {}::{guest}2", real.display());
        return Err(Failure::usage(format!("[dirs] already has another folder at {guest}"), hint));
    }
    dirs.insert(name, toml_edit::value(real.to_str().ok_or_else(unwritable)?));
    Ok(name.into())
}
