//! Folders that a tool fills with thousands of files. A preview gives each one line.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use belay_journal::Edit;

const NAMES: [&str; 3] = ["node_modules", "site-packages", "__pycache__"];
const MARKS: [&str; 2] = ["pyvenv.cfg", "CACHEDIR.TAG"];
/// With no more edits than this, each is listed.
const FEW: usize = 3;

/// The edits inside each such folder, and all the others.
pub(super) fn folded<'a>(edits: &[&'a Edit]) -> (BTreeMap<&'a Path, Vec<&'a Edit>>, Vec<&'a Edit>) {
    let paths = || edits.iter().filter(|edit| edit.sides().count() == 1).map(|edit| &*edit.subject().path);
    // A mark counts only where it comes or goes with its folder, or it could be put anywhere to hide a deletion.
    let marks = paths().filter(|path| MARKS.iter().any(|mark| path.ends_with(mark)));
    let mut marked: HashSet<_> = marks.filter_map(Path::parent).collect();
    marked = paths().filter(|path| marked.contains(path)).collect();
    let is_filled =
        |folder: &&Path| marked.contains(folder) || NAMES.iter().any(|name| folder.ends_with(name));

    let mut folders = BTreeMap::<_, Vec<_>>::new();
    let mut rest = Vec::new();
    for edit in edits {
        let outermost = edit.subject().path.ancestors().filter(is_filled).last();
        match outermost.filter(|folder| edit.sides().all(|side| side.path.starts_with(folder))) {
            Some(folder) => folders.entry(folder).or_default().push(*edit),
            None => rest.push(*edit),
        }
    }
    rest.extend(folders.extract_if(.., |_, inside| inside.len() <= FEW).flat_map(|(_, inside)| inside));
    (folders, rest)
}
