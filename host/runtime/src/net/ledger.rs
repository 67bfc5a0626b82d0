//! What a session remembers of its sends, so that making a call again repeats none of them.

use std::collections::BTreeSet;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use belay_policy::NetRule;
use http::{Request, Response};
use serde::{Deserialize, Serialize};
use url::Url;

#[derive(Clone, Default)]
pub(crate) struct Ledger {
    /// By plugin: hosts that the user has added to the policy since it was read.
    pub granted: Vec<(String, NetRule)>,
    /// By plugin: the parties, named as in `read_from`, whose sends the user has said yes to for the rest of the run.
    pub standing: Vec<(String, String)>,
    /// Sends of calls that did not finish, and all whose outcome is unknown.
    pub unsettled: Vec<Sent>,
    /// Outside tools that the user has said yes to for the rest of the run.
    pub standing_tools: Vec<String>,
    /// The same for commands, each after its plugin's name.
    pub standing_programs: Vec<String>,
    /// The folders that the user was last told are not recorded.
    pub unrecorded: String,
    /// Calls of outside tools whose outcome is unknown.
    pub unanswered: Vec<String>,
    /// The pending request that the user is approving, with its fingerprint.
    pub approved: Option<(u64, String)>,
    /// The fingerprints of that call's earlier mails, which were approved but cannot leave before its end.
    pub approved_mail: Vec<String>,
    /// Where the text came from that the model has read, and that is not the user's or Belay's.
    pub read_from: BTreeSet<String>,
}

pub(crate) fn plugin_source(name: &str) -> String {
    format!("the plugin {name}")
}

pub(crate) fn server_source(name: &str) -> String {
    format!("the outside server {name}")
}

/// The answer to a send is a source apart from its host's pages.
pub(crate) fn web_source(site: &NetRule) -> String {
    match site.to_string() {
        rule if site.allows_sends() => format!("the answer to {rule}"),
        rule => rule.split_once(' ').map_or(&*rule, |(_, place)| place).into(),
    }
}

/// Such text may be steering the model, so a standing approval lapses on it. Only the approved
/// party's own answers are no reason to ask again.
pub(crate) fn are_all_from<'a>(sources: impl IntoIterator<Item = &'a String>, own: &[String]) -> bool {
    sources.into_iter().all(|source| own.contains(source))
}

impl Ledger {
    /// Takes over what a worker must not repeat, and the hosts that it was given for good.
    pub fn learn_from(&mut self, worker: Self) {
        let is_new = |sent: &Sent| self.unsettled.iter().all(|known| known.id != sent.id);
        let sends: Vec<_> = worker.unsettled.into_iter().filter(is_new).collect();
        let calls: Vec<_> =
            worker.unanswered.into_iter().filter(|call| !self.unanswered.contains(call)).collect();
        let hosts: Vec<_> = worker.granted.into_iter().filter(|host| !self.granted.contains(host)).collect();
        self.unsettled.extend(sends);
        self.unanswered.extend(calls);
        self.granted.extend(hosts);
    }

    pub fn has_read(&mut self, sources: &[String]) {
        self.standing
            .retain(|(plugin, party)| are_all_from(sources, &[plugin_source(plugin), party.clone()]));
        self.standing_tools.retain(|tool| {
            are_all_from(sources, &[server_source(tool.split('.').next().unwrap_or_default())])
        });
        self.read_from.extend(sources.iter().cloned());
    }
}

/// The sends whose outcome is unknown, for a front end whose calls are each a session of their own.
#[derive(Clone, Default)]
pub struct Unanswered(Vec<Sent>);

impl Unanswered {
    /// Keeps `session` from repeating any.
    pub fn remind(&self, session: &mut crate::Session) {
        session.ledger.unsettled.extend(self.0.iter().cloned());
    }

    pub fn learn_from(&mut self, session: &crate::Session) {
        for sent in session.ledger.unsettled.iter().filter(|sent| sent.answer.is_none()) {
            self.0.extend(self.0.iter().all(|known| known.id != sent.id).then(|| sent.clone()));
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Sent {
    pub id: u64,
    pub what: String,
    pub fingerprint: String,
    /// `None` if the outcome is unknown.
    pub answer: Option<Recorded>,
}

/// A response, with its secrets already blanked.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Recorded {
    pub status: u16,
    headers: Vec<(String, String)>,
    /// In Base64.
    body: String,
}

/// A send as the user sees it before saying yes. It holds no secret's value.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SendPreview {
    pub tool: String,
    /// Its method and URL.
    pub what: String,
    /// What its plugin says that it does. Nothing checks that.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub caption: String,
    pub headers: Vec<(String, String)>,
    pub body: String,
    /// What the same call has sent already.
    pub earlier: Vec<String>,
    /// Where the outside text came from that the run has read.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub read_from: BTreeSet<String>,
    /// Old memories that it may depend on, and that nobody was there to confirm.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rests_on: Vec<String>,
    /// It holds a personal value that the model knows only by its placeholder.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_personal: bool,
}

pub(super) fn fingerprint(plugin: &str, url: &Url, request: &Request<bytes::Bytes>) -> String {
    let mut headers = texts(request.headers());
    headers.sort();
    let head = format!("{:?}", (plugin, request.method(), url.as_str()));
    let content = blake3::Hasher::new().update(head.as_bytes()).update(request.body()).finalize();
    format!("{content} {}", blake3::hash(format!("{headers:?}").as_bytes()))
}

impl Sent {
    /// Where the outcome is unknown, other headers do not make it another send.
    pub(super) fn is(&self, fingerprint: &str) -> bool {
        self.fingerprint == fingerprint
            || self.answer.is_none() && self.fingerprint.split(' ').next() == fingerprint.split(' ').next()
    }
}

pub(super) fn texts(headers: &http::HeaderMap) -> Vec<(String, String)> {
    headers
        .iter()
        .map(|(name, value)| (name.to_string(), String::from_utf8_lossy(value.as_bytes()).into()))
        .collect()
}

impl SendPreview {
    pub fn is_program(&self) -> bool {
        self.what.starts_with(crate::RUN)
    }

    pub fn is_mail(&self) -> bool {
        self.what.starts_with(crate::mail::MAIL)
    }
}

impl Recorded {
    pub fn of_json(value: &impl Serialize) -> Self {
        Self::of(&Response::new(serde_json::json!(value).to_string().into()))
    }

    pub(super) fn of(response: &Response<bytes::Bytes>) -> Self {
        Self {
            status: response.status().as_u16(),
            headers: texts(response.headers()),
            body: STANDARD.encode(response.body()),
        }
    }

    pub(super) fn replay(&self) -> Option<Response<bytes::Bytes>> {
        let head =
            self.headers.iter().fold(Response::builder(), |head, (name, value)| head.header(name, value));
        head.status(self.status).body(STANDARD.decode(&self.body).ok()?.into()).ok()
    }
}
