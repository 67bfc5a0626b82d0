//! Carries `hide` and `protect` from a symbolic link's name to what the link leads to.
//!
//! The host finds the links and tells the grant. A target is then judged by the link's name as well as by its own.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use super::{Access, Grant, Mode, below, holds};
use crate::patterns::{Patterns, fold};

/// Where a link leads. Paths are real, and need not exist.
#[derive(Clone, Debug, Default)]
pub struct Lead {
    pub target: PathBuf,
    /// The other entries that decide the target: further links, and folders that a `..` leaves.
    pub hops: Vec<PathBuf>,
    /// Whether it would lead elsewhere from another folder.
    pub is_relative: bool,
}

/// What a name may be to the patterns, from the least to the most. It is a quick guess, which errs upwards.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum NameRole {
    Plain,
    /// A folder on the way to a match, such as `.config`.
    Way,
    Match,
}

/// A path as patterns see it.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Name {
    root: PathBuf,
    folded: String,
}

impl Name {
    fn is_covered(&self, patterns: &Patterns, is_folder: bool) -> bool {
        patterns.covers(&self.root, &self.folded, is_folder)
    }

    fn is_way(&self, patterns: &Patterns) -> bool {
        let last = self.folded.rsplit('/').next().unwrap_or_default();
        patterns.may_pass_through(last) && patterns.passes_through(&self.folded)
    }
}

/// A second name for `target`, which a link gives it.
#[derive(Debug)]
struct Alias {
    link: PathBuf,
    name: Name,
    target: PathBuf,
    /// What must stay in place for the link to keep its target.
    fixed: Vec<PathBuf>,
}

impl Alias {
    /// The name that the link gives to `path`, if that lies at or in its target.
    fn name_of(&self, path: &Path) -> Option<Name> {
        let folded = match fold(below(path, &self.target)?).as_str() {
            "" => self.name.folded.clone(),
            rest => format!("{}/{rest}", self.name.folded),
        };
        Some(Name { root: self.name.root.clone(), folded })
    }
}

/// The aliases found so far. A grant's clones share them, and they only grow.
#[derive(Clone, Debug, Default)]
pub(super) struct Aliases(Arc<RwLock<Vec<Alias>>>);

impl Aliases {
    fn all(&self) -> RwLockReadGuard<'_, Vec<Alias>> {
        self.0.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, alias: Alias) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).push(alias);
    }

    /// Whether some target has this as its last name.
    pub(super) fn end_in(&self, name: &OsStr) -> bool {
        self.all().iter().any(|alias| alias.target.file_name() == Some(name))
    }
}

impl Grant {
    /// The lists that bear on reading, or on writing.
    fn lists(&self, mode: Mode) -> impl Iterator<Item = &Patterns> {
        [&self.hide, &self.protect].into_iter().take(if mode == Mode::Read { 1 } else { 2 })
    }

    fn with_ceilings(&self) -> impl Iterator<Item = &Self> {
        std::iter::once(self).chain(&self.ceilings)
    }

    pub fn role_of(&self, name: &OsStr, mode: Mode) -> NameRole {
        let folded = fold(name.as_ref());
        let lists = || self.with_ceilings().flat_map(|grant| grant.lists(mode));
        if lists().any(|patterns| patterns.may_match(&folded)) {
            NameRole::Match
        } else if lists().any(|patterns| patterns.may_pass_through(&folded)) {
            NameRole::Way
        } else {
            NameRole::Plain
        }
    }

    /// The names that the patterns spell out, with no wildcard.
    pub fn literal_names(&self, mode: Mode) -> impl Iterator<Item = &str> {
        self.with_ceilings().flat_map(move |grant| grant.lists(mode)).flat_map(Patterns::literal_names)
    }

