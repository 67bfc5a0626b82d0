//! Which projects the user has had built on this machine, and from what.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::manifest;
use crate::Error;

/// What builds and tools leave at the top of a project.
const LEAVINGS: [&str; 3] = [".build", ".git", "node_modules"];

/// It lies outside the project, so that no clone can bring its own.
pub struct BuildRecord {
    project: PathBuf,
    file: PathBuf,
}

impl BuildRecord {
    pub fn new(records: &Path, project: &Path) -> Self {
        let real = project.canonicalize().unwrap_or(project.into());
        // Another folder that takes its path is another project.
        let identity = real.metadata().ok().map(|meta| (meta.ino(), meta.created().ok()));
        let file = records.join(blake3::hash(format!("{real:?} {identity:?}").as_bytes()).to_hex().as_str());
        Self { project: project.into(), file }
    }

    /// Whether the user has made or built the project before.
    pub fn is_known(&self) -> bool {
        self.file.exists()
    }

    /// The plugin's file, if that and its sources are as the last build left them.
    pub fn current(&self) -> Option<PathBuf> {
        let built = self.project.join(format!("{}.wasm", manifest::read(&self.project).ok()?.name));
        (built.is_file() && fs::read_to_string(&self.file).ok()? == self.fingerprint()).then_some(built)
    }

    /// After `plugin new`, or a build that has succeeded.
    pub fn write(&self) -> Result<(), Error> {
        fs::create_dir_all(self.file.parent().unwrap_or(&self.file))
            .and_then(|()| fs::write(&self.file, self.fingerprint()))
            .map_err(|error| Error::io(&self.file, &error))
    }

    fn fingerprint(&self) -> String {
        let mut walk = ignore::WalkBuilder::new(&self.project);
        walk.standard_filters(false).follow_links(true).sort_by_file_name(Ord::cmp);
        let cargos = self.project.join("Cargo.toml").exists().then_some("target");
        walk.filter_entry(move |entry| {
            entry.depth() != 1 || !LEAVINGS.into_iter().chain(cargos).any(|name| entry.file_name() == name)
        });
        let mut all = blake3::Hasher::new();
        for entry in walk.build().flatten().filter(|entry| entry.path().is_file()) {
            let mut own = blake3::Hasher::new();
            // One that cannot be read is no part of a build.
            let _ = fs::File::open(entry.path()).and_then(|file| own.update_reader(file));
            let name = entry.path().strip_prefix(&self.project).unwrap_or(entry.path());
            all.update(name.as_os_str().as_encoded_bytes()).update(own.finalize().as_bytes());
        }
        all.finalize().to_string()
    }
}
