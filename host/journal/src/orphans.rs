//! The commits that a change may leave with no ref, and that git would one day prune.
//!
//! The change gains a pack of them. Git may prune that too, but the journal has a copy, which an undo brings back.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::disk::Disk;
use crate::{Diff, Kind};

/// How the files of such a pack begin, inside `.git`.
pub const UNDO_PACK: &str = "objects/pack/pack-undo";

pub(crate) fn is_undo_pack(inside_git: &Path) -> bool {
    inside_git.as_os_str().as_encoded_bytes().starts_with(UNDO_PACK.as_bytes())
}

fn text(disk: &mut Disk, path: &Path) -> String {
    let mut bytes = Vec::new();
    let _ = disk.open(path).and_then(|mut file| file.read_to_end(&mut bytes));
    String::from_utf8_lossy(&bytes).into()
}

fn ids(text: &str) -> impl Iterator<Item = String> {
    let is_id = |word: &&str| matches!(word.len(), 40 | 64) && word.bytes().all(|it| it.is_ascii_hexdigit());
    text.split_whitespace().filter(is_id).map(String::from)
}

/// By `.git` folder, the values that the disk has for the refs which `diff` moves or deletes.
pub(crate) fn former_values(diff: &Diff) -> BTreeMap<PathBuf, BTreeSet<String>> {
    let mut disk = Disk::default();
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    let mut packed = BTreeMap::new();
    for edit in diff.edits.iter().filter(|edit| edit.subject().state.kind == Kind::File) {
        let path = &edit.subject().path;
        let Some(git) = path.ancestors().find(|above| above.ends_with(".git")) else { continue };
        let name = path.strip_prefix(git).unwrap_or(path);
        // The stash keeps all but its latest entry in its log.
        if !name.starts_with("refs")
            && !["HEAD", "packed-refs", "logs/refs/stash"].map(Path::new).contains(&name)
        {
            continue;
        }
        let values = all.entry(git.to_owned()).or_default();
        if edit.before.is_some() {
            values.extend(ids(&text(&mut disk, path)));
        } else {
            // A new file hides the packed value of its ref.
            let lines = packed.entry(git).or_insert_with(|| text(&mut disk, &git.join("packed-refs")));
            let ending = format!(" {}", name.display());
            values.extend(lines.lines().filter(|line| line.ends_with(&ending)).flat_map(ids));
        }
    }
    all.retain(|_, values| !values.is_empty());
    all
}
