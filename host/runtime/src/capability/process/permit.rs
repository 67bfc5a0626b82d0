//! Whether a plugin's command may run, by its grant and the policy, and how the gate is to know it.

use std::path::{Path, PathBuf};

use belay_journal::SendKind;
use belay_policy::{Access, Deed, Grant, Rule, RunRule};
use belay_sandbox::capability::process::Command;

use super::confine::{bubblewrap, find};
use super::survey::Survey;
use crate::call::{Guest, Need, Outbound, Party, SendPreview, could_copy_local_only};
use crate::catalogue::Plugin;
use crate::failure::{Failure, FailureKind, Remedy};
use crate::home::Runtime;

/// A command that the grant and the policy allow.
pub(super) struct Allowed {
    pub command: Command,
    /// As people are shown it.
    pub line: String,
    pub folder: PathBuf,
    /// `None` if it runs unconfined.
    pub bubblewrap: Option<PathBuf>,
    /// Whether it is one of the bundled git's own commands.
    pub is_git: bool,
    /// What is local-only, and it could copy elsewhere.
    local_only: Option<PathBuf>,
    pub can_reach_out: bool,
}

/// Bubblewrap, or `None` if the policy says to do without. Fails if no program can run.
fn confinement(runtime: &Runtime, program: &str, grant: &Grant) -> Result<Option<PathBuf>, Failure> {
    let file = runtime.policy();
    let denied = |why: &str| Failure::new(FailureKind::Denied, format!("{program} cannot be run: {why}"));
    if file.policy.confirm.run == Rule::Deny {
        let edit = runtime.edit_policy("set run = \"ask\" under [confirm]".into());
        return Err(denied("the policy denies all programs").with(edit));
    }
    if !program.contains('/') && find(program).is_none() {
        let failure = Failure::new(FailureKind::Tool, format!("there is no program `{program}` on PATH"));
        return Err(failure.suggest("check its name, or have it installed"));
    }
    match bubblewrap(Some(grant)) {
        Err(why) if !file.policy.programs.may_run_unconfined => {
            Err(denied(&format!("it could not be confined, since {why}")).hint(format!(
                "on Linux, install bubblewrap; or to let programs do all that you can, set without_confinement = \"run unconfined\" under [programs] in {}",
                file.path.display()
            )))
        }
        found => Ok(found.ok()),
    }
}

fn allows(grant: &Grant, argv: &[String]) -> bool {
    grant.extras.run.iter().any(|rule| rule.allows(argv))
}

fn check_within_ceilings(plugin: &Plugin, grant: &Grant, argv: &[String]) -> Result<(), Failure> {
    if grant.ceilings().iter().all(|ceiling| allows(ceiling, argv)) {
        return Ok(());
    }
    let message =
        format!("{} may not run `{}`: it is beyond the ceiling", plugin.name, RunRule::exactly(argv));
    Err(Failure::denied(message, Remedy::AskTeam))
}

/// Refuses a command that no answer of the user's could make run.
pub(crate) fn check_runnable(
    runtime: &Runtime,
    plugin: &Plugin,
    grant: &Grant,
    argv: &[String],
) -> Result<(), Failure> {
    check_within_ceilings(plugin, grant, argv)?;
    confinement(runtime, &argv[0], grant)
        .map(drop)
        .map_err(|failure| Failure { kind: FailureKind::Usage, ..failure })
}

fn check_granted(guest: &Guest, argv: &[String]) -> Result<(), Failure> {
    check_within_ceilings(guest.plugin, &guest.grant, argv)?;
    if allows(&guest.grant, argv) {
        return Ok(());
    }
    let line = RunRule::exactly(argv).to_string();
    let granted: Vec<_> = guest.grant.extras.run.iter().map(ToString::to_string).collect();
    let has = if granted.is_empty() { "no command".into() } else { format!("only {}", granted.join(", ")) };
    Err(guest.lacks(
        format!("{} may not run `{line}`: it is allowed {has}", guest.plugin.name),
        "run",
        Some(&line),
    ))
}

/// The real folder to start in.
fn start_in(guest: &Guest, dir: Option<&str>) -> Result<PathBuf, Failure> {
    let Guest { grant, plugin, .. } = guest;
    let Some(first) = grant.mounts().iter().find(|mount| mount.real.is_dir()) else {
        return Err(guest.lacks(
            format!("{} has no folder for a program to start in", plugin.name),
            "write",
            Some("."),
        ));
    };
    let wanted = Path::new(&first.guest).join(dir.unwrap_or_default());
    let real = grant.real_path(&wanted).and_then(|real| real.canonicalize().ok());
    real.filter(|real| real.is_dir() && grant.access(real, true) > Access::Hidden).ok_or_else(|| {
        Failure::new(
            FailureKind::Arguments,
            format!("{} is not a folder that {} has", wanted.display(), plugin.name),
        )
        .suggest(format!("use {}, or a folder in it", first.guest))
    })
}

