//! What is slow to make and safe to keep: plugins as they were read, and as they were compiled.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use belay_policy::Limits;
use belay_sandbox::{Compiled, Description, Sandbox};
use belay_supply::Lock;
use serde::{Deserialize, Serialize};

use crate::home::replace;
use crate::plugins::load_failure;
use crate::{Failure, Plugin, Runtime};

/// The runtimes of one process, on one home, can share it.
#[derive(Default)]
pub struct Machine {
    pub sandbox: Sandbox,
    compiled: Mutex<HashMap<blake3::Hash, Compiled>>,
    /// By name, source and content.
    read: Mutex<HashMap<(String, String, blake3::Hash), Arc<Plugin>>>,
    /// The lock file's bytes, and what they say.
    pub(crate) lock: Mutex<Option<(Vec<u8>, Arc<Lock>)>>,
}

/// Passes over a panic on another thread, for a value that none can leave half right.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Machine {
    pub(crate) fn is_loaded(&self, plugin: &Plugin) -> bool {
        locked(&self.compiled).contains_key(&plugin.hash)
    }

    pub(crate) fn plugin(
        &self,
        (name, source, hash): (&str, &str, blake3::Hash),
        read: impl FnOnce() -> Result<Plugin, Failure>,
    ) -> Result<Arc<Plugin>, Failure> {
        let key = (name.into(), source.into(), hash);
        if let Some(known) = locked(&self.read).get(&key) {
            return Ok(known.clone());
        }
        let plugin = Arc::new(read()?);
        locked(&self.read).insert(key, plugin.clone());
        Ok(plugin)
    }
}

/// What listing a plugin needs, so that its bytes are not read.
#[derive(Serialize, Deserialize)]
struct Listing {
    belay: String,
    description: Description,
}

/// The description saved in `file`, if `belay` saved it. Otherwise it is read anew, and saved.
pub(crate) fn listed(
    file: &Path,
    belay: &str,
    read: impl FnOnce() -> Result<Description, Failure>,
) -> Result<Description, Failure> {
    let saved =
        std::fs::read_to_string(file).ok().and_then(|json| serde_json::from_str::<Listing>(&json).ok());
    if let Some(listing) = saved.filter(|listing| listing.belay == belay) {
        return Ok(listing.description);
    }
    let listing = Listing { belay: belay.into(), description: read()? };
    // Without it, the next command is only slower.
    let _ = replace(file, serde_json::json!(listing).to_string().as_bytes());
    Ok(listing.description)
}

impl Runtime {
    pub(crate) async fn load(&self, plugin: &Plugin, limits: &Limits) -> Result<Compiled, Failure> {
        let Machine { sandbox, compiled, .. } = &*self.machine;
        if let Some(compiled) = locked(compiled).get(&plugin.hash) {
            return Ok(compiled.clone());
        }
        plugin.check_unchanged(limits)?;
        let loaded = match sandbox.cached(&self.cache, &plugin.hash) {
            Err(_) => sandbox.compile(&self.cache, &plugin.bytes(limits)?, limits.compile_timeout).await,
            cached => cached,
        };
        let loaded = loaded.map_err(|error| load_failure(&plugin.name, error))?;
        locked(compiled).insert(plugin.hash, loaded.clone());
        Ok(loaded)
    }
}
