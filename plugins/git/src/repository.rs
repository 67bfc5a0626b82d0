//! Finds the repository, runs git in it, and says which of its paths may be seen.

use std::collections::HashSet;
use std::path::{Component, Path, PathBuf};

use belay_sdk::process::{self, Access, Command, Output};
use belay_sdk::{Error, Result};

use crate::config::Config;
use crate::{Names, given, text};

/// Whatever the repository's config says: start no other program, leave the objects alone, and print plainly.
const SETTINGS: &str = "core.fsmonitor=false submodule.recurse=false protocol.allow=never \
    safe.bareRepository=explicit gc.auto=0 maintenance.auto=false rerere.enabled=false user.useConfigOnly=true color.ui=false \
    core.quotePath=false log.showSignature=false log.follow=false diff.autoRefreshIndex=true \
    diff.orderFile=/dev/null i18n.commitEncoding=UTF-8 i18n.logOutputEncoding=UTF-8";

#[derive(Default)]
pub struct Repository {
    pub top: PathBuf,
    /// This worktree's part of `.git`.
    pub own: PathBuf,
    /// The part that all worktrees share.
    pub shared: PathBuf,
    /// Absent before the first commit.
    pub head: Option<String>,
    pub config: Config,
}

impl Repository {
    pub fn open(dir: Option<String>) -> Result<Self> {
        let start = Self { top: belay_sdk::path(given(dir).as_deref().unwrap_or(".")), ..Self::default() };
        let words =
            "rev-parse --path-format=absolute --show-toplevel --git-dir --git-common-dir -q --verify HEAD";
        let output = start.run(words, &[], b"", true)?;
        let (folder, stderr) = (start.top.display(), text(&output.stderr));
        match text(&output.stdout).lines().collect::<Vec<_>>()[..] {
            [top, own, shared, ref head @ ..] if output.code <= 1 => {
                let head = head.first().map(|id| id.to_string());
                let found = Self { top: top.into(), own: own.into(), shared: shared.into(), head, ..start };
                Ok(Self { config: Config::read(&found)?, ..found })
            }
            _ if stderr.contains("cannot use bare repository") => {
                Err(Error::new(format!("{folder} is a bare repository, or is inside of one"))
                    .suggest("set dir to the folder that holds .git"))
            }
            _ if stderr.contains("not a git repository:") => Err(Error::new(format!(
                "{folder} is a linked worktree or a submodule, and its .git is not granted"
            ))
            .suggest("grant the main repository's top folder too")),
            _ if stderr.contains("not a git repository") => {
                Err(Error::new(format!("{folder} is not a git repository, or its top folder is not granted"))
                    .suggest("set dir to the folder that holds .git; if that lies above the grant, grant it"))
            }
            _ => Err(start.failure(&output)),
        }
    }

    pub fn writable(self) -> Result<Self> {
        let top = self.top.display();
        match self.access(self.own.join("HEAD")) {
            Access::Writable => Ok(self),
            _ if self.own != self.shared => {
                Err(Error::new(format!("{top} is a linked worktree, whose main repository is read-only"))
                    .suggest("grant that with --write too"))
            }
            _ if !self.own.starts_with(&self.top) => {
                Err(Error::new(format!("{top} is a submodule, where git can only look"))
                    .suggest("work in the main repository, or ask the user to do this"))
            }
            _ => {
                Err(Error::new(format!("the repository at {top} is read-only"))
                    .suggest("grant it with --write"))
            }
        }
    }

    /// `words` are this plugin's own, and are split at spaces. Each of `values` stays one argument.
    pub fn run(&self, words: &str, values: &[&str], stdin: &[u8], read_only: bool) -> Result<Output> {
        let mut overrides = self.config.overrides(read_only);
        if !words.starts_with("commit ") {
            overrides.push("core.hooksPath=/dev/null".into());
            overrides.extend(self.config.hooks().map(|name| format!("hook.{name}.enabled=false")));
        }
        let settings = SETTINGS.split(' ').chain(overrides.iter().map(String::as_str));
        let settings = settings.flat_map(|setting| ["-c", setting]);
        let argv = ["git", "--no-pager", "--no-optional-locks", "--literal-pathspecs"].into_iter();
        let argv = argv.chain(settings).chain(words.split(' ')).chain(values.iter().copied());
        process::run(&Command {
            argv: argv.map(String::from).collect(),
            dir: Some(self.top.display().to_string()),
            stdin: (!stdin.is_empty()).then(|| stdin.into()),
            read_only,
        })
    }

