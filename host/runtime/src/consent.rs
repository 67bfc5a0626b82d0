//! Asking about what cannot be undone, whichever way it would happen.

use belay_policy::Deed;

use crate::{Answer, Failure, FailureKind, SendPreview, Session};

/// Something that the policy does not deny, and that the user has not approved by name.
pub(crate) struct Act<'a> {
    /// Such as "POST https://example.org".
    pub what: &'a str,
    /// Such as "sent".
    pub done: &'a str,
    /// The policy allows it, or the user has said "always".
    pub is_allowed: bool,
    pub deed: Deed<'a>,
}

pub(crate) enum Consent {
    Given,
    /// For its like too, for the rest of the run.
    Standing,
    /// Nobody is there to ask.
    Pending(Box<SendPreview>),
}

impl Session<'_> {
    pub(crate) fn consent(
        &self,
        act: Act,
        preview: impl FnOnce() -> SendPreview,
    ) -> Result<Consent, Failure> {
        let (Act { what, done, is_allowed, deed }, is_dry) = (act, self.options.dry_run);
        if is_dry && self.run.is_some() {
            return Err(Failure::new(
                FailureKind::Declined,
                format!("{what} was not {done}, because this is a dry run"),
            ));
        }
        if !is_dry && deed.is_covered_by(&self.options.standing) {
            return Ok(Consent::Given);
        }
        let rests_on = self.confirm_memories()?;
        if !is_dry && rests_on.is_empty() && (is_allowed || self.options.yes_to_all) {
            return Ok(Consent::Given);
        }
        let preview = SendPreview { rests_on, ..preview() };
        match (!is_dry).then(|| self.user.approve_send(&preview, self.run.is_some())).flatten() {
            Some(Answer::Yes) => Ok(Consent::Given),
            Some(Answer::Always) => Ok(Consent::Standing),
            Some(Answer::No(reason)) => {
                Err(Failure::declined(&format!("{what}, so it was not {done}"), &reason))
            }
            None => Ok(Consent::Pending(preview.into())),
        }
    }
}
