//! One call's requests: checks each against the grant, asks about sends, and adds and blanks secrets.

use std::collections::VecDeque;
use std::time::Duration;

use belay_journal::Author;
use belay_policy::units::size;
use belay_policy::{Extras, Grant, NetRule, Rule, SecretRule};
use belay_sandbox::{Deadline, Event, Exchange, Fault, Limit, Seen};
use bytes::Bytes;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, Response};
use tokio::sync::mpsc::Receiver;
use tokio::time::Instant;
use url::Url;

use super::ledger::{Recorded, fingerprint, texts};
use super::{Client, Ledger, Refused, Route, SendPreview, Sent, Trouble};
use crate::receipt::Trace;
use crate::settings::Config;
use crate::{Amendment, Answer, Failure, FailureKind, Plugin, SendReceipt, Session};

/// With one of these, some servers take a GET for another method.
const OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

/// Why a request ends its call.
pub(crate) enum Stop {
    Failed(Failure),
    Limit(Limit),
    /// A send awaits approval. It has this fingerprint.
    Pending(Box<SendPreview>, String),
}

/// How a request failed: with an error for the guest, or in a way that ends the call.
enum Unanswered {
    Fault(Fault, Failure),
    Stop(Stop),
}

impl<T: Into<Failure>> From<T> for Unanswered {
    fn from(failure: T) -> Self {
        Self::Stop(Stop::Failed(failure.into()))
    }
}

