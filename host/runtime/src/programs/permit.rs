//! Whether a plugin's command may run: by its grant, by the policy, and by the user.

use std::path::{Path, PathBuf};

use belay_policy::{Access, Grant, Rule, RunRule};
use belay_sandbox::Command;

use super::RUN;
use super::confine::{bubblewrap, find};
use super::survey::Survey;
use crate::consent::{Act, Consent};
use crate::net::{Stop, Traffic, Unmet};
use crate::{Failure, FailureKind, Runtime, SendPreview};

/// A command that the grant and the policy allow.
pub(super) struct Permit {
    pub command: Command,
    /// As people are shown it.
    pub line: String,
    pub folder: PathBuf,
    /// `None` if it runs unconfined.
    pub bubblewrap: Option<PathBuf>,
    pub is_git: bool,
    /// The bundled git's commands are Belay's own, and a check is the user's.
    pub is_own: bool,
    pub can_reach_out: bool,
    pub fingerprint: String,
}

impl Permit {
    pub fn what(&self) -> String {
        format!("{RUN}{}", self.line)
    }

    pub fn can_write(&self) -> bool {
        !self.command.read_only || self.bubblewrap.is_none()
    }
}

impl Runtime {
    /// Bubblewrap, or `None` if the policy says to do without. Fails if no program can run.
    pub(crate) fn confinement(&self, program: &str, grant: &Grant) -> Result<Option<PathBuf>, Failure> {
        let (policy, path) = (&self.policy.policy, self.policy.path.display());
        let denied = |why: &str| Failure::new(FailureKind::Denied, format!("{program} cannot be run: {why}"));
        match bubblewrap(Some(grant)) {
            _ if policy.confirm.run == Rule::Deny => {
                Err(denied("the policy denies all programs").hint(format!("to allow it, set run = \"ask\" under [confirm] in {path}")))
            }
            _ if !program.contains('/') && find(program).is_none() => {
                Err(Failure::new(FailureKind::Tool, format!("there is no program `{program}` on PATH")).suggest("check its name, or have it installed"))
            }
            Err(why) if !policy.programs.may_run_unconfined => Err(denied(&format!("it could not be confined, since {why}")).hint(format!(
                "on Linux, install bubblewrap; or to let programs do all that you can, set without_confinement = \"run unconfined\" under [programs] in {path}"
            ))),
            found => Ok(found.ok()),
        }
    }
}

