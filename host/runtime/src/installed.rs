//! Installed plugins: `plugins.lock`, which pins each one's source and bytes, and the files that it names.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use belay_sandbox::Description;
use serde::{Deserialize, Serialize};

use crate::home::{read_or_empty, replace};
use crate::plugins::{Origin, load_failure};
use crate::{Amendment, Failure, FailureKind, Plugin, Runtime, model_name};

#[derive(Serialize, Deserialize)]
struct Lock {
    version: u32,
    #[serde(default)]
    plugins: BTreeMap<String, Pin>,
}

#[derive(Serialize, Deserialize)]
struct Pin {
    source: String,
    version: String,
    /// `blake3:` and the hash of its bytes.
    digest: String,
}

/// What listing a plugin needs, so that its bytes are not read. It is made again if it does not fit.
#[derive(Serialize, Deserialize)]
struct Listing {
    belay: String,
    description: Description,
}

pub struct Installed {
    pub plugin: Arc<Plugin>,
    /// The source of another plugin that had this name, and whose grants were taken away.
    pub replaced: Option<String>,
}

/// A name must do in a policy, on a command line and before a tool's name.
pub(crate) fn check_name(name: &str) -> Result<(), Failure> {
    let is_word = |word: &str| {
        !word.is_empty() && word.bytes().all(|letter| letter.is_ascii_lowercase() || letter.is_ascii_digit())
    };
    if name.len() <= 40
        && name.starts_with(|first: char| first.is_ascii_lowercase())
        && name.split(['-', '_']).all(is_word)
    {
        return Ok(());
    }
    Err(Failure::usage(
        format!("`{name}` cannot be a plugin's name"),
        "use up to 40 lower-case letters, digits and dashes, such as word-count",
    ))
}

impl Runtime {
    fn read_lock(&self) -> Result<Lock, Failure> {
        let path = self.home.join("plugins.lock");
        let bad = |why: &str, hint| {
            Failure::new(FailureKind::Plugin, format!("{}: {why}", path.display())).hint(hint)
        };
        match read_or_empty(&path)? {
            bytes if bytes.is_empty() => Ok(Lock { version: 1, plugins: BTreeMap::new() }),
            bytes => match toml_edit::de::from_slice::<Lock>(&bytes) {
                Ok(lock) if lock.version == 1 => Ok(lock),
                Ok(_) => Err(bad("a newer Belay wrote it", "upgrade Belay")),
                Err(error) => {
                    Err(bad(error.message(), "mend it, or delete it and install the plugins again"))
                }
            },
        }
    }

    /// Also deletes the files that it no longer names.
    fn write_lock(&self, lock: &Lock) -> Result<(), Failure> {
        let text =
            toml_edit::ser::to_string_pretty(lock).map_err(|error| Failure::new(FailureKind::Io, error))?;
        replace(&self.home.join("plugins.lock"), text.as_bytes())?;
        for file in std::fs::read_dir(self.home.join("plugins")).into_iter().flatten().flatten() {
            let digest = format!("blake3:{}", file.path().file_stem().unwrap_or_default().display());
            if lock.plugins.values().all(|pin| pin.digest != digest) {
                // One that stays only takes room.
                let _ = std::fs::remove_file(file.path());
            }
        }
        Ok(())
    }

    fn stored(&self, hash: &blake3::Hash) -> PathBuf {
        self.home.join("plugins").join(format!("{hash}.wasm"))
    }

    pub(crate) fn installed_names(&self) -> Result<Vec<String>, Failure> {
        Ok(self.read_lock()?.plugins.into_keys().collect())
    }