pub(crate) struct Traffic<'a> {
    session: &'a Session<'a>,
    plugin: &'a Plugin,
    author: Author,
    grant: &'a Grant,
    deadline: Deadline,
    client: Option<Client>,
    rules: Vec<NetRule>,
    /// Hosts that the user has said no to in this call.
    declined: Vec<NetRule>,
    /// When the last second's requests began.
    starts: VecDeque<Instant>,
    pub ledger: Ledger,
    /// This call's sends, made or replayed.
    pub sent: Vec<Sent>,
    pub receipts: Vec<SendReceipt>,
    pub trace: Trace,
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
            trace,
            has_blanked: false,
            denial,
            trouble,
        }
    }

    /// Answers the call's events, one at a time. Returns only if the call must end.
    pub async fn serve(&mut self, mut events: Receiver<Event>) -> Stop {
        while let Some(event) = events.recv().await {
            let Exchange { request, answer } = match event {
                Event::Request(exchange) => *exchange,
                Event::Limit(limit) => return Stop::Limit(limit),
                Event::Progress(progress) => {
                    self.session.user.progress(Some(&progress));
                    continue;
                }
            };
            self.trouble = None;
            // The guest may have lost interest.
            let _ = answer.send(match self.exchange(request).await {
                Ok(response) => Ok(response),
                Err(Unanswered::Stop(stop)) => return stop,
                Err(Unanswered::Fault(fault, failure)) => {
                    *if fault == Fault::Denied { &mut self.denial } else { &mut self.trouble } =
                        Some(failure);
                    Err(fault)
                }
            });
        }
        std::future::pending().await
    }

    async fn exchange(&mut self, mut request: Request<Bytes>) -> Result<Response<Bytes>, Unanswered> {
        request.headers_mut().remove("host");
        let url = self.check_form(&request)?;
        let route = self.route(request.method(), &url).await?;
        let what = self.session.runtime.secrets.blank(&format!("{} {url}", request.method()));
        let is_send = !matches!(*request.method(), Method::GET | Method::HEAD);
        let fingerprint =
            if is_send { fingerprint(&self.plugin.name, &url, &request) } else { String::new() };
        if let Some(replayed) = self.replay(&fingerprint, &what) {
            return replayed;
        }
        let approves = if is_send { self.confirm(&request, &url, &what, &fingerprint)? } else { None };
        let headers = self.with_secrets(&request, &url)?;
        self.wait_for_turn().await;
        self.trace.contacted.extend(self.session.options.trace.then(|| what.clone()));
        if !is_send {
            return self
                .fetch(route, headers, request.into_body())
                .await
                .map_err(|trouble| self.explain(&what, trouble));
        }

        // Until the server answers, everything says that the outcome is unknown.
        let journal = &self.session.runtime.journal;
        let (id, index) = (journal.begin_send(self.author.clone(), &what, approves)?, self.sent.len());
        self.sent.push(Sent { id, what: what.clone(), fingerprint, answer: None });
        self.receipts.push(SendReceipt { id, request: what.clone(), outcome: "unknown".into() });
        let result = self.fetch(route, headers, request.into_body()).await;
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

    fn check_form(&self, request: &Request<Bytes>) -> Result<Url, Unanswered> {
        let url = belay_policy::net::normalise(&request.uri().to_string());
        let url = match OVERRIDES.iter().find(|name| request.headers().contains_key(**name)) {
            Some(name) => Err(format!("the header {name} would change its method")),
            None if request.method() == Method::CONNECT => Err("CONNECT would open a raw connection".into()),
            None => url,
        };
        url.map_err(|why| {
            let message =
                format!("a request to {} cannot be made: {why}", request.uri().host().unwrap_or_default());
            Unanswered::Fault(Fault::Invalid, Failure::new(FailureKind::Network, message))
        })
    }

    async fn route(&mut self, method: &Method, url: &Url) -> Result<Route, Unanswered> {
        let mut needed = NetRule::site(method.as_str(), url);
        let ceilings: Vec<_> = self.grant.ceilings().iter().map(|ceiling| &ceiling.extras.net[..]).collect();
        if !ceilings.iter().all(|rules| rules.iter().any(|rule| rule.allows(method.as_str(), url))) {
            let message = format!(
                "{} may not reach {}: it is beyond the ceiling",
                self.plugin.name,
                url.origin().ascii_serialization()
            );
            return Err(Unanswered::Fault(
                Fault::Denied,
                Failure::new(FailureKind::Denied, message).hint(crate::runtime::ASK_THE_TEAM),
            ));
        }
        if !self.rules.iter().any(|rule| rule.allows(method.as_str(), url)) {
            self.ask_for_host(&needed, url)?;
        }
        let client = match &mut self.client {
            Some(client) => client,
            none => none.insert(Client::new(
                &Config::load(&self.session.runtime.home)?.net()?,
                self.grant.limits,
                Client::SYSTEM_RESOLVER,
            )?),
        };
        let why = match client.route(&[&ceilings[..], &[&self.rules]].concat(), method, url).await {
            Ok(route) => return Ok(route),
            Err(Refused::NoRule)
                if self.rules.iter().any(|rule| rule.covers_host(url) && !rule.has_wildcard_host()) =>
            {
                format!(" with {method} {}", url.path())
            }
            Err(Refused::NoRule) => String::new(),
            Err(Refused::Private(address)) => {
                let mut direct = url.clone();
                needed =
                    direct.set_ip_host(address).map_or(needed, |()| NetRule::site(method.as_str(), &direct));
                format!(": {address} is not a public address")
            }
        };
        let message =
            format!("{} may not reach {}{why}", self.plugin.name, url.origin().ascii_serialization());
        let failure =
            Failure::new(FailureKind::Denied, message).hint(self.plugin.allow("net", &needed.to_string()));
        if self.session.options.trace && self.trace.denied.len() < Seen::MOST {
            self.trace.denied.push(self.session.runtime.secrets.blank(&failure.message));
        }
        Err(Unanswered::Fault(Fault::Denied, failure))
    }

    /// Only a host that the plugin's manifest asks for is worth the user's attention.
    fn ask_for_host(&mut self, needed: &NetRule, url: &Url) -> Result<(), Failure> {
        let mut requested = self
            .plugin
            .description
            .manifest
            .requests
            .net
            .iter()
            .filter_map(|rule| rule.parse::<NetRule>().ok());
        if self.declined.contains(needed) || !requested.any(|rule| rule.covers_host(url)) {
            return Ok(());
        }
        let (name, _pause) = (&self.plugin.name, self.deadline.pause());
        let shown = self.session.runtime.secrets.blank(url.as_str());
        match self.session.user.allow_host(name, needed, &shown, !self.plugin.is_by_path()) {
            Some(Answer::Yes) => self.rules.push(needed.clone()),
            Some(Answer::Always) => {
                let extras = Extras { net: vec![needed.clone()], ..Extras::default() };
                self.session.runtime.policy.grant(name, &Amendment { extras, ..Amendment::default() })?;
                self.ledger.granted.push((name.clone(), needed.clone()));
                self.rules.push(needed.clone());
            }
            Some(Answer::No(_)) | None => self.declined.push(needed.clone()),
        }
        Ok(())
    }

    /// The answer that this very send got before, if its call is being made again.
    fn replay(&mut self, fingerprint: &str, what: &str) -> Option<Result<Response<Bytes>, Unanswered>> {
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
    fn confirm(
        &mut self,
        request: &Request<Bytes>,
        url: &Url,
        what: &str,
        fingerprint: &str,
    ) -> Result<Option<u64>, Unanswered> {
        let Session { runtime, options, user, .. } = self.session;
        let (rule, site) = (
            runtime.policy.policy.confirm.send,
            (self.plugin.name.clone(), NetRule::site(request.method().as_str(), url)),
        );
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
        } else if options.dry_run && self.author.run.is_some() {
            return Err(Failure::new(
                FailureKind::Declined,
                format!("{what} was not sent, because this is a dry run"),
            )
            .into());
        } else if let Some((id, _)) = self.ledger.approved.take_if(|(_, approved)| approved == fingerprint) {
            return Ok(Some(id));
        } else if !options.dry_run
            && (rule == Rule::Allow || options.yes_to_all || self.ledger.standing.contains(&site))
        {
            return Ok(None);
        }

        let (preview, _pause) = (self.preview(request, url, what), self.deadline.pause());
        match (!options.dry_run).then(|| user.approve_send(&preview, self.author.run.is_some())).flatten() {
            Some(Answer::Yes) => {}
            Some(Answer::Always) => self.ledger.standing.push(site),
            Some(Answer::No(reason)) => {
                return Err(Failure::declined(&format!("{what}, so it was not sent"), &reason).into());
            }
            None => return Err(Unanswered::Stop(Stop::Pending(preview.into(), fingerprint.into()))),
        }
        Ok(None)
    }

    fn preview(&self, request: &Request<Bytes>, url: &Url, what: &str) -> SendPreview {
        let secrets = &self.session.runtime.secrets;
        let own = texts(request.headers()).into_iter().map(|(name, value)| (name, secrets.blank(&value)));
        let added = self.secrets_for(request.method(), url).map(|rule| {
            (rule.header.to_lowercase(), rule.format.replace("{}", &format!("[secret:{}]", rule.name)))
        });
        let body = match str::from_utf8(request.body()) {
            Ok(text) => secrets.blank(text),
            Err(_) => format!("({} that are not text)", size(request.body().len() as u64)),
        };
        let earlier = self.sent.iter().chain(&self.ledger.unsettled).map(|sent| sent.what.clone()).collect();
        SendPreview {
            tool: self.author.source.clone(),
            what: what.into(),
            headers: own.chain(added).collect(),
            body,
            earlier,
        }
    }

    fn secrets_for(&self, method: &Method, url: &Url) -> impl Iterator<Item = &SecretRule> {
        self.grant.extras.secrets.iter().filter(move |rule| rule.host.allows(method.as_str(), url))
    }

    fn with_secrets(&self, request: &Request<Bytes>, url: &Url) -> Result<HeaderMap, Failure> {
        // A password manager may wait for the user.
        let (mut headers, _pause) = (request.headers().clone(), self.deadline.pause());
        for rule in self.secrets_for(request.method(), url) {
            let value = rule.format.replace("{}", &self.session.runtime.secrets.value(&rule.name)?);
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

    fn explain(&self, what: &str, trouble: Trouble) -> Unanswered {
        let Trouble::Failed { fault, cause, .. } = trouble else {
            return Unanswered::Stop(Stop::Limit(Limit::Body(self.grant.limits.body)));
        };
        let failure = Failure::new(FailureKind::Network, format!("{what} failed: {cause}"));
        Unanswered::Fault(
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

fn unknown(what: &str, cause: &str) -> Unanswered {
    let failure =
        Failure::new(FailureKind::Network, format!("it is unknown whether {what} arrived: {cause}"));
    Unanswered::Fault(Fault::Broken, failure.suggest("find out at the other end before sending it again"))
}
