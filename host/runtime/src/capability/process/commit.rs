//! A commit that a model makes holds only its own work, unless the user agrees to more.

use belay_journal::SendKind;
use belay_policy::Deed;
use belay_policy::units::count;

use crate::call::{Admission, Delivery, Guest, Outbound, Party, SendPreview, Unmet};

/// Returns if the guest may commit the files at these paths of its own.
pub(super) fn confirm(paths: &[String], guest: &mut Guest) -> Result<(), Unmet> {
    let knowledge = &guest.gate.ledger.knowledge;
    let is_own = |path: &&String| {
        guest.grant.real_path(path.as_ref()).is_some_and(|real| knowledge.has_written(&real))
    };
    let others: Vec<_> = paths.iter().filter(|path| !is_own(path)).map(String::as_str).collect();
    if !guest.gate.scope.options.by_model || others.is_empty() {
        return Ok(());
    }
    let subject = guest.gate.author.source.clone();
    let fingerprint =
        blake3::hash(format!("{:?}", (&subject, guest.arguments.to_string(), paths)).as_bytes()).to_string();
    let party = Party { name: format!("{subject} of the user's work"), sources: None };
    let reason = format!("it would commit {} that the model did not change", count(others.len(), "file"));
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
