//! Keeps a password from every site but its own, and out of the profile.

use belay_policy::{NetRule, SecretRule};
use bytes::Bytes;
use http::Request;
use url::Url;

use super::Form;
use super::visit::Visit;
use crate::home::blank_for;

impl Visit<'_, '_> {
    /// The rule that `request` would break. It comes from the grant, since a page may have stored what
    /// an earlier process typed.
    pub fn stray(&self, request: &Request<Bytes>, url: &Url, form: &Form) -> Option<&SecretRule> {
        let (site, secrets) = (NetRule::site("GET", url), &self.guest.runtime.secrets);
        let rules = self.guest.grant.extras.secrets.iter();
        let (own, foreign): (Vec<_>, Vec<_>) = rules
            .filter(|rule| rule.header == SecretRule::PASSWORD)
            .partition(|rule| rule.host.covers_site_of(&site));
        if foreign.is_empty() {
            return None;
        }
        let mut whole = format!("{url}\n{}\n{}", form.shown, String::from_utf8_lossy(request.body()));
        for (name, value) in request.headers() {
            whole += &format!("\n{name}: {}", String::from_utf8_lossy(value.as_bytes()));
        }
        // A query spells a space as a plus.
        let found = secrets.blank(&whole) + &secrets.blank(&whole.replace('+', " "));
        // Two sites may have one password, which is then found under either name.
        let is_shared = |rule: &SecretRule| {
            let value = secrets.value(&rule.name).ok();
            own.iter().any(|own| secrets.value(&own.name).ok() == value)
        };
        foreign.into_iter().find(|rule| found.contains(&blank_for(&rule.name)) && !is_shared(rule))
    }

    pub fn holds_password(&self, text: &str) -> bool {
        [text, &text.replace('+', " ")].into_iter().any(|text| self.blank(text) != text)
    }
}
