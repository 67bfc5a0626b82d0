//! Where a change's paths lead while only some of its folder moves are applied.
//!
//! An edit has one path in the tree as it was before the whole change, and one in the tree as it is after.

use std::borrow::Cow;
use std::collections::HashMap;
use std::path::Path;

use crate::{Diff, Edit, Kind};

/// Folders that swap their nesting have no place at all while only one of them has moved.
const MAX_DEPTH: usize = 64;

pub(crate) type Slot<'a> = (usize, &'a Path);

pub(crate) struct Places<'a> {
    edits: &'a [Edit],
    /// The parts that move a folder, by its path before and by its path after.
    folders: [HashMap<&'a Path, usize>; 2],
}

impl<'a> Places<'a> {
    pub fn new(diff: &'a Diff) -> Self {
        let mut folders = [HashMap::new(), HashMap::new()];
        for (part, edit) in diff.edits.iter().enumerate() {
            if edit.moved && edit.subject().state.kind == Kind::Folder {
                for (by_path, side) in folders.iter_mut().zip(edit.sides()) {
                    by_path.insert(side.path.as_path(), part);
                }
            }
        }
        Self { edits: &diff.edits, folders }
    }

    /// Where `path`, which is from the tree after the change or the one before it, is while just these parts are applied.
    pub fn locate<'p>(
        &self,
        path: &'p Path,
        is_after: bool,
        is_applied: &dyn Fn(usize) -> bool,
    ) -> Cow<'p, Path> {
        self.follow(path, is_after, is_applied, MAX_DEPTH)
    }

    /// The sides of an edit that lie in a moved folder, each as the part that moves it and the path inside. A name
    /// there has two paths, one in each tree.
    pub fn slots<'e>(&self, edit: &'e Edit) -> impl Iterator<Item = Slot<'e>> {
        [&edit.before, &edit.after].into_iter().zip(&self.folders).filter_map(|(side, folders)| {
            let path = &side.as_ref().filter(|_| !folders.is_empty())?.path;
            path.ancestors()
                .skip(1)
                .find_map(|above| Some((*folders.get(above)?, path.strip_prefix(above).ok()?)))
        })
    }

    fn follow<'p>(
        &self,
        path: &'p Path,
        is_after: bool,
        is_applied: &dyn Fn(usize) -> bool,
        depth: usize,
    ) -> Cow<'p, Path> {
        let folders = &self.folders[usize::from(is_after)];
        if folders.is_empty() || depth == 0 {
            return path.into();
        }
        let moved = path.ancestors().skip(1).find_map(|above| Some((above, *folders.get(above)?)));
        let Some((above, part)) = moved else { return path.into() };
        let Edit { before: Some(before), after: Some(after), .. } = &self.edits[part] else {
            return path.into();
        };
        let folder = if is_applied(part) { &after.path } else { &before.path };
        let folder = self.follow(folder, is_applied(part), is_applied, depth - 1);
        folder.join(path.strip_prefix(above).unwrap_or(path)).into()
    }
}
