//! The Python packages that a script or a source plugin needs. The index is asked only after a yes.

use std::path::PathBuf;

use belay_sandbox::{Progress, Wheel};
use belay_supply::{Needs, Packages};

use crate::failure::Failure;
use crate::home::{Config, Runtime};

/// Whoever waits while a plugin is made ready.
pub trait Attendant {
    /// Fails unless packages may be fetched. `news` says which, for whom and from where.
    fn allow_packages(&self, news: &str) -> Result<(), Failure>;
    /// `None` once there is nothing more to wait for.
    fn progress(&self, progress: Option<&Progress>);
}

/// For packages that the user has agreed to already, with the plugin that pins them.
pub(super) struct Agreed;

impl Attendant for Agreed {
    fn allow_packages(&self, _: &str) -> Result<(), Failure> {
        Ok(())
    }

    fn progress(&self, _: Option<&Progress>) {}
}

impl Runtime {
    fn packages(&self) -> Result<Packages, Failure> {
        Ok(Packages {
            folder: self.cache.join("wheels"),
            index: Config::load(&self.home)?.python_index()?,
            cap: self.policy().policy.defaults.limits.plugin_size,
        })
    }

    /// The wheels that meet the needs of `who`: those that were chosen before, or else the newest.
    pub(super) async fn wheels_for(
        &self,
        who: &str,
        needs: &Needs,
        attendant: &dyn Attendant,
    ) -> Result<Vec<Wheel>, Failure> {
        if needs.are_bundled() {
            return Ok(Vec::new());
        }
        let packages = self.packages()?;
        if let Some(wheels) = packages.pinned(needs) {
            return Ok(wheels);
        }
        let names = needs.lines().join(", ");
        attendant
            .allow_packages(&format!("{who} needs {names}, and what that needs, from {}", packages.host()))?;
        Ok(packages.choose(&self.web(false, &|progress| attendant.progress(progress))?, needs).await?)
    }

    /// Each wheel's folder. Fetches any that is missing.
    pub(super) async fn wheel_folders(
        &self,
        who: &str,
        wheels: &[Wheel],
        attendant: &dyn Attendant,
    ) -> Result<Vec<PathBuf>, Failure> {
        if wheels.is_empty() {
            return Ok(Vec::new());
        }
        let packages = self.packages()?;
        let missing: Vec<_> = wheels.iter().filter(|wheel| packages.unpacked(wheel).is_none()).collect();
        if !missing.is_empty() {
            let names: Vec<_> = missing.iter().map(|wheel| wheel.file.as_str()).collect();
            attendant.allow_packages(&format!(
                "{who} needs {} from {}",
                names.join(", "),
                packages.host()
            ))?;
            let progress = |progress: Option<&_>| attendant.progress(progress);
            let web = self.web(false, &progress)?;
            for wheel in missing {
                packages.fetch(&web, wheel).await?;
            }
        }
        Ok(wheels.iter().filter_map(|wheel| packages.unpacked(wheel)).collect())
    }
}
