//! One plugin's grant, and the access that it gives to each real path.

mod links;

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};

use links::Aliases;
pub use links::{Lead, NameRole};

use crate::patterns::{Patterns, fold};
use crate::{Extras, Limits, NetRule, PluginPolicy, Policy};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Mode {
    Read,
    Write,
}

/// A granted folder or file, and where the plugin sees it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Mount {
    /// Absolute, with no trailing slash.
    pub guest: String,
    /// Absolute, with no links in it.
    pub real: PathBuf,
    pub mode: Mode,
}

impl Mount {
    /// What a full guest path stands for among `mounts`, if no link is on the way.
    pub fn real_path(mounts: &[Self], guest: &Path) -> Option<PathBuf> {
        let holding = mounts.iter().filter_map(|mount| Some((mount, guest.strip_prefix(&mount.guest).ok()?)));
        let (mount, rest) = holding.max_by_key(|(mount, _)| mount.guest.len())?;
        Some(mount.real.join(rest).components().collect())
    }
}

/// From the least to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Outside,
    Hidden,
    Protected,
    Read,
    Write,
}

#[derive(Debug, thiserror::Error)]
pub enum GrantError {
    #[error("{} and {} would both appear as {guest}", first.display(), second.display())]
    Clash { guest: String, first: PathBuf, second: PathBuf },
    #[error("{} is Belay's own, and cannot be granted", .0.display())]
    Private(PathBuf),
}

/// The real paths that a role keeps to.
pub type Part = Vec<(PathBuf, Mode)>;

/// Everything that one plugin may reach and use in a call.
#[derive(Clone, Debug)]
pub struct Grant {
    mounts: Vec<Mount>,
    hide: Patterns,
    protect: Patterns,
    /// Those of the two that are not built in.
    added: OnceLock<[Patterns; 2]>,
    /// The links that carry those patterns to other paths.
    aliases: Aliases,
    /// Folded paths of Belay's own files.
    private: Vec<PathBuf>,
    /// Folded paths of the user's files that it must not reach either.
    withheld: Vec<PathBuf>,
    /// The plugin's own folder, which lies among Belay's.
    state: Option<Mount>,
    /// The folders that it was given, and that lie outside a ceiling's.
    left_out: Vec<Mount>,
    /// It reaches nothing that one of these does not.
    ceilings: Vec<Grant>,
    /// Nor anything outside each of these.
    parts: Vec<Part>,
    pub extras: Extras,
    pub limits: Limits,
}

/// What in a repository's `.git` would later run code, or lead git elsewhere.
const GIT_CONTROLS: [&str; 7] = [
    "config*",
    "hooks",
    "commondir",
    "modules",
    "worktrees/*/config*",
    "worktrees/*/commondir",
    "worktrees/*/gitdir",
];
/// What in `.ssh` lets someone in, or runs a command.
const SSH_CONTROLS: [&str; 4] = ["authorized_keys*", "config", "environment", "rc"];

fn patterns_inside(folder: &str, names: &[&str]) -> Vec<String> {
    names.iter().map(|name| format!("**/{folder}/{name}")).collect()
}

/// The part of `path` below `root`. Real paths have one spelling, so their bytes can be compared.
fn below<'a>(path: &'a Path, root: &Path) -> Option<&'a Path> {
    let root = root.as_os_str().as_bytes();
    match path.as_os_str().as_bytes().strip_prefix(root.strip_suffix(b"/").unwrap_or(root))? {
        [b'/', rest @ ..] | rest @ [] => Some(OsStr::from_bytes(rest).as_ref()),
        _ => None,
    }
}

fn holds(root: &Path, path: &Path) -> bool {
    below(path, root).is_some()
}

/// The folders on the way to a part can be listed.
fn access_in(part: &Part, path: &Path) -> Access {
    let innermost = part
        .iter()
        .filter(|(root, _)| holds(root, path))
        .max_by_key(|(root, mode)| (root.as_os_str().len(), *mode));
    match innermost {
        Some((_, Mode::Write)) => Access::Write,
        None if !part.iter().any(|(root, _)| holds(path, root)) => Access::Hidden,
        _ => Access::Read,
    }
}

