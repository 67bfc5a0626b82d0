//! The command line that has bubblewrap show a program its staged folders, the system, and nothing else.

use std::ffi::OsString;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::process::Command;

use belay_policy::{Grant, Mode, Mount};

use super::bubblewrap::{ISOLATION, find, search_path};
use super::environment::Environment;
use super::permit::{Allowed, Attended, Network};
use super::readable::{Cover, SYSTEM, readable, without_hidden};
use super::tree::Root;
use crate::call::Guest;
use crate::failure::Failure;

/// The folders that a confined program has to itself, in memory.
pub(super) fn scratch_folders(grant: &Grant) -> Vec<PathBuf> {
    let home = std::env::home_dir().filter(|home| home.is_absolute() && home != "/");
    let all = [PathBuf::from("/tmp"), "/dev".into()].into_iter().chain(home);
    all.filter(|folder| grant.mount_of(folder).is_none()).collect()
}

/// Where in a home folder tools keep what they can make again.
const HOME_CACHES: &str = ".bun/install .cache .cargo/git .cargo/registry .gradle/caches .local/share/pnpm .m2/repository \
    .npm .yarn/berry go/pkg";

/// The folders in a scratch folder that stand for the user's own. A file that a program saved there would be lost, so
/// they cannot be written to. For the user's own command, the home folder is one.
fn stand_ins(guest: &Guest, roots: &[Root]) -> Vec<(PathBuf, Cover)> {
    let scratch = scratch_folders(&guest.grant);
    let above = |root: &Root| {
        let is_inside =
            |folder: &&Path| folder.parent().is_some_and(|above| scratch.iter().any(|it| it == above));
        let folder = root
            .real
            .ancestors()
            .skip(1)
            .take_while(|it| !scratch.iter().any(|own| own == it))
            .find(is_inside);
        folder.map(|folder| (folder.to_owned(), Cover::Frame))
    };
    let mut covers: Vec<_> = roots.iter().filter_map(above).collect();
    if let Some(home) = std::env::home_dir().filter(|home| guest.trial.is_some() && scratch.contains(home)) {
        covers.extend(HOME_CACHES.split(' ').map(|name| (home.join(name), Cover::Scratch)));
        covers.push((home, Cover::Frame));
    }
    covers
}

/// The real path for a word that is a guest path in one of these mounts, and otherwise the word.
fn real_word(word: &str, mounts: &[&Mount], grant: &Grant) -> OsString {
    let is_path = mounts.iter().any(|mount| mount.guest != "/" && Path::new(word).starts_with(&mount.guest));
    grant.real_path(word.as_ref()).filter(|_| is_path).map_or_else(|| word.into(), PathBuf::into_os_string)
}

/// The program itself, in the copy, to which the paths among its arguments lead too.
fn unconfined(allowed: &Allowed, roots: &[Root], grant: &Grant, mut environment: Environment) -> Command {
    let in_copy = |path: OsString| {
        let inside = |root: &Root| Some(root.source.join(Path::new(&path).strip_prefix(&root.real).ok()?));
        roots.iter().find_map(inside).map_or(path.clone(), |path| path.components().as_path().into())
    };
    // Above the copy lies Belay's home, which may be in a repository of the user's.
    if let Some(above) = roots.first().and_then(|root| root.source.parent()) {
        environment.set("GIT_CEILING_DIRECTORIES", above.to_string_lossy());
    }
    let mounts: Vec<_> = grant.mounts().iter().collect();
    let mut words = allowed.command.argv.iter().map(|word| in_copy(real_word(word, &mounts, grant)));
    let mut command = Command::new(words.next().unwrap_or_default());
    command
        .args(words)
        .current_dir(in_copy(allowed.folder.clone().into()))
        .env_clear()
        .envs(environment.variables);
    command
}

/// All but the granted folders, with folders before what they hold.
fn covers(guest: &Guest, roots: &[Root], readable: &[PathBuf]) -> Result<Vec<(PathBuf, Cover)>, Failure> {
    let Guest { runtime, grant, .. } = guest;
    let scratch = scratch_folders(grant).into_iter().filter(|folder| folder != "/dev");
    let mut covers = stand_ins(guest, roots);
    covers.extend(scratch.map(|folder| (folder, Cover::Scratch)));
    covers.sort_by(|one, other| one.0.cmp(&other.0));
    covers.dedup_by(|later, first| later.0 == first.0);
    covers.retain(|(folder, _)| !readable.iter().any(|shown| folder.starts_with(shown)));
    let on_path = search_path();
    for path in readable {
        if on_path.contains(path) && !SYSTEM.split(' ').any(|system| path == system) {
            covers.extend(without_hidden(path, grant));
        } else {
            covers.push((path.clone(), Cover::ReadOnly));
        }
    }
    // Belay's own files, and what is local-only, may lie inside a toolchain's folder.
    for path in runtime.private_paths().iter().cloned().chain(runtime.local_only()?) {
        if path.exists() && readable.iter().any(|above| path.starts_with(above)) && grant.is_private(&path) {
            let cover = Cover::hiding(&path);
            covers.push((path, cover));
        }
    }
    covers.sort_by(|one, other| one.0.cmp(&other.0));
    covers.dedup_by(|inner, outer| outer.1 == Cover::HiddenFolder && inner.0.starts_with(&outer.0));
    Ok(covers)
}

