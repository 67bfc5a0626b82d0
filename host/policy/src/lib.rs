//! Grants and decisions: what a plugin may reach, and which changes need a yes. No I/O.

mod ceiling;
mod confirm;
pub mod document;
mod errors;
mod extras;
mod grant;
mod keys;
pub mod net;
mod patterns;
mod policy;
mod programs;
mod recipients;
mod secret_rule;
mod standing;
mod tool_rule;
mod trust;
pub mod units;

pub use confirm::{Ask, Confirm, Decision, Effect, Rule};
pub use document::SettingsError;
pub use errors::{io_hint, root_cause};
pub use grant::{Access, Grant, GrantError, Lead, Mode, Mount, NameRole, Part};
pub use keys::{Extras, GrantKey, KEYS};
pub use net::NetRule;
pub use patterns::Patterns;
pub use policy::{DEFAULT_POLICY, Limits, PluginPolicy, Policy, Privacy, Retention, grant_keys};
pub use programs::{Programs, RunRule, quote};
pub use recipients::Recipients;
pub use secret_rule::{SecretRule, is_word};
pub use standing::{Deed, Standing};
pub use tool_rule::ToolRule;
pub use trust::{Identity, Trust};

/// The known word that `word` is most likely a slip for.
pub fn nearest<'a>(word: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let word = word.to_lowercase();
    known
        .into_iter()
        // A far longer word cannot be alike, and comparing it takes memory.
        .filter(|candidate| word.len() <= 10 * candidate.len())
        .map(|candidate| (strsim::normalized_damerau_levenshtein(&word, candidate), candidate))
        .filter(|(likeness, _)| *likeness >= 0.4)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}