impl Grant {
    /// `private` lists Belay's own files and folders, which no grant reaches.
    pub fn new(policy: &PluginPolicy, mounts: Vec<Mount>, private: &[PathBuf]) -> Result<Self, GrantError> {
        let mut grant = Self {
            mounts: Vec::new(),
            hide: policy.hide.clone(),
            protect: policy.protect.clone(),
            added: OnceLock::new(),
            private: private.iter().map(|path| fold(path).into()).collect(),
            aliases: Aliases::default(),
            withheld: Vec::new(),
            state: None,
            left_out: Vec::new(),
            ceilings: Vec::new(),
            parts: Vec::new(),
            extras: policy.extras.clone(),
            limits: policy.limits,
        };
        for mount in mounts {
            if grant.is_private(&mount.real) {
                return Err(GrantError::Private(mount.real));
            }
            match grant.mounts.iter_mut().find(|other| other.guest == mount.guest) {
                Some(same) if same.real == mount.real => same.mode = same.mode.max(mount.mode),
                Some(other) => {
                    return Err(GrantError::Clash {
                        guest: mount.guest,
                        first: other.real.clone(),
                        second: mount.real,
                    });
                }
                None => grant.mounts.push(mount),
            }
        }
        grant.protect_controls(".git", &GIT_CONTROLS);
        grant.protect_controls(".ssh", &SSH_CONTROLS);
        Ok(grant)
    }

    /// Granting `folder` by its own path opens it. These entries stay protected, unless the policy lifts it or them.
    fn protect_controls(&mut self, folder: &str, controls: &[&str]) {
        let is_it =
            |mount: &Mount| mount.real.file_name().is_some_and(|name| name.eq_ignore_ascii_case(folder));
        let covers = |patterns: &Patterns| patterns.covers("/".as_ref(), folder, true);
        if self.mounts.iter().any(is_it) && (covers(&self.hide) || covers(&self.protect)) {
            let lines = [&patterns_inside(folder, controls), &self.protect[..]].concat();
            self.protect = Patterns::new(lines).expect("checked lines");
        }
    }

    /// Cuts the grant down to what `ceiling` also allows.
    pub fn narrow(&mut self, ceiling: Self) {
        self.left_out
            .extend(self.mounts.iter().filter(|mount| ceiling.mount_of(&mount.real).is_none()).cloned());
        let cut = |mount: Mount| match ceiling.mount_of(&mount.real) {
            Some(above)
                if !ceiling
                    .mounts
                    .iter()
                    .any(|inner| inner.real != mount.real && inner.real.starts_with(&mount.real)) =>
            {
                vec![Mount { mode: mount.mode.min(above.mode), ..mount }]
            }
            Some(_) => vec![mount],
            None => (ceiling.mounts.iter())
                .filter_map(|inner| {
                    let rest = inner.real.strip_prefix(&mount.real).ok()?;
                    let guest = Path::new(&mount.guest).join(rest).display().to_string();
                    Some(Mount { guest, real: inner.real.clone(), mode: mount.mode.min(inner.mode) })
                })
                .collect(),
        };
        self.mounts = std::mem::take(&mut self.mounts).into_iter().flat_map(cut).collect();
        self.limits.narrow(&ceiling.limits);
        self.extras.narrow(&ceiling.extras);
        self.ceilings.push(ceiling);
    }

    /// The folder that a ceiling has left out, if the guest path is in one, or there is no other.
    pub fn left_out(&self, guest: &Path) -> Option<&Path> {
        let is_meant = |mount: &&Mount| self.mounts.is_empty() || guest.starts_with(&mount.guest);
        self.left_out.iter().find(is_meant).map(|mount| mount.real.as_path())
    }

    /// Takes these real paths out of the grant, as if they were Belay's own.
    pub fn withhold(&mut self, paths: &[PathBuf]) {
        self.withheld.extend(paths.iter().map(|path| fold(path).into()));
        let mounts = std::mem::take(&mut self.mounts);
        self.mounts = mounts.into_iter().filter(|mount| !self.is_private(&mount.real)).collect();
    }

    /// The same folders with only Belay's own files hidden. It is for the host to read, and never for a plugin.
    pub fn unhidden(&self) -> Self {
        Self {
            hide: Patterns::default(),
            aliases: Aliases::default(),
            withheld: Vec::new(),
            ceilings: Vec::new(),
            parts: Vec::new(),
            ..self.clone()
        }
    }

    /// Keeps to `part`. The mounts stay where they are, since patterns are anchored there.
    pub fn keep_to(&mut self, part: Part) {
        self.mounts.retain_mut(|mount| {
            let overlapping =
                part.iter().filter(|(path, _)| holds(path, &mount.real) || holds(&mount.real, path));
            overlapping.map(|(_, mode)| *mode).max().map(|most| mount.mode = mount.mode.min(most)).is_some()
        });
        self.parts.push(part);
    }

