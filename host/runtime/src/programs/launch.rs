//! One command of a plugin: whether it may run, asking about it, and running it.

use std::path::{Path, PathBuf};
use std::time::Duration;

use belay_policy::{Access, Grant, Rule, RunRule};
use belay_sandbox::{Command, Fault, Output, Progress};

use super::child::Child;
use super::confine::{Plan, bubblewrap, find};
use super::survey::Survey;
use super::{Programs, RUN};
use crate::consent::{Act, Consent};
use crate::explain::last_words;
use crate::net::{Recorded, Sent, Stop, Traffic, Unmet};
use crate::{Failure, FailureKind, Runtime, SendPreview, SendReceipt};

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
                "install bubblewrap; or to let programs do all that you can, set without_confinement = \"run unconfined\" under [programs] in {path}"
            ))),
            found => Ok(found.ok()),
        }
    }
}

fn refused(failure: Failure) -> Unmet {
    Unmet::Fault(if failure.kind == FailureKind::Denied { Fault::Denied } else { Fault::Invalid }, failure)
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

    fn preview_program(
        &self,
        command: &Command,
        what: &str,
        folder: &Path,
        is_confined: bool,
    ) -> SendPreview {
        let which = Survey::of(self.grant)
            .name_unrecorded(folder)
            .map(|names| format!(": {names}"))
            .unwrap_or_default();
        let reach = match (is_confined, self.grant.extras.run_net) {
            (false, _) => "UNCONFINED: all that you can",
            (true, true) => "its folders, and the whole network",
            (true, false) => "its folders, and no network",
        };
        let undo = match command.read_only && is_confined && !self.plugin.is_bundled("git") {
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
            what: what.into(),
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

    /// Waits until no other program of this home is running.
    async fn take_turn(&mut self) -> Result<(), Failure> {
        while self.programs.turn.is_none() {
            self.programs.turn = self.session.runtime.journal.take_turn()?;
            if self.programs.turn.is_none() {
                self.session.user.progress(Some(&Progress {
                    done: 0,
                    total: None,
                    message: "Waiting for another program".into(),
                }));
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
        Ok(())
    }

    pub(crate) async fn launch(&mut self, command: Command, has_writes: bool) -> Result<Output, Unmet> {
        let (runtime, argv, _pause) = (self.session.runtime, &command.argv, self.deadline.pause());
        let bad = |why: &str, next: &str| refused(Failure::new(FailureKind::Arguments, why).suggest(next));
        if argv.is_empty() || argv.iter().any(|word| word.contains('\0')) {
            return Err(bad("that is no command", "give a program and its arguments, with no NUL in them"));
        } else if has_writes && !self.session.options.dry_run {
            return Err(bad(
                "a program would not see the files that this call has written",
                "run it in a call of its own",
            ));
        }
        // The bundled git's commands are Belay's own, and a check is the user's.
        let is_git = self.plugin.is_bundled("git") && argv[0] == "git";
        let is_own = is_git || self.session.is_check(self.plugin, argv, command.dir.as_deref());
        if !is_own {
            self.check_granted(argv).map_err(refused)?;
        }
        let folder = self.start_in(command.dir.as_deref()).map_err(refused)?;
        let bubblewrap = runtime.confinement(&argv[0], self.grant).map_err(refused)?;
        // To a person, all of git's commands in a call are that one tool.
        let line = if is_git { self.author.source.clone() } else { RunRule::exactly(argv).to_string() };
        let (line, is_confined) = (runtime.secrets.blank(&line), bubblewrap.is_some());
        let (what, can_reach_out) = (format!("{RUN}{line}"), self.grant.extras.run_net || !is_confined);
        let fingerprint =
            blake3::hash(format!("{:?}", (&self.plugin.name, argv, &folder, &command.stdin)).as_bytes())
                .to_string();
        if let Some(replayed) = self.replay(&fingerprint, &what) {
            return Ok(serde_json::from_slice(replayed?.body()).map_err(belay_journal::Error::from)?);
        }

        let approves =
            self.ledger.approved.take_if(|(_, approved)| *approved == fingerprint).map(|(id, _)| id);
        if approves.is_none() && (!is_own || self.session.options.dry_run) {
            let (policy, key) = (&runtime.policy.policy, format!("{} {line}", self.plugin.name));
            let is_steered = can_reach_out && (self.has_restored || !self.ledger.read_from.is_empty());
            let is_standing =
                policy.confirm.run == Rule::Allow || self.ledger.standing_programs.contains(&key);
            let act = Act {
                what: &format!("`{line}`"),
                done: "run",
                is_allowed: is_standing && !is_steered && policy.programs.risk(argv).is_none(),
            };
            match self.session.consent(act, || self.preview_program(&command, &what, &folder, is_confined))? {
                Consent::Given => {}
                Consent::Standing => self.ledger.standing_programs.push(key),
                Consent::Pending(preview) => return Err(Unmet::Stop(Stop::Pending(preview, fingerprint))),
            }
        }

        self.take_turn().await?;
        let Programs { turn, is_watched, survey, running } = &mut self.programs;
        // Any other program may have made what must now be hidden.
        let fresh = survey.take().filter(|_| is_git).unwrap_or_else(|| Survey::of(self.grant));
        let survey = survey.insert(fresh);
        let plan =
            Plan { grant: self.grant, survey, bubblewrap, folder: &folder, is_read_only: command.read_only };
        let process = runtime.command(plan, argv)?;
        if let (Some(turn), false) = (turn, *is_watched || command.read_only && is_confined) {
            self.session.user.progress(Some(&Progress {
                done: 0,
                total: None,
                message: "Saving what it could change".into(),
            }));
            runtime.journal.begin_watch(&survey.watched, self.author.clone(), turn)?;
            *is_watched = true;
            // A check has no prompt to say so.
            let names =
                survey.name_unrecorded(&folder).filter(|names| !is_git && self.ledger.unrecorded != *names);
            if let Some(names) = names {
                self.session.user.note(&format!("Not recorded, so beyond undo: {names}"));
                self.ledger.unrecorded = names;
            }
        }
        // One that cannot reach out is harmless to run again, so nothing need know it after a crash.
        let known_as = if can_reach_out { &fingerprint } else { "" };
        let is_logged = !is_own || approves.is_some();
        let id = is_logged
            .then(|| runtime.journal.begin_send(self.author.clone(), (&what, known_as), approves))
            .transpose()?;
        self.receipts.extend(id.map(|id| SendReceipt {
            id,
            request: what.clone(),
            outcome: "stopped".into(),
        }));

        self.session.user.progress(Some(&Progress {
            done: 0,
            total: None,
            message: format!("Running {line}"),
        }));
        let limits = self.grant.limits;
        let ran = match Child::start(process, limits.output) {
            Ok(child) => {
                let input = command.stdin.as_deref().unwrap_or_default();
                let is_late =
                    tokio::time::timeout(limits.run_timeout, running.insert(child).run(input)).await.is_err();
                Ok((running.take().expect("just put there").end().await, is_late))
            }
            Err(error) => Err(error),
        };
        let ran = ran.map(|(output, is_late)| {
            (
                Output {
                    stdout: self.for_guest(output.stdout),
                    stderr: self.for_guest(output.stderr),
                    ..output
                },
                is_late,
            )
        });
        if let (Some(id), Some(receipt)) = (id, self.receipts.last_mut()) {
            receipt.outcome = match &ran {
                Ok((output, false)) => format!("exit code {}", output.code),
                Ok(_) => "stopped at its deadline".into(),
                Err(_) => "not sent".into(),
            };
            runtime.journal.end_send(id, &receipt.outcome)?;
        }
        match ran {
            Ok((output, false))
                if is_confined && output.code == 1 && output.stderr.starts_with(b"bwrap: ") =>
            {
                let message = format!(
                    "`{line}` could not be started in its confinement: {}",
                    String::from_utf8_lossy(&output.stderr).trim()
                );
                let hint = "if the program is installed outside the system's folders, add its folder to `toolchains` under [programs] in the policy";
                Err(refused(Failure::new(FailureKind::Tool, message).hint(hint)))
            }
            Ok((output, false)) => {
                self.sent.extend(id.map(|id| Sent {
                    id,
                    what,
                    fingerprint,
                    answer: Some(Recorded::of_json(&output)),
                }));
                self.sources.extend((can_reach_out && !is_git).then(|| format!("the program {}", argv[0])));
                Ok(output)
            }
            Ok((output, true)) => {
                let said = last_words(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
                let message = format!(
                    "`{line}` was stopped: it ran past its timeout of {:?}\n{said}",
                    limits.run_timeout
                );
                let hint = format!(
                    "to allow more, raise `run_timeout` under [defaults] in {}",
                    runtime.policy.path.display()
                );
                Err(Failure::new(FailureKind::Limit, message.trim_end()).hint(hint).into())
            }
            Err(error) => Err(bad(
                &format!("{} cannot be started: {error}", argv[0]),
                "check its name and its arguments",
            )),
        }
    }

    /// Without secrets, and with the paths that the plugin knows.
    fn for_guest(&self, bytes: Vec<u8>) -> Vec<u8> {
        let (bytes, mounts) = (self.session.runtime.secrets.blank_bytes(bytes), self.grant.mounts());
        let has_real = |text: &&str| mounts.iter().any(|mount| text.contains(&*mount.real.to_string_lossy()));
        let translated = str::from_utf8(&bytes)
            .ok()
            .filter(has_real)
            .map(|text| crate::folders::translate(text, mounts, &[]));
        translated.map_or(bytes, String::into_bytes)
    }
}
