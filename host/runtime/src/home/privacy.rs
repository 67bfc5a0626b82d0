//! What a model on another machine is kept from: personal values, and the folders that are local-only.

use std::path::PathBuf;

use belay_agent::Embedder;
use belay_agent::privacy::{SentLog, SentRequest, SharedShield, Shield};

use crate::failure::Failure;
use crate::home::{Runtime, real_path};

impl Runtime {
    /// All models share one, since a value that one has seen with its label may reach another bare.
    pub(crate) fn shield(&self, is_remote: bool) -> Result<Option<SharedShield>, Failure> {
        let privacy = &self.policy().policy.privacy;
        if !is_remote || !privacy.redact {
            return Ok(None);
        }
        let mut known = self.shield.borrow_mut();
        if known.as_ref().is_none_or(|(terms, _)| *terms != privacy.terms) {
            let shield = Shield::new(&self.home.token("placeholders.key")?, &privacy.terms);
            *known = Some((privacy.terms.clone(), shield.into()));
        }
        Ok(known.as_ref().map(|(_, shield)| shield.clone()))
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
        for file in self.policy().with_ceilings() {
            for written in &file.policy.privacy.local_only {
                let path = file.beside(written)?;
                paths.push(super::folders::canonical(&path).or_else(|_| real_path(&path))?);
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
