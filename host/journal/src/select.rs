//! Which parts of a change go together.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Bound;
use std::path::{Path, PathBuf};

use crate::replay::Places;
use crate::{Change, Diff, Direction, Edit, Status};

fn paths(edit: &Edit) -> impl Iterator<Item = &Path> {
    edit.sides().map(|side| side.path.as_path())
}

/// Parts of a change, by their paths.
pub(crate) struct PartsByPath(BTreeMap<PathBuf, Vec<usize>>);

impl PartsByPath {
    pub fn new(paths: impl IntoIterator<Item = (usize, PathBuf)>) -> Self {
        let mut all = BTreeMap::<_, Vec<_>>::new();
        for (part, path) in paths {
            all.entry(path).or_default().push(part);
        }
        Self(all)
    }

    /// Those at `path` or inside it.
    pub fn under(&self, path: &Path) -> impl Iterator<Item = usize> {
        let from_there = self.0.range::<Path, _>((Bound::Included(path), Bound::Unbounded));
        from_there.take_while(move |(own, _)| own.starts_with(path)).flat_map(|(_, parts)| parts).copied()
    }

    /// Those at a folder that holds `path`.
    pub fn above(&self, path: &Path) -> impl Iterator<Item = usize> {
        path.ancestors().skip(1).filter_map(|above| self.0.get(above)).flatten().copied()
    }
}

/// For each of the parts that has any, the others that take or leave one of its names in a moved folder.
fn rivals(diff: &Diff, parts: &BTreeSet<usize>) -> HashMap<usize, Vec<usize>> {
    let places = Places::new(diff);
    let mut by_slot = HashMap::<_, BTreeSet<_>>::new();
    for &part in parts {
        for slot in places.slots(&diff.edits[part]) {
            by_slot.entry(slot).or_default().insert(part);
        }
    }
    let mut rivals = HashMap::<_, Vec<_>>::new();
    for sharers in by_slot.values().filter(|sharers| sharers.len() > 1) {
        for part in sharers {
            rivals.entry(*part).or_default().extend(sharers.iter().filter(|other| *other != part));
        }
    }
    rivals
}

/// The folders that hold the paths of these edits.
fn holders<'a>(edits: impl Iterator<Item = &'a Edit>) -> HashSet<&'a Path> {
    let mut holders = HashSet::new();
    for path in edits.flat_map(paths) {
        // Whatever is there has its own folders there too.
        path.ancestors().skip(1).all(|above| holders.insert(above));
    }
    holders
}

/// The `open` parts that make or remove a folder that holds any of the `chosen`.
pub(crate) fn their_folders(diff: &Diff, open: &BTreeSet<usize>, chosen: &BTreeSet<usize>) -> Vec<usize> {
    let holders = holders(chosen.iter().map(|part| &diff.edits[*part]));
    let is_holder = |part: &&usize| {
        let edit = &diff.edits[**part];
        edit.is_of_folder() && holders.contains(&*edit.subject().path)
    };
    open.difference(chosen).filter(is_holder).copied().collect()
}

/// The `open` parts at or under a path in `only`, and those that share a name with any of these.
///
/// Both ends of each chosen move join `only`, so that a file is followed through a run.
pub(crate) fn at_paths(diff: &Diff, open: &BTreeSet<usize>, only: &mut HashSet<PathBuf>) -> BTreeSet<usize> {
    let names = |part: usize| paths(&diff.edits[part]).map(Path::to_owned);
    let index = PartsByPath::new(open.iter().flat_map(|part| std::iter::repeat(*part).zip(names(*part))));
    let rivals = rivals(diff, open);
    let mut chosen = BTreeSet::new();
    let mut rest: Vec<_> = only.iter().flat_map(|path| index.under(path)).collect();
    while let Some(part) = rest.pop() {
        if chosen.insert(part) {
            rest.extend(rivals.get(&part).into_iter().flatten());
            for path in names(part).filter(|path| only.insert(path.clone())) {
                rest.extend(index.under(&path));
            }
        }
    }
    chosen
}

/// As [`at_paths`], with what those cannot do without: their folders, and whatever has the name of one that is to be
/// made. With no paths, all that is `open`.
pub(crate) fn choose(
    diff: &Diff,
    open: &BTreeSet<usize>,
    only: &mut HashSet<PathBuf>,
    direction: Direction,
) -> BTreeSet<usize> {
    if only.is_empty() {
        return open.clone();
    }
    let mut chosen = at_paths(diff, open, only);
    let mut needed = HashSet::new();
    let rivals = rivals(diff, open);
    loop {
        let mut more = their_folders(diff, open, &chosen);
        more.extend(
            chosen.iter().filter_map(|part| rivals.get(part)).flatten().filter(|it| !chosen.contains(it)),
        );
        needed.extend(more.iter().filter_map(|part| Some(&*direction.sides(&diff.edits[*part]).1?.path)));
        for &part in open.difference(&chosen) {
            let (from, to) = direction.sides(&diff.edits[part]);
            if from.is_some_and(|from| needed.contains(&*from.path)) {
                needed.extend(to.map(|to| &*to.path));
                more.push(part);
            }
        }
        if more.is_empty() {
            return chosen;
        }
        chosen.extend(more);
    }
}

impl Change {
    /// The parts of its `diff` with this fate that a selection of these paths would take.
    pub fn part_at(&self, diff: &Diff, fate: Status, only: &[PathBuf]) -> BTreeSet<usize> {
        let direction = if fate == Status::Applied { Direction::Undo } else { Direction::Redo };
        choose(diff, &self.parts(fate), &mut only.iter().cloned().collect(), direction)
    }
}

impl Diff {
    /// These parts, in the groups that can be taken or left each by itself, such as the two halves of a swap.
    ///
    /// A folder that comes or goes with what it holds is in none.
    pub fn choices(&self, parts: &BTreeSet<usize>) -> Vec<Vec<usize>> {
        let rivals = rivals(self, parts);
        let mut by_path = HashMap::<_, Vec<_>>::new();
        for &part in parts {
            for path in paths(&self.edits[part]).collect::<BTreeSet<_>>() {
                by_path.entry(path).or_default().push(part);
            }
        }
        // A folder that takes or leaves another entry's name goes with that entry, and with all that it holds.
        let folders = parts.iter().map(|part| &self.edits[*part]).filter(|edit| edit.is_of_folder());
        let contested: HashSet<_> = folders.flat_map(paths).filter(|path| by_path[path].len() > 1).collect();
        let names = |part: usize| {
            let above =
                paths(&self.edits[part]).flat_map(Path::ancestors).filter(|above| contested.contains(above));
            paths(&self.edits[part]).chain(above)
        };
        for &part in parts {
            for name in names(part) {
                by_path.entry(name).or_default().push(part);
            }
        }

        let holders = holders(parts.iter().map(|part| &self.edits[*part]));
        let mut groups = Vec::new();
        for &first in parts {
            let path = &*self.edits[first].subject().path;
            if self.edits[first].is_of_folder() && holders.contains(path) && !contested.contains(path) {
                continue;
            }
            let mut group = BTreeSet::new();
            let mut rest = vec![path];
            while let Some(name) = rest.pop() {
                for part in by_path.remove(name).unwrap_or_default() {
                    if group.insert(part) {
                        rest.extend(names(part));
                        rest.extend(rivals.get(&part).into_iter().flatten().flat_map(|rival| names(*rival)));
                    }
                }
            }
            if !group.is_empty() {
                groups.push(group.into_iter().collect());
            }
        }
        groups
    }
}
