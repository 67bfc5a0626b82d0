//! The command line that has bubblewrap show a program its plugin's folders, the system, and nothing else.

use std::ffi::OsString;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::OnceLock;

use belay_policy::{Grant, Mode};

use super::survey::{Cover, Survey};
use crate::failure::{Failure, FailureKind};
use crate::home::{Runtime, expand_tilde};

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /libx32";
/// Of `/etc`, only names that start so. The rest may hold passwords, which root could read.
const SETTINGS: &str = "alternatives ca-certificates fonts gitconfig group host java ld. locale localtime maven mime.types \
    nsswitch.conf os-release protocols python resolv.conf services timezone";
const SETTINGS_BELOW: &str = "passwd ssl/certs ssl/openssl.cnf pki/ca-trust pki/tls/certs";
/// Of the user's variables, those that say where toolchains are, how to write, and who commits.
const PASSED_ON: &str = "HOME PATH USER LANG LC_ALL TZ RUSTUP_HOME RUSTUP_TOOLCHAIN CARGO_HOME PYENV_ROOT PYENV_VERSION \
    VIRTUAL_ENV JAVA_HOME GOROOT GIT_AUTHOR_NAME GIT_AUTHOR_EMAIL GIT_COMMITTER_NAME GIT_COMMITTER_EMAIL";
/// bubblewrap takes 9,000 arguments, and is slow long before that.
const MOST_MOUNTS: usize = 2500;
const ISOLATION: [&str; 5] = ["--unshare-all", "--die-with-parent", "--new-session", "--cap-drop", "ALL"];

fn search_path() -> Vec<PathBuf> {
    std::env::split_paths(&std::env::var_os("PATH").unwrap_or_default())
        .filter(|folder| folder.is_absolute())
        .collect()
}

fn is_program(path: &Path) -> bool {
    path.metadata().is_ok_and(|meta| meta.is_file() && meta.permissions().mode() & 0o111 != 0)
}

pub(super) fn find(name: &str) -> Option<PathBuf> {
    search_path().into_iter().map(|folder| folder.join(name)).find(|path| is_program(path))
}

/// For what runs outside the confinement, and so must not be something that a plugin wrote.
fn find_trusted(name: &str, grant: Option<&Grant>) -> Option<PathBuf> {
    let is_writable = |path: &Path| {
        grant.and_then(|grant| grant.mount_of(path)).is_some_and(|mount| mount.mode == Mode::Write)
    };
    let is_trusted = |folder: &PathBuf| folder.canonicalize().is_ok_and(|real| !is_writable(&real));
    let found = search_path()
        .into_iter()
        .filter(is_trusted)
        .filter_map(|folder| folder.join(name).canonicalize().ok());
    found.into_iter().find(|path| is_program(path) && !is_writable(path))
}

/// Where it is, or why programs cannot be confined here.
pub(crate) fn bubblewrap(grant: Option<&Grant>) -> Result<PathBuf, String> {
    static TRIED: OnceLock<Result<(), String>> = OnceLock::new();
    let path = find_trusted("bwrap", grant).ok_or("bubblewrap (bwrap) is not installed")?;
    let try_it = || {
        let mut trial = Command::new(&path);
        trial
            .args(ISOLATION)
            .args(["--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev"])
            .arg(&path)
            .arg("--version");
        match trial.stdin(Stdio::null()).output().map_err(|error| error.to_string())? {
            output if output.status.success() => Ok(()),
            output => Err(format!(
                "bubblewrap does not work here: {}",
                String::from_utf8_lossy(&output.stderr).trim()
            )),
        }
    };
    TRIED.get_or_init(try_it).clone().map(|()| path)
}

/// Who the user is to git in `folder`, and the like. Their whole config may hold tokens, and stays outside.
fn git_settings(grant: &Grant, folder: &Path) -> Vec<(String, String)> {
    let wanted = ["config", "-z", "--get-regexp", r"^(user\.(name|email)|core\.(autocrlf|excludesfile))$"];
    let ask = |git| Command::new(git).args(wanted).current_dir(folder).stdin(Stdio::null()).output().ok();
    let listed =
        find_trusted("git", Some(grant)).and_then(ask).map(|output| output.stdout).unwrap_or_default();
    let setting = |entry: &str| entry.split_once('\n').map(|(key, value)| (key.into(), value.into()));
    String::from_utf8_lossy(&listed).split('\0').filter_map(setting).collect()
}

/// Whether `path` is in a granted folder, or is reached through one.
fn is_granted(grant: &Grant, path: &Path) -> bool {
    path.ancestors().any(|above| above.canonicalize().is_ok_and(|real| grant.mount_of(&real).is_some()))
}

