//! Python packages for scripts and source plugins. Only wheels that are pure Python are taken, so none of their code
//! runs to install them. Each is pinned by its hash, and kept unpacked.

mod index;
mod needs;
mod resolve;
mod wheel;

use std::path::PathBuf;

use belay_sandbox::Wheel;
pub use needs::Needs;
use url::Url;

use crate::{Error, Web};

/// The packages in one folder, and the index that more come from.
pub struct Packages {
    pub folder: PathBuf,
    pub index: Url,
    /// The most bytes of one wheel, packed or unpacked.
    pub cap: u64,
}

impl Packages {
    fn pins_file(&self, needs: &Needs) -> PathBuf {
        let key = format!("{} {:?}", self.index, needs.0);
        self.folder.join(format!("{}.json", wheel::sha256(key.as_bytes())))
    }

    /// The wheels that were chosen for these needs before.
    pub fn pinned(&self, needs: &Needs) -> Option<Vec<Wheel>> {
        serde_json::from_slice(&std::fs::read(self.pins_file(needs)).ok()?).ok()
    }

    /// Chooses and fetches wheels that meet the needs, and pins them.
    pub async fn choose(&self, web: &Web<'_>, needs: &Needs) -> Result<Vec<Wheel>, Error> {
        let wheels = resolve::resolve(self, web, needs).await?;
        let file = self.pins_file(needs);
        std::fs::write(&file, serde_json::json!(wheels).to_string())
            .map_err(|error| Error::io(&file, &error))?;
        Ok(wheels)
    }

    /// The wheel's folder, if it is here.
    pub fn unpacked(&self, wheel: &Wheel) -> Option<PathBuf> {
        let is_hash = wheel.sha256.len() == 64 && wheel.sha256.bytes().all(|byte| byte.is_ascii_hexdigit());
        self.folder.join(&wheel.sha256).canonicalize().ok().filter(|_| is_hash)
    }

    /// Fetches exactly this wheel, and gives its folder.
    pub async fn fetch(&self, web: &Web<'_>, wheel: &Wheel) -> Result<PathBuf, Error> {
        let missing = || {
            let message = format!("{} has no file {}", self.host(), wheel.file);
            Error::plugin(message, "name the index that has it as `python_index` in config.toml")
        };
        let links = index::links(web, &self.index, &wheel.name.parse().map_err(|_| missing())?).await?;
        let link = links.into_iter().flatten().find(|link| link.file == wheel.file).ok_or_else(missing)?;
        Ok(wheel::download(self, web, &link, Some(&wheel.sha256)).await?.1)
    }

    /// The index, as people are shown it.
    pub fn host(&self) -> &str {
        &self.index[url::Position::BeforeHost..url::Position::AfterPort]
    }
}
