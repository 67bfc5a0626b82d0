//! `hide` and `protect` patterns, matched on paths relative to a grant's root.

use std::ops::Deref;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use unicode_normalization::UnicodeNormalization;

/// A pattern whose only wildcard is `*`. The place of `?` goes to NUL, which no argument or path holds.
pub(crate) type Starred = wildmatch::WildMatchPattern<'*', '\0'>;

/// The item that lifts all that come before it in a list.
pub(crate) const LIFT_ALL: &str = "!*";

/// Gitignore lines. Clones share the work of compiling them, which most calls never need.
#[derive(Clone, Debug, Default)]
pub struct Patterns(Arc<Shared>);

#[derive(Debug, Default)]
struct Shared {
    lines: Vec<String>,
    outlines: Vec<Outline>,
    /// The same for each folder that a pattern names on the way to its entry.
    way_outlines: Vec<Outline>,
    /// `None` if they are too many to compile. Everything that they might match then does.
    compiled: OnceLock<Option<Compiled>>,
}

/// What the first and the last four bytes of a name must be, for a pattern to match a path that ends in it.
#[derive(Debug)]
struct Outline {
    ends: u64,
    /// Which of those bytes the pattern fixes.
    mask: u64,
}

#[derive(Debug)]
struct Compiled {
    entries: Gitignore,
    /// The folders that a pattern names on the way to its entry: `a` and `a/b` for `a/b/c`.
    ways: Gitignore,
    /// Those of the form `**/a/b`, which also hold in a grant of `a` itself.
    floating: Gitignore,
}

/// Folds case and Unicode form, as a Mac does, so that matching stays literal and also covers letters outside ASCII.
pub(crate) fn fold(path: &Path) -> String {
    match path.to_str() {
        Some(text) if text.is_ascii() => text.to_ascii_lowercase(),
        _ => path
            .to_string_lossy()
            .nfd()
            .flat_map(char::to_uppercase)
            .flat_map(char::to_lowercase)
            .nfc()
            .collect(),
    }
}

/// In a list there are no comments, and "./x" can only mean "/x".
fn as_gitignore(line: &str) -> String {
    let line = fold(Path::new(line.trim_start()));
    match line.strip_prefix("./") {
        Some(rest) => format!("/{rest}"),
        None if line.starts_with('#') => format!("\\{line}"),
        None => line,
    }
}

/// Whether its only special characters are `*` and `?`.
fn is_simple(line: &str) -> bool {
    !line.contains(['[', ']', '{', '}', '\\'])
}

/// The names in a line, apart from `**`.
fn parts(line: &str) -> impl DoubleEndedIterator<Item = &str> {
    line.split('/').filter(|part| !matches!(*part, "" | "." | "**"))
}

fn ends(start: &[u8], end: &[u8]) -> u64 {
    let pack = |packed, (at, byte): (usize, &u8)| packed | u64::from(*byte) << (8 * at);
    start.iter().take(4).enumerate().fold(0, pack) << 32 | end.iter().rev().take(4).enumerate().fold(0, pack)
}

impl Outline {
    fn of(line: &str) -> Self {
        let name = line.trim_end().trim_end_matches('/').rsplit('/').next().filter(|_| is_simple(line));
        let mut fixed = name.unwrap_or_default().split(['*', '?']).map(str::as_bytes);
        let start = fixed.next().unwrap_or_default();
        let end = fixed.next_back().unwrap_or(start);
        Self { ends: ends(start, end), mask: ends(&vec![0xff; start.len()], &vec![0xff; end.len()]) }
    }

    fn any_fits(outlines: &[Self], name: &str) -> bool {
        let ends = ends(name.as_bytes(), name.as_bytes());
        outlines.iter().any(|outline| ends & outline.mask == outline.ends)
    }
}

/// The lines that still count, as gitignore reads them.
fn in_force(lines: &[String]) -> impl Iterator<Item = String> {
    let last = lines.rsplit(|line| line == LIFT_ALL).next();
    last.into_iter().flatten().map(|line| as_gitignore(line))
}

