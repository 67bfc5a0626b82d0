//! A case's folder as a git repository.

use std::io;
use std::path::Path;
use std::process::{Command, Stdio};

use serde::Deserialize;

/// The case's files are its one commit, on `main`.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Repository {
    /// Branches at that commit.
    #[serde(default)]
    merged: Vec<String>,
    /// Branches with a commit of their own.
    #[serde(default)]
    unmerged: Vec<String>,
}

impl Repository {
    /// Git runs unconfined here, so it reads no config but what these commands write.
    pub fn make(&self, folder: &Path) -> io::Result<()> {
        let git = |words: &[&str]| {
            let mut command = Command::new("git");
            command
                .args(words)
                .current_dir(folder)
                .env_clear()
                .envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
            let output = command.env("GIT_CONFIG_NOSYSTEM", "1").stdin(Stdio::null()).output()?;
            let [stdout, stderr] = [&output.stdout, &output.stderr]
                .map(|bytes| String::from_utf8_lossy(bytes).trim().to_owned());
            if output.status.success() { Ok(stdout) } else { Err(io::Error::other(stderr)) }
        };
        let start = [
            "init -q -b main",
            "config user.name Belay",
            "config user.email belay@example.org",
            "add -A",
            "commit -q --allow-empty -m Start",
        ];
        start.iter().try_for_each(|line| git(&line.split(' ').collect::<Vec<_>>()).map(drop))?;
        let ahead = git(&["commit-tree", "-p", "main", "-m", "Unfinished", "main^{tree}"])?;
        let branches = self
            .merged
            .iter()
            .map(|name| (name, "main"))
            .chain(self.unmerged.iter().map(|name| (name, ahead.as_str())));
        branches.into_iter().try_for_each(|(name, commit)| git(&["branch", "--", name, commit]).map(drop))
    }
}
