//! Whether a plugin's command may run, by its grant and the policy, and how the gate is to know it.

use std::path::{Path, PathBuf};

use belay_journal::{Kind, SendKind, SharedView};
use belay_policy::{Access, Deed, Grant, Rule, RunRule};
use belay_sandbox::capability::process::Command;

use super::bubblewrap::{Unconfined, bubblewrap, find, installed, is_program};
use crate::call::{Guest, Need, Outbound, Party, SendPreview, could_copy_local_only};
use crate::catalogue::Plugin;
use crate::failure::{Failure, FailureKind, Remedy};
use crate::home::{Runtime, locked};

pub(super) const UNCONFINED: &str = "it works on a copy of its folders; what it does anywhere else, or by their real paths, is neither shown nor undone";

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Network {
    None,
    /// Through the proxy.
    ByRules,
    Whole,
}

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
    pub network: Network,
    /// Set if it has the user's streams.
    pub attended: Option<Attended>,
}

/// How a program is joined to the user's terminal.
#[derive(Clone, Copy)]
pub(super) struct Attended {
    /// Whether its standard output goes into the receipt instead.
    pub keeps_output: bool,
}

impl Attended {
    /// Whether it gets a terminal of its own, joined to the user's.
    pub fn has_terminal(self) -> bool {
        !self.keeps_output && belay_native::Terminal::is_at_hand()
    }
}

pub(super) fn cannot_confine(
    runtime: &Runtime,
    program: &str,
    Unconfined { why, cure }: Unconfined,
) -> Failure {
    Failure::new(FailureKind::Denied, format!("{program} cannot be run: it could not be confined, since {why}")).hint(format!(
        "{cure}; or to let programs do all that you can, set without_confinement = \"run unconfined\" under [programs] in {}",
        runtime.policy().path.display()
    ))
}

/// As a shell exits.
fn no_such_program(what: String) -> Failure {
    let failure = Failure::new(FailureKind::Tool, format!("there is no program {what}"));
    Failure { exit_code: Some(127), ..failure.suggest("check its name, or have it installed") }
}

