//! One command of a plugin, from its permit to its output.

use std::io;

use belay_journal::SharedView;
use belay_native::{Complaints, Copy};
use belay_sandbox::Progress;
use belay_sandbox::capability::process::{Command, Output};

use super::bubblewrap::bubblewrap;
use super::child::Child;
use super::limits::{Excess, Watch};
use super::permit::{Allowed, Network, UNCONFINED, cannot_confine};
use super::proxy::Proxy;
use super::tree::Tree;
use super::{Process, confine};
use crate::call::{Admission, Delivery, Guest, Recorded, Unmet, last_words, refusal};
use crate::failure::{Failure, FailureKind};

/// How a program that was started has ended.
pub(super) struct Ended {
    output: Output,
    /// The limit that it was stopped at.
    excess: Option<Excess>,
    /// What the proxy refused it.
    refusals: Vec<String>,
}

fn unstarted(allowed: &Allowed, why: &str) -> Failure {
    Failure::new(FailureKind::Tool, format!("`{}` could not be started: {why}", allowed.line))
}

impl Process {
    pub(super) async fn launch(
        &mut self,
        command: Command,
        view: &SharedView,
        guest: &mut Guest<'_>,
    ) -> Result<Output, Unmet> {
        let _pause = guest.gate.deadline.pause();
        // With no plugin to get over a failure, it ends the call.
        let unmet = if guest.trial.is_some() { Unmet::from } else { refusal };
        let allowed = Allowed::new(command, view, guest).map_err(unmet)?;
        let outbound = allowed.outbound(guest);
        guest.has_run_program = true;
        guest.has_private_answers = true;
        let permit = match guest.gate.admit(outbound)? {
            Admission::Replayed(answer) => return Ok(answer.json()?),
            Admission::Admitted(permit) => permit,
        };
        let tree = self.hand_over(view, &allowed, guest)?;
        let process = confine::command(&allowed, &tree.roots, guest)?;
        let ticket = guest.gate.open(permit)?;
        let mut ended = self.run(process, &allowed, &tree, guest).await;
        if let Ok(Ended { output, .. }) = &mut ended {
            output.stdout = for_guest(std::mem::take(&mut output.stdout), &tree, guest);
            output.stderr = for_guest(std::mem::take(&mut output.stderr), &tree, guest);
        }
        let delivery = match &ended {
            // Only what has reached out must not be done again. Any other program is needed for its staged writes.
            Ok(Ended { output, excess: None, .. }) if allowed.can_reach_out() => Delivery::Answered(
                format!("exit code {}", output.code),
                ticket.id.map(|_| Recorded::of_json(output)),
            ),
            Ok(Ended { output, excess: None, .. }) => Delivery::Settled(format!("exit code {}", output.code)),
            Ok(_) => Delivery::Settled("stopped at a limit".into()),
            Err(_) => Delivery::NotSent,
        };
        guest.gate.close(ticket, delivery)?;
        if allowed.can_reach_out() && !allowed.is_git {
            guest.gate.sources.insert(format!("the program {}", allowed.command.argv[0]));
        }

        let complaints = match &ended {
            Ok(Ended { excess: Some(_), .. }) if tree.mount.is_none() => Complaints::default(),
            _ => self.take_back(&tree, view, guest)?,
        };
        let ended = ended.map_err(unmet)?;
        check_started(&ended.output, &allowed, guest).map_err(unmet)?;
        guest.has_failed_program = ended.output.code != 0;
        let output = output_of(ended, complaints, &allowed, &tree, guest)?;
        // The bundled git leaves no commit behind, and nothing of a check is kept.
        if !allowed.is_git && !guest.is_check {
            self.pack_orphans(&allowed, view, guest).await?;
        }
        Ok(output)
    }