impl Allowed {
    pub fn new(command: Command, has_writes: bool, guest: &Guest) -> Result<Self, Failure> {
        let argv = &command.argv;
        let bad = |why: &str, next: &str| Err(Failure::new(FailureKind::Arguments, why).suggest(next));
        if argv.is_empty() || argv.iter().any(|word| word.contains('\0')) {
            return bad("that is no command", "give a program and its arguments, with no NUL in them");
        } else if has_writes && !guest.gate.scope.options.dry_run {
            return bad(
                "a program would not see the files that this call has written",
                "run it in a call of its own",
            );
        }
        let is_git = guest.plugin.privileges().runs_git && argv[0] == "git";
        if !is_git {
            check_granted(guest, argv)?;
        }
        let folder = start_in(guest, command.dir.as_deref())?;
        let bubblewrap = confinement(guest.runtime, &argv[0], &guest.grant)?;
        // To a person, all of git's commands in a call are that one tool.
        let line = if is_git { guest.gate.author.source.clone() } else { RunRule::exactly(argv).to_string() };
        let is_foreign = !(is_git || command.read_only);
        Ok(Self {
            local_only: if is_foreign { could_copy_local_only(guest.runtime, &guest.grant)? } else { None },
            line: guest.runtime.secrets.blank(&line),
            can_reach_out: guest.grant.extras.run_net || bubblewrap.is_none(),
            command,
            folder,
            bubblewrap,
            is_git,
        })
    }

    pub fn can_write(&self) -> bool {
        !self.command.read_only || self.bubblewrap.is_none()
    }

    pub fn outbound(&self, guest: &Guest) -> Outbound<'_> {
        let Self { command, folder, line, .. } = self;
        let name = &guest.plugin.name;
        let policy = guest.runtime.policy();
        let risk = policy.policy.programs.risk(&command.argv);
        let is_personal = self.can_reach_out && guest.has_restored();
        let need = if self.is_git || guest.is_check {
            Need::NoDryRun
        } else if risk.is_some() || is_personal || self.local_only.is_some() {
            Need::Yes
        } else {
            Need::Rule
        };
        let is_shown = need != Need::NoDryRun || guest.gate.scope.options.dry_run;
        let preview = if is_shown {
            SendPreview { is_personal, ..self.preview(&guest.grant, risk) }
        } else {
            SendPreview::default()
        };
        // The same words in another folder are another project's script.
        let party = Party {
            name: format!("{name} {line} in {}", folder.display()),
            sources: self.can_reach_out.then(Vec::new),
        };
        let whole = format!("{:?}", (name, &command.argv, folder, &command.stdin));
        Outbound {
            need,
            deed: Deed::Program(&command.argv),
            only_reads: self.is_git || !self.can_reach_out,
            preview,
            ..Outbound::new(
                SendKind::Program,
                line.clone(),
                blake3::hash(whole.as_bytes()).to_string(),
                party,
            )
        }
    }

    fn preview(&self, grant: &Grant, risk: Option<&str>) -> SendPreview {
        let reach = match (self.bubblewrap.is_some(), grant.extras.run_net) {
            (false, _) => "UNCONFINED: all that you can",
            (true, true) => "its folders, and the whole network",
            (true, false) => "its folders, and no network",
        };
        let undo = if self.can_write() || self.is_git {
            let which = Survey::of(grant).name_unrecorded(&self.folder).map(|names| format!(": {names}"));
            format!(
                "covers its changes to files, except in ignored folders, which are not recorded{}",
                which.unwrap_or_default()
            )
        } else {
            "it can write nothing".into()
        };
        let mut headers = vec![
            ("in".into(), self.folder.display().to_string()),
            ("reach".into(), reach.into()),
            ("undo".into(), undo),
        ];
        if let Some(word) = risk {
            headers.push(("asked".into(), format!("each time, for the word `{word}`")));
        }
        if let Some(path) = &self.local_only {
            headers.push((
                "asked".into(),
                format!(
                    "it can copy {}, which is local-only, to where a model on another machine can read it",
                    path.display()
                ),
            ));
        }
        let body = String::from_utf8_lossy(self.command.stdin.as_deref().unwrap_or_default()).into();
        SendPreview { headers, body, ..SendPreview::default() }
    }
}
