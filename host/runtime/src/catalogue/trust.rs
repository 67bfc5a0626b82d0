//! Holds signatures to the policy's `[trust]`, and to its ceilings'.

use std::path::Path;

use belay_supply::{Key, Known, Root, Signer, identity_of, is_signed_by};

use crate::failure::{Failure, FailureKind};
use crate::home::{PolicyFile, Runtime};

impl PolicyFile {
    fn trusted(&self) -> Result<Known, Failure> {
        let read = |path: &String| {
            let hint = format!("{} names it as a public key, in `keys` under [trust]", self.path.display());
            Key::read(&self.beside(path)?).map_err(|error| Failure::usage(error.message, hint))
        };
        let keys = self.policy.trust.keys.iter().map(read).collect::<Result<_, _>>()?;
        Ok(Known { keys, identities: self.policy.trust.identities.clone(), ..Known::default() })
    }
}

impl Runtime {
    /// The signers that the policy and its ceilings trust.
    pub(super) fn trusted_signers(&self) -> Result<Known, Failure> {
        let policy = self.policy();
        let mut known = Known::default();
        for file in policy.with_ceilings() {
            known.add(&file.trusted()?);
        }
        // Whoever names the root can make any identity, so a ceiling that requires one does.
        let requires = |file: &&PolicyFile| file.path != policy.path && file.policy.trust.require_signature;
        let names_root = |file: &&PolicyFile| file.policy.trust.root.is_some();
        if let Some(file) =
            policy.with_ceilings().find(requires).or_else(|| policy.with_ceilings().find(names_root))
            && let Some(path) = &file.policy.trust.root
        {
            known.root = Root::read(&file.beside(path)?)?;
        }
        Ok(known)
    }

    /// A signer in the lock file, after "signed". A key that is not trusted is known by its end.
    pub fn signer_name(&self, text: &str) -> String {
        let keys = self.trusted_signers().unwrap_or_default().keys;
        match (identity_of(text), keys.iter().find(|key| key.text == text)) {
            (Some(identity), _) => format!("by {identity}"),
            (_, Some(key)) => format!("with the key {}", key.name),
            _ => format!("with the key …{}", &text[text.ceil_char_boundary(text.len().saturating_sub(16))..]),
        }
    }

    /// As [`Self::check_signed`], for a file that is not installed.
    pub(crate) fn check_signed_file(&self, path: &Path, wasm: &[u8]) -> Result<(), Failure> {
        if !self.policy().with_ceilings().any(|file| file.policy.trust.require_signature) {
            return Ok(());
        }
        let signers = Signer::of_file(path, wasm, &self.trusted_signers()?).texts();
        let path = std::path::absolute(path).map_err(|error| Failure::io(path, &error))?;
        self.check_signed(&path.display().to_string(), &signers).map_err(|failure| {
            failure.hint("put a signature from `cosign sign-blob` beside it, by a signer under [trust] there")
        })
    }

    /// Refuses what is not signed as each policy requires. `signers` are as the lock file has them.
    pub(crate) fn check_signed(&self, source: &str, signers: &[String]) -> Result<(), Failure> {
        for file in self.policy().with_ceilings().filter(|file| file.policy.trust.require_signature) {
            if is_signed_by(&file.trusted()?.texts(), signers) {
                continue;
            }
            let message = format!(
                "{source} has no signature by anyone that {} trusts, and it requires one",
                file.path.display()
            );
            let hint = if file.path == self.policy().path {
                "have it signed, and if you trust the signer, say so with `belay plugin trust`"
            } else {
                "have it signed by your team; only whoever keeps the ceiling policy can add a signer"
            };
            return Err(Failure::new(FailureKind::Plugin, message).hint(hint));
        }
        Ok(())
    }
}
