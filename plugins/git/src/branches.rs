//! Lists branches, and deletes the merged ones.

use std::collections::HashSet;
use std::fs;

use belay_sdk::{Error, Result};

use crate::repository::Repository;
use crate::{Branch, BranchList, PAGE, Pruned, cap, some, text};

/// A local or remote-tracking branch.
pub struct Ref {
    full: String,
    pub id: String,
    pub current: bool,
    /// The ref that it is another name for.
    target: String,
    upstream: String,
    /// Such as "ahead 1, behind 2" or "gone".
    track: String,
    checked_out: bool,
}

impl Ref {
    fn local(&self) -> Option<&str> {
        self.full.strip_prefix("refs/heads/")
    }

    /// "main" or "origin/main".
    fn name(&self) -> &str {
        self.full.splitn(3, '/').last().unwrap_or_default()
    }

    /// "main" for both.
    fn bare_name(&self) -> &str {
        self.local().or(self.name().split_once('/').map(|(_, name)| name)).unwrap_or_default()
    }
}

pub struct Refs(Vec<Ref>);

impl Refs {
    pub fn read(repo: &Repository) -> Result<Self> {
        let format = "--format=%(refname)%09%(objectname)%09%(HEAD)%09%(symref)%09%(upstream:short)%09\
            %(upstream:track,nobracket)%09%(if)%(worktreepath)%(then)*%(end)";
        let parse = |line: &str| {
            let fields: Vec<_> = line.split('\t').map(String::from).collect();
            let [full, id, head, target, upstream, track, worktree] = fields.try_into().ok()?;
            Some(Ref {
                full,
                id,
                current: head == "*",
                target,
                upstream,
                track,
                checked_out: worktree == "*",
            })
        };
        let list = repo.look("for-each-ref", &[format, "refs/heads", "refs/remotes"], b"")?;
        Ok(Self(text(&list).lines().filter_map(parse).collect()))
    }

    pub fn find(&self, folder: &str, name: &str) -> Option<&Ref> {
        let full = format!("{folder}{name}");
        let found = self.0.iter().find(|it| it.full == full)?;
        self.0.iter().find(|it| it.full == found.target).or(Some(found))
    }

    pub fn current(&self) -> Option<&Ref> {
        self.0.iter().find(|it| it.current)
    }

    pub fn unknown(&self, name: &str) -> Error {
        let names: Vec<_> = self.0.iter().filter_map(Ref::local).collect();
        let next =
            if names.is_empty() { "commit first".into() } else { format!("use one of {}", some(&names)) };
        Error::new(format!("there is no branch {name}")).suggest(next)
    }

    fn default(&self) -> Option<&Ref> {
        let local = |name: &str| self.find("refs/heads/", name);
        let origin = self.find("refs/remotes/", "origin/HEAD").map(|it| local(it.bare_name()).unwrap_or(it));
        origin.or_else(|| local("main")).or_else(|| local("master")).or(self.current())
    }

    /// Only a branch can be the base: with a bare commit, its last branch could be deleted as merged into it.
    fn base(&self, typed: Option<String>) -> Result<Option<&Ref>> {
        let Some(name) = typed else { return Ok(self.default()) };
        let found = ["refs/heads/", "refs/remotes/", ""].iter().find_map(|folder| self.find(folder, &name));
        found.or(self.current().filter(|_| name == "HEAD")).map(Some).ok_or_else(|| self.unknown(&name))
    }
}

/// The full names of the branches that `base` holds.
fn merged(repo: &Repository, base: &Ref) -> Result<HashSet<String>> {
    let list = repo.look("for-each-ref --format=%(refname) --merged", &[&base.id, "refs/heads"], b"")?;
    Ok(text(&list).lines().map(String::from).collect())
}

