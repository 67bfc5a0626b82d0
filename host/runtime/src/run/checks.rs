//! Judges a check on the files as they are.

use belay_agent::{Check, Test};
use belay_journal::{FsError, Kind};

use super::look::Look;
use crate::{Failure, Secrets, Session, real_path};

const LARGEST: usize = 64 << 20;

/// Whether `name` fits `pattern`, in which a `*` stands for any letters and a `?` for one.
pub(crate) fn fits(pattern: &str, name: &str) -> bool {
    let name: Vec<_> = name.chars().collect();
    // Whether the pattern so far can take each number of the name's letters.
    let mut can_take: Vec<_> = (0..=name.len()).map(|count| count == 0).collect();
    for wanted in pattern.chars() {
        let first = can_take.iter().position(|can| *can).unwrap_or(usize::MAX);
        let takes = |count: usize| match wanted {
            '*' => count >= first,
            _ => count > 0 && can_take[count - 1] && (wanted == '?' || wanted == name[count - 1]),
        };
        can_take = (0..=name.len()).map(takes).collect();
    }
    can_take[name.len()]
}

impl Look {
    /// Every entry that the path matches. What cannot be seen is not thereby absent.
    fn matches(&mut self, pattern: &str) -> Result<Vec<String>, String> {
        let mut paths = vec![String::new()];
        for part in self.absolute(pattern).split('/').filter(|part| !part.is_empty()) {
            if part == "**" {
                let mut at = 0;
                while let Some(folder) = paths.get(at).cloned() {
                    let inside = self.entries(&folder).into_iter().filter(|(_, kind)| *kind == Kind::Folder);
                    paths.extend(inside.map(|(name, _)| format!("{folder}/{name}")));
                    at += 1;
                }
                continue;
            }
            let mut next = Vec::new();
            for folder in &paths {
                let names = if part.contains(['*', '?']) { self.names(folder) } else { vec![part.into()] };
                for path in
                    names.iter().filter(|name| fits(part, name)).map(|name| format!("{folder}/{name}"))
                {
                    match self.find(&path, false) {
                        Ok(_) => next.push(path),
                        Err(FsError::Denied(_)) => {
                            return Err(format!("{path} is hidden, or outside the folders of this run"));
                        }
                        Err(_) => {}
                    }
                }
            }
            paths = next;
        }
        paths.sort();
        paths.dedup();
        Ok(paths)
    }

    /// Says what is so instead, if the check fails. Secrets are blanked first, or checks could spell them out.
    pub fn judge(&mut self, check: &Check, secrets: &Secrets) -> Result<(), String> {
        let paths = self.matches(&check.path)?;
        let (wanted, is_whole) = match (&check.test, &paths[..]) {
            (Test::Passes, _) => return Err("a command cannot be judged on files".into()),
            (Test::Counts(count), _) if paths.len() == *count => return Ok(()),
            (Test::Counts(_), _) => return Err(format!("it counts {}", paths.len())),
            (Test::IsAbsent, []) | (Test::Exists, [_, ..]) => return Ok(()),
            (Test::IsAbsent, [first, ..]) => return Err(format!("{first} is there")),
            (_, []) => return Err("nothing is there".into()),
            (Test::Contains(text) | Test::Lacks(text), _) => (text.as_str(), false),
            (Test::Equals(text), _) => (text.trim(), true),
        };
        let mut holders = Vec::new();
        for path in &paths {
            let text = match self.text(path, LARGEST) {
                Ok((text, true)) => secrets.blank(&text),
                Ok(_) => return Err(format!("{path} is larger than the 64 MiB that a check reads")),
                Err(_) if paths.len() > 1 => continue,
                Err(error) => {
                    return Err(format!(
                        "{path} cannot be read: {}",
                        if let FsError::Os(error) = error {
                            error.to_string()
                        } else {
                            "it leads out of the grant".into()
                        }
                    ));
                }
            };
            holders
                .extend(if is_whole { text.trim() == wanted } else { text.contains(wanted) }.then_some(path));
        }
        match (&check.test, holders.first()) {
            (Test::Lacks(_), Some(path)) => Err(format!("{path} has that text")),
            (Test::Lacks(_), None) | (_, Some(_)) => Ok(()),
            _ => Err(if is_whole { "its text is different" } else { "that text is not in it" }.into()),
        }
    }
}

impl Session<'_> {
    /// A check as the user typed it, with its path as the tools know it. Refuses one that could never be judged.
    pub fn adopt_check(&self, check: &Check) -> Result<Check, Failure> {
        if check.test == Test::Passes {
            return self.check_runnable(&check.path).map(|()| check.clone());
        }
        let real = real_path(check.path.as_ref())?;
        let in_grant = self
            .reachable()
            .into_iter()
            .filter(|mount| real.starts_with(&mount.real))
            .max_by_key(|mount| mount.real.clone());
        let guest = in_grant.and_then(|mount| {
            Some(std::path::Path::new(&mount.guest).join(real.strip_prefix(&mount.real).ok()?))
        });
        let mut look = self.look(true)?;
        let path = look.absolute(&guest.map_or(check.path.clone(), |guest| guest.display().to_string()));
        look.matches(&path).map_err(|why| {
            Failure::usage(
                format!("`{check}` cannot be checked: {why}"),
                "name a path in a granted folder, or grant its folder with --read",
            )
        })?;
        Ok(Check { path, test: check.test.clone() })
    }
}
