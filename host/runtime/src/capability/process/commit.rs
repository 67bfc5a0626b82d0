//! A commit that a model makes holds only its own work, unless the user agrees to more.

use belay_journal::SendKind;
use belay_policy::Deed;
use belay_policy::units::count;
use belay_sandbox::capability::process::CommitFile;

use super::authorship::Authorship;
use crate::call::{Admission, Delivery, Guest, Outbound, Party, SendPreview, Unmet};

/// Returns if the guest may commit these files.
pub(super) fn confirm(files: &[CommitFile], guest: &mut Guest) -> Result<(), Unmet> {
    // In a dry run the commit is itself shown and approved.
    if !guest.gate.scope.options.by_model || guest.gate.scope.options.dry_run {
        return Ok(());
    }
    let authorship = Authorship::new(&guest.runtime.journal, &guest.gate.ledger.knowledge, files)?;
    let paths: Vec<_> = files.iter().map(|file| file.path.as_str()).collect();
    let is_own =
        |path: &&str| guest.grant.real_path(path.as_ref()).is_some_and(|real| authorship.is_own(&real));
    let others: Vec<_> = paths.iter().copied().filter(|path| !is_own(path)).collect();
    if others.is_empty() {
        return Ok(());
    }
    let subject = guest.gate.author.source.clone();
    let fingerprint =
        blake3::hash(format!("{:?}", (&subject, guest.arguments.to_string(), paths)).as_bytes()).to_string();
    let party = Party { name: format!("{subject} of the user's work"), sources: None };
    let reason =
        format!("it would commit changes that the model did not make, in {}", count(others.len(), "file"));
    let argv = ["git", "commit"].map(String::from);
    let outbound = Outbound {
        deed: Deed::Program(&argv),
        preview: SendPreview {
            headers: vec![("asked".into(), reason)],
            body: others.join("\n"),
            ..SendPreview::default()
        },
        ..Outbound::new(SendKind::Program, subject, fingerprint, party)
    };
    if let Admission::Admitted(permit) = guest.gate.admit(outbound)? {
        let ticket = guest.gate.open(permit)?;
        guest.gate.close(ticket, Delivery::Settled("allowed".into()))?;
    }
    Ok(())
}