    /// Whether a role keeps it from reading `path`, or if `writing`, from writing it.
    pub fn is_beyond_role(&self, path: &Path, writing: bool) -> bool {
        self.parts
            .iter()
            .any(|part| access_in(part, path) < if writing { Access::Write } else { Access::Read })
    }

    /// Lets git write its own folders, apart from what would later run code or lead git elsewhere.
    pub fn open_git_folders(&mut self) {
        let kept = patterns_inside(".git", &GIT_CONTROLS);
        self.protect =
            Patterns::new([&self.protect[..], &["!.git/".into()], &kept].concat()).expect("checked lines");
        self.ceilings.iter_mut().for_each(Self::open_git_folders);
    }

    /// Whether `path` would be hidden, were the folder `root` granted.
    pub fn would_hide(&self, root: &Path, path: &Path, is_folder: bool) -> bool {
        let may_be = path.file_name().is_some_and(|name| self.hide.may_match(&fold(name.as_ref())));
        may_be && below(path, root).is_some_and(|rest| self.hide.covers(root, &fold(rest), is_folder))
            || self.ceilings.iter().any(|ceiling| ceiling.would_hide(root, path, is_folder))
    }

    /// Equal for two grants under which the same entries can be seen.
    pub fn sight(&self) -> String {
        let roots: Vec<_> = self.mounts.iter().map(|mount| &mount.real).collect();
        let ceilings: Vec<_> = self.ceilings.iter().map(Self::sight).collect();
        format!("{:?}", (roots, &self.hide[..], &self.private, &self.withheld, &self.parts, ceilings))
    }

    /// Whether `path` lies in a writable folder of installed packages, and is not a repository's or Belay's own. Only the
    /// built-in patterns give way there, so what a policy has added must not cover it either.
    pub fn is_in_packages(&self, path: &Path) -> bool {
        let holds_packages =
            |folder: &&Path| folder.ends_with("node_modules") || folder.ends_with("site-packages");
        let packages = path.ancestors().skip(1).filter(holds_packages).last();
        packages.is_some_and(|folder| self.access(folder, true) == Access::Write)
            && !path.iter().any(|name| name.eq_ignore_ascii_case(".git"))
            && !self.is_private(path)
            && !self.touches_target(path)
            && !std::iter::once(self).chain(&self.ceilings).any(|grant| grant.is_covered_by_added(path))
            && self.parts.iter().all(|part| access_in(part, path) == Access::Write)
    }

    fn is_covered_by_added(&self, path: &Path) -> bool {
        static BUILT_IN: LazyLock<PluginPolicy> =
            LazyLock::new(|| Policy::parse(&[]).expect("the default policy").defaults);
        let added = self.added.get_or_init(|| {
            [(&self.hide, &BUILT_IN.hide), (&self.protect, &BUILT_IN.protect)].map(|(own, built_in)| {
                let lines = own.iter().filter(|line| !built_in.contains(line)).cloned().collect();
                Patterns::new(lines).expect("checked lines")
            })
        });
        added
            .iter()
            .any(|patterns| self.below_roots(path).any(|(root, rest)| patterns.covers(root, &rest, true)))
    }

    /// The `net` rules of each ceiling, and then its own. Every list must allow a request.
    pub fn net_rules(&self) -> Vec<&[NetRule]> {
        self.ceilings.iter().chain([self]).map(|grant| &grant.extras.net[..]).collect()
    }

    pub fn ceilings(&self) -> &[Self] {
        &self.ceilings
    }

    /// The first is the working directory.
    pub fn mounts(&self) -> &[Mount] {
        &self.mounts
    }

    /// Gives the plugin `real`, a folder among Belay's own files, to keep things in between calls.
    pub fn keep_state(&mut self, real: PathBuf) {
        self.state = Some(Mount { guest: "/.state".into(), real, mode: Mode::Write });
    }

    pub fn state(&self) -> Option<&Mount> {
        self.state.as_ref()
    }

    /// Whether a call could change anything, here or elsewhere.
    pub fn can_change(&self) -> bool {
        let writes = self.state().is_some() || self.mounts().iter().any(|mount| mount.mode == Mode::Write);
        let Extras { net, run, .. } = &self.extras;
        writes || self.extras.has_accounts() || !run.is_empty() || net.iter().any(NetRule::allows_sends)
    }

    /// Whether a call could reach other machines.
    pub fn can_reach_out(&self) -> bool {
        let Extras { net, run, run_net, .. } = &self.extras;
        self.extras.has_accounts() || !net.is_empty() || *run_net && !run.is_empty()
    }

