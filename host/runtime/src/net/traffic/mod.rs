//! One call's requests: checks each against the grant, asks about sends, and adds and blanks secrets.

mod hosts;
mod page;
mod sends;
mod webhook;

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use belay_journal::Author;
use belay_policy::{Grant, NetRule, SecretRule};
use belay_sandbox::{Deadline, Event, Exchange, Fault, Launch, Limit, Refusal, Reply};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use tokio::sync::mpsc::Receiver;
use tokio::time::Instant;
use url::Url;

use super::ledger::fingerprint;
use super::{Client, Ledger, Route, SendPreview, Sent, Trouble};
use crate::programs::Programs;
use crate::receipt::Trace;
use crate::{Failure, FailureKind, Plugin, SendReceipt, Session};

/// Why a request ends its call.
pub(crate) enum Stop {
    Failed(Failure),
    Limit(Limit),
    /// A send awaits approval. It has this fingerprint.
    Pending(Box<SendPreview>, String),
}

/// How a request failed: with an error for the guest, or in a way that ends the call.
pub(crate) enum Unmet {
    Fault(Fault, Failure),
    Stop(Stop),
}

/// A failure that the guest is told of, and may get over.
pub(crate) fn refusal(failure: Failure) -> Unmet {
    Unmet::Fault(if failure.kind == FailureKind::Denied { Fault::Denied } else { Fault::Invalid }, failure)
}

impl<T: Into<Failure>> From<T> for Unmet {
    fn from(failure: T) -> Self {
        Self::Stop(Stop::Failed(failure.into()))
    }
}

pub(crate) struct Traffic<'a> {
    pub session: &'a Session<'a>,
    pub plugin: &'a Plugin,
    pub author: Author,
    pub grant: &'a Grant,
    pub deadline: Deadline,
    client: Option<Client>,
    rules: Vec<NetRule>,
    /// Hosts that the user has said no to in this call.
    declined: Vec<NetRule>,
    /// When the last second's requests began.
    starts: VecDeque<Instant>,
    /// Whether its arguments hold a value that the model knows only by its placeholder.
    pub has_restored: bool,
    pub ledger: Ledger,
    pub programs: Programs,
    /// This call's sends, made or replayed.
    pub sent: Vec<Sent>,
    pub receipts: Vec<SendReceipt>,
    /// What goes into the outbox if the call succeeds.
    pub mails: Vec<crate::mail::Approved>,
    pub trace: Trace,
    /// Where its responses came from.
    pub sources: BTreeSet<String>,
    /// Whether a secret was taken out of a response.
    pub has_blanked: bool,
    /// The last request that was refused.
    pub denial: Option<Failure>,
    /// Why the latest request failed, if it did.
    pub trouble: Option<Failure>,
}

impl<'a> Traffic<'a> {
    pub fn new(
        session: &'a Session<'a>,
        plugin: &'a Plugin,
        author: Author,
        grant: &'a Grant,
        deadline: Deadline,
        ledger: Ledger,
    ) -> Self {
        let lately = ledger.granted.iter().filter(|(name, _)| *name == plugin.name).map(|(_, rule)| rule);
        let rules = grant.extras.net.iter().chain(lately).cloned().collect();
        let (client, declined, starts, sent, receipts, trace, denial, trouble) = Default::default();
        Self {
            session,
            plugin,
            author,
            grant,
            deadline,
            client,
            rules,
            declined,
            starts,
            ledger,
            sent,
            receipts,
            mails: Vec::new(),
            trace,
            sources: BTreeSet::new(),
            has_blanked: false,
            programs: Programs::default(),
            has_restored: false,
            denial,
            trouble,
        }
    }

    /// Answers the call's events, one at a time. Returns only if the call must end.
    pub async fn serve(&mut self, mut events: Receiver<Event>) -> Stop {
        while let Some(event) = events.recv().await {
            // In each case, the guest may have lost interest in the answer.
            let served = match event {
                Event::Request(exchange) => {
                    let Exchange { request, answer } = *exchange;
                    let response = self.exchange(request).await;
                    self.note(response)
                        .map(|response| drop(answer.send(response.map_err(|(fault, _)| fault))))
                }
                Event::Program(launch) => {
                    let Launch { command, has_writes, answer } = *launch;
                    let output = self.launch(command, has_writes).await;
                    self.reply(output, answer)
                }
                Event::Webhook(post) => {
                    let posted = self.post(&post.name, &post.text).await;
                    self.reply(posted, post.reply)
                }
                Event::Mail(request) => self.serve_mail(*request).await,
                Event::Browser(request) => self.serve_browser(*request).await,
                Event::Limit(limit) => Err(Stop::Limit(limit)),
                Event::Progress(progress) => {
                    self.session.user.progress(Some(&progress));
                    continue;
                }
            };
            if let Err(stop) = served {
                return stop;
            }
        }
        std::future::pending().await
    }

    /// Answers a request that came through `belay:host`. A next step that is the user's stays from the guest.
    pub fn reply<T>(&mut self, result: Result<T, Unmet>, reply: Reply<T>) -> Result<(), Stop> {
        let refusal = |(_, failure): (Fault, Failure)| Refusal {
            message: failure.message,
            retryable: failure.retryable,
            suggestion: failure.suggestion.filter(|_| !failure.for_user),
        };
        self.note(result).map(|result| drop(reply.send(result.map_err(refusal))))
    }

