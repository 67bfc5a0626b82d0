//! Plugins on their way in or out: hands `belay-supply` the user's network settings, limits and keys, and holds
//! what it finds to the policy's rule on signatures.

use std::path::Path;
use std::sync::Arc;

use belay_sandbox::Progress;
use belay_supply::{Access, Key, Pin, Reference, Registry, Signer, Source, Web, docker_credentials};

use super::plugin::Origin;
use crate::catalogue::{Attendant, Plugin};
use crate::failure::{Failure, FailureKind};
use crate::home::{Config, PolicyFile, Runtime};

/// A plugin that is here and checked, and not installed.
pub struct Candidate {
    pub plugin: Arc<Plugin>,
    pub source: Source,
    /// The digest of its manifest in a registry, which still names it when its tag has moved on.
    pub artifact: Option<String>,
    pub signer: Signer,
}

/// The user's choices for one fetch.
pub struct Fetching<'a> {
    /// Keys to recognise, besides those that the policy trusts.
    pub known: Vec<Key>,
    /// The key that must have signed it.
    pub key: Option<Key>,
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
            keys: self.signer.key_texts(),
            signers: self.signer.key_texts(),
            previous: None,
        }
    }
}

impl PolicyFile {
    /// The public keys under `[trust]`.
    fn keys(&self) -> Result<Vec<Key>, Failure> {
        let read = |path: &String| {
            let hint = format!("{} names it as a public key, in `keys` under [trust]", self.path.display());
            Key::read(&self.beside(path)?).map_err(|error| Failure::usage(error.message, hint))
        };
        self.policy.trust.keys.iter().map(read).collect()
    }
}

impl Runtime {
    /// Gets the plugin and checks its digests and signatures. Nothing is installed, and only a project's plugin.py runs,
    /// in the sandbox.
    pub async fn fetch(&self, source: Source, fetching: &Fetching<'_>) -> Result<Candidate, Failure> {
        let keys = [fetching.key.as_slice(), &self.keys()?, &fetching.known].concat();
        let candidate = self.candidate(source, &keys, fetching).await?;
        let Candidate { source, signer, .. } = &candidate;
        if let Some(key) = &fetching.key
            && !signer.is(key)
        {
            let message = format!("{source} is not signed with the key {}: it is {signer}", key.name);
            return Err(Failure::new(FailureKind::Plugin, message)
                .hint("nothing was changed; ask its author which key signs it"));
        }
        Ok(candidate)
    }

    async fn candidate(
        &self,
        source: Source,
        keys: &[Key],
        fetching: &Fetching<'_>,
    ) -> Result<Candidate, Failure> {
        let cap = self.policy().policy.defaults.limits.plugin_size;
        let progress = |progress: Option<&_>| fetching.attendant.progress(progress);
        let web = || self.web(fetching.plain_http, &progress);
        let fetched = match &source {
            Source::File(path) => {
                let plugin = self.read_plugin(path, fetching.attendant).await?;
                let signer = Signer::of_file(path, &plugin.wasm, keys);
                return Ok(Candidate { plugin, source, artifact: None, signer });
            }
            Source::Url(url) => belay_supply::download(&web()?, url, cap, keys).await?,
            Source::Registry(reference) => {
                let registry = Registry::open(web()?, reference, Access::Pull, docker_credentials).await?;
                belay_supply::pull(&registry, cap, keys).await?
            }
        };
        let shown = source.to_string();
        let plugin =
            Plugin::new(&fetched.name, &shown, Origin::Path(shown.clone().into()), fetched.wasm.into())?;
        Ok(Candidate { plugin, source, artifact: fetched.artifact, signer: fetched.signer })
    }

    /// Pushes the plugin, and gives the reference that names exactly what was pushed.
    pub async fn publish(&self, plugin: &Plugin, target: &str, plain_http: bool) -> Result<String, Failure> {
        let reference = Reference::parse(target.trim_start_matches("oci://"))?;
        let web = self.web(plain_http, &|_| {})?;
        let registry = Registry::open(web, &reference, Access::Push, docker_credentials).await?;
        Ok(registry.push(&plugin.name, &plugin.description, &plugin.wasm).await?.to_string())
    }

    pub(super) fn web<'a>(
        &self,
        plain_http: bool,
        progress: &'a dyn Fn(Option<&Progress>),
    ) -> Result<Web<'a>, Failure> {
        let settings = Config::load(&self.home)?.net()?;
        Web::new(|adjust| settings.client(adjust), plain_http, progress)
    }

    /// The keys that the policy and its ceilings trust.
    fn keys(&self) -> Result<Vec<Key>, Failure> {
        let mut keys = Vec::new();
        for file in self.policy().with_ceilings() {
            keys.extend(file.keys()?);
        }
        Ok(keys)
    }

    /// The file of a trusted key, or else the end of the key itself.
    pub fn key_name(&self, text: &str) -> String {
        match self.keys().unwrap_or_default().into_iter().find(|key| key.text == text) {
            Some(key) => key.name,
            None => format!("…{}", &text[text.ceil_char_boundary(text.len().saturating_sub(16))..]),
        }
    }

    /// As [`Self::check_signed`], for a file that is not installed.
    pub(crate) fn check_signed_file(&self, path: &Path, wasm: &[u8]) -> Result<(), Failure> {
        if !self.policy().with_ceilings().any(|file| file.policy.trust.require_signature) {
            return Ok(());
        }
        let signers = Signer::of_file(path, wasm, &self.keys()?).key_texts();
        let path = std::path::absolute(path).map_err(|error| Failure::io(path, &error))?;
        self.check_signed(&path.display().to_string(), &signers).map_err(|failure| {
            failure.hint(
                "put a signature from `cosign sign-blob` beside it, by one of the `keys` under [trust] there",
            )
        })
    }

    /// Refuses what is not signed as each policy requires. `signers` are [`Key::text`]s.
    pub(crate) fn check_signed(&self, source: &str, signers: &[String]) -> Result<(), Failure> {
        for file in self.policy().with_ceilings().filter(|file| file.policy.trust.require_signature) {
            if file.keys()?.iter().any(|key| signers.contains(&key.text)) {
                continue;
            }
            let message = format!(
                "{source} has no signature by a key that {} trusts, and it requires one",
                file.path.display()
            );
            let hint = if file.path == self.policy().path {
                "have it signed, and if you trust the signer, add their key to `keys` under [trust] there"
            } else {
                "have it signed with one of your team's keys; only whoever keeps the ceiling policy can add one"
            };
            return Err(Failure::new(FailureKind::Plugin, message).hint(hint));
        }
        Ok(())
    }
}