/// Shows a path read-only. Bubblewrap reads the whole table of mounts for each that it adds, so the system's links
/// and small settings do without one.
fn show<'a>(command: &'a mut Command, path: &Path) -> &'a mut Command {
    const SMALL: u64 = 1 << 20;
    let is_setting = path.starts_with("/etc");
    if (is_setting || SYSTEM.split(' ').any(|system| path == system))
        && let Ok(real) = path.canonicalize()
    {
        if real != path && real.starts_with("/usr") {
            return command.arg("--symlink").args([&real, path]);
        }
        let is_small = real.metadata().is_ok_and(|meta| meta.is_file() && meta.len() < SMALL);
        if is_small && let Ok(file) = File::open(real) {
            let number = belay_native::pass_on(command, file);
            return command.arg("--file").arg(number.to_string()).arg(path);
        }
    }
    command.arg("--ro-bind").args([path, path])
}

/// The process to start, which can use its guest paths too.
pub(super) fn command(allowed: &Allowed, roots: &[Root], guest: &Guest) -> Result<Command, Failure> {
    let grant = &*guest.grant;
    let environment = Environment::new(allowed, guest)?;
    let Some(bubblewrap) = &allowed.bubblewrap else {
        return Ok(unconfined(allowed, roots, grant, environment));
    };
    let readable = [readable(guest.runtime, grant), environment.files].concat();
    let covers = covers(guest, roots, &readable)?;

    let mut command = Command::new(bubblewrap);
    command.args(ISOLATION).env_clear().current_dir("/");
    if allowed.network != Network::None {
        command.arg("--share-net");
    }
    for (path, cover) in &covers {
        match cover {
            Cover::Scratch | Cover::Frame => command.arg("--tmpfs").arg(path),
            Cover::ReadOnly => show(&mut command, path),
            // Devices are off in such a mount, so opening it fails.
            Cover::HiddenFile => command.args(["--ro-bind", "/dev/null"]).arg(path),
            Cover::HiddenFolder => command.arg("--tmpfs").arg(path).arg("--remount-ro").arg(path),
        };
    }
    for Root { real, source } in roots {
        let can_write =
            grant.mounts().iter().any(|mount| mount.mode == Mode::Write && mount.real.starts_with(real));
        command
            .arg(if can_write && !allowed.command.read_only { "--bind" } else { "--ro-bind" })
            .args([source, real]);
    }

    for (path, _) in covers.iter().filter(|(_, cover)| *cover == Cover::Frame) {
        command.arg("--remount-ro").arg(path);
    }

    // Folders keep their real paths, which build caches and virtual environments hold. A guest path is a link to one
    // where there is room for that, and is otherwise replaced in the arguments. The user knows no guest paths.
    let is_free = |mount: &&Mount| {
        let own = Path::new(&mount.guest);
        let others = grant.mounts().iter().map(|other| Path::new(&other.guest)).filter(|other| *other != own);
        let shown = covers.iter().map(|(path, _)| path).chain(roots.iter().map(|root| &root.real));
        let mut taken = shown.map(PathBuf::as_path).chain(others).chain(["/proc", "/dev"].map(Path::new));
        !taken.any(|path| path.starts_with(own) || own.starts_with(path))
    };
    let (linked, mapped): (Vec<_>, Vec<_>) =
        grant.mounts().iter().filter(|_| guest.trial.is_none()).partition(is_free);
    for mount in linked {
        command.arg("--symlink").arg(&mount.real).arg(&mount.guest);
    }
    // Set inside, since a variable such as LD_PRELOAD must not act on bubblewrap itself.
    for (name, value) in environment.variables {
        command.arg("--setenv").args([name, value]);
    }
    command
        .args(["--proc", "/proc", "--dev", "/dev", "--remount-ro", "/", "--chdir"])
        .arg(&allowed.folder)
        .arg("--");
    // The terminal is taken control of inside, or Ctrl-C would end bubblewrap, and not be the program's to handle.
    if allowed.attended.is_some_and(Attended::has_terminal)
        && let Some(setsid) = find("setsid")
    {
        command.arg(setsid).args(["-c", "--"]);
    }
    command.args(allowed.command.argv.iter().map(|word| real_word(word, &mapped, grant)));
    Ok(command)
}
