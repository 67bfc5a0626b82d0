//! Judges a check on the files as they are.

use std::io::ErrorKind;

use belay_agent::{Check, Test};
use belay_journal::{FsError, Kind, Refusal};
use wildmatch::WildMatch;

use super::look::Look;
use crate::failure::Failure;
use crate::home::{Secrets, real_path};
use crate::run::Workspace;

const LARGEST: usize = 64 << 20;
const WILDCARDS: [char; 2] = ['*', '?'];

/// Whether `name` fits `pattern`, in which a `*` stands for any letters and a `?` for one.
pub(crate) fn fits(pattern: &str, name: &str) -> bool {
    WildMatch::new(pattern).matches(name)
}

/// How a check sees secrets. A model's sees only their blanks, or it could spell them out.
#[derive(Clone, Copy)]
struct Sight<'a> {
    secrets: &'a Secrets,
    is_trusted: bool,
}

/// The entries that a path with wildcards stands for.
#[derive(Default)]
struct Matches {
    paths: Vec<String>,
    /// Why there may be more: the first place that could not be read.
    gap: Option<String>,
}

impl Matches {
    /// Records a failure to read `path`, unless it shows that nothing is there.
    fn note(&mut self, path: &str, error: &FsError) {
        if !is_missing(error) {
            self.gap.get_or_insert_with(|| unreadable(path, error));
        }
    }
}

fn is_missing(error: &FsError) -> bool {
    matches!(error, FsError::Os(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory))
}

fn unreadable(path: &str, error: &FsError) -> String {
    match error {
        FsError::Denied(_) => {
            format!("{path} cannot be read: it leads to what is hidden, or out of the grant")
        }
        error => format!("{path} cannot be read: {error}"),
    }
}

impl Look {
    fn inside(&mut self, folder: &str, found: &mut Matches) -> Vec<(String, Kind)> {
        self.list(folder).inspect_err(|error| found.note(folder, error)).unwrap_or_default()
    }

    /// Every visible entry that the path matches. Fails if it names a hidden one outright.
    fn matches(&mut self, pattern: &str) -> Result<Matches, String> {
        let mut found = Matches::default();
        let mut paths = vec![String::new()];
        for part in self.absolute(pattern).split('/').filter(|part| !part.is_empty()) {
            if part == "**" {
                let mut at = 0;
                while let Some(folder) = paths.get(at).cloned() {
                    for (name, kind) in self.inside(&folder, &mut found) {
                        if kind == Kind::Folder {
                            paths.push(format!("{folder}/{name}"));
                        }
                    }
                    at += 1;
                }
                continue;
            }
            let wanted = WildMatch::new(part);
            for folder in std::mem::take(&mut paths) {
                if part.contains(WILDCARDS) {
                    let names = self.inside(&folder, &mut found).into_iter().map(|(name, _)| name);
                    paths.extend(
                        names.filter(|name| wanted.matches(name)).map(|name| format!("{folder}/{name}")),
                    );
                    continue;
                }
                let path = format!("{folder}/{part}");
                match self.find(&path, false) {
                    Ok(_) => paths.push(path),
                    Err(FsError::Denied(_)) => {
                        return Err(format!("{path} is hidden, or outside the folders of this run"));
                    }
                    Err(error) => found.note(&path, &error),
                }
            }
        }
        paths.sort();
        paths.dedup();
        Ok(Matches { paths, ..found })
    }

    fn is_hidden(&mut self, path: &str) -> bool {
        matches!(self.find(path, false), Err(FsError::Denied(denial)) if denial.refusal == Refusal::Hidden)
    }

    /// A wider pattern that keeps no letters to spell a name with: `/d/a*/tax-?.pem` gives `/d/*/*.pem`.
    ///
    /// `None` if nothing in its last name points at what is hidden, as with `draft-*`.
    fn blurred(&mut self, pattern: &str) -> Option<String> {
        let pattern = self.absolute(pattern);
        let (fixed, rest) = pattern.split_at(pattern[..pattern.find(WILDCARDS)?].rfind('/')?);
        let mut parts: Vec<_> = rest.split('/').filter(|part| !part.is_empty()).collect();
        let name = parts.pop()?;
        let letters = name.replace(WILDCARDS, "");
        let name = match name.rsplit_once('.') {
            Some((_, extension)) if !extension.contains(WILDCARDS) => format!("*.{extension}"),
            _ if letters.is_empty() || self.is_hidden(&format!("{fixed}/{letters}")) => "*".into(),
            _ => return None,
        };
        let folders: String = parts.iter().map(|part| if *part == "**" { "**/" } else { "*/" }).collect();
        Some(format!("{fixed}/{folders}{name}"))
    }

