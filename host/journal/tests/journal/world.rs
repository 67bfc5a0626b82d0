//! A real folder with a journal beside it.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use belay_journal::{
    Access, Author, Change, Diff, Error, Handle, Journal, OnConflict, Open, Options, Outcome, Rules,
    Selection, View,
};
use tempfile::TempDir;

pub struct World {
    pub root: PathBuf,
    pub home: PathBuf,
    pub journal: Journal,
    pub _folder: TempDir,
}

pub struct Under(pub Vec<PathBuf>);

impl Rules for Under {
    fn access(&self, path: &Path, _: bool) -> Access {
        if self.0.iter().any(|root| path.starts_with(root)) { Access::Write } else { Access::Outside }
    }
    fn is_plain(&self, name: &std::ffi::OsStr) -> bool {
        self.0.iter().all(|root| !root.ends_with(name))
    }
    fn is_pinned(&self, path: &Path) -> bool {
        self.0.iter().any(|root| root.starts_with(path))
    }
    fn shapes_contents(&self, _: &Path) -> bool {
        false
    }
}

/// A call in progress, with shorthands that panic on any error.
pub struct Call {
    pub view: View,
    pub root: Handle,
}

impl Call {
    pub fn start(journal: &Journal, mounts: &[(&str, &Path)]) -> Self {
        let rules = Under(mounts.iter().map(|(_, real)| real.into()).collect());
        let view = View::new(journal.stage().unwrap(), mounts, Box::new(rules), 1 << 30).unwrap();
        Self { root: view.preopens().pop().unwrap().0, view }
    }
    pub fn write(&mut self, path: &str, bytes: impl AsRef<[u8]>) -> &mut Self {
        let open = Open { write: true, create: true, truncate: true, follow: true, ..Open::default() };
        let file = self.view.open(&self.root, path, open).unwrap();
        self.view.write(&file, Some(0), bytes.as_ref()).unwrap();
        self
    }
    pub fn rename(&mut self, from: &str, to: &str) -> &mut Self {
        self.view.rename(&self.root, from, &self.root, to).unwrap();
        self
    }
    pub fn link(&mut self, from: &str, to: &str) -> &mut Self {
        self.view.hard_link(&self.root, from, &self.root, to).unwrap();
        self
    }
    pub fn symlink(&mut self, path: &str, target: &str) -> &mut Self {
        self.view.symlink(&self.root, path, target).unwrap();
        self
    }
    pub fn mkdir(&mut self, path: &str) -> &mut Self {
        self.view.create_folder(&self.root, path).unwrap();
        self
    }
    pub fn remove(&mut self, path: &str) -> &mut Self {
        self.view.remove_file(&self.root, path).unwrap();
        self
    }
    pub fn rmdir(&mut self, path: &str) -> &mut Self {
        self.view.remove_folder(&self.root, path).unwrap();
        self
    }
    pub fn diff(self) -> Diff {
        self.view.finish().unwrap().diff().unwrap()
    }
}

pub fn on_conflict(on_conflict: OnConflict) -> Selection {
    Selection { on_conflict, ..Selection::default() }
}

/// The seeds of a property test. `BELAY_TEST_SEQUENCES` sets how many, and `BELAY_TEST_SEED` the first.
pub fn seeds(usual: u64) -> std::ops::Range<u64> {
    let number = |name: &str, default: u64| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = number("BELAY_TEST_SEED", 0);
    first..first + number("BELAY_TEST_SEQUENCES", usual)
}

/// In memory where there is such a place, because these tests make thousands of syncs.
pub fn quick_folder() -> TempDir {
    TempDir::new_in("/dev/shm").or_else(|_| TempDir::new()).unwrap()
}

impl World {
    pub fn new(files: &[(&str, &str)]) -> Self {
        Self::inside(TempDir::new().unwrap(), files)
    }

    /// A name that ends in a slash is a folder. Everything is dated 2020.
    pub fn inside(folder: TempDir, files: &[(&str, &str)]) -> Self {
        let base = folder.path().canonicalize().unwrap();
        let (root, home) = (base.join("root"), base.join("home"));
        fill(&root, files);
        Self { journal: Journal::open(&home, Options::default()).unwrap(), root, home, _folder: folder }
    }

    pub fn call(&self) -> Call {
        Call::start(&self.journal, &[("/", &self.root)])
    }

    pub fn stage(&self, work: impl FnOnce(&mut Call) -> &mut Call) -> Diff {
        let mut call = self.call();
        work(&mut call);
        call.diff()
    }

    pub fn apply(&self, work: impl FnOnce(&mut Call) -> &mut Call) -> Change {
        self.journal.commit(&mut self.stage(work), Author::default()).unwrap()
    }

    pub fn undo(&self) -> Result<Outcome, Error> {
        self.journal.undo(None, &Selection::default())
    }

    pub fn redo(&self) -> Result<Outcome, Error> {
        self.journal.redo(None, &Selection::default())
    }

