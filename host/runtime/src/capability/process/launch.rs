//! One command of a plugin, from its permit to its output.

use std::io;
use std::time::Duration;

use belay_sandbox::Progress;
use belay_sandbox::capability::process::{Command, Output};

use super::Process;
use super::child::Child;
use super::confine::Plan;
use super::permit::Allowed;
use super::survey::Survey;
use crate::call::{Admission, Delivery, Guest, Recorded, Scope, Unmet, User, last_words, refusal};
use crate::failure::{Failure, FailureKind};

fn say(user: &dyn User, message: &str) {
    user.progress(Some(&Progress { done: 0, total: None, message: message.into() }));
}

impl Process {
    pub(super) async fn launch(
        &mut self,
        command: Command,
        has_writes: bool,
        guest: &mut Guest<'_>,
    ) -> Result<Output, Unmet> {
        let _pause = guest.gate.deadline.pause();
        let allowed = Allowed::new(command, has_writes, guest).map_err(refusal)?;
        let outbound = allowed.outbound(guest);
        guest.has_run_program = true;
        guest.has_private_answers = true;
        let permit = match guest.gate.admit(outbound)? {
            Admission::Replayed(answer) => return Ok(answer.json()?),
            Admission::Admitted(permit) => permit,
        };
        let process = self.prepare(&allowed, guest).await?;
        let ticket = guest.gate.open(permit)?;
        let ran = self.run(process, &allowed, guest).await;
        let delivery = match &ran {
            Ok((output, false)) => Delivery::Answered(
                format!("exit code {}", output.code),
                ticket.id.map(|_| Recorded::of_json(output)),
            ),
            Ok((_, true)) => Delivery::Settled("stopped at its deadline".into()),
            Err(_) => Delivery::NotSent,
        };
        guest.gate.close(ticket, delivery)?;
        if allowed.can_reach_out && !allowed.is_git {
            guest.gate.sources.insert(format!("the program {}", allowed.command.argv[0]));
        }
        Self::output_of(ran, &allowed, guest)
    }

    /// Waits until no other program of this home is running, and saves what this one could change.
    async fn prepare(
        &mut self,
        allowed: &Allowed,
        guest: &Guest<'_>,
    ) -> Result<std::process::Command, Failure> {
        let Scope { runtime, user, .. } = *guest.gate.scope;
        let Self { turn, is_watched, survey, unrecorded, .. } = self;
        let Allowed { command, folder, is_git, .. } = allowed;
        while turn.is_none() {
            *turn = runtime.journal.take_turn()?;
            if turn.is_none() {
                say(user, "Waiting for another program");
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
        // Any other program may have made what must now be hidden.
        let fresh = survey.take().filter(|_| *is_git).unwrap_or_else(|| Survey::of(&guest.grant));
        let (survey, bubblewrap) = (survey.insert(fresh), allowed.bubblewrap.clone());
        let plan = Plan {
            grant: &guest.grant,
            survey,
            bubblewrap,
            folder,
            is_read_only: command.read_only,
            is_git: *is_git,
        };
        let process = super::confine::command(runtime, plan, &command.argv)?;
        if let Some(turn) = turn.as_ref().filter(|_| allowed.can_write() && !*is_watched) {
            say(user, "Saving what it could change");
            runtime.journal.begin_watch(&survey.watched, guest.gate.author.clone(), turn)?;
            *is_watched = true;
            // A check has no prompt to say so.
            if let Some(names) =
                survey.name_unrecorded(folder).filter(|names| !is_git && *unrecorded.borrow() != *names)
            {
                user.note(&format!("Not recorded, so beyond undo: {names}"));
                unrecorded.replace(names);
            }
        }
        Ok(process)
    }

    /// Its output, and whether it was stopped at its deadline.
    async fn run(
        &mut self,
        process: std::process::Command,
        allowed: &Allowed,
        guest: &mut Guest<'_>,
    ) -> io::Result<(Output, bool)> {
        say(guest.gate.scope.user, &format!("Running {}", allowed.line));
        let (limits, input) = (guest.grant.limits, allowed.command.stdin.as_deref().unwrap_or_default());
        let child = self.running.insert(Child::start(process, limits.output)?);
        let is_late = tokio::time::timeout(limits.run_timeout, child.run(input)).await.is_err();
        let output = self.running.take().expect("just put there").end().await;
        Ok((
            Output {
                stdout: Self::for_guest(guest, output.stdout),
                stderr: Self::for_guest(guest, output.stderr),
                ..output
            },
            is_late,
        ))
    }

    fn output_of(
        ran: io::Result<(Output, bool)>,
        Allowed { line, bubblewrap, .. }: &Allowed,
        guest: &Guest,
    ) -> Result<Output, Unmet> {
        let unstarted =
            |why: &str| Failure::new(FailureKind::Tool, format!("`{line}` could not be started: {why}"));
        match ran {
            Ok((output, false))
                if bubblewrap.is_some() && output.code == 1 && output.stderr.starts_with(b"bwrap: ") =>
            {
                let hint = "if it is installed outside the system's folders, add its folder to `toolchains` under [programs] in the policy";
                Err(refusal(unstarted(String::from_utf8_lossy(&output.stderr).trim()).hint(hint)))
            }
            Ok((output, false)) => Ok(output),
            Ok((output, true)) => {
                let said = last_words(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
                let limit = guest.grant.limits.run_timeout;
                let message = format!("`{line}` was stopped: it ran past its timeout of {limit:?}\n{said}");
                let hint = format!(
                    "to allow more, raise `run_timeout` under [defaults] in {}",
                    guest.runtime.policy().path.display()
                );
                Err(Failure::new(FailureKind::Limit, message.trim_end()).hint(hint).into())
            }
            Err(error) => {
                Err(refusal(unstarted(&error.to_string()).suggest("check its name and its arguments")))
            }
        }
    }

    /// Without secrets, and with the paths that the plugin knows.
    fn for_guest(guest: &mut Guest, bytes: Vec<u8>) -> Vec<u8> {
        let (bytes, mounts) = (guest.blanked(bytes), guest.grant.mounts());
        let has_real = |text: &&str| mounts.iter().any(|mount| text.contains(&*mount.real.to_string_lossy()));
        let translated = str::from_utf8(&bytes)
            .ok()
            .filter(has_real)
            .map(|text| crate::home::translate(text, mounts, &[]));
        translated.map_or(bytes, String::into_bytes)
    }
}
