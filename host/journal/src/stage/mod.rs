//! The staged tree: a copy-on-write picture of the disk, loaded one entry at a time.
//!
//! An entry is a name in a folder, and a node is what it names, so hard links share a node. Each
//! entry remembers where it was on the disk, which is all that a diff needs to tell a move.

mod attributes;
mod bytes;
mod caches;
mod checkpoint;
mod compare;
mod lookup;
mod modes;
mod private;
mod restore;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use bytes::StageLimit;
use checkpoint::{Checkpoint, Step};
pub(crate) use compare::state_of;
pub(crate) use modes::Uses;
pub use private::is_private;

use crate::disk::{self, Disk};
use crate::names::{Names, likeness};
use crate::scratch::Scratch;
use crate::{Content, Identity, Kind, Stat, State, Time, Xattrs};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct EntryId(usize);

type NodeId = usize;

pub(crate) const ROOT: EntryId = EntryId(0);

#[derive(Clone)]
struct Entry {
    node: NodeId,
    /// Its folder and name now. `None` once it is removed.
    at: Option<(EntryId, OsString)>,
    /// Its folder and path on the disk. `None` if it is new.
    origin: Option<(EntryId, PathBuf)>,
    /// The names in a folder that were looked at or changed. `None` hides one on the disk.
    children: BTreeMap<OsString, Option<EntryId>>,
}

#[derive(Clone)]
struct Node {
    /// Where the disk has it, and how it looked then.
    seen: Option<(PathBuf, Stat)>,
    stat: Stat,
    /// A file's new bytes.
    content: Option<Content>,
    target: Option<PathBuf>,
    /// The recorded state that a replay makes it from.
    restored: Option<Arc<State>>,
    /// Whether its times were set on purpose.
    retimed: bool,
    /// All of its extended attributes, once one has been changed.
    xattrs: Option<Arc<Xattrs>>,
    /// Whether a native program made it.
    by_program: bool,
    known_writable: bool,
}

/// File changes that have not reached the disk. A clone is a snapshot.
#[derive(Clone)]
pub struct Stage {
    entries: Vec<Entry>,
    #[expect(clippy::vec_box, reason = "nodes are large, and a growing list copies what it holds")]
    nodes: Vec<Box<Node>>,
    /// The nodes of files that have several names on the disk.
    shared: HashMap<(u64, u64), NodeId>,
    /// What is known of the names in each folder on the disk.
    names: HashMap<EntryId, Names>,
    /// The entries that this stage has given their names, by folder and [`likeness`].
    attached: BTreeSet<((EntryId, u64), EntryId)>,
    disk: Disk,
    scratch: Arc<Scratch>,
    open_files: HashMap<NodeId, Arc<File>>,
    budget: bytes::Budget,
    /// Counts its changes.
    revision: u64,
    /// Whether a native program is at work on it now, and whether one has been.
    pub(crate) is_native: bool,
    pub(crate) by_program: bool,
    shape: u64,
    /// The symbolic links that it has made.
    links: Vec<EntryId>,
    origins: modes::Origins,
    checkpoints: Vec<Checkpoint>,
}

/// As [`Path::join`], in one allocation.
pub(crate) fn joined(folder: &Path, name: &OsStr) -> PathBuf {
    let mut path = PathBuf::with_capacity(folder.as_os_str().len() + name.len() + 1);
    path.extend([folder.as_os_str(), name]);
    path
}

impl Stage {
    pub(crate) fn new(scratch: Arc<Scratch>) -> io::Result<Self> {
        let mut stage = Self {
            entries: Vec::new(),
            nodes: Vec::new(),
            shared: HashMap::new(),
            names: HashMap::new(),
            attached: BTreeSet::new(),
            disk: Disk::default(),
            scratch,
            open_files: HashMap::new(),
            budget: bytes::Budget::default(),
            revision: 0,
            is_native: false,
            by_program: false,
            shape: 0,
            links: Vec::new(),
            origins: modes::Origins::default(),
            checkpoints: Vec::new(),
        };
        let stat = stage.disk.stat_on_the_way("/".as_ref())?.ok_or(io::ErrorKind::NotFound)?;
        stage.load(ROOT, "/".into(), stat)?;
        Ok(stage)
    }

    fn node(&self, id: EntryId) -> &Node {
        &self.nodes[self.entries[id.0].node]
    }

    fn node_mut(&mut self, id: EntryId) -> &mut Node {
        self.revision += 1;
        self.log_node(id);
        &mut self.nodes[self.entries[id.0].node]
    }

    fn push_node(&mut self, stat: Stat, seen: Option<(PathBuf, Stat)>, target: Option<PathBuf>) -> NodeId {
        let content = (seen.is_none() && stat.kind == Kind::File).then(|| Content::Memory(Arc::default()));
        self.nodes.push(Box::new(Node {
            seen,
            stat,
            content,
            target,
            restored: None,
            retimed: false,
            xattrs: None,
            by_program: self.is_native,
            known_writable: false,
        }));
        self.nodes.len() - 1
    }

