//! Plugins, bundled, installed or called by path, and finding a tool by name.

use std::borrow::Cow;
use std::fs::File;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use belay_policy::{Limits, nearest};
use belay_sandbox::{Description, Limit, LoadError, Tool};
pub use belay_supply::BUNDLED_SOURCE;

use crate::machine::listed;
use crate::{Failure, FailureKind, Runtime};

/// Each one's name, hash and bytes. `plugins/build` makes them, and the build script lists them.
static BUNDLED: &[(&str, &str, &[u8])] = include!(concat!(env!("OUT_DIR"), "/bundled.rs"));

/// Tells this build of Belay from any other, which might read a plugin differently.
static BUILD: LazyLock<String> = LazyLock::new(|| {
    format!(
        "{} {:?}",
        env!("CARGO_PKG_VERSION"),
        std::env::current_exe().and_then(|path| path.metadata()?.modified()).ok()
    )
});

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    Bundled,
    /// Its bytes are in `file`, and are read only when it is called.
    Installed {
        source: String,
        identity: String,
        file: PathBuf,
    },
    /// It has only what the command line gives it, whatever its name.
    Path(PathBuf),
}

pub struct Plugin {
    pub name: String,
    pub description: Description,
    pub(crate) origin: Origin,
    pub(crate) hash: blake3::Hash,
    pub(crate) wasm: Cow<'static, [u8]>,
}

impl Plugin {
    pub(crate) fn new(
        name: &str,
        shown: &str,
        origin: Origin,
        wasm: Cow<'static, [u8]>,
    ) -> Result<Arc<Self>, Failure> {
        let description = Description::read(&wasm).map_err(|error| load_failure(shown, error))?;
        Ok(Arc::new(Self { name: name.into(), description, origin, hash: blake3::hash(&wasm), wasm }))
    }

    /// Where it comes from: `bundled`, or what it was installed from.
    pub fn source(&self) -> String {
        match &self.origin {
            Origin::Bundled => BUNDLED_SOURCE.into(),
            Origin::Installed { source, .. } => source.clone(),
            Origin::Path(path) => path.display().to_string(),
        }
    }

    /// Its source, whatever the version.
    pub(crate) fn identity(&self) -> String {
        if let Origin::Installed { identity, .. } = &self.origin { identity.clone() } else { self.source() }
    }

    pub(crate) fn is_bundled(&self, name: &str) -> bool {
        self.origin == Origin::Bundled && self.name == name
    }

    pub(crate) fn is_by_path(&self) -> bool {
        matches!(self.origin, Origin::Path(_))
    }

    /// Its bytes, if they are still the ones that were installed.
    pub(crate) fn bytes(&self, limits: &Limits) -> Result<Cow<'_, [u8]>, Failure> {
        let Origin::Installed { file, .. } = &self.origin else { return Ok(Cow::Borrowed(&self.wasm)) };
        read_wasm(file, limits)
            .ok()
            .filter(|wasm| blake3::hash(wasm) == self.hash)
            .map(Cow::Owned)
            .ok_or_else(|| {
                Failure::new(
                    FailureKind::Plugin,
                    format!("{} is missing, or has changed since it was installed", self.name),
                )
                .hint("`belay plugin sync` fetches it again")
            })
    }

    /// Spares reading an installed file that nothing has touched since it was checked and listed.
    pub(crate) fn check_unchanged(&self, limits: &Limits) -> Result<(), Failure> {
        let Origin::Installed { file, .. } = &self.origin else { return Ok(()) };
        let touched = |path: &Path| path.metadata().ok().map(|meta| (meta.ctime(), meta.ctime_nsec()));
        match touched(file).zip(touched(&file.with_extension("json"))) {
            Some((wasm, listing)) if wasm < listing => Ok(()),
            _ => self.bytes(limits).map(drop),
        }
    }

    pub(crate) fn bundled_names() -> impl Iterator<Item = &'static str> {
        BUNDLED.iter().map(|(name, ..)| *name)
    }

    pub fn tool(&self, name: &str) -> Result<&Tool, Failure> {
        self.description.tool(name).ok_or_else(|| {
            let names = || self.description.tools.iter().map(|tool| tool.name.as_str());
            let all = format!("its tools are {}", names().collect::<Vec<_>>().join(", "));
            match self.description.skipped.iter().find(|skipped| skipped.name == name.replace('_', "-")) {
                Some(skipped) => {
                    Failure::usage(format!("{}.{name} cannot be a tool: {}", self.name, skipped.reason), all)
                }
                None => {
                    let hint = nearest(name, names()).map_or(all, |near| format!("did you mean {near}?"));
                    Failure::usage(format!("{} has no tool `{name}`", self.name), hint)
                }
            }
        })
    }
}

impl Runtime {
    fn describe(&self, shown: &str, hash: &blake3::Hash, wasm: &[u8]) -> Result<Description, Failure> {
        let read = || Description::read(wasm).map_err(|error| load_failure(shown, error));
        listed(&self.cache.join(format!("{hash}.json")), &BUILD, read)
    }

    pub(crate) fn bundled(&self, name: &str) -> Option<Result<Arc<Plugin>, Failure>> {
        let &(name, hash, wasm) = BUNDLED.iter().find(|(bundled, ..)| *bundled == name)?;
        let hash = hash.parse().expect("the build script's hash");
        Some(self.machine.plugin((name, BUNDLED_SOURCE, hash), || {
            let description = self.describe(name, &hash, wasm)?;
            Ok(Plugin { name: name.into(), description, origin: Origin::Bundled, hash, wasm: wasm.into() })
        }))
    }

    /// A file to run as it is, unless the policy requires a signature that it lacks.
    pub fn plugin_at(&self, path: &Path) -> Result<Arc<Plugin>, Failure> {
        let plugin = self.read_plugin(path)?;
        self.check_signed_file(path, &plugin.wasm).map(|()| plugin)
    }

    /// A file to look at, install or publish.
    pub fn read_plugin(&self, path: &Path) -> Result<Arc<Plugin>, Failure> {
        let wasm = read_wasm(path, &self.policy.policy.defaults.limits)?;
        let (hash, origin) = (blake3::hash(&wasm), Origin::Path(path.canonicalize().unwrap_or(path.into())));
        let description = self.describe(&path.display().to_string(), &hash, &wasm)?;
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into();
        Ok(Arc::new(Plugin { name, description, origin, hash, wasm: wasm.into() }))
    }
}

pub(crate) fn read_wasm(path: &Path, limits: &Limits) -> Result<Vec<u8>, Failure> {
    let unreadable = |why: &dyn std::fmt::Display| {
        Failure::new(FailureKind::Plugin, format!("{} cannot be read: {why}", path.display()))
            .hint("give the path of a .wasm file")
    };
    let meta = path.metadata().map_err(|error| unreadable(&error))?;
    if !meta.is_file() {
        return Err(unreadable(&"it is not a file"));
    } else if meta.len() > limits.plugin_size {
        return Err(load_failure(&path.display().to_string(), Limit::PluginSize(limits.plugin_size).into()));
    }
    let mut wasm = Vec::with_capacity(meta.len() as usize);
    File::open(path)
        .and_then(|file| file.take(limits.plugin_size).read_to_end(&mut wasm))
        .map_err(|error| unreadable(&error))?;
    Ok(wasm)
}

pub(crate) fn load_failure(plugin: &str, error: LoadError) -> Failure {
    belay_supply::Error::unloadable(plugin, error).into()
}