/// Variables that keep the bundled git from starting a program that a plugin chose.
fn git_variables(grant: &Grant) -> [(String, String); 2] {
    let mut folders = search_path();
    folders.retain(|folder| {
        SYSTEM.split(' ').any(|system| folder.starts_with(system)) || !is_granted(grant, folder)
    });
    let path = std::env::join_paths(folders).unwrap_or_default();
    [
        ("PATH".into(), path.to_string_lossy().into()),
        // A missing object is fetched with a command from the config. No setting overrides this list.
        ("GIT_ALLOW_PROTOCOL".into(), String::new()),
    ]
}

pub(super) struct Plan<'a> {
    pub grant: &'a Grant,
    pub survey: &'a Survey,
    /// `None` to run unconfined.
    pub bubblewrap: Option<PathBuf>,
    pub folder: &'a Path,
    pub is_read_only: bool,
    /// Whether it is a command of the bundled git, which runs unasked.
    pub is_git: bool,
}

/// The system's and the toolchains' paths that are there, outside the grant.
fn readable(runtime: &Runtime, grant: &Grant) -> Vec<PathBuf> {
    let is_setting = |path: &PathBuf| {
        SETTINGS.split(' ').any(|start| {
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(start.as_bytes()))
        })
    };
    let settings = std::fs::read_dir("/etc")
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.path())
        .filter(is_setting);
    let mut paths: Vec<_> = SYSTEM.split(' ').map(PathBuf::from).chain(settings).collect();
    paths.extend(SETTINGS_BELOW.split(' ').map(|name| Path::new("/etc").join(name)));
    for written in &runtime.policy().policy.programs.toolchains {
        paths.extend(runtime.policy().beside(written));
        for (usual, variable) in
            [("~/.cargo", "CARGO_HOME"), ("~/.rustup", "RUSTUP_HOME"), ("~/.pyenv", "PYENV_ROOT")]
        {
            let moved = written.strip_prefix(usual).zip(std::env::var(variable).ok());
            paths.extend(moved.map(|(rest, root)| PathBuf::from(root + rest)));
        }
    }
    let home = std::env::home_dir().unwrap_or_default();
    paths.extend(
        ["VIRTUAL_ENV", "JAVA_HOME", "GOROOT"]
            .into_iter()
            .filter_map(std::env::var_os)
            .map(PathBuf::from)
            .chain(search_path())
            .filter(|folder| !home.starts_with(folder) && folder != "/tmp"),
    );
    paths.push(home.join(".config/git/ignore"));
    // A link that a plugin could point elsewhere must not choose what is shown.

    paths.retain(|path| {
        path.is_absolute()
            && path.canonicalize().is_ok_and(|real| !grant.is_private(&real))
            && !is_granted(grant, path)
    });
    paths.sort();
    paths.dedup_by(|inner, outer| inner.starts_with(outer));
    paths
}