    pub fn is_state(&self, path: &Path) -> bool {
        self.state.as_ref().is_some_and(|state| holds(&state.real, path))
    }

    fn private_paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.private.iter().chain(&self.withheld)
    }

    /// Whether `path` is one of Belay's own files, or is withheld like them.
    pub fn is_private(&self, path: &Path) -> bool {
        let folded = fold(path);
        self.private_paths().any(|private| holds(private, folded.as_ref()))
    }

    /// Each root that holds `path`, with the folded path below it.
    fn below_roots(&self, path: &Path) -> impl Iterator<Item = (&Path, String)> {
        self.mounts.iter().filter_map(move |mount| Some((&*mount.real, fold(below(path, &mount.real)?))))
    }

    /// The innermost mount that holds `path`.
    pub fn mount_of(&self, path: &Path) -> Option<&Mount> {
        let holding = self.mounts.iter().chain(&self.state).filter(|mount| holds(&mount.real, path));
        holding.max_by_key(|mount| (mount.real.as_os_str().len(), mount.mode))
    }

    /// The innermost mount decides between read and write. Patterns apply from every root.
    pub fn access(&self, path: &Path, is_folder: bool) -> Access {
        let ceilings = self.ceilings.iter().map(|ceiling| ceiling.access(path, is_folder));
        let others = ceilings.chain(self.parts.iter().map(|part| access_in(part, path)));
        others.filter(|_| !self.is_state(path)).fold(self.own_access(path, is_folder), Access::min)
    }

    /// True only if an entry of this name has the access of its folder, wherever that is.
    pub fn is_plain(&self, name: &OsStr) -> bool {
        let folded = fold(name.as_ref());
        let ends_in = |path: &Path, name: &[u8]| path.as_os_str().as_bytes().ends_with(name);
        !(self.hide.may_match(&folded)
            || self.protect.may_match(&folded)
            || self.aliases.end_in(name)
            || self.private_paths().any(|private| ends_in(private, folded.as_bytes()))
            || self.mounts.iter().chain(&self.state).any(|mount| ends_in(&mount.real, name.as_bytes())))
            && self.ceilings.iter().all(|ceiling| ceiling.is_plain(name))
            && self.parts.iter().flatten().all(|(root, _)| root == "/")
    }

    fn own_access(&self, path: &Path, is_folder: bool) -> Access {
        let Some(mount) = self.mount_of(path) else { return Access::Outside };
        let covered = |patterns: &Patterns| {
            self.below_roots(path).any(|(root, rest)| patterns.covers(root, &rest, is_folder))
                || self.is_covered_by_link(patterns, path, is_folder)
        };
        if self.is_state(path) {
            Access::Write
        } else if self.is_private(path) || covered(&self.hide) {
            Access::Hidden
        } else if mount.mode == Mode::Read {
            Access::Read
        } else if covered(&self.protect) {
            Access::Protected
        } else {
            Access::Write
        }
    }

    /// Whether `path` is, or lies above, a grant's root or one of Belay's own files.
    pub fn is_pinned(&self, path: &Path) -> bool {
        let folded = fold(path);
        self.mounts.iter().chain(&self.state).any(|mount| holds(path, &mount.real))
            || self.private_paths().any(|private| holds(folded.as_ref(), private))
            || self.ceilings.iter().any(|ceiling| ceiling.is_pinned(path))
            || self.parts.iter().flatten().any(|(root, _)| root != path && holds(path, root))
    }

    /// Whether moving a folder to or from `path` could change the access to what it holds.
    pub fn shapes_contents(&self, path: &Path) -> bool {
        self.below_roots(path)
            .any(|(_, rest)| self.hide.passes_through(&rest) || self.protect.passes_through(&rest))
            || self.is_shaped_by_link(path)
            || self.ceilings.iter().any(|ceiling| ceiling.shapes_contents(path))
    }

    pub fn real_path(&self, guest: &Path) -> Option<PathBuf> {
        Mount::real_path(&self.mounts, guest)
    }

    /// Where the plugin sees `real`.
    pub fn guest_path(&self, real: &Path) -> Option<String> {
        let mount = self.mount_of(real)?;
        let rest = below(real, &mount.real)?.to_string_lossy();
        Some(match rest.as_ref() {
            "" => mount.guest.clone(),
            rest => format!("{}/{rest}", mount.guest.trim_end_matches('/')),
        })
    }
}