    /// These names, as `--only` takes them.
    pub fn paths(&self, names: &[&str]) -> Vec<PathBuf> {
        names.iter().map(|name| self.root.join(name)).collect()
    }

    pub fn only(&self, names: &[&str]) -> Selection {
        Selection { only: self.paths(names), ..Selection::default() }
    }

    pub fn propose(&self, work: impl FnOnce(&mut Call) -> &mut Call) -> u64 {
        self.journal.propose(&mut self.stage(work), Author::default()).unwrap().id
    }

    pub fn in_run(&self, work: impl FnOnce(&mut Call) -> &mut Call) {
        self.journal.commit(&mut self.stage(work), Author { run: Some(1), source: "test".into() }).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    pub fn put(&self, path: &str, text: &str) {
        fs::write(self.root.join(path), text).unwrap();
    }

    pub fn tree(&self) -> Tree {
        tree(&self.root)
    }

    /// Each entry as `name=text`, `folder/` or `link->target`.
    pub fn listing(&self) -> String {
        let show = |(path, entry): (&PathBuf, &Entry)| match entry.kind {
            'f' => format!("{}={}", path.display(), String::from_utf8_lossy(&entry.bytes)),
            'l' => format!("{}->{}", path.display(), String::from_utf8_lossy(&entry.bytes)),
            _ => format!("{}/", path.display()),
        };
        self.tree().iter().skip(1).map(show).collect::<Vec<_>>().join(" ")
    }

    pub fn conflicts<T: std::fmt::Debug>(&self, result: Result<T, Error>) -> Vec<String> {
        let Err(Error::Conflict(conflicts)) = result else { panic!("expected a conflict: {result:?}") };
        conflicts
            .iter()
            .map(|conflict| conflict.path.strip_prefix(&self.root).unwrap().display().to_string())
            .collect()
    }
}

pub fn fill(root: &Path, files: &[(&str, &str)]) {
    fs::create_dir_all(root).unwrap();
    for (name, text) in files {
        let path = root.join(name);
        fs::create_dir_all(if name.ends_with('/') { &path } else { path.parent().unwrap() }).unwrap();
        if !name.ends_with('/') {
            fs::write(path, text).unwrap();
        }
    }
    for path in tree(root).keys() {
        let long_ago = UNIX_EPOCH + Duration::new(1_577_836_800, path.as_os_str().len() as u32);
        let times = fs::FileTimes::new().set_accessed(long_ago).set_modified(long_ago);
        fs::File::open(root.join(path)).unwrap().set_times(times).unwrap();
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub kind: char,
    pub bytes: Vec<u8>,
    pub mode: u32,
    pub mtime: (i64, i64),
    /// The first name of the same file, in the tree's order.
    pub same_as: PathBuf,
}

pub type Tree = BTreeMap<PathBuf, Entry>;

pub fn tree(root: &Path) -> Tree {
    fn visit(root: &Path, name: PathBuf, names: &mut BTreeMap<u64, PathBuf>, tree: &mut Tree) {
        let path = root.join(&name);
        let meta = path.symlink_metadata().unwrap();
        let (kind, bytes) = match meta.file_type() {
            kind if kind.is_file() => ('f', fs::read(&path).unwrap()),
            kind if kind.is_symlink() => {
                ('l', path.read_link().unwrap().into_os_string().into_encoded_bytes())
            }
            kind => (if kind.is_dir() { 'd' } else { '?' }, Vec::new()),
        };
        let same_as = names.entry(meta.ino()).or_insert(name.clone()).clone();
        tree.insert(
            name.clone(),
            Entry { kind, bytes, mode: meta.mode(), mtime: (meta.mtime(), meta.mtime_nsec()), same_as },
        );
        if kind == 'd' {
            let mut inside: Vec<_> =
                path.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
            inside.sort();
            inside.into_iter().for_each(|child| visit(root, name.join(child), names, tree));
        }
    }
    let mut tree = Tree::new();
    visit(root, PathBuf::new(), &mut BTreeMap::new(), &mut tree);
    tree
}

/// Forgets the times that were taken from the clock, which differ from one try to the next.
pub fn without_recent_times(mut tree: Tree) -> Tree {
    for entry in tree.values_mut().filter(|entry| entry.mtime.0 > 1_700_000_000) {
        entry.mtime = (0, 0);
    }
    tree
}

/// Names the first entry that differs.
#[track_caller]
pub fn assert_same(found: &Tree, expected: &Tree, after: &str, context: &str) {
    if let Some(path) =
        found.keys().chain(expected.keys()).find(|path| found.get(*path) != expected.get(*path))
    {
        let show = |tree: &Tree| {
            tree.get(path)
                .map(|entry| (entry.kind, entry.bytes.len(), entry.mode, entry.mtime, entry.same_as.clone()))
        };
        panic!("after {after}, {path:?} is {:?} and not {:?}; {context}", show(found), show(expected));
    }
}