    /// The first of `paths` whose text `is_wanted`. A file that cannot be read counts only if `must_read_all`,
    /// or if it is the only one.
    fn holder<'p>(
        &mut self,
        paths: &'p [String],
        must_read_all: bool,
        sight: Sight,
        is_wanted: impl Fn(&str) -> bool,
    ) -> Result<Option<&'p String>, String> {
        for path in paths {
            match self.text(path, LARGEST) {
                Ok((text, true))
                    if is_wanted(&sight.secrets.blank(&text)) || sight.is_trusted && is_wanted(&text) =>
                {
                    return Ok(Some(path));
                }
                Ok((text, true)) if must_read_all && paths.len() == 1 && text.contains('\0') => {
                    return Err(format!("{path} is not text"));
                }
                Ok((_, true)) => {}
                Ok(_) => return Err(format!("{path} is larger than the 64 MiB that a check reads")),
                Err(error) if paths.len() == 1 || must_read_all && self.may_hold_text(path) => {
                    return Err(unreadable(path, &error));
                }
                Err(_) => {}
            }
        }
        Ok(None)
    }

    fn may_hold_text(&mut self, path: &str) -> bool {
        match self.find(path, true) {
            Ok(entry) => self.kind(&entry) == Kind::File,
            Err(error) => !is_missing(&error),
        }
    }

    /// Judges `test` on these visible entries. Says what is so instead, if it fails.
    fn judge(&mut self, test: &Test, paths: &[String], sight: Sight) -> Result<(), String> {
        let secrets = sight.secrets;
        match (test, paths) {
            (Test::Passes, _) => Err("a command cannot be judged on files".into()),
            (Test::Counts(count), _) if paths.len() == *count => Ok(()),
            (Test::Counts(_), _) => Err(format!("it counts {}", paths.len())),
            (Test::IsAbsent, []) | (Test::Exists, [_, ..]) => Ok(()),
            (Test::IsAbsent, [first, ..]) => Err(format!("{first} is there")),
            (_, []) => Err("nothing is there".into()),
            (Test::Lacks(wanted), _) => {
                let holder = self.holder(paths, true, sight, |text| text.contains(&secrets.blank(wanted)))?;
                holder.map_or(Ok(()), |path| Err(format!("{path} has that text")))
            }
            (Test::Contains(wanted), _) => {
                let holder =
                    self.holder(paths, false, sight, |text| text.contains(&secrets.blank(wanted)))?;
                holder.map(drop).ok_or_else(|| "that text is not in it".into())
            }
            (Test::Equals(wanted), _) => {
                let holder =
                    self.holder(paths, false, sight, |text| text.trim() == secrets.blank(wanted).trim())?;
                holder.map(drop).ok_or_else(|| "its text is different".into())
            }
        }
    }
}

/// Says what is so instead, if the check fails. The model reads that, so it names nothing hidden.
pub(super) fn judge_files(
    workspace: &Workspace,
    check: &Check,
    is_users: bool,
    is_worker: bool,
) -> Result<(), String> {
    let mut look = Look::new(workspace, is_users).map_err(|failure| failure.message)?;
    let found = look.matches(&check.path)?;
    // A worker's goal and its checks were written by a model.
    let is_trusted = is_users && !is_worker;
    look.judge(&check.test, &found.paths, Sight { secrets: &workspace.runtime().secrets, is_trusted })?;
    // One entry proves the other tests. These speak of all entries, seen or not.
    if !matches!(check.test, Test::IsAbsent | Test::Counts(_) | Test::Lacks(_)) {
        return Ok(());
    }
    if let Some(gap) = found.gap {
        return Err(gap);
    }

    let pattern = if is_trusted { Some(check.path.clone()) } else { look.blurred(&check.path) };
    let Some(pattern) = pattern.filter(|pattern| pattern.contains(WILDCARDS)) else { return Ok(()) };
    let mut whole = Look::through(workspace, look.grant.unhidden()).map_err(|failure| failure.message)?;
    match whole.matches(&pattern) {
        Ok(all)
            if !(is_trusted && all.gap.is_some() || all.paths.iter().any(|path| look.is_hidden(path))) =>
        {
            Ok(())
        }
        _ => Err(format!("{pattern} also covers hidden entries, which no tool can see")),
    }
}

/// A check as the user typed it, with its path as the tools know it. Refuses one that could never be judged.
pub fn adopt_check(workspace: &Workspace, check: &Check) -> Result<Check, Failure> {
    if check.test == Test::Passes {
        return super::command::check_can_pass(workspace, &check.path).map(|()| check.clone());
    }
    let real = real_path(check.path.as_ref())?;
    let in_grant = workspace
        .reachable()
        .into_iter()
        .filter(|mount| real.starts_with(&mount.real))
        .max_by_key(|mount| mount.real.clone());
    let guest = in_grant.and_then(|mount| {
        Some(std::path::Path::new(&mount.guest).join(real.strip_prefix(&mount.real).ok()?))
    });
    let mut look = Look::new(workspace, true)?;
    let path = look.absolute(&guest.map_or(check.path.clone(), |guest| guest.display().to_string()));
    look.matches(&path).map_err(|why| {
        Failure::usage(
            format!("`{check}` cannot be checked: {why}"),
            "name a path in a granted folder, or grant its folder with --read",
        )
    })?;
    Ok(Check { path, test: check.test.clone() })
}
