//! A message to a chat, through a webhook whose URL is a secret.

use belay_journal::SendKind;
use belay_policy::Deed;
use belay_sandbox::capability::webhook::Post;
use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Method};
use serde_json::json;
use url::Url;

use super::http::{Route, Web};
use crate::call::{Admission, Capability, Guest, Outbound, Party, SendPreview, Stop, Unmet, refusal};
use crate::failure::{Failure, FailureKind};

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

#[derive(Default)]
pub(super) struct Webhook {
    web: Web,
}

impl Capability for Webhook {
    type Request = Post;

    async fn serve(&mut self, post: Post, guest: &mut Guest<'_>) -> Result<(), Stop> {
        let posted = self.post(&post.name, &post.text, guest).await;
        guest.reply(posted, post.reply)
    }
}

impl Webhook {
    async fn post(&mut self, name: &str, text: &str, guest: &mut Guest<'_>) -> Result<(), Unmet> {
        if !guest.grant.extras.webhooks.iter().any(|granted| granted == name) {
            let message = format!("{} may not post to the webhook `{name}`", guest.plugin.name);
            return Err(refusal(guest.lacks(message, "webhook", Some(name))));
        } else if text.trim().is_empty() || text.chars().count() > LONGEST {
            let message = format!("a message must have from 1 to {LONGEST} characters");
            return Err(refusal(Failure::new(FailureKind::Arguments, message).suggest("write a short one")));
        }
        let url = belay_policy::net::normalise(&guest.secret(name)?).map_err(|_| {
            Failure::new(FailureKind::Policy, format!("the secret `{name}` is not a webhook's URL"))
                .hint(format!("give the whole https:// address to: belay secret set {name}"))
        })?;

        let text = guest.runtime.secrets.blank(text);
        let subject = format!("POST to the webhook {name}");
        let fingerprint =
            blake3::hash(format!("{:?}", (&guest.plugin.name, name, &text)).as_bytes()).to_string();
        let is_personal = guest.gate.ledger.holds_restored([text.as_bytes()]);
        let outbound = Outbound {
            deed: Deed::Named("webhooks", name),
            preview: SendPreview { body: text.clone(), is_personal, ..SendPreview::default() },
            ..Outbound::new(SendKind::Request, subject.clone(), fingerprint, Party::of(guest.plugin, subject))
        };
        let response = match guest.gate.admit(outbound)? {
            Admission::Replayed(answer) => answer.response()?,
            Admission::Admitted(permit) => {
                let (kind, body) = payload(&url, &text);
                let headers =
                    HeaderMap::from_iter([(http::header::CONTENT_TYPE, HeaderValue::from_static(kind))]);
                self.web
                    .send(guest, permit, Route::chosen_by_user(Method::POST, url), headers, Bytes::from(body))
                    .await?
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
