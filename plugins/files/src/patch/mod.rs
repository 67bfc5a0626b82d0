//! Applies a patch to the files that it names.

mod hunk;
mod parse;
mod place;

use std::fs;
use std::path::Path;

use belay_sdk::{Context, Error, Result};

use crate::{count, edit, paths};
use parse::{Action, Section};

pub fn apply(patch: &str, dir: &str) -> Result<String> {
    let mut sections = parse::sections(patch)?;
    // Git copies a file as it was before the patch.
    sections.sort_by_key(|section| section.action != Action::Copy);
    let done = sections.iter().map(|section| apply_section(section, Path::new(dir)));
    let mut done = done.collect::<Result<Vec<_>>>()?;
    if done.len() > 50 {
        let rest = done.drain(50..).len();
        done.push(format!("and {}", count(rest, "other file")));
    }
    Ok(done.join("\n"))
}

/// The old and new names without their prefixes, and what is to be done.
fn names<'a>(section: &'a Section, exists: impl Fn(&str) -> bool) -> Result<(&'a str, &'a str, Action)> {
    let (old, new, action) = (&*section.old, &*section.new, section.action);
    let alone = |name: &'a str| name.strip_prefix("a/").or(name.strip_prefix("b/")).unwrap_or(name);
    let name = match (old.split_once('/'), new.split_once('/')) {
        _ if section.is_exact => return Ok((old, new, action)),
        _ if old.is_empty() || new.is_empty() => alone(old.max(new)),
        _ if old == new && (action == Action::Add || exists(old)) => old,
        _ if old == new => alone(old),
        (Some((_, old)), Some((_, new))) if old == new => old,
        (Some(("a", old)), Some(("b", new))) => return Ok((old, new, Action::Rename)),
        // As in `diff -u notes.txt.orig notes.txt`.
        _ if !exists(new) => old,
        _ if !exists(old) || old.starts_with(new) => new,
        _ if new.starts_with(old) => old,
        _ => {
            return Err(Error::new(format!("the patch names both {old} and {new}"))
                .suggest("give the file to change after both --- and +++"));
        }
    };
    Ok((name, name, action))
}

fn apply_section(section: &Section, dir: &Path) -> Result<String> {
    let full = |name: &str| dir.join(name).to_string_lossy().into_owned();
    let exists = |name: &str| paths::resolve(&full(name)).is_ok_and(|path| paths::exists(&path));
    let (old, new, mut action) = names(section, exists)?;
    // `diff -N` and models add a file by patching one that is not there.
    if action == Action::Update && section.hunks.iter().all(|hunk| hunk.only_adds()) {
        if section.hunks.is_empty() {
            return Err(Error::new(format!("the patch has no hunk for {old}")).suggest(parse::FORM));
        } else if !section.is_exact && !exists(old) {
            action = Action::Add;
        }
    }
    let path = match action {
        Action::Update => paths::to_change(&full(old))?,
        Action::Delete => paths::to_remove(&full(old))?,
        _ => paths::resolve(&full(new))?,
    };
    if matches!(action, Action::Add | Action::Rename | Action::Copy) {
        if paths::exists(&path) {
            let message = format!("{} already exists", path.display());
            return Err(Error::new(message).suggest("patch it as it is, or delete it first"));
        }
        paths::make_parent(&path)?;
        match action {
            Action::Rename => fs::rename(paths::to_remove(&full(old))?, &path),
            Action::Copy => fs::read(paths::existing(&full(old))?).and_then(|bytes| fs::write(&path, bytes)),
            _ => fs::write(&path, ""),
        }
        .context(path.display())?;
    }
    let mut is_empty = true;
    if !section.hunks.is_empty() {
        edit::rewrite(&path, |text| {
            let patched = place::apply(text, &section.hunks).context(path.display())?;
            is_empty = patched.is_empty();
            Ok(patched)
        })?;
    }
    if action == Action::Delete && !is_empty {
        let message = format!("{} has more in it than the patch deletes", path.display());
        return Err(Error::new(message).suggest("to delete it all the same, use delete-files"));
    } else if action == Action::Delete || section.is_undated && is_empty {
        fs::remove_file(&path).context(path.display())?;
        return Ok(format!("deleted {old}"));
    }
    Ok(match action {
        Action::Add => format!("added {new}"),
        Action::Rename => format!("renamed {old} to {new}"),
        Action::Copy => format!("copied {old} to {new}"),
        _ => format!("changed {old} ({})", count(section.hunks.len(), "hunk")),
    })
}
