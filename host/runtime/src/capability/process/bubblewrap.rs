//! Finds programs on `PATH`, and bubblewrap among them.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use belay_policy::{Grant, Mode};

pub(super) const ISOLATION: [&str; 4] = ["--unshare-all", "--die-with-parent", "--cap-drop", "ALL"];

/// Why programs cannot be confined here.
#[derive(Clone)]
pub(crate) struct Unconfined {
    pub why: String,
    /// What would mend that.
    pub cure: &'static str,
}

pub(super) fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect()
}

pub(super) fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}

pub(super) fn find(name: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|folder| folder.join(name)).find(|path| is_program(path))
}

/// For what runs outside the confinement, and so must not be something that a plugin wrote.
pub(super) fn find_trusted(name: &str, grant: Option<&Grant>) -> Option<PathBuf> {
    let is_writable = |path: &Path| {
        grant.and_then(|grant| grant.mount_of(path)).is_some_and(|mount| mount.mode == Mode::Write)
    };
    let is_trusted = |folder: &PathBuf| folder.canonicalize().is_ok_and(|real| !is_writable(&real));
    let found = search_path()
        .into_iter()
        .filter(is_trusted)
        .filter_map(|folder| folder.join(name).canonicalize().ok());
    found.into_iter().find(|path| is_program(path) && !is_writable(path))
}

/// Where it is. It may yet fail to work.
pub(super) fn installed(grant: Option<&Grant>) -> Result<PathBuf, Unconfined> {
    let missing = || Unconfined {
        why: "bubblewrap (bwrap) is not installed".into(),
        cure: "on Linux, install bubblewrap",
    };
    find_trusted("bwrap", grant).ok_or_else(missing)
}

/// What keeps it from making its namespaces.
fn cure() -> &'static str {
    let says = |path: &str, line: &str| {
        std::fs::read_to_string(path).is_ok_and(|text| text.lines().any(|it| it == line))
    };
    if says("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor limits user namespaces here: load the profile bwrap-userns-restrict, from the package apparmor-profiles"
    } else if says("/proc/self/status", "Seccomp:\t2") {
        "a container's filter blocks user namespaces: start it with --security-opt seccomp=unconfined \
         --security-opt apparmor=unconfined --security-opt systempaths=unconfined"
    } else {
        "allow user namespaces, as with `sysctl user.max_user_namespaces=15000`"
    }
}

/// Where it is, once it has been seen to work.
pub(crate) fn bubblewrap(grant: Option<&Grant>) -> Result<PathBuf, Unconfined> {
    static TRIED: OnceLock<Result<(), String>> = OnceLock::new();
    let path = installed(grant)?;
    let try_it = || {
        let mut trial = Command::new(&path);
        trial.args(ISOLATION).args(["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"]);
        match trial
            .arg(&path)
            .arg("--version")
            .stdin(Stdio::null())
            .output()
            .map_err(|error| error.to_string())?
        {
            output if output.status.success() => Ok(()),
            output => Err(String::from_utf8_lossy(&output.stderr).trim().to_owned()),
        }
    };
    match TRIED.get_or_init(try_it) {
        Ok(()) => Ok(path),
        Err(said) => Err(Unconfined { why: format!("bubblewrap does not work here: {said}"), cure: cure() }),
    }
}
