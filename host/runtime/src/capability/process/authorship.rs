//! Whether all that differs between a file and the last commit is a model's own work.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use aws_lc_rs::digest::{SHA1_FOR_LEGACY_USE_ONLY, SHA256, digest};
use belay_journal::{Content, Edit, Journal};
use belay_sandbox::capability::process::CommitFile;

use crate::call::Knowledge;
use crate::failure::Failure;

/// An unbroken series of the model's edits to one file.
struct Series {
    /// Whether the first of them made the file.
    is_made: bool,
    /// What each of them found. The last commit may hold any of these.
    found: Vec<Content>,
    /// What the last of them left.
    result: Content,
}

pub(super) struct Authorship<'a> {
    journal: &'a Journal,
    knowledge: &'a Knowledge,
    series: HashMap<PathBuf, Series>,
    /// Git's ids for what the last commit holds. They are not by path, since a file may have moved.
    committed: HashSet<&'a str>,
}

impl<'a> Authorship<'a> {
    pub fn new(
        journal: &'a Journal,
        knowledge: &'a Knowledge,
        files: &'a [CommitFile],
    ) -> Result<Self, Failure> {
        let committed = files.iter().filter_map(|file| file.in_head.as_deref()).collect();
        let mut authorship = Self { journal, knowledge, series: HashMap::new(), committed };
        for change in knowledge.changes() {
            for edit in &journal.diff(change)?.edits {
                authorship.follow(edit);
            }
        }
        Ok(authorship)
    }

    fn follow(&mut self, edit: &Edit) {
        let earlier = edit.before.as_ref().and_then(|before| self.series.remove(&before.path));
        let Some(after) = &edit.after else { return };
        let Some(result) = after.state.content.clone() else {
            self.series.extend(earlier.map(|series| (after.path.clone(), series)));
            return;
        };
        let found = edit.before.as_ref().and_then(|before| before.state.content.clone());
        let mut series = earlier
            .filter(|series| series.result.hash() == found.as_ref().and_then(Content::hash))
            .unwrap_or(Series { is_made: found.is_none(), found: Vec::new(), result: result.clone() });
        series.found.extend(found);
        self.series.insert(after.path.clone(), Series { result, ..series });
    }

    pub fn is_own(&self, real: &Path) -> bool {
        if !self.knowledge.has_written(real) {
            return false;
        } else if !real.symlink_metadata().is_ok_and(|meta| meta.is_file()) {
            return true;
        }
        let Some(now) = self.bytes(&Content::Disk(real.into())) else { return false };
        match self.series.get(real).filter(|series| series.result.hash() == Some(blake3::hash(&now))) {
            Some(series) => {
                series.is_made
                    || series
                        .found
                        .iter()
                        .filter_map(|content| self.bytes(content))
                        .any(|bytes| self.is_committed(&bytes))
            }
            None => self.is_committed(&now),
        }
    }

    fn bytes(&self, content: &Content) -> Option<Vec<u8>> {
        const LARGEST: u64 = 256 << 20;
        let mut bytes = Vec::new();
        self.journal.read(content).ok()?.take(LARGEST).read_to_end(&mut bytes).ok()?;
        Some(bytes)
    }

    /// Git may store a text with other line ends than its file has.
    fn is_committed(&self, bytes: &[u8]) -> bool {
        self.is_blob(bytes)
            || str::from_utf8(bytes).is_ok_and(|text| self.is_blob(text.replace("\r\n", "\n").as_bytes()))
    }

    fn is_blob(&self, bytes: &[u8]) -> bool {
        let object = [format!("blob {}\0", bytes.len()).as_bytes(), bytes].concat();
        [&SHA1_FOR_LEGACY_USE_ONLY, &SHA256].into_iter().any(|algorithm| {
            let id: String =
                digest(algorithm, &object).as_ref().iter().map(|byte| format!("{byte:02x}")).collect();
            self.committed.contains(id.as_str())
        })
    }
}
