//! A message to a chat, through a webhook whose URL is a secret.

use belay_policy::Deed;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method};
use serde_json::json;
use url::Url;

use super::{Traffic, Unmet, refusal};
use crate::net::Route;
use crate::{Failure, FailureKind, SendPreview};

/// In characters. Slack cuts a message there, and the other chats sooner.
const LONGEST: usize = 40_000;

/// The content type and body that this chat takes, such that the text mentions nobody.
fn payload(url: &Url, text: &str) -> (&'static str, String) {
    let host = url.host_str().unwrap_or_default();
    let body = if url.path().starts_with("/api/webhooks/") {
        // Discord.
        json!({"content": text, "allowed_mentions": {"parse": []}})
    } else if url.path().starts_with("/services/") {
        // Slack, where <!channel> and <URL|label> are commands.
        json!({"text": text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")})
    } else if host.starts_with("ntfy.") {
        return ("text/plain; charset=utf-8", text.into());
    } else {
        json!({"text": text})
    };
    ("application/json", body.to_string())
}

impl Traffic<'_> {
    pub(super) async fn post(&mut self, name: &str, text: &str) -> Result<(), Unmet> {
        let secrets = &self.session.runtime.secrets;
        if !self.grant.extras.webhooks.iter().any(|granted| granted == name) {
            let message = format!("{} may not post to the webhook `{name}`", self.plugin.name);
            let hint = self.plugin.allow("webhook", name);
            return Err(refusal(Failure::new(FailureKind::Denied, message).hint(hint)));
        } else if text.trim().is_empty() || text.chars().count() > LONGEST {
            let message = format!("a message must have from 1 to {LONGEST} characters");
            return Err(refusal(Failure::new(FailureKind::Arguments, message).suggest("write a short one")));
        }
        let url = {
            let _pause = self.deadline.pause();
            belay_policy::net::normalise(&secrets.value(name)?).map_err(|_| {
                Failure::new(FailureKind::Policy, format!("the secret `{name}` is not a webhook's URL"))
                    .hint(format!("give the whole https:// address to: belay secret set {name}"))
            })?
        };
        let (text, what) = (secrets.blank(text), format!("POST to the webhook {name}"));
        let fingerprint =
            blake3::hash(format!("{:?}", (&self.plugin.name, name, &text)).as_bytes()).to_string();
        let response = match self.replay(&fingerprint, &what) {
            Some(replayed) => replayed?,
            None => {
                let is_personal = self.session.holds_restored([text.as_bytes()].into_iter());
                let preview =
                    |_: &Self| SendPreview { body: text.clone(), is_personal, ..SendPreview::default() };
                let approves =
                    self.confirm_send((&what, &fingerprint), (Deed::Webhook(name), what.clone()), preview)?;
                let (kind, body) = payload(&url, &text);
                let headers =
                    HeaderMap::from_iter([(http::header::CONTENT_TYPE, HeaderValue::from_static(kind))]);
                self.client()?;
                self.wait_for_turn().await;
                let route = Route::chosen_by_user(Method::POST, url);
                self.send(route, headers, Bytes::from(body), (what, fingerprint), approves).await?
            }
        };
        // The body stays here, since a chat's error page may repeat a part of the URL.
        let status = response.status();
        let failure = Failure::new(FailureKind::Network, format!("the webhook `{name}` answered {status}"));
        match status.as_u16() {
            200..300 => Ok(()),
            400 | 413 => Err(refusal(failure.suggest("the message may be too long for this chat"))),
            429 | 500.. => Err(refusal(failure.suggest("the chat is busy or down; tell the user"))),
            _ => Err(refusal(
                failure.hint(format!("check its URL, and set it again: belay secret set {name}")),
            )),
        }
    }
}