    /// What the guest is told. A failure is kept, since it may be why the call then fails.
    fn note<T>(&mut self, result: Result<T, Unmet>) -> Result<Result<T, (Fault, Failure)>, Stop> {
        self.trouble = None;
        match result {
            Ok(value) => Ok(Ok(value)),
            Err(Unmet::Stop(stop)) => Err(stop),
            Err(Unmet::Fault(fault, failure)) => {
                let kept = if fault == Fault::Denied { &mut self.denial } else { &mut self.trouble };
                Ok(Err((fault, kept.insert(failure).clone())))
            }
        }
    }

    async fn exchange(&mut self, mut request: Request<Bytes>) -> Result<Response<Bytes>, Unmet> {
        request.headers_mut().remove("host");
        let caption = self.take_caption(&mut request);
        let url = self.check_form(&request)?;
        let route = self.route(request.method(), &url).await?;
        let what = self.session.runtime.secrets.blank(&format!("{} {url}", request.method()));
        self.sources.insert(super::ledger::web_source(&NetRule::site(request.method().as_str(), &url)));
        let is_query = |rule: &NetRule| rule.is_dav_query() && rule.allows(request.method().as_str(), &url);
        let is_read =
            matches!(*request.method(), Method::GET | Method::HEAD) || self.rules.iter().any(is_query);
        let is_send = !is_read || self.is_personal(&request, &url);
        let fingerprint =
            if is_send { fingerprint(&self.plugin.name, &url, &request) } else { String::new() };
        if let Some(replayed) = self.replay(&fingerprint, &what) {
            return replayed;
        }
        let approves =
            if is_send { self.confirm(&request, &url, (&what, &fingerprint), caption)? } else { None };
        let headers = self.with_secrets(&request, &url)?;
        self.wait_for_turn().await;
        self.trace.contacted.extend(self.session.options.trace.then(|| what.clone()));
        if !is_send {
            return self
                .fetch(route, headers, request.into_body())
                .await
                .map_err(|trouble| self.explain(&what, trouble));
        }

        self.send(route, headers, request.into_body(), (what, fingerprint), approves).await
    }

    fn secrets_for(&self, method: &Method, url: &Url) -> impl Iterator<Item = &SecretRule> {
        let headers = self.grant.extras.secrets.iter().filter(|rule| rule.header != SecretRule::PASSWORD);
        headers.filter(move |rule| rule.host.allows(method.as_str(), url))
    }

    fn with_secrets(&self, request: &Request<Bytes>, url: &Url) -> Result<HeaderMap, Failure> {
        // A password manager may wait for the user.
        let (mut headers, _pause) = (request.headers().clone(), self.deadline.pause());
        for rule in self.secrets_for(request.method(), url) {
            let value = rule.format.replace("{}", &self.session.runtime.secrets.value(&rule.name)?);
            let value = match value.strip_prefix("Basic ").filter(|_| rule.format.ends_with(":{}")) {
                Some(login) => format!("Basic {}", STANDARD.encode(login)),
                None => value,
            };
            if let (Ok(name), Ok(mut value)) =
                (HeaderName::try_from(&rule.header), HeaderValue::try_from(value))
            {
                value.set_sensitive(true);
                headers.insert(name, value);
                // In pieces, an echo of the secret would not be found.
                headers.remove("range");
            }
        }
        Ok(headers)
    }

    async fn wait_for_turn(&mut self) {
        if self.starts.len() as u64 >= self.grant.limits.request_rate
            && let Some(oldest) = self.starts.pop_front()
        {
            tokio::time::sleep_until(oldest + Duration::from_secs(1)).await;
        }
        self.starts.push_back(Instant::now());
    }

    async fn fetch(
        &mut self,
        route: Route,
        headers: HeaderMap,
        body: Bytes,
    ) -> Result<Response<Bytes>, Trouble> {
        let (client, secrets) =
            (self.client.as_ref().expect("a route comes from it"), &self.session.runtime.secrets);
        let (mut head, body) = client.send(route, headers, body).await?.into_parts();
        for value in head.headers.values_mut() {
            let blanked = HeaderValue::try_from(secrets.blank_bytes(value.as_bytes().into()));
            *value = blanked.unwrap_or(HeaderValue::from_static(""));
        }
        let (length, body) = (body.len(), secrets.blank_bytes(body));
        if body.len() != length {
            self.has_blanked = true;
            head.headers.insert("content-length", body.len().into());
        }
        Ok(Response::from_parts(head, body.into()))
    }

    fn explain(&self, what: &str, trouble: Trouble) -> Unmet {
        let Trouble::Failed { fault, cause, .. } = trouble else {
            return Unmet::Stop(Stop::Limit(Limit::Body(self.grant.limits.body)));
        };
        let failure = Failure::new(FailureKind::Network, format!("{what} failed: {cause}"));
        Unmet::Fault(
            fault,
            match fault {
                Fault::Certificate => failure.hint(
                    "if your own CA signs it, name that as `ca_file` in config.toml, or in BELAY_CA_FILE",
                ),
                _ => Failure { retryable: true, ..failure }
                    .suggest("check the address and the connection, then try again"),
            },
        )
    }
}