    /// The whole output of a command that only looks. Half a list could let a hidden file pass unchecked.
    pub fn look(&self, words: &str, values: &[&str], stdin: &[u8]) -> Result<Vec<u8>> {
        match self.run(words, values, stdin, true)? {
            Output { code: 0, cut: false, stdout, .. } => Ok(stdout),
            Output { code: 0, .. } => Err(Error::new("git listed more than can be read at once")
                .suggest("add generated folders to .gitignore, or ask the user to do this")),
            output => Err(self.failure(&output)),
        }
    }

    pub fn change(&self, words: &str, values: &[&str], stdin: &[u8]) -> Result<()> {
        let output = self.run(words, values, stdin, false)?;
        if output.code == 0 { Ok(()) } else { Err(self.failure(&output)) }
    }

    /// Git's own words, less any line that names a hidden file.
    pub fn failure(&self, output: &Output) -> Error {
        let stderr = text(&output.stderr);
        let tells = |line: &str| {
            line.split(['\'', '"', ':']).chain(line.split(' ')).any(|part| self.hides(part.trim()))
        };
        let lines = stderr.lines().filter(|line| !line.is_empty() && !line.starts_with("hint:"));
        let lines: Vec<_> = lines.take(20).filter(|line| !tells(line)).collect();
        let error = Error::new(format!("git failed ({}): {}", output.code, lines.join("\n")));
        if stderr.contains(".lock': File exists") {
            return error.retryable().suggest("wait for the other git program to end");
        }
        error.suggest("see status, or tell the user")
    }

    pub fn access(&self, path: impl AsRef<Path>) -> Access {
        process::access_to(&self.top.join(path).to_string_lossy())
    }

    /// Git's paths are relative. An absolute one is some other word of a message.
    pub fn hides(&self, path: &str) -> bool {
        !path.starts_with('/') && self.access(path) == Access::Hidden
    }

    /// Those of `paths` to leave out: the hidden ones, and any file in the place of a hidden one's folder.
    pub fn hidden<'a>(&self, paths: impl Iterator<Item = &'a str>) -> HashSet<String> {
        let hidden = paths.filter(|path| self.hides(path)).flat_map(|path| Path::new(path).ancestors());
        hidden.map(|path| path.display().to_string()).collect()
    }

    /// Typed paths, as git names them: from the top, with no dots. The top itself is empty.
    pub fn paths(&self, typed: Names) -> Result<Vec<String>> {
        let plain = |typed: &String| {
            let mut path = PathBuf::new();
            for part in self.top.join(typed).components() {
                if part == Component::ParentDir { _ = path.pop() } else { path.push(part) }
            }
            match path.strip_prefix(&self.top).map(|path| path.display().to_string()) {
                Ok(path) if !path.contains('\0') && !self.hides(&path) => Ok(path),
                _ => Err(self.no_path(typed)),
            }
        };
        typed.iter().flatten().map(plain).collect()
    }

    pub fn no_path(&self, path: &str) -> Error {
        Error::new(format!("{path} is not in the repository at {}", self.top.display()))
            .suggest("give paths as status lists them, with no wildcards")
    }

    /// The commit that is checked out, or else the empty tree.
    pub fn head_or_nothing(&self) -> Result<String> {
        let nothing = || Ok(text(&self.look("hash-object -t tree --stdin", &[], b"")?).trim().into());
        self.head.clone().map_or_else(nothing, Ok)
    }

    /// Refuses files whose filter would be skipped, such as LFS's, since git would store the wrong bytes.
    pub fn check_filters(&self, paths: &[u8]) -> Result<()> {
        let list = text(&self.look("check-attr -z --stdin filter", &[], paths)?);
        for entry in list.split('\0').collect::<Vec<_>>().chunks(3) {
            if let [path, _, name] = *entry
                && !["unspecified", "unset", "set"].contains(&name)
                && let Some(fault) = self.config.fault_of_filter(name)
            {
                return Err(Error::new(format!("{path} needs the filter {name}, {fault}"))
                    .suggest("ask the user to do this with their own git"));
            }
        }
        Ok(())
    }
}

/// Whether `path` is one of `paths` or lies under one. No paths stand for all.
pub fn within(paths: &[String], path: &str) -> bool {
    let under = |rest: &str| rest.is_empty() || rest.starts_with('/');
    paths.is_empty()
        || paths.iter().any(|start| start.is_empty() || path.strip_prefix(start).is_some_and(under))
}
