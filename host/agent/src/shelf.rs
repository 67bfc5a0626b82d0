//! Which tools a model is offered: the bundled ones, and as many others as fit, the relevant first.

use std::collections::{HashMap, HashSet};

use crate::{Offer, ToolSpec, underscored};

/// About 1,500 tokens, for all the tools that are not bundled.
const BYTES: usize = 5200;

pub(crate) struct Shelf(pub Vec<Offer>);

/// Roughly their stems.
pub(crate) fn words(text: &str) -> HashSet<String> {
    let stem = |word: &str| word.to_lowercase().trim_end_matches('s').chars().take(6).collect();
    text.split(|letter: char| !letter.is_alphanumeric()).filter(|word| word.len() > 1).map(stem).collect()
}

fn size(tool: &ToolSpec) -> usize {
    80 + tool.name.len() + tool.description.len() + tool.schema.to_string().len()
}

impl Shelf {
    pub fn find(&self, name: &str) -> Option<&Offer> {
        let name = underscored(name);
        self.0.iter().find(|offer| offer.spec.name == name)
    }

    /// The tools that share a word with `query`, best first. A rare word counts for more.
    pub fn search(&self, query: &str) -> Vec<&Offer> {
        let wanted = words(query);
        let shared =
            |offer: &Offer| &words(&format!("{} {}", offer.spec.name, offer.spec.description)) & &wanted;
        let all: Vec<_> = self.0.iter().map(|offer| (offer, shared(offer))).collect();
        let mut uses = HashMap::<&str, f64>::new();
        all.iter().flat_map(|(_, words)| words).for_each(|word| *uses.entry(word).or_default() += 1.0);
        // Whole numbers, so that the order of a sum cannot change the order of the tools.
        let weight = |word: &String| (100.0 * (1.0 + all.len() as f64 / uses[word.as_str()]).ln()) as u64;
        let mut found: Vec<_> = all.iter().filter(|(_, words)| !words.is_empty()).collect();
        found.sort_by_cached_key(|(_, words)| std::cmp::Reverse(words.iter().map(weight).sum::<u64>()));
        found.into_iter().map(|(offer, _)| *offer).collect()
    }

    /// The tools for `goal`, with those that `help` has `found`, latest first. Also whether any is left out.
    pub fn choose(&self, goal: &str, found: &[String]) -> (Vec<ToolSpec>, bool) {
        let others = || self.0.iter().filter(|offer| !offer.is_bundled);
        if others().map(|offer| size(&offer.spec)).sum::<usize>() <= BYTES {
            return (self.0.iter().map(|offer| offer.spec.clone()).collect(), false);
        }
        let (mut chosen, mut bytes) = (HashSet::new(), 0);
        for offer in found.iter().filter_map(|name| self.find(name)).chain(self.search(goal)) {
            // What was last asked for is offered however large it is, or it could never be used.
            let fits = bytes + size(&offer.spec) <= BYTES || found.first() == Some(&offer.spec.name);
            if !offer.is_bundled && fits && chosen.insert(&offer.spec.name) {
                bytes += size(&offer.spec);
            }
        }
        let offered = self.0.iter().filter(|offer| offer.is_bundled || chosen.contains(&offer.spec.name));
        (offered.map(|offer| offer.spec.clone()).collect(), true)
    }
}
