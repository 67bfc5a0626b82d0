//! Decides from a change's effects whether it is allowed, asked about or denied.

use std::collections::BTreeSet;

/// What a change does to one path.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effect {
    Delete,
    Modify,
    Move,
    Create,
}

impl Effect {
    /// Its key in `[confirm]`.
    pub fn key(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Modify => "modify",
            Self::Move => "move",
            Self::Delete => "delete",
        }
    }
}

/// From the loosest to the strictest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Allow,
    #[default]
    Ask,
    Deny,
}

/// A reason to ask.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Ask {
    Effect(Effect),
    Bulk,
    /// The change replaces a file that the model has not read.
    Unread,
    /// The change shows in a file's other names too, such as a backup's.
    HardLink,
    /// The change may carry what is local-only to a place that is not.
    LocalOnly,
    /// The user has asked to see what a program would do.
    Tried,
    /// That program has failed.
    Failed,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Decision {
    Allow,
    Ask(Vec<Ask>),
    Deny(Effect),
}

/// The `[confirm]` table.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Confirm {
    pub create: Rule,
    pub modify: Rule,
    pub r#move: Rule,
    pub delete: Rule,
    pub send: Rule,
    pub run: Rule,
    pub bulk: u64,
}

impl Confirm {
    fn rule(&self, effect: Effect) -> Rule {
        match effect {
            Effect::Create => self.create,
            Effect::Modify => self.modify,
            Effect::Move => self.r#move,
            Effect::Delete => self.delete,
        }
    }

    /// Judges a change with these `effects`, which brings the files touched to `touched`.
    ///
    /// `standing` holds the reasons that the user has already said yes to. It lifts no denial.
    pub fn decide(&self, effects: &BTreeSet<Effect>, touched: usize, standing: &BTreeSet<Ask>) -> Decision {
        let with = |rule| effects.iter().copied().filter(move |effect| self.rule(*effect) == rule);
        if let Some(effect) = with(Rule::Deny).next() {
            return Decision::Deny(effect);
        }
        let bulk = (touched as u64 > self.bulk).then_some(Ask::Bulk);
        let asks = with(Rule::Ask).map(Ask::Effect).chain(bulk);
        let asks: Vec<_> = asks.filter(|ask| !standing.contains(ask)).collect();
        if asks.is_empty() { Decision::Allow } else { Decision::Ask(asks) }
    }
}
