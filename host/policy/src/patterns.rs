//! `hide` and `protect` patterns, matched on paths relative to a grant's root.

use std::path::Path;

use ignore::gitignore::{Gitignore, GitignoreBuilder};

#[derive(Clone, Debug)]
pub(crate) struct Patterns {
    entries: Gitignore,
    /// The folders that a pattern names on the way to its entry: `a` and `a/b` for `a/b/c`.
    ways: Gitignore,
    /// Those of the form `**/a/b`, which also hold in a grant of `a` itself.
    floating: Gitignore,
}

/// Folds case, so that matching stays literal and also covers letters outside ASCII.
pub(crate) fn fold(path: &Path) -> String {
    path.to_string_lossy().chars().flat_map(char::to_uppercase).flat_map(char::to_lowercase).collect()
}

impl Patterns {
    pub fn new(lines: &[String]) -> Result<Self, ignore::Error> {
        let (mut entries, mut ways) = (GitignoreBuilder::new("."), GitignoreBuilder::new("."));
        let mut floating = GitignoreBuilder::new(".");
        for line in lines {
            let line = fold(Path::new(line.trim_start()));
            // In a list there are no comments, and "./x" can only mean "/x".
            let line = match line.strip_prefix("./") {
                Some(rest) => format!("/{rest}"),
                None if line.starts_with('#') => format!("\\{line}"),
                None => line,
            };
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

    /// Whether the folded path, or a folder above it, matches.
    pub fn covers(&self, folded: &str, is_folder: bool) -> bool {
        let above = folded.match_indices('/').map(|(end, _)| (&folded[..end], true));
        !folded.is_empty()
            && above
                .chain([(folded, is_folder)])
                .any(|(path, folder)| self.entries.matched(path, folder).is_ignore())
    }

    /// Whether a pattern that begins with the name of the grant's `root` matches.
    pub fn covers_from(&self, root: &Path, folded: &str, is_folder: bool) -> bool {
        let name = fold(root.file_name().unwrap_or_default().as_ref());
        let above = folded.match_indices('/').map(|(end, _)| (&folded[..end], true));
        !folded.is_empty()
            && above
                .chain([(folded, is_folder)])
                .any(|(path, folder)| self.floating.matched(format!("{name}/{path}"), folder).is_ignore())
    }

    /// Whether what matches inside this folder depends on the folder's own path.
    pub fn passes_through(&self, folded: &str) -> bool {
        self.ways.matched(folded, true).is_ignore()
    }
}
