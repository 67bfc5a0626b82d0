//! Finds the symbolic links that a diff would break.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Component, Path, PathBuf};

use crate::disk::Disk;
use crate::{Diff, Kind};

/// Where a link at `link` points, going by the names alone.
fn pointee(link: &Path, target: &Path) -> PathBuf {
    let mut path = link.parent().unwrap_or(link).to_owned();
    for part in target.components() {
        match part {
            Component::ParentDir => drop(path.pop()),
            Component::CurDir => {}
            part => path.push(part),
        }
    }
    path
}

impl Diff {
    /// The links that work now and would not once this is applied, by their present paths.
    ///
    /// Looks only in the folders that entries leave and in the top of those that move, so that the
    /// cost follows the change.
    pub fn links_that_break(&self) -> Vec<PathBuf> {
        let leaving = self.edits.iter().filter(|edit| edit.moved || edit.after.is_none());
        let leaving: HashMap<&Path, _> =
            leaving.filter_map(|edit| Some((&*edit.before.as_ref()?.path, edit))).collect();
        let arriving: HashSet<&Path> =
            self.edits.iter().filter_map(|edit| Some(&*edit.after.as_ref()?.path)).collect();
        let afterwards =
            |path: &Path| match path.ancestors().find_map(|above| Some((above, leaving.get(above)?))) {
                Some((above, edit)) => {
                    Some(edit.destination()?.join(path.strip_prefix(above).ok()?).components().collect())
                }
                None => Some(path.to_owned()),
            };

        let moved_folders =
            leaving.iter().filter(|(_, edit)| edit.moved && edit.subject().state.kind == Kind::Folder);
        let folders: BTreeSet<&Path> = leaving
            .keys()
            .filter_map(|path| path.parent())
            .chain(moved_folders.map(|(path, _)| *path))
            .collect();
        let (mut disk, mut broken) = (Disk::default(), Vec::new());
        for folder in folders {
            for link in
                disk.list(folder).unwrap_or_default().into_iter().filter(|listed| listed.kind == Kind::Link)
            {
                let link = folder.join(link.name);
                let (Ok(target), Some::<PathBuf>(moved)) = (disk.read_link(&link), afterwards(&link)) else {
                    continue;
                };
                let (old, new) = (pointee(&link, &target), pointee(&moved, &target));
                let is_there = |path: &Path| path.exists() && afterwards(path).as_deref() == Some(path);
                if old.exists()
                    && afterwards(&old).as_ref() != Some(&new)
                    && !arriving.contains(&*new)
                    && !is_there(&new)
                {
                    broken.push(link);
                }
            }
        }
        broken.sort();
        broken
    }
}
