//! The folders whose changes by a native program are not recorded, because they are large and can be made again.

use std::path::Path;
use std::sync::Arc;

use ignore::gitignore::Gitignore;

/// The `.gitignore` files from a granted folder down to the one in hand.
#[derive(Clone, Default)]
pub struct Ignored(Vec<Arc<Gitignore>>);

impl Ignored {
    pub fn inside(&self, folder: &Path) -> Self {
        let file = folder.join(".gitignore");
        let own = file
            .symlink_metadata()
            .is_ok_and(|meta| meta.is_file())
            .then(|| Arc::new(Gitignore::new(file).0));
        Self(self.0.iter().cloned().chain(own).collect())
    }

    /// Whether a tool has filled it, by the usual names and marks. Cargo's `target` is tagged as a cache.
    fn is_cache(folder: &Path) -> bool {
        ["node_modules", "__pycache__"].iter().any(|name| folder.ends_with(name))
            || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| folder.join(mark).exists())
                && !folder.join(".git").exists()
    }

    /// Git only adds to these, and a later commit may need what an undone one added.
    pub fn is_gits_store(folder: &Path) -> bool {
        [".git/objects", ".git/lfs"].iter().any(|name| folder.ends_with(name))
    }

    pub fn holds(&self, folder: &Path) -> bool {
        let verdict =
            || self.0.iter().rev().map(|file| file.matched(folder, true)).find(|verdict| !verdict.is_none());
        // A branch may be called "build/x".
        let is_gits = is_in_git(folder);
        Self::is_gits_store(folder)
            || !is_gits && (Self::is_cache(folder) || verdict().is_some_and(|verdict| verdict.is_ignore()))
    }
}

/// Whether it is, or lies in, a repository's `.git`.
pub fn is_in_git(path: &Path) -> bool {
    path.iter().any(|name| name == ".git")
}
