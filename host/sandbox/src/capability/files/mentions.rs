//! Tells an absolute path from a relative one, for a guest whose libc passes both alike.
//!
//! wasi-libc starts in `/` and drops a path's first slash, so `/backup/a` and `backup/a` reach the host as the same
//! call. What the guest was given still has the slash, and the paths that it uses mostly come from there.

use std::cell::OnceCell;
use std::collections::HashSet;

use serde_json::Value;

const LONGEST_PATH: usize = 4096;

/// The paths that a call's input mentions.
#[derive(Default)]
pub struct Mentions {
    input: Value,
    /// Made on first use, since most guests never need it.
    index: OnceCell<Index>,
}

/// Each mentioned path and the folders above it, with no slash at either end.
#[derive(Default)]
struct Index {
    absolute: HashSet<String>,
    relative: HashSet<String>,
}

/// `a`, `a/b` and `a/b/c` for `/a/./b/c`.
fn prefixes(path: &str) -> impl Iterator<Item = String> {
    path.split('/').filter(|name| !matches!(*name, "" | ".")).scan(String::new(), |prefix, name| {
        if !prefix.is_empty() {
            prefix.push('/');
        }
        prefix.push_str(name);
        Some(prefix.clone())
    })
}

impl Index {
    fn add_all(&mut self, value: &Value) {
        match value {
            Value::Array(items) => items.iter().for_each(|item| self.add_all(item)),
            Value::Object(fields) => fields.values().for_each(|field| self.add_all(field)),
            Value::String(text) => {
                // A path may hold spaces, or stand among other words.
                let whole = text.split(['\n', '=', '"', '\'']);
                let words =
                    text.split(|letter: char| letter.is_whitespace() || "=\"',;()<>".contains(letter));
                for path in whole.chain(words).filter(|path| (1..LONGEST_PATH).contains(&path.len())) {
                    self.add(path);
                }
            }
            _ => {}
        }
    }

    fn add(&mut self, path: &str) {
        let known = if path.starts_with('/') { &mut self.absolute } else { &mut self.relative };
        known.extend(prefixes(path));
        if prefixes(path).next().is_none() {
            known.insert(String::new());
        }
    }
}

impl Mentions {
    /// Every string in `input` counts, at any depth.
    pub fn new(input: Value) -> Self {
        Self { input, index: OnceCell::new() }
    }

    fn index(&self) -> &Index {
        self.index.get_or_init(|| {
            let mut index = Index::default();
            index.add_all(&self.input);
            index
        })
    }

    /// Whether `/tmp/NAME`, or a path below it, is mentioned.
    pub fn names_temporary(&self, name: &str) -> bool {
        self.index().absolute.contains(&format!("tmp/{name}"))
    }

    /// Whether this very path, which has no slash at either end, is mentioned as relative and never as absolute.
    pub fn is_relative(&self, path: &str) -> bool {
        self.index().relative.contains(path) && !self.index().absolute.contains(path)
    }

    /// Whether the mention that has the most in common with `path` is absolute. A tie is, since that is refused.
    pub fn is_absolute(&self, path: &str) -> bool {
        let index = self.index();
        if prefixes(path).next().is_none() {
            return index.absolute.contains("") && !index.relative.contains("");
        }
        let shared =
            |known: &HashSet<String>| prefixes(path).take_while(|prefix| known.contains(prefix)).count();
        let absolute = shared(&index.absolute);
        absolute > 0 && absolute >= shared(&index.relative)
    }
}