impl Traffic<'_> {
    fn check_granted(&self, argv: &[String]) -> Result<(), Failure> {
        let allows = |grant: &Grant| grant.extras.run.iter().any(|rule| rule.allows(argv));
        let (line, name) = (RunRule::exactly(argv).to_string(), &self.plugin.name);
        let denied =
            |why: &str| Failure::new(FailureKind::Denied, format!("{name} may not run `{line}`: {why}"));
        match self.grant.extras.run.iter().map(ToString::to_string).collect::<Vec<_>>().join(", ") {
            _ if !self.grant.ceilings().iter().all(allows) => {
                Err(denied("it is beyond the ceiling").hint(crate::runtime::ASK_THE_TEAM))
            }
            _ if allows(self.grant) => Ok(()),
            none if none.is_empty() => {
                Err(denied("it is allowed no command").hint(self.plugin.allow("run", &line)))
            }
            some => Err(denied(&format!("it is allowed only {some}")).hint(self.plugin.allow("run", &line))),
        }
    }

    /// The real folder to start in.
    fn start_in(&self, dir: Option<&str>) -> Result<PathBuf, Failure> {
        let Some(first) = self.grant.mounts().iter().find(|mount| mount.real.is_dir()) else {
            let message = format!("{} has no folder for a program to start in", self.plugin.name);
            return Err(Failure::new(FailureKind::Denied, message).hint(self.plugin.allow("write", ".")));
        };
        let guest = Path::new(&first.guest).join(dir.unwrap_or_default());
        let real = self.grant.real_path(&guest).and_then(|real| real.canonicalize().ok());
        real.filter(|real| real.is_dir() && self.grant.access(real, true) > Access::Hidden).ok_or_else(|| {
            Failure::new(
                FailureKind::Arguments,
                format!("{} is not a folder that {} has", guest.display(), self.plugin.name),
            )
            .suggest(format!("use {}, or a folder in it", first.guest))
        })
    }

    pub(super) fn permit(&self, command: Command, has_writes: bool) -> Result<Permit, Failure> {
        let (runtime, argv) = (self.session.runtime, &command.argv);
        let bad = |why: &str, next: &str| Err(Failure::new(FailureKind::Arguments, why).suggest(next));
        if argv.is_empty() || argv.iter().any(|word| word.contains('\0')) {
            return bad("that is no command", "give a program and its arguments, with no NUL in them");
        } else if has_writes && !self.session.options.dry_run {
            return bad(
                "a program would not see the files that this call has written",
                "run it in a call of its own",
            );
        }
        let is_git = self.plugin.is_bundled("git") && argv[0] == "git";
        let is_own = is_git || self.session.is_check(self.plugin, argv, command.dir.as_deref());
        if !is_own {
            self.check_granted(argv)?;
        }
        let (folder, bubblewrap) =
            (self.start_in(command.dir.as_deref())?, runtime.confinement(&argv[0], self.grant)?);
        // To a person, all of git's commands in a call are that one tool.
        let line = if is_git { self.author.source.clone() } else { RunRule::exactly(argv).to_string() };
        let whole = format!("{:?}", (&self.plugin.name, argv, &folder, &command.stdin));
        Ok(Permit {
            line: runtime.secrets.blank(&line),
            can_reach_out: self.grant.extras.run_net || bubblewrap.is_none(),
            fingerprint: blake3::hash(whole.as_bytes()).to_string(),
            command,
            folder,
            bubblewrap,
            is_git,
            is_own,
        })
    }

    /// Returns if it may start, with the pending request that it fulfils.
    pub(super) fn confirm_program(&mut self, permit: &Permit) -> Result<Option<u64>, Unmet> {
        let approves = self.ledger.approved.take_if(|(_, approved)| *approved == permit.fingerprint);
        if approves.is_some() || permit.is_own && !self.session.options.dry_run {
            return Ok(approves.map(|(id, _)| id));
        }
        let (policy, key) =
            (&self.session.runtime.policy.policy, format!("{} {}", self.plugin.name, permit.line));
        let is_steered = permit.can_reach_out && (self.has_restored || !self.ledger.read_from.is_empty());
        let is_standing = policy.confirm.run == Rule::Allow || self.ledger.standing_programs.contains(&key);
        let is_allowed = is_standing && !is_steered && policy.programs.risk(&permit.command.argv).is_none();
        let act = Act {
            what: &format!("`{}`", permit.line),
            done: "run",
            is_allowed,
            deed: belay_policy::Deed::Program(&permit.command.argv),
        };
        match self.session.consent(act, || self.preview_program(permit))? {
            Consent::Given => {}
            Consent::Standing => self.ledger.standing_programs.push(key),
            Consent::Pending(preview) => {
                return Err(Unmet::Stop(Stop::Pending(preview, permit.fingerprint.clone())));
            }
        }
        Ok(None)
    }

    fn preview_program(&self, permit @ Permit { command, folder, .. }: &Permit) -> SendPreview {
        let which = Survey::of(self.grant)
            .name_unrecorded(folder)
            .map(|names| format!(": {names}"))
            .unwrap_or_default();
        let reach = match (permit.bubblewrap.is_some(), self.grant.extras.run_net) {
            (false, _) => "UNCONFINED: all that you can",
            (true, true) => "its folders, and the whole network",
            (true, false) => "its folders, and no network",
        };
        let undo = match !permit.can_write() && !permit.is_git {
            true => "it can write nothing".into(),
            false => format!(
                "covers its changes to files, except in ignored folders, which are not recorded{which}"
            ),
        };
        let risk = self.session.runtime.policy.policy.programs.risk(&command.argv);
        let risk = risk.map(|word| ("asked".into(), format!("each time, for the word `{word}`")));
        let lines = [
            ("in".into(), folder.display().to_string()),
            ("reach".into(), reach.into()),
            ("undo".into(), undo),
        ];
        SendPreview {
            tool: self.author.source.clone(),
            what: permit.what(),
            headers: lines.into_iter().chain(risk).collect(),
            body: self
                .session
                .runtime
                .secrets
                .blank(&String::from_utf8_lossy(command.stdin.as_deref().unwrap_or_default())),
            earlier: self.sent.iter().map(|sent| sent.what.clone()).collect(),
            read_from: self.ledger.read_from.clone(),
            is_personal: self.has_restored && self.grant.extras.run_net,
            ..SendPreview::default()
        }
    }
}
