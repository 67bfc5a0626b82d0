//! `belay plugin trust`, and the options that name a signer.

use std::path::PathBuf;

use belay_policy::{Identity, quote};
use belay_runtime::{Failure, Runtime};
use belay_supply::{Key, Known, Signer};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::show::{Printer, inline};

#[derive(clap::Args)]
pub struct SignerArgs {
    /// Its signer, as a cosign public key
    #[arg(long, value_name = "FILE", conflicts_with = "identity")]
    key: Option<PathBuf>,
    /// Its signer, as a keyless signature names them: a mail address or a workflow's URL
    #[arg(long, requires = "issuer")]
    identity: Option<String>,
    /// Who attests that identity
    #[arg(long, value_name = "URL", requires = "identity")]
    issuer: Option<String>,
}

impl SignerArgs {
    pub fn read(&self) -> Result<Known, Failure> {
        let mut known = Known::default();
        known.keys.extend(self.key.as_deref().map(Key::read).transpose()?);
        if let (Some(name), Some(issuer)) = (&self.identity, &self.issuer) {
            let bad = |why| Failure::usage(why, "`belay plugin show SOURCE` gives a signed plugin's");
            known.identities.push(Identity::new(name, issuer).map_err(bad)?);
        }
        Ok(known)
    }
}

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    signer: SignerArgs,
    /// Stop trusting that signer
    #[arg(long)]
    remove: bool,
}

pub fn hint_to_trust(signer: &Signer, out: Printer) {
    if let Some(Identity { name, issuer }) = signer.strangers.first().map(Identity::for_any_release) {
        let (name, issuer) = (quote(&name, ""), quote(&issuer, ""));
        out.hint(&format!(
            "to trust that signer, run: belay plugin trust --identity {name} --issuer {issuer}"
        ));
    } else if signer.has_unknown_key() {
        out.hint(
            "to trust its signer, get their public key from them, and run: belay plugin trust --key FILE",
        );
    }
}

pub fn trust(runtime: &Runtime, Args { mut signer, remove }: Args, out: Printer) -> Outcome {
    let key = signer.key.as_ref().map(|path| path.canonicalize().or_else(|_| std::path::absolute(path)));
    let key = key.and_then(Result::ok).map(|path| path.to_string_lossy().into_owned());
    // The file of a key that is to go may be gone.
    signer.key.take_if(|_| remove);
    let identity = signer.read()?.identities.pop();
    if key.is_some() || identity.is_some() {
        runtime.policy().trust(key.as_deref(), identity.as_ref(), !remove)?;
        runtime.refresh()?;
    } else if remove {
        return Err(Failure::usage("which signer?", "give --key, or --identity and --issuer"));
    }
    let policy = runtime.policy();
    let belay_policy::Trust { keys, identities, require_signature, .. } = &policy.policy.trust;
    let signers =
        keys.iter().map(|key| format!("the key {key}")).chain(identities.iter().map(Identity::to_string));
    let lines: String = signers.map(|signer| format!("\n  {}", inline(&signer))).collect();
    out.line(&format!("You trust:{}", if lines.is_empty() { " nobody" } else { &lines }));
    if !lines.is_empty() && !require_signature {
        out.hint("that grants nothing; to refuse what others sign, set require_signature = true under [trust] in the policy");
    }
    out.value(&json!({"status": "ok", "keys": keys, "identities": identities, "require_signature": require_signature}));
    Ok(Exit::DONE)
}
