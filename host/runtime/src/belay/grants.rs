//! Granting and revoking in the policy. With no plugin named, it is for the bundled plugins together.

use std::sync::Arc;

use belay_policy::GrantKey;

use crate::belay::Belay;
use crate::call::{Nobody, Options, check_grantable};
use crate::catalogue::Plugin;
use crate::failure::Failure;
use crate::home::{Amendment, PolicyFile, Runtime};
use crate::run::{Workspace, searched, unindex};

/// The plugin that is named, or else all that are bundled.
fn plugins(runtime: &Runtime, name: Option<&str>) -> Result<Vec<Arc<Plugin>>, Failure> {
    match name {
        Some(name) => Ok(vec![runtime.plugin(name)?]),
        None => runtime.bundled_names().map(|name| runtime.plugin(name)).collect(),
    }
}

impl Belay {
    /// Gives the names of the plugins that it went to, and the policy as it then is. An empty amendment changes nothing.
    ///
    /// Of the bundled plugins, each gets the part that it could use, unless a ceiling keeps that from it.
    pub fn grant(
        &self,
        name: Option<&str>,
        amendment: &Amendment,
    ) -> Result<(Vec<String>, Arc<PolicyFile>), Failure> {
        let runtime = self.runtime()?;
        let plugins = plugins(&runtime, name)?;
        if amendment.is_empty() {
            return Ok((plugins.iter().map(|plugin| plugin.name.clone()).collect(), runtime.policy()));
        }
        let mut parts = Vec::new();
        let mut refusal = None;
        for plugin in &plugins {
            let mut part = amendment.clone();
            if name.is_none() {
                part.extras = part.extras.only(|key| key.serves(&plugin.description.imports));
            }
            match check_grantable(&runtime, plugin, &part) {
                Ok(()) if part.is_empty() => {}
                Ok(()) => parts.push((plugin.name.as_str(), part)),
                Err(failure) => refusal = refusal.or(Some(failure)),
            }
        }
        // Under a ceiling, no part of what was asked for may be left with nobody.
        let is_given = |item: &(&'static GrantKey, String)| {
            parts.iter().any(|(_, part)| part.extras.items().contains(item))
        };
        if let Some(failure) =
            refusal.filter(|_| parts.is_empty() || !amendment.extras.items().iter().all(is_given))
        {
            return Err(failure);
        }
        let file = runtime.policy().grant(&parts)?;
        Ok((parts.iter().map(|(name, _)| name.to_string()).collect(), file.into()))
    }

    /// Gives the same as [`Self::grant`]. An empty amendment takes away everything.
    pub fn revoke(
        &self,
        name: Option<&str>,
        amendment: &Amendment,
    ) -> Result<(Vec<String>, Arc<PolicyFile>), Failure> {
        let runtime = self.runtime()?;
        // A table may be for a plugin that is not installed.
        let names = name.map_or_else(|| runtime.bundled_names().collect(), |name| vec![name]);
        let is_searched = || searched(&Workspace::new(&runtime, &Nobody, Options::default())?);
        let before = is_searched();
        runtime.policy().revoke(&names, amendment)?;
        runtime.refresh()?;
        // A policy whose folders cannot be found gives no answers anyway.
        if let (Ok(before), Ok(after)) = (before, is_searched()) {
            unindex(&runtime, |path| !before(path) || after(path))?;
        }
        Ok((names.into_iter().map(String::from).collect(), runtime.policy()))
    }
}
