//! What a model on another machine is kept from: personal values, and the folders that are local-only.

use std::path::PathBuf;

use belay_agent::privacy::{SentLog, SentRequest, SharedShield, Shield};
use belay_agent::{Embedder, Model, Provider};
use percent_encoding::percent_decode;

use crate::{Failure, FailureKind, Runtime, Session, real_path};

impl Runtime {
    /// All models share one, since a value that one has seen with its label may reach another bare.
    pub(crate) fn shield(&self, is_remote: bool) -> Result<Option<SharedShield>, Failure> {
        let privacy = &self.policy.policy.privacy;
        let make = || {
            let key = self.home.token("placeholders.key")?;
            Ok(self.shield.get_or_init(|| Shield::new(&key, &privacy.terms).into()).clone())
        };
        (is_remote && privacy.redact).then(make).transpose()
    }

    pub(crate) fn shielded(&self, mut embedder: Option<Embedder>) -> Result<Option<Embedder>, Failure> {
        if let Some(embedder) = &mut embedder {
            embedder.shield = self.shield(embedder.is_remote)?;
        }
        Ok(embedder)
    }

    /// Real paths, by the policy and its ceilings. They need not exist.
    pub fn local_only(&self) -> Result<Vec<PathBuf>, Failure> {
        let mut paths = Vec::new();
        for file in [&self.policy].into_iter().chain(&self.policy.ceilings) {
            for written in &file.policy.privacy.local_only {
                let path = file.beside(written)?;
                paths.push(path.canonicalize().or_else(|_| real_path(&path))?);
            }
        }
        Ok(paths)
    }

    /// Where the requests of `run` are written down.
    pub fn sent_path(&self, run: u64) -> PathBuf {
        self.home.join("sent").join(format!("r{run}.jsonl"))
    }

    pub fn sent(&self, run: u64) -> Result<Vec<SentRequest>, Failure> {
        match SentLog::read(&self.sent_path(run)) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => Ok(Vec::new()),
            read => read.map_err(|error| Failure::io(&self.sent_path(run), &error)),
        }
    }
}

impl Session<'_> {
    /// Fits the session to its model, and opens the memory. Refuses a remote one for a history that is local-only.
    pub fn use_model(&mut self, model: &Provider) -> Result<(), Failure> {
        if self.is_local_only && model.is_remote() {
            let message = format!(
                "{} is not on this machine, and this work has had local-only files or memories",
                model.name()
            );
            return Err(Failure::new(FailureKind::Policy, message)
                .hint("go on with a local model, or start afresh (in a conversation, with /new)"));
        }
        // A slip in its path must not send what it was meant to keep.
        if let Some(missing) =
            self.runtime.local_only()?.iter().find(|path| model.is_remote() && !path.exists())
        {
            let failure = Failure::new(
                FailureKind::Policy,
                format!("{} is marked local-only, but is not there", missing.display()),
            );
            return Err(
                failure.hint("correct `local_only` in the policy; a relative path starts beside that file")
            );
        }
        self.crew.model = Some(model.clone());
        if self.options.remote != model.is_remote() {
            self.options.remote = model.is_remote();
            // A local-only folder's skills go and come with it.
            self.offer_skills();
        }
        let mut embedder = self.runtime.shielded(model.embedder()?)?;
        embedder.iter_mut().for_each(|embedder| embedder.sent = model.sent.clone());
        // Belay can work without its memory.
        let mind = self.runtime.mind(embedder);
        self.mind =
            mind.inspect_err(|failure| self.user.warn(&format!("memory is off: {}", failure.message))).ok();
        Ok(())
    }

    /// The local-only paths that overlap its folders.
    pub fn local_only_in_reach(&self) -> Result<Vec<PathBuf>, Failure> {
        let mut paths = if self.options.remote { Vec::new() } else { self.runtime.local_only()? };
        paths.retain(|path| {
            self.reachable().iter().any(|mount| mount.real.starts_with(path) || path.starts_with(&mount.real))
        });
        Ok(paths)
    }

    /// Whether a request holds a value that the model knows only by its placeholder, however a URL spells it.
    pub(crate) fn holds_restored<'a>(&self, parts: impl Iterator<Item = &'a [u8]>) -> bool {
        let letters = |text: &str| text.to_lowercase().replace(|letter: char| !letter.is_alphanumeric(), "");
        !self.restored.is_empty() && {
            let all: String = parts.map(|part| letters(&percent_decode(part).decode_utf8_lossy())).collect();
            self.restored.iter().any(|value| all.contains(&letters(value)))
        }
    }
}