    /// Takes note of the link at `path`, if a pattern bears on it, and then gives its target.
    ///
    /// Outside the grant's folders, patterns start at `anchor`. Only a link that matters is `follow`ed.
    pub fn add_link(
        &self,
        path: &Path,
        anchor: &Path,
        mode: Mode,
        follow: impl Fn() -> Lead,
    ) -> Option<PathBuf> {
        let mut target = None;
        for grant in self.with_ceilings() {
            let Some(name) = grant.guarded_name(path, anchor, mode) else { continue };
            let Lead { target: end, hops: mut fixed, is_relative } = follow();
            // As with `CLAUDE.md -> AGENTS.md`. With no alias, their folder stays free to move.
            let adds_nothing = fixed.is_empty()
                && (Access::Hidden..=grant.own_access(path, true).min(Access::Protected))
                    .contains(&grant.own_access(&end, true))
                && grant.aliases.all().iter().all(|alias| !holds(&alias.target, &end));
            if !adds_nothing
                && grant.aliases.all().iter().all(|alias| alias.link != path || alias.name != name)
            {
                if is_relative {
                    fixed.extend(path.parent().map(Path::to_owned));
                }
                grant.aliases.add(Alias { link: path.into(), name, target: end.clone(), fixed });
            }
            target = Some(end);
        }
        target
    }

    /// A name of `path` that a pattern covers, or else one that a pattern passes through.
    fn guarded_name(&self, path: &Path, anchor: &Path, mode: Mode) -> Option<Name> {
        let mut names: Vec<_> =
            self.below_roots(path).map(|(root, folded)| Name { root: root.into(), folded }).collect();
        if names.is_empty() {
            names.extend(below(path, anchor).map(|rest| Name { root: anchor.into(), folded: fold(rest) }));
        }
        // A link that leads to a folder above itself would have names without end.
        let aliases = self.aliases.all();
        let others = aliases.iter().filter(|alias| !holds(&alias.target, &alias.link));
        names.extend(others.filter_map(|alias| alias.name_of(path)));
        let covered =
            self.lists(mode).find_map(|patterns| names.iter().find(|name| name.is_covered(patterns, true)));
        covered
            .or_else(|| names.iter().find(|name| self.lists(mode).any(|patterns| name.is_way(patterns))))
            .cloned()
    }

    /// Grows with each link that changes what the grant gives.
    pub fn link_count(&self) -> usize {
        self.with_ceilings().map(|grant| grant.aliases.all().len()).sum()
    }

    /// Whether a link gives `path` a name that `patterns` cover. A `!` line for its own name wins.
    pub(super) fn is_covered_by_link(&self, patterns: &Patterns, path: &Path, is_folder: bool) -> bool {
        let covers = |alias: &Alias, path: &Path, is_folder: bool| {
            alias.name_of(path).is_some_and(|name| name.is_covered(patterns, is_folder))
        };
        // As with any covered entry, a grant of the target by its own path opens it.
        let is_opened = |alias: &Alias| self.below_roots(path).all(|(root, _)| covers(alias, root, true));
        self.aliases.all().iter().any(|alias| covers(alias, path, is_folder) && !is_opened(alias))
            && !self.below_roots(path).any(|(_, folded)| patterns.lifts(&folded, is_folder))
    }

    /// Whether `path` lies above a link's target, or has by a link a name that a pattern passes through.
    pub(super) fn is_shaped_by_link(&self, path: &Path) -> bool {
        let is_way = |name: Name| self.lists(Mode::Write).any(|patterns| name.is_way(patterns));
        self.aliases
            .all()
            .iter()
            .any(|alias| holds(path, &alias.target) || alias.name_of(path).is_some_and(is_way))
    }

    /// Whether moving or replacing `path` could make a hidden or protected link lead elsewhere.
    pub fn steers_link(&self, path: &Path) -> bool {
        let steers = |alias: &Alias| alias.fixed.iter().any(|fixed| holds(path, fixed));
        self.with_ceilings().any(|grant| grant.aliases.all().iter().any(steers))
    }

    /// Whether `path` is the target of such a link, or lies in one or above one.
    pub fn touches_target(&self, path: &Path) -> bool {
        let touches = |alias: &Alias| holds(path, &alias.target) || holds(&alias.target, path);
        self.with_ceilings().any(|grant| grant.aliases.all().iter().any(touches))
    }
}