    pub(crate) fn installed(&self, name: &str) -> Result<Option<Arc<Plugin>>, Failure> {
        let Some(pin) = self.read_lock()?.plugins.remove(name) else { return Ok(None) };
        // A digest that cannot be read matches no file.
        let hash = blake3::Hash::from_hex(pin.digest.trim_start_matches("blake3:")).unwrap_or([0; 32].into());
        let (file, belay) = (self.stored(&hash), env!("CARGO_PKG_VERSION"));
        let origin = Origin::Installed { source: pin.source, file: file.clone() };
        let mut plugin = Plugin {
            name: name.into(),
            description: Description::default(),
            origin,
            hash,
            wasm: Vec::new().into(),
        };

        let listed = serde_json::from_slice::<Listing>(&read_or_empty(&file.with_extension("json"))?).ok();
        plugin.description = match listed.filter(|listing| listing.belay == belay) {
            Some(listing) => listing.description,
            None => {
                let wasm = plugin.bytes(&self.policy.policy.plugin(name).limits)?;
                let description = Description::read(&wasm).map_err(|error| load_failure(name, error))?;
                let listing = Listing { belay: belay.into(), description };
                replace(&file.with_extension("json"), serde_json::json!(listing).to_string().as_bytes())?;
                listing.description
            }
        };
        Ok(Some(Arc::new(plugin)))
    }

    /// Compiles `plugin`, then installs it as `name`. It is granted nothing.
    pub async fn install(&self, plugin: &Plugin, source: &str, name: &str) -> Result<Installed, Failure> {
        let rename = |failure: Failure| {
            failure.hint("choose another with --name, in lower-case letters, digits and dashes")
        };
        check_name(name).map_err(rename)?;
        if Plugin::bundled_names().any(|bundled| bundled == name) {
            return Err(rename(Failure::new(
                FailureKind::Usage,
                format!("`{name}` is the name of a bundled plugin"),
            )));
        }
        self.check_tool_names(plugin, name).map_err(rename)?;
        self.load(plugin, &self.policy.policy.defaults.limits).await?;

        let _lock = self.home.lock()?;
        let mut lock = self.read_lock()?;
        let (version, digest) =
            (plugin.description.manifest.version.clone(), format!("blake3:{}", plugin.hash));
        let earlier = lock.plugins.insert(name.into(), Pin { source: source.into(), version, digest });
        let replaced = earlier.map(|pin| pin.source).filter(|earlier| earlier != source);
        if replaced.is_some() {
            self.revoke_all(name)?;
        }
        replace(&self.stored(&plugin.hash), &plugin.wasm)?;
        self.write_lock(&lock)?;
        Ok(Installed { plugin: self.plugin(name)?, replaced })
    }

    /// Refuses a tool that a model could not tell from one that is there already.
    fn check_tool_names(&self, plugin: &Plugin, name: &str) -> Result<(), Failure> {
        let others = self.plugin_names()?.into_iter().filter(|other| other != name);
        for other in others.filter_map(|other| self.plugin(&other).ok()) {
            for theirs in &other.description.tools {
                let known_as = model_name(&other.name, &theirs.name);
                if let Some(own) =
                    plugin.description.tools.iter().find(|own| model_name(name, &own.name) == known_as)
                {
                    let message = format!(
                        "{name}.{} and {}.{} would both be {known_as} to a model",
                        own.name, other.name, theirs.name
                    );
                    return Err(Failure::new(FailureKind::Plugin, message));
                }
            }
        }
        Ok(())
    }

    /// Removes the plugin with its grants, so that the next to have its name inherits nothing.
    pub fn remove(&self, name: &str) -> Result<(), Failure> {
        let _lock = self.home.lock()?;
        let mut lock = self.read_lock()?;
        if lock.plugins.remove(name).is_none() {
            self.plugin(name)?;
            return Err(Failure::usage(
                format!("{name} is part of Belay, and cannot be removed"),
                format!("`belay revoke {name}` takes away its grants"),
            ));
        }
        self.revoke_all(name)?;
        self.write_lock(&lock)
    }

    fn revoke_all(&self, name: &str) -> Result<(), Failure> {
        if self.policy.policy.plugins.contains_key(name) {
            self.policy.revoke(name, &Amendment::default())?;
        }
        Ok(())
    }
}
