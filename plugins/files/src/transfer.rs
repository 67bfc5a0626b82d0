//! Copies, moves and deletes in batches.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufReader};
use std::path::{Path, PathBuf};

use belay_sdk::{Context, Error, Result};

use crate::{Transfer, count, paths};

/// Where `from` ends up. As with `mv`, an existing folder or a final slash means "into".
fn destination(from: &Path, to: &str) -> Result<PathBuf> {
    let path = paths::resolve(to)?;
    Ok(if to.ends_with('/') || path != from && path.is_dir() { path.join(paths::name(from)) } else { path })
}

fn check_free(to: &Path, overwrite: bool) -> Result<()> {
    if paths::exists(to) && !overwrite {
        let message = format!("{} already exists", to.display());
        return Err(Error::new(message).suggest("choose another name, or set `overwrite` to replace it"));
    }
    paths::make_parent(to)
}

fn check_not_inside(from: &Path, to: &Path) -> Result<()> {
    if to.starts_with(from) {
        let message = format!("{} cannot be put in or over itself", from.display());
        return Err(Error::new(message).suggest("give a path outside it as `to`"));
    }
    Ok(())
}

pub fn rename(moves: &[Transfer], overwrite: bool) -> Result<String> {
    // A name that a later move frees can be taken now, so that a batch may swap or shift names.
    let mut leaving = moves.iter().map(|next| paths::resolve(&next.from)).collect::<Result<HashSet<_>>>()?;
    let mut aside = HashMap::new();
    for next in moves {
        let named = paths::resolve(&next.from)?;
        leaving.remove(&named);
        let from = aside.remove(&named).map_or_else(|| paths::to_remove(&next.from), Ok)?;
        let exact = paths::resolve(&next.to)?;
        if !next.to.ends_with('/') && paths::are_spellings_of_one(&from, &exact) {
            fs::rename(&from, &exact).context(format!(
                "renaming {} to {}",
                named.display(),
                exact.display()
            ))?;
            continue;
        }
        let swaps = leaving.contains(&exact)
            && paths::exists(&exact)
            && exact.is_dir() == from.is_dir()
            && !next.to.ends_with('/');
        let to = if swaps { exact } else { destination(&named, &next.to)? };
        // Only a name's spelling changes, as from decomposed accents to composed ones.
        let to = if to == from && !next.to.ends_with('/') && !from.is_dir() {
            respelled(&from, &next.to)
        } else {
            to
        };
        if to == from {
            continue;
        } else if swaps && !aside.contains_key(&to) {
            let names = (0..).map(|number| to.with_file_name(format!(".moving-{number}-{}", aside.len())));
            let spare = names.into_iter().find(|path| !paths::exists(path)).unwrap_or_default();
            fs::rename(&to, &spare).context(to.display())?;
            aside.insert(to.clone(), spare);
        }
        check_not_inside(&from, &to)?;
        check_free(&to, overwrite)?;
        fs::rename(&from, &to).context(format!("moving {} to {}", named.display(), to.display()))?;
    }
    Ok(format!("moved {}", count(moves.len(), "item")))
}

fn respelled(from: &Path, to: &str) -> PathBuf {
    let typed = belay_sdk::path(to);
    let same_look = paths::look(paths::name(&typed)) == paths::look(paths::name(from));
    if same_look { from.with_file_name(paths::name(&typed)) } else { from.into() }
}

pub fn copy(copies: &[Transfer], overwrite: bool) -> Result<String> {
    let mut files = 0;
    for next in copies {
        let from = paths::existing(&next.from)?;
        let to = destination(&from, &next.to)?;
        check_not_inside(&from, &to)?;
        let kind = from.symlink_metadata().context(from.display())?.file_type();
        // Listed first, so that a copy into the folder by way of a link cannot feed itself.
        let inside: Vec<_> = if kind.is_dir() { paths::walk(&from, true)?.collect() } else { Vec::new() };
        for (source, kind) in [(from.clone(), kind)].into_iter().chain(inside) {
            let target: PathBuf =
                to.join(source.strip_prefix(&from).unwrap_or(&source)).components().collect();
            if !(kind.is_dir() && target.is_dir()) {
                check_free(&target, overwrite)?;
            }
            copy_entry(&source, kind, &target).context(format!(
                "copying {} to {}",
                source.display(),
                target.display()
            ))?;
            files += usize::from(!kind.is_dir());
        }
    }
    Ok(format!("copied {}", count(files, "file")))
}

#[expect(deprecated, reason = "WASI has no other stable way to make a link")]
fn copy_entry(source: &Path, kind: fs::FileType, target: &Path) -> io::Result<()> {
    if kind.is_dir() {
        // The walk passes over a folder that it cannot read, and a copy must not.
        return fs::read_dir(source).and_then(|_| fs::create_dir_all(target));
    }
    // Opened first and replaced, not truncated: the target may be the source by another name.
    let file = (!kind.is_symlink()).then(|| File::open(source)).transpose()?;
    let link = kind.is_symlink().then(|| fs::read_link(source)).transpose()?;
    if paths::exists(target) {
        fs::remove_file(target)?;
    }
    match file {
        Some(file) => {
            io::copy(&mut BufReader::with_capacity(1 << 18, file), &mut File::create(target)?).map(drop)
        }
        None => fs::soft_link(link.unwrap_or_default(), target),
    }
}

pub fn delete(texts: &[String]) -> Result<String> {
    let named = texts.iter().map(|text| paths::to_remove(text)).collect::<Result<Vec<_>>>()?;
    let mut deleted = 0;
    // A path may have gone already, with a folder that was named before it.
    for path in named.iter().filter(|path| paths::exists(path)) {
        let kind = path.symlink_metadata().context(path.display())?.file_type();
        let inside: Vec<_> = if kind.is_dir() { paths::walk(path, true)?.collect() } else { Vec::new() };
        for (path, kind) in inside.into_iter().rev().chain([(path.clone(), kind)]) {
            if kind.is_dir() { fs::remove_dir(&path) } else { fs::remove_file(&path) }
                .context(path.display())?;
            deleted += 1;
        }
    }
    Ok(format!("deleted {}", count(deleted, "item")))
}
