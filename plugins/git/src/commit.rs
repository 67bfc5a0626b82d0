//! Commits the chosen changes, and leaves the rest of the index as it was.

use belay_sdk::process::{self, CommitFile};
use belay_sdk::{Error, Result};

use crate::repository::{Repository, within};
use crate::status::{self, Change};
use crate::{some, text};

pub fn commit(repo: &Repository, message: &str, paths: &[String]) -> Result<String> {
    if message.trim().is_empty() || message.contains('\0') {
        return Err(Error::new("the message is empty, or is not text").suggest("say in a line what changed"));
    }
    let status = status::read(repo)?;
    if let Some(conflicts) = status.conflicts() {
        return Err(
            Error::new(conflicts).suggest("once they are resolved, ask the user to mark that with git add")
        );
    }
    // Git lists a folder only if it is a repository of its own.
    let (nested, changes): (Vec<_>, Vec<_>) =
        status.changes.iter().partition(|change| change.path.ends_with('/'));
    let (chosen, mut others): (Vec<_>, Vec<_>) =
        changes.into_iter().partition(|it| !it.hidden && within(paths, &it.path));
    others.retain(|change| change.staged != b'.');
    let is_known = |path: &String| {
        repo.top.join(path).symlink_metadata().is_ok()
            || chosen.iter().any(|it| within(std::slice::from_ref(path), &it.path))
    };
    if let Some(path) = paths.iter().find(|path| !is_known(path)) {
        return Err(repo.no_path(path));
    }
    match status::unfinished(repo) {
        Some(name) if name != "rebase" && !others.is_empty() => {
            return Err(Error::new(format!(
                "a {name} is in progress, and this would commit only part of it"
            ))
            .suggest("leave out paths; if it changes a hidden file, ask the user to commit"));
        }
        name if name != Some("merge") && chosen.is_empty() => return Err(nothing()),
        _ => {}
    }
    // Git would apply the stash after the commit, with whatever merge drivers the config names.
    if repo.run("rev-parse -q --verify MERGE_AUTOSTASH", &[], b"", true)?.code == 0 {
        return Err(Error::new("the merge in progress has stashed changes, which a commit would apply")
            .suggest("ask the user to commit"));
    }
    if repo.run("var GIT_AUTHOR_IDENT", &[], b"", true)?.code != 0 {
        return Err(Error::new("git does not know who the author is")
            .suggest("ask the user to set user.name and user.email with git config --global"));
    }
    // Deletions go first, since a file may take the place of a folder.
    let mut unstaged: Vec<_> = chosen.iter().filter(|change| change.unstaged != b'.').collect();
    unstaged.sort_by_key(|change| change.unstaged != b'D');
    let list: Vec<u8> = unstaged.iter().flat_map(|change| [&change.bytes[..], b"\0"].concat()).collect();
    repo.check_filters(&list)?;
    process::will_commit(&chosen.iter().map(|change| announced(repo, change)).collect::<Vec<_>>())?;

    // `commit --only` would need stdin for its paths, and would add back what `git rm --cached` took out.
    set_index(repo, &others, |change| &change.in_head)?;
    repo.change("update-index --add --remove --replace -z --stdin", &[], &list)?;
    let made = make(repo, message)?;
    set_index(repo, &others, |change| &change.in_index)?;

    let mut names: Vec<_> = chosen.iter().map(|change| change.path.as_str()).collect();
    names.sort_unstable();
    names.dedup();
    let branch = status.branch.as_deref().unwrap_or("a detached HEAD, which no branch holds");
    let mut lines = vec![format!("committed {} on {branch}: {}", made, some(&names))];
    let nested = nested.iter().filter(|change| !change.hidden && within(paths, &change.path));
    lines.extend(nested.map(|change| format!("{} is left out: it is a repository of its own", change.path)));
    let is_off = |value: &str| ["false", "no", "off", "0", ""].contains(&value.to_lowercase().as_str());
    if repo.config.get("commit.gpgsign").is_some_and(|value| !is_off(value)) {
        lines.push("it is not signed, though the repository asks for that".into());
    }
    Ok(lines.join("\n"))
}

fn announced(repo: &Repository, change: &Change) -> CommitFile {
    CommitFile {
        path: repo.top.join(&change.path).display().to_string(),
        in_head: change.in_head.split_once(' ').map(|(_mode, id)| id.into()),
    }
}

fn nothing() -> Error {
    Error::new("there is nothing to commit")
        .suggest("status lists the changes, and log the commits already made")
}

/// Commits the index, and gives the new commit's id.
fn make(repo: &Repository, message: &str) -> Result<String> {
    // With nothing to commit, git would run a status in each submodule, with that one's filters.
    let compare = "diff-index --cached --quiet --ita-invisible-in-index --ignore-submodules=none";
    if status::unfinished(repo) != Some("merge")
        && repo.run(compare, &[&repo.head_or_nothing()?, "--"], b"", true)?.code == 0
    {
        return Err(nothing());
    }
    let words = "commit --allow-empty --no-gpg-sign --cleanup=whitespace --file=-";
    let output = repo.run(words, &[], message.as_bytes(), false)?;
    match output.code {
        // "[main (root-commit) 1a2b3c4] Subject"
        0 => Ok(text(&output.stdout)
            .split("] ")
            .next()
            .and_then(|start| start.rsplit(' ').next())
            .unwrap_or_default()
            .into()),
        // Git itself dies with 128.
        1 => Err(Error {
            message: format!(
                "a hook of the repository refused the commit: {}",
                repo.failure(&output).message
            ),
            ..Error::new("").suggest("mend what it names, or tell the user")
        }),
        _ => Err(repo.failure(&output)),
    }
}

/// Gives each change's entry in the index this mode and object. A mode of 0 removes it.
fn set_index<'a>(
    repo: &Repository,
    changes: &[&'a Change],
    entry: impl Fn(&'a Change) -> &'a str,
) -> Result<()> {
    let lines: Vec<u8> =
        changes.iter().flat_map(|it| [entry(it).as_bytes(), b"\t", &it.bytes, b"\0"].concat()).collect();
    if lines.is_empty() { Ok(()) } else { repo.change("update-index -z --index-info", &[], &lines) }
}
