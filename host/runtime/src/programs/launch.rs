//! One command of a plugin, from its permit to its output.

use std::io;
use std::time::Duration;

use belay_sandbox::{Command, Fault, Output, Progress};

use super::Programs;
use super::child::Child;
use super::confine::Plan;
use super::permit::Permit;
use super::survey::Survey;
use crate::explain::last_words;
use crate::net::{Recorded, Sent, Traffic, Unmet};
use crate::{Failure, FailureKind, SendReceipt, User};

fn refused(failure: Failure) -> Unmet {
    Unmet::Fault(if failure.kind == FailureKind::Denied { Fault::Denied } else { Fault::Invalid }, failure)
}

fn say(user: &dyn User, message: &str) {
    user.progress(Some(&Progress { done: 0, total: None, message: message.into() }));
}

impl Traffic<'_> {
    pub(crate) async fn launch(&mut self, command: Command, has_writes: bool) -> Result<Output, Unmet> {
        let (journal, _pause) = (&self.session.runtime.journal, self.deadline.pause());
        let permit = self.permit(command, has_writes).map_err(refused)?;
        let (what, fingerprint) = (permit.what(), permit.fingerprint.clone());
        if let Some(replayed) = self.replay(&fingerprint, &what) {
            return Ok(serde_json::from_slice(replayed?.body()).map_err(belay_journal::Error::from)?);
        }
        let approves = self.confirm_program(&permit)?;
        let process = self.prepare(&permit).await?;

        // One that cannot reach out is harmless to run again, so nothing need know it after a crash.
        let known_as = if permit.can_reach_out { &fingerprint } else { "" };
        let is_logged = !permit.is_own || approves.is_some();
        let id = is_logged
            .then(|| journal.begin_send(self.author.clone(), (&what, known_as), approves))
            .transpose()?;
        self.receipts.extend(id.map(|id| SendReceipt {
            id,
            request: what.clone(),
            outcome: "stopped".into(),
        }));
        let ran = self.run(process, &permit).await;
        if let (Some(id), Some(receipt)) = (id, self.receipts.last_mut()) {
            receipt.outcome = match &ran {
                Ok((output, false)) => format!("exit code {}", output.code),
                Ok(_) => "stopped at its deadline".into(),
                Err(_) => "not sent".into(),
            };
            journal.end_send(id, &receipt.outcome)?;
        }
        let output = self.output_of(ran, &permit)?;
        self.sent.extend(id.map(|id| Sent {
            id,
            what,
            fingerprint,
            answer: Some(Recorded::of_json(&output)),
        }));
        self.sources.extend(
            (permit.can_reach_out && !permit.is_git)
                .then(|| format!("the program {}", permit.command.argv[0])),
        );
        Ok(output)
    }

    /// Waits until no other program of this home is running, and saves what this one could change.
    async fn prepare(&mut self, permit: &Permit) -> Result<std::process::Command, Failure> {
        let (runtime, user) = (self.session.runtime, self.session.user);
        let (Programs { turn, is_watched, survey, .. }, Permit { command, folder, is_git, .. }) =
            (&mut self.programs, permit);
        while turn.is_none() {
            *turn = runtime.journal.take_turn()?;
            if turn.is_none() {
                say(user, "Waiting for another program");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
        // Any other program may have made what must now be hidden.
        let fresh = survey.take().filter(|_| *is_git).unwrap_or_else(|| Survey::of(self.grant));
        let (survey, bubblewrap) = (survey.insert(fresh), permit.bubblewrap.clone());
        let plan = Plan {
            grant: self.grant,
            survey,
            bubblewrap,
            folder,
            is_read_only: command.read_only,
            is_git: *is_git,
        };
        let process = runtime.command(plan, &command.argv)?;
        if let Some(turn) = turn.as_ref().filter(|_| permit.can_write() && !*is_watched) {
            say(user, "Saving what it could change");
            runtime.journal.begin_watch(&survey.watched, self.author.clone(), turn)?;
            *is_watched = true;
            // A check has no prompt to say so.
            if let Some(names) =
                survey.name_unrecorded(folder).filter(|names| !is_git && self.ledger.unrecorded != *names)
            {
                user.note(&format!("Not recorded, so beyond undo: {names}"));
                self.ledger.unrecorded = names;
            }
        }
        Ok(process)
    }

    /// Its output, and whether it was stopped at its deadline.
    async fn run(&mut self, process: std::process::Command, permit: &Permit) -> io::Result<(Output, bool)> {
        say(self.session.user, &format!("Running {}", permit.line));
        let (limits, input) = (self.grant.limits, permit.command.stdin.as_deref().unwrap_or_default());
        let child = self.programs.running.insert(Child::start(process, limits.output)?);
        let is_late = tokio::time::timeout(limits.run_timeout, child.run(input)).await.is_err();
        let output = self.programs.running.take().expect("just put there").end().await;
        Ok((
            Output { stdout: self.for_guest(output.stdout), stderr: self.for_guest(output.stderr), ..output },
            is_late,
        ))
    }

    fn output_of(
        &self,
        ran: io::Result<(Output, bool)>,
        Permit { line, bubblewrap, .. }: &Permit,
    ) -> Result<Output, Unmet> {
        let unstarted =
            |why: &str| Failure::new(FailureKind::Tool, format!("`{line}` could not be started: {why}"));
        match ran {
            Ok((output, false))
                if bubblewrap.is_some() && output.code == 1 && output.stderr.starts_with(b"bwrap: ") =>
            {
                let hint = "if it is installed outside the system's folders, add its folder to `toolchains` under [programs] in the policy";
                Err(refused(unstarted(String::from_utf8_lossy(&output.stderr).trim()).hint(hint)))
            }
            Ok((output, false)) => Ok(output),
            Ok((output, true)) => {
                let said = last_words(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
                let (limit, policy) =
                    (self.grant.limits.run_timeout, self.session.runtime.policy.path.display());
                let message = format!("`{line}` was stopped: it ran past its timeout of {limit:?}\n{said}");
                let hint = format!("to allow more, raise `run_timeout` under [defaults] in {policy}");
                Err(Failure::new(FailureKind::Limit, message.trim_end()).hint(hint).into())
            }
            Err(error) => {
                Err(refused(unstarted(&error.to_string()).suggest("check its name and its arguments")))
            }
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
