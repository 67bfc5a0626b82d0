//! Which contents of files a model knows. They go by hash, so a move keeps that knowledge and anyone else's edit ends it.

use std::collections::{HashMap, HashSet};
use std::fs::File;
use std::path::{Path, PathBuf};

use belay_journal::os_bytes::StoredPath;
use belay_journal::{Diff, Edit, EditKind, Hash, Kind, Side, hash_of};
use serde_json::Value;

/// A run's number, and that of one of its model's replies.
pub(crate) type Turn = (u64, u32);

/// What a tool has given of one file.
pub(crate) struct Excerpt {
    first_line: u64,
    /// How many bytes of that line it leaves out.
    skipped: u64,
    /// The length of each line.
    lines: Vec<u64>,
    hash: Hash,
    /// Whether the tool says that the range goes on.
    has_more: bool,
    /// Whether the range that was asked for may end before the file does.
    has_end: bool,
}

impl Excerpt {
    /// From the arguments and the result of a bundled tool that shows files.
    pub fn of(arguments: &Value, data: &Value) -> Self {
        let number = |keys: &[&str]| keys.iter().find_map(|key| arguments[key].as_u64());
        let text = data["text"].as_str().unwrap_or_default();
        Self {
            first_line: number(&["start_line", "start-line", "start"]).unwrap_or(1).max(1),
            skipped: number(&["skip_bytes", "skip-bytes"]).unwrap_or(0),
            lines: text.split_inclusive('\n').map(|line| line.len() as u64).collect(),
            hash: blake3::hash(text.as_bytes()),
            has_more: !data["more"].is_null(),
            has_end: number(&["end_line", "end-line", "end"]).is_some(),
        }
    }

    /// All of a file, whose text is not at hand.
    pub fn whole() -> Self {
        Self::of(&Value::Null, &Value::Null)
    }
}

/// How far a file has been read from its start, with no gap.
#[derive(Default)]
struct Progress {
    lines: u64,
    bytes: u64,
}

#[derive(Clone, Copy)]
struct Version {
    hash: Hash,
    /// Otherwise the model has only written the file, which a resumed run finds in the journal.
    was_read: bool,
}

impl Version {
    fn read(hash: Hash) -> Self {
        Self { hash, was_read: true }
    }
}

#[derive(Default)]
pub(super) struct Readings {
    begun: HashMap<PathBuf, Progress>,
    /// With the turn that asked for each. The model wrote that turn's other calls before it had the text.
    known: HashMap<Hash, Option<Turn>>,
    /// The files that it made. It need not know their text, as with a copy, so this says nothing of other files.
    made: HashMap<PathBuf, Hash>,
    /// Each file as it was when the model last had any of it, with the model's own edits since.
    latest: HashMap<PathBuf, Version>,
    /// What it wrote or fetched while it had nothing of the user's.
    public: HashSet<Hash>,
}

fn hash_on_disk(path: &Path) -> Option<Hash> {
    File::open(path).and_then(hash_of).ok()
}

fn stored_hash(side: &Option<Side>) -> Option<Hash> {
    side.as_ref()?.state.content.as_ref()?.hash()
}

impl Readings {
    pub fn load(stored: &[String], latest: Vec<(StoredPath, String)>) -> Self {
        let known = stored.iter().filter_map(|hash| Some((hash.parse().ok()?, None))).collect();
        let latest = latest
            .into_iter()
            .filter_map(|(path, hash)| Some((path.0, Version::read(hash.parse().ok()?))))
            .collect();
        Self { known, latest, ..Self::default() }
    }

    pub fn stored_latest(&self) -> Vec<(StoredPath, String)> {
        let read = self.latest.iter().filter(|(_, version)| version.was_read);
        read.map(|(path, version)| (StoredPath(path.clone()), version.hash.to_string())).collect()
    }

    pub fn latest(&self, path: &Path) -> Option<Hash> {
        self.latest.get(path).map(|version| version.hash)
    }

    pub fn stored(&self) -> Vec<String> {
        self.known.keys().map(Hash::to_string).collect()
    }

    pub fn join(&mut self, other: Self) {
        self.begun.extend(other.begun);
        self.known.extend(other.known);
        self.made.extend(other.made);
        self.latest.extend(other.latest);
        self.public.extend(other.public);
    }

