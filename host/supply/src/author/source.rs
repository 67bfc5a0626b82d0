//! A Python project as the plugin that it is, with no build.

use std::fs;
use std::path::Path;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use belay_policy::units::size;
use belay_sandbox::{Manifest, Source, SourceFile};
use ignore::WalkBuilder;

use super::{Language, manifest};
use crate::{Error, Needs};

/// All of it is handed to each call.
const MOST_BYTES: u64 = 8 << 20;
/// In a project's top, what is Belay's own or is read apart.
const NOT_SOURCE: [&str; 4] = ["belay.py", "plugin.toml", "requirements.txt", "wit"];

pub struct SourceProject {
    pub manifest: Manifest,
    /// With no wheels yet.
    pub source: Source,
    pub needs: Needs,
}

/// Whether `path` is a project that runs as it is.
pub fn is_source(path: &Path) -> bool {
    path.is_dir() && Language::of(path).is_ok_and(|language| language == Language::Python)
}

impl SourceProject {
    /// Takes Python files, and all that lies in a package. Anything else may be the author's own, and a link could
    /// bring in any file of whoever has cloned the project.
    pub fn read(folder: &Path) -> Result<Self, Error> {
        let manifest = manifest::read(folder)?;
        let mut source = Source::default();
        let mut left = MOST_BYTES;
        let is_wanted = |entry: &ignore::DirEntry| {
            let name = entry.file_name();
            name != "__pycache__"
                && (entry.depth() > 1 || NOT_SOURCE.iter().all(|own| name != *own))
                && !entry.path().join("pyvenv.cfg").exists()
        };
        let walk = WalkBuilder::new(folder)
            .parents(false)
            .git_global(false)
            .require_git(false)
            .filter_entry(is_wanted)
            .build();
        for entry in walk.flatten().filter(|entry| entry.file_type().is_some_and(|kind| kind.is_file())) {
            let path = entry.path();
            let is_in_package =
                || path.ancestors().skip(1).take(entry.depth() - 1).any(|it| it.join("__init__.py").exists());
            if path.extension().is_none_or(|ending| ending != "py") && !is_in_package() {
                continue;
            }
            let length = path.metadata().map_err(|error| Error::io(path, &error))?.len();
            left = left.checked_sub(length).ok_or_else(|| {
                let message =
                    format!("the source in {} is larger than {}", folder.display(), size(MOST_BYTES));
                Error::plugin(
                    message,
                    "list what it can do without in .gitignore, or use `belay plugin build`",
                )
            })?;
            let bytes = fs::read(path).map_err(|error| Error::io(path, &error))?;
            let file = String::from_utf8(bytes).map_or_else(
                |other| SourceFile::Bytes { base64: STANDARD.encode(other.as_bytes()) },
                SourceFile::Text,
            );
            source.files.insert(path.strip_prefix(folder).unwrap_or(path).to_string_lossy().into(), file);
        }
        let requirements = fs::read(folder.join("requirements.txt")).unwrap_or_default();
        let needs = Needs::listed("requirements.txt", &belay_text::decode(&requirements, None))?;
        Ok(Self { manifest, source, needs })
    }
}
