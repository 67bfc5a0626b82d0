//! Belay's home, the folder that holds all of its state.

use std::fs;
use std::io::{ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use crate::Failure;
use crate::folders::expand_tilde;

#[derive(Clone, Debug)]
pub struct Home(PathBuf);

/// An environment variable, unless it is empty.
pub(crate) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.trim().is_empty())
}

impl Home {
    /// `BELAY_HOME`, or `~/.belay`.
    pub fn locate() -> Result<Self, Failure> {
        let named = std::env::var_os("BELAY_HOME").filter(|path| !path.is_empty());
        Self::at(&expand_tilde(named.as_deref().unwrap_or("~/.belay".as_ref()).as_ref())?)
    }

    /// Makes the folder if need be, for the user's eyes alone.
    pub fn at(path: &Path) -> Result<Self, Failure> {
        let made =
            fs::DirBuilder::new().recursive(true).mode(0o700).create(path).and_then(|()| path.canonicalize());
        made.map(Self).map_err(|error| {
            Failure::usage(
                format!("{} cannot be Belay's home: {error}", path.display()),
                "set BELAY_HOME to a folder that you can write to",
            )
        })
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Held while a file here is read, changed and replaced, so that no other Belay's change is lost.
    pub(crate) fn lock(&self) -> Result<fs::File, Failure> {
        let locked = fs::File::open(&self.0).and_then(|folder| folder.lock().map(|()| folder));
        locked.map_err(|error| Failure::io(&self.0, &error))
    }

    /// The token in the file `name`, which is made on first use.
    pub fn token(&self, name: &str) -> Result<String, Failure> {
        let (_lock, path) = (self.lock()?, self.join(name));
        match String::from_utf8_lossy(&read_or_empty(&path)?).trim() {
            "" => {
                let token = crate::random_token();
                replace(&path, token.as_bytes()).map(|()| token)
            }
            kept => Ok(kept.into()),
        }
    }

    pub(crate) fn join(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }
}

/// A file's bytes, or none if it is not there.
pub(crate) fn read_or_empty(path: &Path) -> Result<Vec<u8>, Failure> {
    match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
        read => read.map_err(|error| Failure::io(path, &error)),
    }
}

/// Replaces the file whole or not at all. A new one is private to the user, and a link stays a link.
pub(crate) fn replace(path: &Path, bytes: &[u8]) -> Result<(), Failure> {
    let write = || {
        let path = path.canonicalize().or_else(|_| std::path::absolute(path))?;
        let folder = path.parent().unwrap_or(&path);
        fs::create_dir_all(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        file.write_all(bytes)?;
        if let Ok(old) = path.metadata() {
            file.as_file().set_permissions(old.permissions())?;
        }
        file.as_file().sync_data()?;
        file.persist(&path).map(drop).map_err(|failed| failed.error)
    };
    write().map_err(|error| Failure::io(path, &error))
}