    fn push_entry(&mut self, node: NodeId, origin: Option<(EntryId, PathBuf)>) -> EntryId {
        let id = EntryId(self.entries.len());
        if origin.is_none() && self.nodes[node].stat.kind == Kind::Link {
            self.links.push(id);
        }
        self.entries.push(Entry { node, at: None, origin, children: BTreeMap::new() });
        id
    }

    /// Adds the entry that the disk has at `path`, in `folder`.
    fn load(&mut self, folder: EntryId, path: PathBuf, stat: Stat) -> io::Result<EntryId> {
        let key = (stat.kind != Kind::Folder && stat.links > 1).then_some((stat.mount, stat.identity.0));
        let node = match key.and_then(|key| self.shared.get(&key)) {
            Some(node) => *node,
            None => {
                let target = (stat.kind == Kind::Link).then(|| self.disk.read_link(&path)).transpose()?;
                self.push_node(stat, Some((path.clone(), stat)), target)
            }
        };
        self.shared.extend(key.map(|key| (key, node)));
        let name = path.file_name().map(OsStr::to_owned);
        let id = self.push_entry(node, Some((folder, path)));
        if let Some(name) = name {
            self.place(id, folder, name);
        }
        Ok(id)
    }

    fn origin(&self, id: EntryId) -> Option<&Path> {
        self.entries[id.0].origin.as_ref().map(|(_, path)| path.as_path())
    }

    /// Where the disk has the file, under whatever name the stage has it.
    pub(crate) fn path_on_disk(&self, id: EntryId) -> Option<&Path> {
        self.origin(id).or(self.node(id).seen.as_ref().map(|(path, _)| path.as_path()))
    }

    pub(crate) fn is_changed(&self) -> bool {
        self.revision > 0
    }

    pub(crate) fn revision(&self) -> u64 {
        self.revision
    }

    /// Whether the disk has it, under this name or another.
    pub(crate) fn is_from_disk(&self, id: EntryId) -> bool {
        self.node(id).seen.is_some()
    }

    pub(crate) fn is_tracked(&mut self, id: EntryId) -> bool {
        let origin = self.entries[id.0].origin.as_ref();
        origin.is_some_and(|(_, path)| crate::git_index::is_tracked(&mut self.disk, path))
    }

    /// Changes whenever a folder or a link leaves its place, so that a path could lead somewhere else.
    pub(crate) fn shape(&self) -> u64 {
        self.shape
    }

    /// The folder's entries, by name.
    pub(crate) fn list(&mut self, folder: EntryId) -> io::Result<BTreeMap<OsString, Kind>> {
        let mut names = BTreeMap::new();
        if let Some((_, path)) = &self.entries[folder.0].origin {
            names = self.disk.list(path)?.into_iter().map(|listed| (listed.name, listed.kind)).collect();
        }
        for (name, child) in &self.entries[folder.0].children {
            match child {
                Some(child) => names.insert(name.clone(), self.kind(*child)),
                None => names.remove(name),
            };
        }
        Ok(names)
    }

    /// Loads everything in the folder.
    pub(crate) fn children(&mut self, folder: EntryId) -> io::Result<Vec<(OsString, EntryId)>> {
        let mut children = Vec::new();
        for name in self.list(folder)?.into_keys() {
            children.extend(self.lookup(folder, &name)?.map(|child| (name, child)));
        }
        Ok(children)
    }

    /// Where the entry is now. `None` once it is removed.
    pub(crate) fn path(&self, mut id: EntryId) -> Option<PathBuf> {
        let mut names = Vec::new();
        while id != ROOT {
            let (folder, name) = self.entries[id.0].at.as_ref()?;
            names.push(name.as_os_str());
            id = *folder;
        }
        Some(["/".as_ref()].into_iter().chain(names.into_iter().rev()).collect())
    }

    /// The folder that holds it now.
    pub(crate) fn holder(&self, id: EntryId) -> Option<EntryId> {
        self.entries[id.0].at.as_ref().map(|(folder, _)| *folder)
    }

    pub(crate) fn kind(&self, id: EntryId) -> Kind {
        self.node(id).stat.kind
    }

    pub(crate) fn stat(&self, id: EntryId) -> Stat {
        self.node(id).stat
    }

    /// Equal for two entries exactly when they name the same file.
    pub(crate) fn serial(&self, id: EntryId) -> u64 {
        self.entries[id.0].node as u64
    }

    pub(crate) fn target(&self, id: EntryId) -> Option<&Path> {
        self.node(id).target.as_deref()
    }

    /// The symbolic links that a plugin has made, and that are still there.
    pub(crate) fn new_links(&self) -> Vec<(EntryId, PathBuf)> {
        let new = self.links.iter().copied().filter(|id| !self.node(*id).by_program);
        new.filter_map(|id| Some((id, self.path(id)?))).collect()
    }

