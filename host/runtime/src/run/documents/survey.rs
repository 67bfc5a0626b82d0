//! Walks the granted folders: which files a search reads, and which it passes over and why.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Serialize;

use super::{Reach, extract};

/// Part of each file's stamp. Raise it when files must be read anew, because more is taken from them.
const EXTRACTION: u32 = 2;

/// Why a search passes over a file or a folder.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    Unreadable,
    Ignored,
    Link,
    DotFile,
    Packages,
    NotText,
}

impl Reason {
    pub fn words(self) -> &'static str {
        match self {
            Self::Unreadable => "cannot be read",
            Self::Ignored => "in .gitignore or .ignore",
            Self::Link => "links",
            Self::DotFile => "dot files",
            Self::Packages => "installed packages",
            Self::NotText => "not documents",
        }
    }
}

#[derive(Default)]
pub(super) struct Survey {
    /// Each file to search, with a stamp that differs once it has changed.
    pub files: HashMap<PathBuf, String>,
    pub skipped: Vec<(Reason, PathBuf)>,
    /// How many entries the policy hides. Their names are not given.
    pub hidden: usize,
}

impl Survey {
    pub fn of(reach: &Arc<Reach>) -> Self {
        let mut survey = Self::default();
        let mut seen = HashSet::new();
        let mut folders = Vec::new();
        for mount in reach.mounts() {
            let reach = reach.clone();
            let walk = ignore::WalkBuilder::new(&mount.real)
                .parents(false)
                .git_global(false)
                .require_git(false)
                .filter_entry(move |entry| {
                    entry.file_name() != "node_modules"
                        && !entry.path_is_symlink()
                        && reach.holds(entry.path(), entry.file_type().is_some_and(|kind| kind.is_dir()))
                })
                .build();
            for entry in walk.flatten() {
                if !seen.insert(entry.path().to_owned()) {
                    continue;
                }
                match entry.metadata() {
                    Ok(meta) if meta.is_dir() => folders.push(entry.into_path()),
                    Ok(meta) if meta.is_file() && extract::may_be_text(entry.path()) => {
                        survey.files.insert(entry.into_path(), stamp(&meta));
                    }
                    Ok(_) => survey.skipped.push((Reason::NotText, entry.into_path())),
                    Err(_) => survey.skipped.push((Reason::Unreadable, entry.into_path())),
                }
            }
        }
        for folder in folders {
            survey.add_unseen(folder, &seen, reach);
        }
        survey.skipped.sort();
        survey
    }

    /// The walk does not report what it leaves out, so that is found by listing each folder again.
    fn add_unseen(&mut self, folder: PathBuf, seen: &HashSet<PathBuf>, reach: &Reach) {
        let Ok(entries) = fs::read_dir(&folder) else {
            return self.skipped.push((Reason::Unreadable, folder));
        };
        for entry in entries.flatten() {
            let path = entry.path();
            if seen.contains(&path) {
                continue;
            }
            let kind = entry.file_type().ok();
            if !reach.holds(&path, kind.is_some_and(|kind| kind.is_dir())) {
                self.hidden += 1;
            } else if !kind.is_some_and(|kind| kind.is_symlink()) {
                self.skipped.push((reason_by_name(&path), path));
            } else if !path.canonicalize().is_ok_and(|target| seen.contains(&target)) {
                self.skipped.push((Reason::Link, path));
            }
        }
    }
}

fn stamp(meta: &fs::Metadata) -> String {
    format!("{EXTRACTION} {} {} {}.{}", meta.ino(), meta.len(), meta.ctime(), meta.ctime_nsec())
}

fn reason_by_name(path: &Path) -> Reason {
    match path.file_name().unwrap_or_default().as_encoded_bytes() {
        [b'.', ..] => Reason::DotFile,
        b"node_modules" => Reason::Packages,
        _ => Reason::Ignored,
    }
}
