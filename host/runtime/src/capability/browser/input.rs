//! What a page is given besides requests: the answer to its dialog, and text that its scripts could pass on.

use belay_journal::SendKind;
use belay_policy::Deed;
use belay_sandbox::capability::browser::Entry;
use serde_json::{Value, json};
use url::Url;

use super::outline::Element;
use super::visit::{Cause, Visit, text};
use crate::call::{Admission, Delivery, Outbound, Party, Recorded, SendPreview, Unmet, plugin_source};

/// In characters, of what a dialog says.
const LONGEST_DIALOG: usize = 300;

impl Visit<'_, '_> {
    /// Passes the gate with something for the page at `origin`. `subject` names it, and `preview` shows it.
    fn give(&mut self, origin: &str, subject: &str, preview: SendPreview) -> Result<(), Unmet> {
        let plugin = self.guest.plugin;
        let site = Url::parse(origin).ok();
        let fingerprint =
            blake3::hash(format!("{:?}", (&plugin.name, origin, subject, &preview.body)).as_bytes());
        let party = Party {
            name: format!("{} {subject} at {origin}", plugin.name),
            sources: Some(vec![plugin_source(plugin), origin.into()]),
        };
        let outbound = Outbound {
            // Whoever may send the site its forms may do this much.
            deed: site.as_ref().map_or(Deed::Other, |site| Deed::Request("POST", site)),
            preview,
            ..Outbound::new(SendKind::Page, format!("at {origin} {subject}"), fingerprint.to_string(), party)
        };
        let gate = &mut self.guest.gate;
        if let Admission::Admitted(permit) = gate.admit(outbound)? {
            let ticket = gate.open(permit)?;
            gate.close(ticket, Delivery::Answered("given".into(), Some(Recorded::of_json(&()))))?;
        }
        Ok(())
    }

    /// Asks before a page gets text that may be the user's, since it need not wait for its form to be sent.
    pub fn confirm_text(&mut self, origin: &str, text: &str) -> Result<(), Unmet> {
        if !self.guest.could_carry() || self.guest.gate.ledger.knowledge.vouches_for(text) {
            return Ok(());
        }
        self.give(
            origin,
            "this text",
            SendPreview { body: text.into(), may_carry: true, ..SendPreview::default() },
        )
    }

    pub fn confirm_typing(&mut self, field: &Element, entry: &Entry) -> Result<(), Unmet> {
        match entry {
            Entry::Text(text) => self.confirm_text(&field.origin, text),
            Entry::Secret(_) => Ok(()),
        }
    }

    /// A site's "are you sure?" is the user's to answer: what it then does may be a mere GET, or no request at all.
    pub fn answer_dialog(&mut self, event: &Value, session: Option<&str>) -> Result<(), Unmet> {
        let said: String = self.blank(text(&event["message"])).chars().take(LONGEST_DIALOG).collect();
        let agreed = match text(&event["type"]) {
            "confirm" if self.cause == Cause::Action => {
                let origin = Url::parse(text(&event["url"])).map(|url| url.origin().ascii_serialization());
                let preview = SendPreview { body: said.clone(), ..SendPreview::default() };
                let given = self.give(&origin.unwrap_or_default(), "an OK to its question", preview);
                // The user may have taken a while to answer.
                self.last_send = Some(tokio::time::Instant::now());
                given.map(|()| true)
            }
            "confirm" | "prompt" => Ok(false),
            _ => Ok(true),
        };
        let accept = matches!(agreed, Ok(true));
        self.browser.chromium.pipe.send(session, "Page.handleJavaScriptDialog", json!({"accept": accept}));
        self.note(format!("A dialog said {said:?}, and got {}.", if accept { "OK" } else { "Cancel" }));
        agreed.map(drop)
    }
}