    /// The filesystem that holds the entry. A file counts as on its folder's, because on overlayfs
    /// it reports the device of its layer.
    pub(crate) fn mount(&self, id: EntryId) -> u64 {
        match &self.entries[id.0].origin {
            Some((folder, _)) if self.kind(id) != Kind::Folder => self.stat(*folder).mount,
            _ => self.stat(id).mount,
        }
    }

    pub(crate) fn is_mount_point(&self, id: EntryId) -> bool {
        self.entries[id.0].origin.as_ref().is_some_and(|(folder, _)| self.mount(*folder) != self.mount(id))
    }

    /// Fails now as the commit would, if the system does not let the user write here.
    pub(crate) fn check_writable(&mut self, id: EntryId) -> io::Result<()> {
        let node = &mut self.nodes[self.entries[id.0].node];
        if let (Some((path, seen)), false) = (&node.seen, node.known_writable) {
            match self.disk.check_writable(path) {
                // The kernel holds a program to the staged mode of the user's own files.
                Err(error)
                    if self.is_native && error.kind() == io::ErrorKind::PermissionDenied && seen.is_own() => {
                }
                result => node.known_writable = result.map(|()| true)?,
            }
        }
        Ok(())
    }

    pub(crate) fn set_times(&mut self, id: EntryId, atime: Option<Time>, mtime: Option<Time>) {
        let node = self.node_mut(id);
        node.stat.atime = atime.unwrap_or(node.stat.atime);
        node.stat.mtime = mtime.unwrap_or(node.stat.mtime);
        node.stat.ctime = disk::now();
        node.retimed |= atime.is_some() || mtime.is_some();
    }

    fn touch(&mut self, id: EntryId) {
        let (stat, now) = (&mut self.node_mut(id).stat, disk::now());
        (stat.mtime, stat.ctime) = (now, now);
    }

    fn place(&mut self, id: EntryId, folder: EntryId, name: OsString) {
        self.entries[folder.0].children.insert(name.clone(), Some(id));
        self.entries[id.0].at = Some((folder, name));
    }

    /// Puts a detached entry under a free name.
    pub(crate) fn attach(&mut self, id: EntryId, folder: EntryId, name: &OsStr) {
        self.log(|stage| Step::Attached { id, child: stage.entries[folder.0].children.get(name).copied() });
        self.attached.insert(((folder, likeness(name)), id));
        self.place(id, folder, name.into());
        let stat = &mut self.node_mut(id).stat;
        stat.links += 1;
        stat.ctime = disk::now();
        self.touch(folder);
    }

    /// Takes the entry out of its folder. Unless it is attached again, that removes it.
    pub(crate) fn detach(&mut self, id: EntryId) {
        if let Some((folder, name)) = self.entries[id.0].at.take() {
            let was_attached =
                !self.attached.is_empty() && self.attached.remove(&((folder, likeness(&name)), id));
            self.log(|_| Step::Detached { id, folder, name: name.clone(), was_attached });
            self.entries[folder.0].children.insert(name, None);
            self.shape += u64::from(self.kind(id) != Kind::File);
            let stat = &mut self.node_mut(id).stat;
            stat.links = stat.links.saturating_sub(1);
            stat.ctime = disk::now();
            self.touch(folder);
        }
    }

    /// Makes an empty file, an empty folder or a symbolic link under a free name.
    pub(crate) fn create(
        &mut self,
        folder: EntryId,
        name: &OsStr,
        kind: Kind,
        target: Option<PathBuf>,
    ) -> EntryId {
        let id = self.new_entry(folder, kind, target);
        self.attach(id, folder, name);
        id
    }

    /// An entry with no name yet, on the filesystem of `folder`.
    fn new_entry(&mut self, folder: EntryId, kind: Kind, target: Option<PathBuf>) -> EntryId {
        let now = disk::now();
        let stat = Stat {
            kind,
            size: target.as_ref().map_or(0, |target| target.as_os_str().len() as u64),
            links: 0,
            atime: now,
            mtime: now,
            ctime: now,
            mode: 0,
            owner: (0, 0),
            identity: Identity(0, None),
            mount: self.mount(folder),
            is_placeholder: false,
        };
        let node = self.push_node(stat, None, target);
        self.push_entry(node, None)
    }

    /// Gives the file `twin` one more name.
    pub(crate) fn link(&mut self, twin: EntryId, folder: EntryId, name: &OsStr) -> EntryId {
        let id = self.push_entry(self.entries[twin.0].node, None);
        self.attach(id, folder, name);
        id
    }
}

impl Drop for Stage {
    /// Nobody need wait while a large tree is freed, unless it has files in the scratch folder to remove.
    fn drop(&mut self) {
        if self.nodes.len() > 2000
            && !self.nodes.iter().any(|node| matches!(node.content, Some(Content::Spilled(_))))
        {
            let tree = (std::mem::take(&mut self.entries), std::mem::take(&mut self.nodes));
            let _ = std::thread::Builder::new().spawn(move || drop(tree));
        }
    }
}
