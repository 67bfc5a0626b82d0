//! What a program may read outside its grant: the system, toolchains, and the folders on `PATH`.

use std::path::{Path, PathBuf};

use belay_policy::Grant;

use super::bubblewrap::search_path;
use crate::home::Runtime;

pub(super) const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32";
/// Of `/etc`, only names that start so. The rest may hold passwords, which root could read.
const SETTINGS: &str = "alternatives ca-certificates fonts gitconfig group host java ld. locale localtime maven mime.types \
    nsswitch.conf os-release protocols python resolv.conf services timezone";
const SETTINGS_BELOW: &str = "passwd ssl/certs ssl/openssl.cnf pki/ca-trust pki/tls/certs";
/// How many entries of one folder on `PATH` get a mount each. bubblewrap takes 9,000 arguments in all.
const MOST_MOUNTS: usize = 200;

/// How a path is shown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Cover {
    /// An empty folder that can be written to.
    Scratch,
    /// One that holds only the mounts inside it.
    Frame,
    ReadOnly,
    HiddenFile,
    HiddenFolder,
}

impl Cover {
    pub fn hiding(path: &Path) -> Self {
        if path.is_dir() { Self::HiddenFolder } else { Self::HiddenFile }
    }
}

/// Whether `path` is in a granted folder, or is reached through one.
pub(super) fn is_granted(grant: &Grant, path: &Path) -> bool {
    path.ancestors().any(|above| above.canonicalize().is_ok_and(|real| grant.mount_of(&real).is_some()))
}

/// The system's and the toolchains' paths that are there, outside the grant.
pub(super) fn readable(runtime: &Runtime, grant: &Grant) -> Vec<PathBuf> {
    let is_setting = |path: &PathBuf| {
        SETTINGS.split(' ').any(|start| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
        })
    };
    let settings = std::fs::read_dir("/etc")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(is_setting);
    let mut paths: Vec<_> = SYSTEM.split(' ').map(PathBuf::from).chain(settings).collect();
    paths.extend(SETTINGS_BELOW.split(' ').map(|name| Path::new("/etc").join(name)));
    for written in &runtime.policy().policy.programs.toolchains {
        paths.extend(runtime.policy().beside(written));
        for (usual, variable) in
            [("~/.cargo", "CARGO_HOME"), ("~/.rustup", "RUSTUP_HOME"), ("~/.pyenv", "PYENV_ROOT")]
        {
            let moved = written.strip_prefix(usual).zip(std::env::var(variable).ok());
            paths.extend(moved.map(|(rest, root)| PathBuf::from(root + rest)));
        }
    }
    let home = std::env::home_dir().unwrap_or_default();
    paths.extend(
        ["VIRTUAL_ENV", "JAVA_HOME", "GOROOT"]
            .into_iter()
            .filter_map(std::env::var_os)
            .map(PathBuf::from)
            .chain(search_path())
            .filter(|folder| !home.starts_with(folder) && folder != "/tmp"),
    );
    paths.push(home.join(".config/git/ignore"));
    // A link that a plugin could point elsewhere must not choose what is shown.
    paths.retain(|path| {
        path.is_absolute()
            && path.canonicalize().is_ok_and(|real| !grant.is_private(&real))
            && !is_granted(grant, path)
    });
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// The mounts that show a folder on `PATH` without what is hidden in it.
///
/// Few hidden entries are covered one by one. Of a folder that has more, or is too large to search, only the programs
/// are shown, as many as fit.
pub(super) fn without_hidden(folder: &Path, grant: &Grant) -> Vec<(PathBuf, Cover)> {
    const MOST_ENTRIES: usize = 20_000;
    let is_hidden = |path: &Path, is_folder| grant.would_hide(folder, path, is_folder);
    let mut covers = vec![(folder.to_owned(), Cover::ReadOnly)];
    let mut rest = vec![folder.to_owned()];
    let mut seen = 0;
    while let Some(inner) = rest.pop().filter(|_| covers.len() <= MOST_MOUNTS && seen <= MOST_ENTRIES) {
        for entry in std::fs::read_dir(inner).into_iter().flatten().flatten() {
            let Ok(kind) = entry.file_type() else { continue };
            seen += 1;
            if !kind.is_symlink() && is_hidden(&entry.path(), kind.is_dir()) {
                covers.push((entry.path(), Cover::hiding(&entry.path())));
            } else if kind.is_dir() {
                rest.push(entry.path());
            }
        }
    }
    if covers.len() <= MOST_MOUNTS && seen <= MOST_ENTRIES {
        return covers;
    }
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let files =
        entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_file())).map(|entry| entry.path());
    let programs = files.filter(|path| super::bubblewrap::is_program(path) && !is_hidden(path, false));
    programs.take(MOST_MOUNTS).map(|path| (path, Cover::ReadOnly)).collect()
}