    pub(super) async fn run(
        &mut self,
        mut process: std::process::Command,
        allowed: &Allowed,
        tree: &Tree,
        guest: &Guest<'_>,
    ) -> Result<Ended, Failure> {
        let user = guest.gate.scope.user;
        if allowed.attended.is_none() {
            user.progress(Some(&Progress {
                done: 0,
                total: None,
                message: format!("Running {}", allowed.line),
            }));
        } else if allowed.bubblewrap.is_none() {
            user.warn(&format!("the program runs unconfined: {UNCONFINED}"));
        }
        let proxy = (allowed.network == Network::ByRules).then(|| Proxy::new(guest)).transpose()?;
        let failed = |error: io::Error| match &proxy {
            Some(_) => unstarted(allowed, &format!("it could not be given a network of its own: {error}"))
                .hint(
                    "--net needs user namespaces for Belay itself; --run-net gives the whole network without",
                ),
            None => unstarted(allowed, &error.to_string()).suggest("check its name and its arguments"),
        };
        let limits = guest.grant.limits;
        let is_confined = allowed.bubblewrap.is_some();
        let doorway =
            belay_native::enter(&mut process, tree.mount.as_deref(), proxy.is_some()).map_err(failed)?;
        let child = self
            .running
            .insert(Child::start(process, limits.output, allowed.attended, is_confined).map_err(failed)?);
        let listen = |doorway: belay_native::Doorway| {
            let listener = doorway.listener()?;
            listener.set_nonblocking(true)?;
            tokio::net::TcpListener::from_std(listener)
        };
        let listener = doorway.map(listen).transpose().map_err(failed)?;

        let gauge = self.copy.as_ref().filter(|_| tree.mount.is_none()).map(Copy::gauge);
        let watch = Watch {
            limits,
            process: child.id(),
            is_confined,
            in_memory: if is_confined { confine::scratch_folders(&guest.grant) } else { Vec::new() },
            mount: tree.mount.as_deref(),
            gauge: gauge.as_ref().map(|gauge| gauge as _),
        };
        let serve = async {
            match proxy.as_ref().zip(listener) {
                Some((proxy, listener)) => proxy.serve(listener).await,
                None => std::future::pending().await,
            }
        };
        let excess = tokio::select! {
            () = child.run(allowed.command.stdin.as_deref().unwrap_or_default()) => None,
            excess = watch.excess() => Some(excess),
            () = serve => None,
        };
        let output = self.running.take().expect("just put there").end().await;
        let refusals = proxy.into_iter().flat_map(|proxy| proxy.refusals.into_inner()).collect();
        Ok(Ended { output, excess, refusals })
    }
}

/// Fails if it is bubblewrap that has failed, and not the program.
fn check_started(output: &Output, allowed: &Allowed, guest: &Guest) -> Result<(), Failure> {
    if allowed.bubblewrap.is_none() || output.code != 1 {
        return Ok(());
    }
    bubblewrap(Some(&guest.grant))
        .map_err(|cause| cannot_confine(guest.runtime, &allowed.command.argv[0], cause))?;
    if output.stderr.starts_with(b"bwrap: ") {
        let hint = "if it is installed outside the system's folders, add its folder to `toolchains` under [programs] in the policy";
        return Err(unstarted(allowed, String::from_utf8_lossy(&output.stderr).trim()).hint(hint));
    }
    Ok(())
}

/// The output, with the reasons for what the program was refused. Fails if its stage must not be used.
fn output_of(
    ended: Ended,
    complaints: Complaints,
    allowed: &Allowed,
    tree: &Tree,
    guest: &Guest,
) -> Result<Output, Failure> {
    const NAMED: usize = 3;
    let Ended { mut output, excess, refusals } = ended;
    if let Some(excess) = excess.or(complaints.limit.map(Excess::Stage)) {
        let said = last_words(&String::from_utf8_lossy(&[output.stdout, output.stderr].concat()));
        return Err(excess.failure(&allowed.line, &said, guest));
    }
    let denials: Vec<_> =
        complaints.denials.iter().take(NAMED).map(|denial| guest.file_denial(denial)).collect();
    // In a copy the program had its way, and all that it did next may rest on that.
    if let Some(denial) = denials.first().filter(|_| tree.mount.is_none() && !guest.is_check) {
        return Err(Failure {
            message: format!("nothing was changed: {}", denial.message),
            ..denial.clone()
        });
    }
    if guest.trial.is_some() {
        let with_remedy = |denial: &Failure| match denial.suggestion() {
            Some(remedy) => format!("{denial}; {remedy}"),
            None => denial.to_string(),
        };
        for words in denials.iter().map(with_remedy).chain(refusals) {
            guest.gate.scope.user.warn(&words);
        }
    } else if !allowed.is_git {
        for words in denials.into_iter().map(|denial| denial.message).chain(refusals) {
            output.stderr.extend(format!("belay: {words}\n").bytes());
        }
    }
    Ok(output)
}

/// Without secrets, and with the paths that the plugin knows.
fn for_guest(bytes: Vec<u8>, tree: &Tree, guest: &mut Guest) -> Vec<u8> {
    if guest.trial.is_some() {
        return bytes;
    }
    let mut text = match String::from_utf8(guest.blanked(bytes)) {
        Ok(text) => text,
        Err(error) => return error.into_bytes(),
    };
    // The last first, since the source `1` begins the source `10`.
    for root in tree.roots.iter().rev().filter(|_| tree.mount.is_none()) {
        text = text.replace(&*root.source.to_string_lossy(), &root.real.to_string_lossy());
    }
    let mounts = guest.grant.mounts();
    if mounts.iter().any(|mount| text.contains(&*mount.real.to_string_lossy())) {
        text = crate::home::translate(&text, mounts, &[]);
    }
    text.into_bytes()
}
