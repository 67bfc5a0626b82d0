//! Plugins on their way in or out: hands `belay-supply` the user's network settings, limits and signers.

use std::sync::Arc;
use std::time::Duration;

use belay_sandbox::Progress;
use belay_supply::{
    Access, Known, Pin, Reference, Registry, Signer, Source, Web, docker_credentials, is_signed_by,
};

use super::plugin::Origin;
use crate::catalogue::{Attendant, Plugin};
use crate::failure::{Failure, FailureKind};
use crate::home::{Config, Runtime};

/// A plugin that is here and checked, and not installed.
pub struct Candidate {
    pub plugin: Arc<Plugin>,
    pub source: Source,
    /// The digest of its manifest in a registry, which still names it when its tag has moved on.
    pub artifact: Option<String>,
    pub signer: Signer,
    /// The index that it was found in.
    pub index: Option<String>,
}

/// The user's choices for one fetch.
pub struct Fetching<'a> {
    /// Signers to recognise, besides those that the policy trusts.
    pub known: Known,
    /// One of these must have signed it, unless there are none.
    pub wanted: Known,
    /// Allows HTTP without TLS, to more than this machine.
    pub plain_http: bool,
    pub attendant: &'a dyn Attendant,
}

impl Candidate {
    /// Its entry in the lock file.
    pub fn pin(&self) -> Pin {
        Pin {
            source: self.source.to_string(),
            version: self.plugin.description.manifest.version.clone(),
            digest: format!("blake3:{}", self.plugin.hash),
            artifact: self.artifact.clone(),
            keys: self.signer.to_keep(),
            signers: self.signer.texts(),
            index: self.index.clone(),
            gained: Vec::new(),
            displaced: Vec::new(),
            previous: None,
        }
    }
}

impl Runtime {
    /// Gets the plugin and checks its digests and signatures. Nothing is installed, and only a project's plugin.py runs,
    /// in the sandbox.
    pub async fn fetch(&self, source: Source, fetching: &Fetching<'_>) -> Result<Candidate, Failure> {
        let Fetching { wanted, .. } = fetching;
        let mut known = self.trusted_signers()?;
        known.add(wanted);
        known.add(&fetching.known);
        let candidate = self.candidate(source, &known, fetching).await?;
        let Candidate { source, signer, .. } = &candidate;
        if !wanted.is_empty() && !is_signed_by(&wanted.texts(), &signer.texts()) {
            let message = format!("{source} is not signed {wanted}: it is {signer}");
            return Err(Failure::new(FailureKind::Plugin, message)
                .hint("nothing was changed; ask its author who signs it"));
        }
        Ok(candidate)
    }

    async fn candidate(
        &self,
        source: Source,
        known: &Known,
        fetching: &Fetching<'_>,
    ) -> Result<Candidate, Failure> {
        let cap = self.policy().policy.defaults.limits.plugin_size;
        let progress = |progress: Option<&_>| fetching.attendant.progress(progress);
        let web = || self.web(fetching.plain_http, &progress);
        let fetched = match &source {
            Source::File(path) => {
                let plugin = self.read_plugin(path, fetching.attendant).await?;
                let signer = Signer::of_file(path, &plugin.wasm, known);
                return Ok(Candidate { plugin, source, artifact: None, signer, index: None });
            }
            Source::Url(url) => belay_supply::download(&web()?, url, cap, known).await?,
            Source::Registry(reference) => {
                let registry = Registry::open(web()?, reference, Access::Pull, docker_credentials).await?;
                belay_supply::pull(&registry, cap, known).await?
            }
        };
        let shown = source.to_string();
        let plugin =
            Plugin::new(&fetched.name, &shown, Origin::Path(shown.clone().into()), fetched.wasm.into())?;
        Ok(Candidate { plugin, source, artifact: fetched.artifact, signer: fetched.signer, index: None })
    }

    /// Pushes the plugin, and gives the reference that names exactly what was pushed. Without `replaces`, a tag that
    /// is taken stays as it is.
    pub async fn publish(
        &self,
        plugin: &Plugin,
        reference: &Reference,
        plain_http: bool,
        replaces: bool,
    ) -> Result<Reference, Failure> {
        /// A registry answers only once it has the whole upload.
        const UPLOAD: Duration = Duration::from_secs(600);
        let web = self.patient_web(plain_http, UPLOAD, &|_| {})?;
        let registry = Registry::open(web, reference, Access::Push, docker_credentials).await?;
        match registry.occupant(&plugin.wasm).await? {
            // Pushed again, it would have another digest, and lose its signatures.
            Some((pushed, true)) => Ok(pushed),
            Some(_) if !replaces => Err(Failure::usage(
                format!("{reference} is published already, with other bytes"),
                "give this version a tag of its own, or add --force to move that one",
            )),
            _ => Ok(registry.push(&plugin.name, &plugin.description, &plugin.wasm).await?),
        }
    }

    /// The highest tag of the repository, if it is above `version`.
    pub async fn newer_tag(&self, reference: &Reference, version: &str, plain_http: bool) -> Option<String> {
        let web = self.web(plain_http, &|_| {}).ok()?;
        let tags = Registry::open(web, reference, Access::Pull, docker_credentials).await.ok()?.tags().await;
        let own = reference.tag().filter(|tag| belay_supply::version_of(tag).is_some()).unwrap_or(version);
        belay_supply::newest(tags, |tag| tag).filter(|tag| belay_supply::is_older(own, tag))
    }

    pub(super) fn web<'a>(
        &self,
        plain_http: bool,
        progress: &'a dyn Fn(Option<&Progress>),
    ) -> Result<Web<'a>, Failure> {
        self.patient_web(plain_http, Web::PATIENCE, progress)
    }

    fn patient_web<'a>(
        &self,
        plain_http: bool,
        patience: Duration,
        progress: &'a dyn Fn(Option<&Progress>),
    ) -> Result<Web<'a>, Failure> {
        let settings = Config::load(&self.home)?.net()?;
        Web::new(|adjust| settings.client(adjust), plain_http, patience, progress)
    }
}
