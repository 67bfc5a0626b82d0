//! Which other tools a plugin may call.

use std::fmt;
use std::str::FromStr;

/// `PLUGIN.TOOL`, `PLUGIN.*` or `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ToolRule {
    /// `None` stands for any, here and below.
    plugin: Option<String>,
    tool: Option<String>,
}

impl ToolRule {
    /// `tool` is in kebab-case.
    pub fn allows(&self, plugin: &str, tool: &str) -> bool {
        self.plugin.as_ref().is_none_or(|own| own == plugin)
            && self.tool.as_ref().is_none_or(|own| own.eq_ignore_ascii_case(tool))
    }

    fn covers(&self, other: &Self) -> bool {
        (self.plugin.is_none() || self.plugin == other.plugin)
            && (self.tool.is_none() || self.tool == other.tool)
    }

    /// The rules for the tools that both lists allow.
    pub(crate) fn shared(own: &[Self], most: &[Self]) -> Vec<Self> {
        let is_in = |rules: &[Self], rule: &Self| rules.iter().any(|wider| wider.covers(rule));
        let kept = own.iter().filter(|rule| is_in(most, rule));
        kept.chain(most.iter().filter(|rule| is_in(own, rule) && !own.contains(rule))).cloned().collect()
    }
}

impl FromStr for ToolRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_name = |name: &str| {
            !name.is_empty()
                && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_".contains(letter))
        };
        match text.split_once('.') {
            None if text == "*" => Ok(Self { plugin: None, tool: None }),
            Some((plugin, tool)) if is_name(plugin) && (tool == "*" || is_name(tool)) => Ok(Self {
                plugin: Some(plugin.into()),
                tool: (tool != "*").then(|| tool.replace('_', "-").to_lowercase()),
            }),
            _ => Err(format!("`{text}` is not PLUGIN.TOOL, PLUGIN.* or *")),
        }
    }
}

impl fmt::Display for ToolRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.plugin {
            Some(plugin) => write!(out, "{plugin}.{}", self.tool.as_deref().unwrap_or("*")),
            None => out.write_str("*"),
        }
    }
}
