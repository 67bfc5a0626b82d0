//! Whether a request may go where it wants to.

use belay_policy::{Extras, NetRule};
use belay_sandbox::{Fault, Seen};
use bytes::Bytes;
use http::{Method, Request};
use url::Url;

use super::{Traffic, Unmet};
use crate::net::{Client, Refused, Route};
use crate::settings::Config;
use crate::{Amendment, Answer, Failure, FailureKind};

/// With one of these, some servers take a GET for another method.
const OVERRIDES: [&str; 3] = ["x-http-method-override", "x-http-method", "x-method-override"];

impl Traffic<'_> {
    pub(super) fn check_form(&self, request: &Request<Bytes>) -> Result<Url, Unmet> {
        let url = belay_policy::net::normalise(&request.uri().to_string());
        let url = match OVERRIDES.iter().find(|name| request.headers().contains_key(**name)) {
            Some(name) => Err(format!("the header {name} would change its method")),
            None if request.method() == Method::CONNECT => Err("CONNECT would open a raw connection".into()),
            None => url,
        };
        url.map_err(|why| {
            let message =
                format!("a request to {} cannot be made: {why}", request.uri().host().unwrap_or_default());
            Unmet::Fault(Fault::Invalid, Failure::new(FailureKind::Network, message))
        })
    }

    /// Made at the first request, which most calls never make.
    pub(super) fn client(&mut self) -> Result<(), Failure> {
        if self.client.is_none() {
            let settings = Config::load(&self.session.runtime.home)?.net()?;
            self.client = Some(Client::new(&settings, self.grant.limits, Client::SYSTEM_RESOLVER)?);
        }
        Ok(())
    }

    pub(crate) async fn route(&mut self, method: &Method, url: &Url) -> Result<Route, Unmet> {
        let mut needed = NetRule::site(method.as_str(), url);
        let ceilings: Vec<_> = self.grant.ceilings().iter().map(|ceiling| &ceiling.extras.net[..]).collect();
        if !ceilings.iter().all(|rules| rules.iter().any(|rule| rule.allows(method.as_str(), url))) {
            let message = format!(
                "{} may not reach {}: it is beyond the ceiling",
                self.plugin.name,
                url.origin().ascii_serialization()
            );
            return Err(Unmet::Fault(
                Fault::Denied,
                Failure::new(FailureKind::Denied, message).hint(crate::runtime::ASK_THE_TEAM),
            ));
        }
        if !self.rules.iter().any(|rule| rule.allows(method.as_str(), url)) {
            self.ask_for_host(&needed, url)?;
        }
        self.client()?;
        let client = self.client.as_ref().expect("just made");
        let why = match client.route(&[&ceilings[..], &[&self.rules]].concat(), method, url).await {
            Ok(route)
                if route.local_port().is_some_and(|port| self.session.runtime.home.serves_page_at(port)) =>
            {
                let message =
                    format!("{} may not reach Belay's own page, whatever it is granted", self.plugin.name);
                return Err(Unmet::Fault(
                    Fault::Denied,
                    Failure::new(FailureKind::Denied, message).hint("open it yourself"),
                ));
            }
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
        Err(Unmet::Fault(Fault::Denied, failure))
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
}