/// The process to start for `argv`, whose guest paths it can use.
pub(super) fn command(runtime: &Runtime, plan: Plan, argv: &[String]) -> Result<Command, Failure> {
    let Plan { grant, survey, folder, .. } = plan;
    let passed = PASSED_ON.split(' ').filter_map(|name| Some((name.to_owned(), std::env::var(name).ok()?)));
    let mut variables: Vec<_> =
        passed.chain([("NO_COLOR".into(), "1".into()), ("TERM".into(), "dumb".into())]).collect();
    variables.extend((!grant.extras.run_net).then(|| ("CARGO_NET_OFFLINE".into(), "true".into())));
    let mut readable = readable(runtime, grant);
    if argv[0] == "git" {
        let settings = git_settings(grant, folder);
        variables.push(("GIT_CONFIG_COUNT".into(), settings.len().to_string()));
        for (index, (key, value)) in settings.into_iter().enumerate() {
            // A repository can name any file here, so only a list of patterns that is called one is shown.
            let list =
                expand_tilde(value.as_ref()).ok().and_then(|path| Some((path.canonicalize().ok()?, path)));
            let is_list = |real: &Path| {
                real.is_file()
                    && real.file_name().is_some_and(|name| name.to_string_lossy().contains("gitignore"))
            };
            readable.extend(
                list.filter(|(real, path)| {
                    key == "core.excludesfile"
                        && path.is_absolute()
                        && is_list(real)
                        && grant.mount_of(real).is_none()
                })
                .map(|(_, path)| path),
            );
            variables.extend([
                (format!("GIT_CONFIG_KEY_{index}"), key),
                (format!("GIT_CONFIG_VALUE_{index}"), value),
            ]);
        }
    }
    variables.extend(runtime.variables(grant, false)?);
    if plan.is_git {
        variables.extend(git_variables(grant));
    }

    // Folders keep their real paths, which build caches and virtual environments hold. A guest path is a
    // link to one where there is room for that, and is otherwise replaced in the arguments.
    let home = std::env::home_dir()
        .filter(|home| home.is_absolute() && home != "/" && grant.mount_of(home).is_none());
    let scratch: Vec<_> = [PathBuf::from("/tmp")].into_iter().chain(home).collect();
    let is_free = |guest: &Path| {
        let taken = readable
            .iter()
            .chain(&scratch)
            .chain(grant.mounts().iter().map(|mount| &mount.real))
            .map(PathBuf::as_path);
        let others =
            grant.mounts().iter().map(|mount| Path::new(&mount.guest)).filter(|other| *other != guest);
        plan.bubblewrap.is_some()
            && !taken
                .chain(others)
                .chain(["/proc", "/dev"].map(Path::new))
                .any(|path| path.starts_with(guest) || guest.starts_with(path))
    };
    let (linked, mapped): (Vec<_>, Vec<_>) =
        grant.mounts().iter().partition(|mount| is_free(mount.guest.as_ref()));
    let word = |word: &String| {
        let is_mapped =
            mapped.iter().any(|mount| mount.guest != "/" && Path::new(word).starts_with(&mount.guest));
        grant
            .real_path(word.as_ref())
            .filter(|_| is_mapped)
            .map_or_else(|| OsString::from(word), PathBuf::into_os_string)
    };
    let Some(bubblewrap) = &plan.bubblewrap else {
        let mut command = Command::new(word(&argv[0]));
        command.args(argv[1..].iter().map(word)).current_dir(folder).env_clear().envs(variables);
        return Ok(command);
    };
    if survey.covers.len() > MOST_MOUNTS {
        let message = format!(
            "{} was not run: its folders hold over {MOST_MOUNTS} hidden or protected entries",
            argv[0]
        );
        return Err(Failure::new(FailureKind::Limit, message).hint("grant only the project's own folder"));
    }

    // Belay's own files, and what is local-only, may lie inside a toolchain's folder.
    let is_shown = |path: &&PathBuf| path.exists() && readable.iter().any(|above| path.starts_with(above));
    let private = runtime.private_paths().iter().cloned().chain(runtime.local_only()?).collect::<Vec<_>>();
    let hide = |path: &PathBuf| {
        (path.clone(), Some(if path.is_dir() { Cover::HiddenFolder } else { Cover::HiddenFile }))
    };
    let mut mounts: Vec<_> = scratch.into_iter().map(|path| (path, None)).collect();
    mounts.extend(readable.iter().map(|path| (path.clone(), Some(Cover::ReadOnly))));
    mounts.extend(private.iter().filter(is_shown).filter(|path| grant.is_private(path)).map(hide));
    mounts.extend(survey.covers.iter().map(|(path, cover)| (path.clone(), Some(*cover))));
    // A mount goes over those before it, so folders come before what they hold.
    mounts.sort_by(|one, other| one.0.cmp(&other.0));
    mounts.dedup_by(|inner, outer| outer.1 == Some(Cover::HiddenFolder) && inner.0.starts_with(&outer.0));

    let mut command = Command::new(bubblewrap);
    command.args(ISOLATION).args(grant.extras.run_net.then_some("--share-net")).env_clear().current_dir("/");
    for (path, cover) in &mounts {
        match cover {
            None => command.arg("--tmpfs").arg(path),
            Some(Cover::Writable) if !plan.is_read_only => command.arg("--bind").args([path, path]),
            Some(Cover::Writable | Cover::ReadOnly) => command.arg("--ro-bind").args([path, path]),
            // Devices are off in such a mount, so opening it fails.
            Some(Cover::HiddenFile) => command.args(["--ro-bind", "/dev/null"]).arg(path),
            Some(Cover::HiddenFolder) => command.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path),
        };
    }
    for mount in linked {
        command.arg("--symlink").arg(&mount.real).arg(&mount.guest);
    }
    // Set inside, since a variable such as LD_PRELOAD must not act on bubblewrap itself.
    for (name, value) in variables {
        command.arg("--setenv").args([name, value]);
    }
    command.args(["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/", "--chdir"]).arg(folder).arg("--");
    command.args(argv.iter().map(word));
    Ok(command)
}
