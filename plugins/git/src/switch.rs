//! Moves to another branch.

use belay_sdk::process::Access;
use belay_sdk::{Error, Result};

use crate::branches::Refs;
use crate::repository::Repository;
use crate::{some, text};

/// An ignored file may be missing from the journal, so it must not be overwritten.
const SWITCH: &str = "switch --quiet --no-guess --no-overwrite-ignore";

/// Starts a branch at HEAD, which changes no file.
pub fn create(repo: &Repository, name: &str) -> Result<String> {
    check_name(repo, name)?;
    if Refs::read(repo)?.find("refs/heads/", name).is_some() {
        return Err(Error::new(format!("the branch {name} already exists")).suggest("leave out create"));
    }
    repo.change(SWITCH, &["--no-track", &format!("--create={name}")], b"")?;
    Ok(format!("switched to the new branch {name}"))
}

pub fn to(repo: &Repository, name: &str) -> Result<String> {
    check_name(repo, name)?;
    let refs = Refs::read(repo)?;
    let local = refs.find("refs/heads/", name);
    let Some(target) = local.or_else(|| refs.find("refs/remotes/origin/", name)) else {
        let mut error = refs.unknown(name);
        error.suggestion = error.suggestion.map(|next| next + ", or set create to make it");
        return Err(error);
    };
    if target.current {
        return Ok(format!("already on {name}"));
    }
    check_files(repo, name, &target.id)?;
    let mut result = format!("switched to {name}");
    if local.is_some() {
        repo.change(SWITCH, &["--end-of-options", name], b"")?;
    } else {
        repo.change(SWITCH, &["--no-track", &format!("--create={name}"), &target.id], b"")?;
        result += &format!(", a new copy of origin/{name} with no upstream set");
    }
    if let Some(id) = repo.head.as_ref().filter(|_| refs.current().is_none()) {
        result += &format!("; HEAD was detached at {id:.10}");
    }
    Ok(result)
}

fn check_name(repo: &Repository, name: &str) -> Result<()> {
    let is_special = name.starts_with('-') || name.contains('\0') || ["HEAD", "@"].contains(&name);
    if is_special || repo.run("check-ref-format", &[&format!("refs/heads/{name}")], b"", true)?.code != 0 {
        return Err(
            Error::new(format!("{name:?} is not a valid branch name")).suggest("use one such as fix-total")
        );
    }
    Ok(())
}

/// Git would go on past a file that it cannot write, and leave the tree between two branches.
fn check_files(repo: &Repository, name: &str, id: &str) -> Result<()> {
    let words = "diff-tree -r -z --name-only --no-renames --ignore-submodules=none";
    let list = repo.look(words, &[&repo.head_or_nothing()?, id], b"")?;
    let paths = text(&list);
    let barred = paths.split_terminator('\0').filter_map(|path| match repo.access(path) {
        Access::Hidden => Some("a hidden file"),
        Access::ReadOnly => Some(path),
        Access::Writable => None,
    });
    let barred: Vec<_> = barred.collect();
    if !barred.is_empty() {
        return Err(Error::new(format!(
            "switching to {name} would change what git may not write: {}",
            some(&barred)
        ))
        .suggest("ask the user to switch"));
    }
    repo.check_filters(&list)
}
