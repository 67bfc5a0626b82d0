//! A request that cannot be undone: it is asked about, logged before it leaves, and never repeated.

use belay_policy::units::size;
use belay_policy::{Deed, NetRule, Rule};
use belay_sandbox::Fault;
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use percent_encoding::percent_decode;
use url::Url;

use super::{Stop, Traffic, Unmet};
use crate::consent::{Act, Consent};
use crate::net::ledger::{Recorded, are_all_from, plugin_source, texts, web_source};
use crate::net::{Route, SendPreview, Sent, Trouble};
use crate::{Failure, FailureKind, SendReceipt};

/// In characters. A longer caption could push the request itself out of sight.
const MAX_CAPTION: usize = 300;

impl Traffic<'_> {
    /// The caption is for the user alone: it does not leave, and is no part of the fingerprint.
    pub(super) fn take_caption(&self, request: &mut Request<Bytes>) -> String {
        let Some(value) = request.headers_mut().remove("belay-caption") else { return String::new() };
        let text = self.session.runtime.secrets.blank(&percent_decode(value.as_bytes()).decode_utf8_lossy());
        match text.char_indices().nth(MAX_CAPTION) {
            Some((end, _)) => format!("{}…", &text[..end]),
            None => text,
        }
    }

    /// The answer that this very send got before, if its call is being made again.
    pub(crate) fn replay(&mut self, fingerprint: &str, what: &str) -> Option<Result<Response<Bytes>, Unmet>> {
        let is_same = |sent: &Sent| sent.is(fingerprint);
        let again = || unknown(what, "it got no answer before, and is not sent again");
        if self.sent.iter().any(|sent| is_same(sent) && sent.answer.is_none()) {
            return Some(Err(again()));
        }
        let earlier = self.ledger.unsettled.remove(self.ledger.unsettled.iter().position(is_same)?);
        let answer = earlier.answer.as_ref().and_then(Recorded::replay);
        self.sent.push(earlier);
        Some(answer.ok_or_else(again))
    }

    /// Returns if the send may leave, with the pending request that it fulfils.
    ///
    /// An "always" covers the plugin's later sends to `party`, until the run reads anyone else's text.
    pub(crate) fn confirm_send(
        &mut self,
        (what, fingerprint): (&str, &str),
        (deed, party): (Deed, String),
        preview: impl FnOnce(&Self) -> SendPreview,
    ) -> Result<Option<u64>, Unmet> {
        let runtime = self.session.runtime;
        let (rule, own) = (runtime.policy.policy.confirm.send, [plugin_source(&self.plugin.name), party]);
        let is_allowed = rule == Rule::Allow && are_all_from(&self.ledger.read_from, &own);
        if rule == Rule::Deny {
            let hint = format!(
                "to allow it, set send = \"ask\" under [confirm] in {}",
                runtime.policy.path.display()
            );
            return Err(Failure::new(
                FailureKind::Denied,
                format!("{what} was not sent: the policy denies all sends"),
            )
            .hint(hint)
            .into());
        } else if let Some((id, _)) = self.ledger.approved.take_if(|(_, approved)| approved == fingerprint) {
            return Ok(Some(id));
        }
        let [_, party] = own;
        let like = (self.plugin.name.clone(), party);
        let act =
            Act { what, done: "sent", is_allowed: is_allowed || self.ledger.standing.contains(&like), deed };
        let preview = || SendPreview {
            tool: self.author.source.clone(),
            what: what.into(),
            earlier: self.sent.iter().chain(&self.ledger.unsettled).map(|sent| sent.what.clone()).collect(),
            read_from: self.ledger.read_from.clone(),
            ..preview(self)
        };
        let _pause = self.deadline.pause();
        match self.session.consent(act, preview)? {
            Consent::Given => {}
            Consent::Standing => self.ledger.standing.push(like),
            Consent::Pending(preview) => {
                return Err(Unmet::Stop(Stop::Pending(preview, fingerprint.into())));
            }
        }
        Ok(None)
    }

    pub(super) fn confirm(
        &mut self,
        request: &Request<Bytes>,
        url: &Url,
        (what, fingerprint): (&str, &str),
        caption: String,
    ) -> Result<Option<u64>, Unmet> {
        let method = request.method().as_str();
        let party = (Deed::Request(method, url), web_source(&NetRule::site(method, url)));
        self.confirm_send((what, fingerprint), party, |traffic| SendPreview {
            caption,
            ..traffic.preview(request, url)
        })
    }

    /// A stranger's plugin could disguise such a value, so all its requests count once it is given one.
    pub(super) fn is_personal(&self, request: &Request<Bytes>, url: &Url) -> bool {
        let headers = request.headers().values().map(|value| value.as_bytes());
        self.session.holds_restored([url.as_str().as_bytes(), request.body()].into_iter().chain(headers))
            || self.has_restored && self.plugin.source() != crate::BUNDLED_SOURCE
    }

    fn preview(&self, request: &Request<Bytes>, url: &Url) -> SendPreview {
        let secrets = &self.session.runtime.secrets;
        let own = texts(request.headers()).into_iter().map(|(name, value)| (name, secrets.blank(&value)));
        let added = self.secrets_for(request.method(), url).map(|rule| {
            (rule.header.to_lowercase(), rule.format.replace("{}", &format!("[secret:{}]", rule.name)))
        });
        let body = match str::from_utf8(request.body()) {
            Ok(text) => secrets.blank(text),
            Err(_) => format!("({} that are not text)", size(request.body().len() as u64)),
        };
        let (headers, is_personal) = (own.chain(added).collect(), self.is_personal(request, url));
        SendPreview { headers, body, is_personal, ..SendPreview::default() }
    }

    pub(super) async fn send(
        &mut self,
        route: Route,
        headers: HeaderMap,
        body: Bytes,
        (what, fingerprint): (String, String),
        approves: Option<u64>,
    ) -> Result<Response<Bytes>, Unmet> {
        // Until the server answers, everything says that the outcome is unknown.
        let journal = &self.session.runtime.journal;
        let (id, index) =
            (journal.begin_send(self.author.clone(), (&what, &fingerprint), approves)?, self.sent.len());
        self.sent.push(Sent { id, what: what.clone(), fingerprint, answer: None });
        self.receipts.push(SendReceipt { id, request: what.clone(), outcome: "unknown".into() });
        let result = self.fetch(route, headers, body).await;
        let outcome = match &result {
            Ok(response) => {
                self.sent[index].answer = Some(Recorded::of(response));
                format!("answered {}", response.status().as_u16())
            }
            Err(Trouble::TooLarge) => "answered, at too great a length".into(),
            Err(Trouble::Failed { may_have_arrived: true, cause, .. }) => return Err(unknown(&what, cause)),
            Err(Trouble::Failed { .. }) => {
                self.sent.pop();
                "not sent".into()
            }
        };
        journal.end_send(id, &outcome)?;
        self.receipts.last_mut().into_iter().for_each(|receipt| receipt.outcome.clone_from(&outcome));
        result.map_err(|trouble| self.explain(&what, trouble))
    }
}

fn unknown(what: &str, cause: &str) -> Unmet {
    let failure =
        Failure::new(FailureKind::Network, format!("it is unknown whether {what} arrived: {cause}"));
    Unmet::Fault(Fault::Broken, failure.suggest("find out at the other end before sending it again"))
}
