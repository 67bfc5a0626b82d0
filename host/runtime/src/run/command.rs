//! A command as a run's check. It runs code that the model may have written, so it is a call of `shell`
//! like any other, with the run's folders.

use belay_agent::{Check, Test};
use belay_policy::Grant;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{Failure, FailureKind, Plugin, Session};

/// The user typed it, so what only a shell understands goes to one, inside the confinement.
fn argv(line: &str) -> Vec<String> {
    let needs_shell = line.contains(|letter| "&|;<>$`*?()~\n".contains(letter));
    let words = shlex::split(line)
        .filter(|words| !needs_shell && words.first().is_some_and(|first| !first.contains('=')));
    words.unwrap_or_else(|| ["sh", "-c", line].map(String::from).into())
}

impl Session<'_> {
    /// Lets the model run these checks' commands too, since it can have them run by finishing.
    pub fn allow_checks(&mut self, checks: &[Check]) {
        self.checks =
            checks.iter().filter(|check| check.test == Test::Passes).map(|check| argv(&check.path)).collect();
    }

    /// In another folder, the same words would be another project's script.
    pub(crate) fn is_check(&self, plugin: &Plugin, argv: &[String], dir: Option<&str>) -> bool {
        let is_first = |dir: &str| {
            self.reachable().first().is_some_and(|mount| mount.guest == dir.trim_end_matches('/'))
        };
        plugin.is_bundled("shell")
            && self.checks.iter().any(|check| check == argv)
            && dir.is_none_or(|dir| ["", "."].contains(&dir) || is_first(dir))
    }

    pub(crate) fn is_runs_check(&self, check: &Check) -> bool {
        self.checks.contains(&argv(&check.path))
    }

    /// A check sees the folders as `files` does.
    fn check_grant(&self, shell: &Plugin) -> Result<Grant, Failure> {
        let (own, mut grant) = (self.grant(shell)?, self.grant(&*self.runtime.plugin("files")?)?);
        (grant.extras, grant.limits) = (own.extras, own.limits);
        Ok(grant)
    }

    pub(crate) fn grant_for(&self, plugin: &Plugin, arguments: &Value) -> Result<Grant, Failure> {
        match !self.checks.is_empty()
            && Vec::deserialize(&arguments["argv"])
                .is_ok_and(|argv| self.is_check(plugin, &argv, arguments["dir"].as_str()))
        {
            true => self.check_grant(plugin),
            false => self.grant(plugin),
        }
    }

    /// Refuses a command that could never pass, before a model is paid to try.
    pub(super) fn check_runnable(&self, line: &str) -> Result<(), Failure> {
        let grant = self.check_grant(&*self.runtime.plugin("shell")?)?;
        if shlex::split(line).is_none_or(|words| words.is_empty()) {
            return Err(Failure::usage(
                "the check is empty, or has a quote that is not closed",
                "give a command, such as --check \"cargo test\"",
            ));
        } else if !grant.mounts().iter().any(|mount| mount.real.is_dir()) {
            return Err(Failure::usage(format!("`{line}` has no folder to run in"), "add --write FOLDER"));
        }
        let as_usage = |failure| Failure { kind: FailureKind::Usage, ..failure };
        self.runtime.confinement(&argv(line)[0], &grant).map(drop).map_err(as_usage)
    }

    pub(super) async fn run_check(&mut self, line: &str, cancel: &CancellationToken) -> Result<(), String> {
        let shell = self.runtime.plugin("shell").map_err(|failure| failure.message)?;
        let arguments = json!({"argv": argv(line)});
        self.user.calling(&format!("{}check", self.crew.label()), &arguments);
        let receipt = Session::call(self, &shell, "run-command", &arguments, cancel).await;
        self.ledger.has_read(&receipt.sources);
        receipt.error.map_or(Ok(()), |failure| Err(self.translate(&failure.message)))
    }
}