    pub fn show(&mut self, path: &Path, excerpt: &Excerpt, turn: Option<Turn>) {
        const LONGEST_BOM: u64 = 3;
        /// A larger file is not hashed for each page of it.
        const LARGE: u64 = 4 << 20;
        let Ok(size) = path.metadata().map(|meta| meta.len()) else { return };
        let is_the_file = excerpt.lines.iter().sum::<u64>() == size;
        let hash = if is_the_file {
            Some(excerpt.hash)
        } else {
            (size <= LARGE).then(|| hash_on_disk(path)).flatten()
        };
        match hash {
            Some(hash) => self.latest.insert(path.into(), Version::read(hash)),
            None => self.latest.remove(path),
        };

        let progress = self.begun.entry(path.into()).or_default();
        let Some(repeated) = (progress.lines + 1).checked_sub(excerpt.first_line) else { return };
        if excerpt.skipped > 0 && (repeated == 0 || excerpt.skipped > progress.bytes) {
            return;
        }
        for (length, index) in excerpt.lines.iter().zip(0..) {
            let goes_on = index == 0 && excerpt.skipped > 0;
            progress.lines += u64::from(index >= repeated);
            progress.bytes += if index >= repeated || goes_on { *length } else { 0 };
        }
        if !excerpt.has_more && (!excerpt.has_end || size <= progress.bytes + LONGEST_BOM) {
            self.begun.remove(path);
            if let Some(hash) = hash.or_else(|| hash_on_disk(path)) {
                self.latest.insert(path.into(), Version::read(hash));
                self.known.entry(hash).or_insert(turn);
            }
        }
    }

    pub fn knows(&self, path: &Path, content: &Hash, turn: Option<Turn>) -> bool {
        self.made.get(path) == Some(content)
            || self.known.get(content).is_some_and(|since| since.is_none() || *since != turn)
    }

    /// The model may replace what it has made, and knows what it has made of something that it knew.
    pub fn note_change(&mut self, diff: &Diff, is_public: bool) {
        self.follow(diff);
        for edit in &diff.edits {
            let made = edit.before.as_ref().and_then(|before| self.made.remove(&before.path));
            let Some(path) = edit.after.as_ref().map(|after| after.path.clone()) else { continue };
            let Some(after) = stored_hash(&edit.after) else {
                self.made.extend(made.map(|hash| (path, hash)));
                continue;
            };
            let before = stored_hash(&edit.before);
            if edit.kind() == EditKind::Create || made.is_some() && made == before {
                self.made.insert(path, after);
            } else if before.is_some_and(|before| self.known.contains_key(&before)) {
                self.known.insert(after, None);
            }
            if is_public {
                self.public.insert(after);
            }
        }
    }

    /// Takes `latest` through the model's own change. An edit on top of someone else's does not teach it theirs.
    fn follow(&mut self, diff: &Diff) {
        let mut arrived = Vec::new();
        for edit in &diff.edits {
            let had = edit.before.as_ref().and_then(|before| self.latest.remove(&before.path));
            let is_current = had.is_none_or(|had| Some(had.hash) == stored_hash(&edit.before));
            let was_read = had.is_some_and(|had| had.was_read);
            let now = stored_hash(&edit.after)
                .filter(|_| is_current)
                .map(|hash| Version { hash, was_read })
                .or(had);
            arrived.extend(edit.after.as_ref().map(|after| after.path.clone()).zip(now));
        }
        // The deepest first, since it may move out of another that moves.
        let is_folder_move = |edit: &&Edit| edit.moved && edit.subject().state.kind == Kind::Folder;
        for edit in diff.edits.iter().rev().filter(is_folder_move) {
            let from = &edit.subject().path;
            for (path, hash) in self.latest.extract_if(|path, _| path.starts_with(from)) {
                arrived.extend(
                    edit.destination()
                        .zip(path.strip_prefix(from).ok())
                        .map(|(to, rest)| (to.join(rest), hash)),
                );
            }
        }
        self.latest.extend(arrived);
    }

    pub fn is_public(&self, path: &Path) -> bool {
        !self.public.is_empty() && hash_on_disk(path).is_some_and(|hash| self.public.contains(&hash))
    }
}