pub fn list(repo: &Repository, base: Option<String>, offset: usize) -> Result<BranchList> {
    let refs = Refs::read(repo)?;
    let base = refs.base(base)?;
    let merged = base.map(|base| merged(repo, base)).transpose()?.unwrap_or_default();
    let describe = |it: &Ref| {
        let (gone, upstream) = (it.track == "gone", Some(&it.upstream).filter(|name| !name.is_empty()));
        let count =
            |word| it.track.split(", ").find_map(|part| part.strip_prefix(word)?.parse().ok()).unwrap_or(0);
        let [ahead, behind] =
            ["ahead ", "behind "].map(|word| upstream.filter(|_| !gone).map(|_| count(word)));
        let upstream = upstream.map(|name| format!("{name}{}", if gone { " (gone)" } else { "" }));
        Branch {
            name: it.name().into(),
            current: it.current,
            merged: merged.contains(&it.full),
            upstream,
            ahead,
            behind,
        }
    };
    let mut rest = refs.0.iter().filter(|it| it.local().is_some()).skip(offset);
    let branches = rest.by_ref().take(PAGE).map(describe).collect();
    let more = rest.next().map(|_| format!("for more, set offset to {}", offset + PAGE));
    Ok(BranchList { base: base.map(|base| base.name().into()), branches, more })
}

/// The branches that a worktree will return to after a rebase or a bisection. Until then its HEAD is detached.
fn resting(repo: &Repository) -> Vec<String> {
    let linked =
        fs::read_dir(repo.shared.join("worktrees")).into_iter().flatten().flatten().map(|it| it.path());
    let marks = ["rebase-merge/head-name", "rebase-apply/head-name", "BISECT_START"];
    let marks = linked.chain([repo.shared.clone()]).flat_map(|folder| marks.map(|mark| folder.join(mark)));
    let names = marks.filter_map(|mark| fs::read_to_string(mark).ok());
    names.map(|name| name.trim().trim_start_matches("refs/heads/").into()).collect()
}

pub fn delete_merged(repo: &Repository, base: Option<String>, names: &[String]) -> Result<Pruned> {
    let refs = Refs::read(repo)?;
    if let Some(name) = names.iter().find(|name| refs.find("refs/heads/", name).is_none()) {
        return Err(refs.unknown(name));
    }
    let no_base = || Error::new("there is no main branch to compare with").suggest("name one as base");
    let base = refs.base(base)?.ok_or_else(no_base)?;
    let (merged, resting) = (merged(repo, base)?, resting(repo));
    let main = ["main", "master", refs.default().map_or("", Ref::bare_name)];
    let aliased: HashSet<_> = refs.0.iter().map(|it| &it.target).collect();
    let (mut deleted, mut kept, mut orders) = (vec![], vec![], String::new());
    for it in &refs.0 {
        let is_named = |name: &&str| names.is_empty() || names.iter().any(|typed| typed == name);
        let Some(name) = it.local().filter(is_named) else { continue };
        let reasons = [
            (it.current, "it is the current branch"),
            (name == base.bare_name(), "it is the base"),
            (main.contains(&name), "it is a main branch"),
            (it.checked_out || resting.iter().any(|other| other == name), "a worktree has it checked out"),
            (!it.target.is_empty() || aliased.contains(&it.full), "it has two names"),
            (!merged.contains(&it.full), "it is not merged"),
        ];
        if let Some((_, reason)) = reasons.iter().find(|(holds, _)| *holds) {
            kept.push(format!("{name}: {reason}"));
        } else {
            deleted.push(format!("{name} (was {:.10})", it.id));
            orders += &format!("delete {} {}\n", it.full, it.id);
        }
    }
    // All or none, and only if each is where it was. `git branch -d` would write the config.
    if !orders.is_empty() {
        repo.change("update-ref --no-deref --stdin", &[], orders.as_bytes())?;
    }
    let counts = format!("{} were deleted and {} kept", deleted.len(), kept.len());
    let more = cap([&mut deleted, &mut kept]).map(|more| format!("{counts}: {more}"));
    Ok(Pruned { base: base.name().into(), deleted, kept, more })
}