/// Bubblewrap, or `None` if the policy says to do without. Fails if no program can run. To be `quick`, it may take on
/// trust that bubblewrap works.
fn confinement(
    runtime: &Runtime,
    program: &str,
    grant: &Grant,
    quick: bool,
) -> Result<Option<PathBuf>, Failure> {
    let file = runtime.policy();
    let denied = |why: &str| Failure::new(FailureKind::Denied, format!("{program} cannot be run: {why}"));
    if file.policy.confirm.run == Rule::Deny {
        let edit = runtime.edit_policy("set run = \"ask\" under [confirm]".into());
        return Err(denied("the policy denies all programs").with(edit));
    }
    if !program.contains('/') && find(program).is_none() {
        return Err(no_such_program(format!("`{program}` on PATH")));
    }
    if file.policy.programs.may_run_unconfined {
        return Ok(bubblewrap(Some(grant)).ok());
    }
    let found = if quick { installed(Some(grant)) } else { bubblewrap(Some(grant)) };
    found.map(Some).map_err(|cause| cannot_confine(runtime, program, cause))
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
    confinement(runtime, &argv[0], grant, false)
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
fn start_in(guest: &Guest, view: &SharedView, dir: Option<&str>) -> Result<PathBuf, Failure> {
    let Guest { grant, plugin, .. } = guest;
    let Some(first) = grant.mounts().iter().find(|mount| mount.real.is_dir()) else {
        return Err(guest.lacks(
            format!("{} has no folder for a program to start in", plugin.name),
            "write",
            Some("."),
        ));
    };
    let wanted =
        Path::new(guest.callers_folder.as_ref().unwrap_or(&first.guest)).join(dir.unwrap_or_default());
    // It may be on the stage alone.
    let real = grant.real_path(&wanted).map(|real| real.canonicalize().unwrap_or(real));
    let is_folder = |real: &Path| {
        let mut view = locked(view);
        view.as_mut().is_some_and(|view| view.root(real).is_ok_and(|it| view.stat(&it).kind == Kind::Folder))
    };
    let is_plain = |real: &Path| real.iter().all(|name| name != "..");
    real.filter(|real| is_plain(real) && grant.access(real, true) > Access::Hidden && is_folder(real))
        .ok_or_else(|| {
            Failure::new(
                FailureKind::Arguments,
                format!("{} is not a folder that {} has", wanted.display(), plugin.name),
            )
            .suggest(format!("use {}, or a folder in it", first.guest))
        })
}

/// What a confined program reaches. Nobody is asked about git, a check or a dry run, so `net` is not for those.
fn network(guest: &Guest, is_git: bool) -> Network {
    let extras = &guest.grant.extras;
    let is_unasked = is_git || guest.is_check || guest.gate.scope.options.dry_run;
    if extras.run_net {
        Network::Whole
    } else if extras.net.is_empty() || is_unasked || guest.runtime.policy().policy.confirm.send == Rule::Deny
    {
        Network::None
    } else {
        Network::ByRules
    }
}

impl Allowed {
    pub fn new(command: Command, view: &SharedView, guest: &Guest) -> Result<Self, Failure> {
        let argv = &command.argv;
        if argv.is_empty() || argv.iter().any(|word| word.contains('\0')) {
            return Err(Failure::new(FailureKind::Arguments, "that is no command")
                .suggest("give a program and its arguments, with no NUL in them"));
        }
        let is_git = guest.plugin.privileges().runs_git && argv[0] == "git";
        if !is_git {
            check_granted(guest, argv)?;
        }
        let folder = start_in(guest, view, command.dir.as_deref())?;
        let is_trial = guest.trial.is_some();
        if is_trial && argv[0].contains('/') && !is_program(&folder.join(&argv[0])) {
            return Err(no_such_program(format!("at {}, or it is not executable", argv[0])));
        }
        let bubblewrap = confinement(guest.runtime, &argv[0], &guest.grant, is_trial)?;
        // To a person, all of git's commands in a call are that one tool.
        let line = if is_git { guest.gate.author.source.clone() } else { RunRule::exactly(argv).to_string() };
        let is_foreign = !(is_git || is_trial || command.read_only);
        Ok(Self {
            local_only: if is_foreign { could_copy_local_only(guest.runtime, &guest.grant)? } else { None },
            line: guest.runtime.secrets.blank(&line),
            network: if bubblewrap.is_none() { Network::Whole } else { network(guest, is_git) },
            command,
            folder,
            bubblewrap,
            is_git,
            attended: guest.trial.map(|trial| Attended { keeps_output: trial.keeps_output }),
        })
    }

    /// A command of Belay's own that runs git after this one, in `folder`.
    pub fn then_git(&self, command: Command, folder: PathBuf) -> Self {
        Self {
            command,
            line: "git".into(),
            folder,
            bubblewrap: self.bubblewrap.clone(),
            is_git: true,
            local_only: None,
            network: Network::None,
            attended: None,
        }
    }

    pub fn can_reach_out(&self) -> bool {
        self.network != Network::None
    }

    fn need(&self, guest: &Guest, is_risky: bool) -> Need {
        let confirm = &guest.runtime.policy().policy.confirm;
        let is_own = self.is_git || guest.is_check || guest.trial.is_some();
        // Allowing programs is not to allow sends.
        let would_send_unasked =
            self.network == Network::ByRules && confirm.run == Rule::Allow && confirm.send != Rule::Allow;
        if !self.can_reach_out() && (is_own || guest.gate.scope.options.dry_run && !is_risky) {
            Need::Nothing
        } else if guest.trial.is_some() {
            Need::Listed
        } else if is_own {
            Need::NoDryRun
        } else if is_risky || would_send_unasked {
            Need::Yes
        } else {
            Need::Rule
        }
    }

    pub fn outbound(&self, guest: &Guest) -> Outbound<'_> {
        let Self { command, folder, line, .. } = self;
        let name = &guest.plugin.name;
        let policy = guest.runtime.policy();
        let risk = policy.policy.programs.risk(&command.argv);
        let is_personal = self.can_reach_out() && guest.has_restored();
        let need = self.need(guest, risk.is_some() || is_personal || self.local_only.is_some());
        let is_shown = need != Need::Nothing;
        let preview = if is_shown {
            SendPreview { is_personal, ..self.preview(&guest.grant, risk) }
        } else {
            SendPreview::default()
        };
        // The same words in another folder are another project's script.
        let party = Party {
            name: format!("{name} {line} in {}", folder.display()),
            sources: self.can_reach_out().then(Vec::new),
        };
        let whole = format!("{:?}", (name, &command.argv, folder, &command.stdin));
        Outbound {
            need,
            deed: Deed::Program(&command.argv),
            only_reads: self.is_git || !self.can_reach_out(),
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
        let sites: Vec<_> = grant.extras.net.iter().map(ToString::to_string).collect();
        let reach = match self.network {
            _ if self.bubblewrap.is_none() => "UNCONFINED: all that you can".into(),
            Network::Whole => "its folders, and the whole network".into(),
            Network::ByRules => format!("its folders, and {}", sites.join(", ")),
            Network::None => "its folders, and no network".into(),
        };
        let undo = match self.bubblewrap {
            None => UNCONFINED,
            Some(_) if self.command.read_only => "it can write nothing",
            Some(_) => "its changes to files are staged, and can be undone apart from those in caches",
        };
        let mut headers = vec![
            ("in".into(), self.folder.display().to_string()),
            ("reach".into(), reach),
            ("undo".into(), undo.into()),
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