impl Compiled {
    fn new(lines: &[String]) -> Result<Self, ignore::Error> {
        let [mut entries, mut ways, mut floating] = ["."; 3].map(GitignoreBuilder::new);
        for line in in_force(lines) {
            entries.add_line(None, &line)?;
            if line.starts_with('!')
                || line.strip_prefix("**/").is_some_and(|rest| rest.trim_end_matches('/').contains('/'))
            {
                floating.add_line(None, &line)?;
            }
            let pattern = line.trim_start_matches('!').trim_matches('/');
            for (end, _) in pattern.match_indices('/') {
                // A slash inside {a/b,c} leaves half a pattern, and then any folder may matter.
                if &pattern[..end] != "**" && ways.add_line(None, &format!("/{}", &pattern[..end])).is_err() {
                    ways.add_line(None, "*")?;
                }
            }
        }
        Ok(Self { entries: entries.build()?, ways: ways.build()?, floating: floating.build()? })
    }
}

impl Patterns {
    pub fn new(lines: Vec<String>) -> Result<Self, ignore::Error> {
        let mut outlines = Vec::new();
        let mut way_outlines = Vec::new();
        for line in in_force(&lines) {
            if !is_simple(&line) {
                GitignoreBuilder::new(".").add_line(None, &line)?;
            }
            if !line.starts_with('!') {
                outlines.push(Outline::of(&line));
                way_outlines.extend(parts(&line).rev().skip(1).map(Outline::of));
            }
        }
        Ok(Self(Arc::new(Shared { lines, outlines, way_outlines, compiled: OnceLock::new() })))
    }

    fn compiled(&self) -> Option<&Compiled> {
        self.0.compiled.get_or_init(|| Compiled::new(self).ok()).as_ref()
    }

    /// False if no pattern can match a path that ends in this folded name.
    pub(crate) fn may_match(&self, name: &str) -> bool {
        Outline::any_fits(&self.0.outlines, name)
    }

    /// False if no pattern has this folded name on the way to its entry.
    pub(crate) fn may_pass_through(&self, name: &str) -> bool {
        Outline::any_fits(&self.0.way_outlines, name)
    }

    /// The names that the patterns spell out, with no wildcard.
    pub(crate) fn literal_names(&self) -> impl Iterator<Item = &str> {
        let lines = self.iter().filter(|line| is_simple(line) && !line.starts_with('!'));
        lines.flat_map(|line| parts(line)).filter(|name| !name.contains(['*', '?']))
    }

    /// Whether a `!` line names the folded path, or a folder above it.
    pub(crate) fn lifts(&self, folded: &str, is_folder: bool) -> bool {
        let verdict = |compiled: &Compiled| {
            compiled.entries.matched_path_or_any_parents(folded, is_folder).is_whitelist()
        };
        !folded.is_empty() && self.compiled().is_some_and(verdict)
    }

    /// Whether the folded path below `root`, or a folder between the two, matches.
    pub(crate) fn covers(&self, root: &Path, folded: &str, is_folder: bool) -> bool {
        let mut end = 0;
        folded.split_terminator('/').any(|name| {
            end += name.len() + 1;
            let (path, is_folder) = (&folded[..end - 1], is_folder || end < folded.len());
            self.may_match(name)
                && self.compiled().is_none_or(|compiled| {
                    let from_root = format!("{}/{path}", fold(root.file_name().unwrap_or_default().as_ref()));
                    compiled.entries.matched(path, is_folder).is_ignore()
                        || compiled.floating.matched(from_root, is_folder).is_ignore()
                })
        })
    }

    /// Whether what matches inside this folder depends on the folder's own path.
    pub(crate) fn passes_through(&self, folded: &str) -> bool {
        self.compiled().is_none_or(|compiled| compiled.ways.matched(folded, true).is_ignore())
    }
}

impl Deref for Patterns {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0.lines
    }
}

impl PartialEq for Patterns {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Patterns {}
