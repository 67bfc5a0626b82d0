//! Compares a stage with the disk that it was loaded from, and lists the edits between them.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use super::{EntryId, NodeId, ROOT, Stage, joined};
use crate::error::At;
use crate::os_bytes::StoredPath;
use crate::{Content, Diff, Edit, Error, Kind, Side, Stat, State};

const MAX_PATH: usize = 4096;

/// An entry that is still in the tree.
struct Live {
    id: EntryId,
    path: PathBuf,
    /// The filesystem of the folder that holds it now.
    mount: u64,
}

/// One name from before to after. The two differ where a new entry stands in for a removed one.
struct Pair<'a> {
    before: Option<EntryId>,
    after: Option<&'a Live>,
}

pub(crate) fn state_of(stat: &Stat, target: &Option<PathBuf>) -> State {
    State {
        kind: stat.kind,
        size: if stat.kind == Kind::Folder { 0 } else { stat.size },
        mtime: stat.mtime,
        atime: None,
        mode: Some(stat.mode),
        owner: Some(stat.owner),
        identity: Some(stat.identity),
        content: None,
        target: target.clone(),
        shared: stat.kind != Kind::Folder && stat.links > 1,
        twin: None,
        xattrs: Vec::new(),
        leftover_since: None,
    }
}

impl Stage {
    /// What committing this stage would do. Reads no file's bytes.
    pub fn diff(&mut self) -> Result<Diff, Error> {
        if !self.is_changed() {
            return Ok(Diff::default());
        }
        let live = self.live()?;
        let pairs = self.pairs(&live);

        // Of a file's several names, one carries its bytes and the others are links to that one.
        // A name that lasts through the change comes first, because it is there on both sides.
        let (mut first_before, mut first_after) = (HashMap::new(), HashMap::new());
        for pair in &pairs {
            if let Some(id) = pair.before {
                first_before.entry(self.entries[id.0].node).or_insert(id);
            }
            if let Some(live) = pair.after {
                first_after.entry(self.entries[live.id.0].node).or_insert(live);
            }
        }

        let mut diff = Diff { by_program: self.by_program, ..Diff::default() };
        for pair in &pairs {
            let mut edit = Edit::between(None, None);
            match (pair.before, pair.after) {
                (Some(id), Some(live)) => {
                    let leads = first_after[&self.entries[live.id.0].node].id == live.id;
                    self.add_lasting(&mut diff, id, live, leads)?;
                    continue;
                }
                (Some(id), None) => {
                    let first = first_before[&self.entries[id.0].node];
                    let mut side = self.side_before(&mut diff, id, true)?;
                    side.state.content =
                        (side.state.kind == Kind::File).then(|| Content::Disk(side.path.clone()));
                    side.state.twin = self.origin(first).filter(|_| first != id).map(Path::to_owned);
                    edit.before = Some(side);
                }
                (None, Some(live)) => {
                    let first = first_after[&self.entries[live.id.0].node];
                    let mut state = self.state_of_new(live.id);
                    state.twin = (first.id != live.id).then(|| first.path.clone());
                    edit.after = Some(Side { path: live.path.clone(), state });
                    self.expect_free(&mut diff, live.id);
                }
                (None, None) => continue,
            }
            diff.edits.push(edit);
        }
        if diff.edits.is_empty() {
            return Ok(Diff::default());
        }
        for live in live.iter().filter(|live| self.is_mount_point(live.id)) {
            diff.drives.push(StoredPath(live.path.clone()));
        }
        diff.edits.sort_by(|a, b| a.subject().path.cmp(&b.subject().path));
        Ok(diff)
    }

    fn live(&mut self) -> Result<Vec<Live>, Error> {
        let mut live = vec![Live { id: ROOT, path: "/".into(), mount: self.mount(ROOT) }];
        let mut folders = vec![(ROOT, PathBuf::from("/"), self.mount(ROOT))];
        while let Some((folder, path, mount)) = folders.pop() {
            let crosses = self.origin(folder).is_some() && mount != self.mount(folder);
            if crosses {
                self.children(folder).at(&path)?;
            }
            for (name, id) in &self.entries[folder.0].children {
                let (Some(id), path) = (*id, joined(&path, name)) else { continue };
                if path.as_os_str().len() >= MAX_PATH && !self.stays(id, id) {
                    return Err(Errno::NAMETOOLONG).at(&path);
                }
                if self.kind(id) == Kind::Folder {
                    let own = if self.stays(id, id) && !crosses { self.mount(id) } else { mount };
                    folders.push((id, path.clone(), own));
                }
                live.push(Live { id, path, mount });
            }
        }
        Ok(live)
    }

    /// Whether `after` is in the same folder, under the same name, as `before` is on the disk.
    pub(super) fn stays(&self, before: EntryId, after: EntryId) -> bool {
        match (&self.entries[before.0].origin, &self.entries[after.0].at) {
            (Some((old, path)), Some((new, name))) => old == new && path.file_name() == Some(name),
            _ => before == ROOT,
        }
    }

    /// Pairs the names on the disk with those in the stage. The ones that last come first.
    fn pairs<'a>(&mut self, live: &'a [Live]) -> Vec<Pair<'a>> {
        let mut names: HashMap<NodeId, usize> = HashMap::new();
        let mut is_live = vec![false; self.entries.len()];
        for live in live {
            *names.entry(self.entries[live.id.0].node).or_default() += 1;
            is_live[live.id.0] = true;
        }
        let mut removed = vec![false; self.entries.len()];
        let (mut by_node, mut by_path) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        for (index, entry) in self.entries.iter().enumerate().filter(|(index, _)| !is_live[*index]) {
            if let Some((_, path)) = &entry.origin {
                removed[index] = true;
                by_node.entry(entry.node).or_default().push(EntryId(index));
                by_path.insert(path.clone(), EntryId(index));
            }
        }

        let mut pairs = Vec::new();
        for live in live {
            let node = self.entries[live.id.0].node;
            let before = if self.origin(live.id).is_some() {
                Some(live.id)
            } else if self.nodes[node].seen.is_some() {
                // Linking a file and then removing its old name is a move.
                by_node.get_mut(&node).and_then(Vec::pop)
            } else {
                // Renaming a new file over an old one is how programs save. As an edit, the file
                // keeps its mode, owner and attributes, which a guest has no way to copy.
                let old = self.name_on_disk(live.id).and_then(|path| by_path.get(&path)).copied();
                old.filter(|old| {
                    let (old_node, new_node) = (self.node(*old), &self.nodes[node]);
                    let lone_file = |stat: &Stat| stat.kind == Kind::File && stat.links == 1;
                    old_node.seen.as_ref().is_some_and(|(_, stat)| lone_file(stat))
                        && !names.contains_key(&self.entries[old.0].node)
                        && lone_file(&new_node.stat)
                        && new_node.restored.is_none()
                        && self.check_writable(*old).is_ok()
                })
            };
            if let Some(before) = before {
                removed[before.0] = false;
            }
            pairs.push(Pair { before, after: Some(live) });
        }
        pairs.sort_by_key(|pair| pair.before.is_none());
        let removed = removed.into_iter().enumerate().filter(|(_, removed)| *removed);
        pairs.extend(removed.map(|(index, _)| Pair { before: Some(EntryId(index)), after: None }));
        pairs
    }

    fn expect_free(&self, diff: &mut Diff, id: EntryId) {
        diff.seen.extend(self.name_on_disk(id).map(|path| (path, None)));
    }

    fn seen(&self, id: EntryId) -> Stat {
        self.node(id).seen.as_ref().map_or(self.stat(id), |(_, stat)| *stat)
    }

    /// `remade` asks for all that it takes to make the entry again.
    fn side_before(&mut self, diff: &mut Diff, id: EntryId, remade: bool) -> Result<Side, Error> {
        let (path, stat) = (self.origin(id).map(Path::to_owned).unwrap_or_default(), self.seen(id));
        let mut state = state_of(&stat, &self.node(id).target);
        if remade
            && !(matches!(stat.kind, Kind::File | Kind::Folder | Kind::Link)
                || self.by_program && stat.kind != Kind::Device)
        {
            return Err(std::io::Error::other("a pipe, socket or device cannot be saved or copied"))
                .at(&path);
        }
        if remade && stat.is_placeholder {
            return Err(Error::Placeholder(path));
        }
        if remade && stat.kind.can_open() {
            state.xattrs = match self.disk.xattrs(&path) {
                // The commit reports this as the conflict that it is.
                Err(error) if error.kind() == std::io::ErrorKind::NotFound => Vec::new(),
                xattrs => xattrs.at(&path)?,
            };
        }
        diff.seen.push((path.clone(), Some(stat)));
        Ok(Side { path, state })
    }

    fn state_of_new(&self, id: EntryId) -> State {
        let node = self.node(id);
        let mut state = state_of(&node.stat, &node.target);
        state.atime = node.retimed.then_some(node.stat.atime);
        state.content = node.content.clone();
        match (&node.seen, &node.restored) {
            (Some((path, _)), _) if state.kind == Kind::File => {
                state.content.get_or_insert_with(|| Content::Disk(path.clone()));
            }
            (Some(_), _) => {}
            (None, Some(restored)) => {
                (state.owner, state.identity, state.xattrs) = (restored.owner, None, restored.xattrs.clone());
                state.mode = restored.mode.map(|_| node.stat.mode);
            }
            (None, None) => (state.mode, state.owner, state.identity) = (node.mode(), None, None),
        }
        if let Some(xattrs) = &node.xattrs {
            state.xattrs = xattrs.to_vec();
        }
        state
    }

    /// Adds the edit, if any, for a name that is there before and after. Only the name that
    /// `leads` records what happens to the file itself.
    fn add_lasting(&mut self, diff: &mut Diff, id: EntryId, live: &Live, leads: bool) -> Result<(), Error> {
        let (seen, node) = (self.seen(id), self.node(live.id));
        let old_folder = self.entries[id.0].origin.as_ref().map_or(ROOT, |(folder, _)| *folder);
        let (moved, across) = (!self.stays(id, live.id), live.mount != self.mount(old_folder));
        let content = node.content.clone().filter(|_| leads || across);
        let new_times =
            leads && (node.stat.mtime != seen.mtime || node.retimed && node.stat.atime != seen.atime);
        let retimed = new_times && content.is_none() && (seen.kind != Kind::Folder || node.retimed);
        let xattrs = node.xattrs.clone().filter(|_| leads);
        let new_mode = leads && content.is_none() && node.stat.mode != seen.mode;
        if !(moved || across || new_times || content.is_some() || new_mode || xattrs.is_some()) {
            return Ok(());
        }

        let (now, sets_atime) = (node.stat, node.retimed && node.stat.atime != seen.atime);
        let mode = node.mode().unwrap_or(seen.mode & !0o6000);
        let mut before = self.side_before(diff, id, across)?;
        if xattrs.is_some() {
            before.state.xattrs = self.disk.xattrs(&before.path).at(&before.path)?;
        }
        let mut after = Side { path: live.path.clone(), state: before.state.clone() };
        if let Some(xattrs) = xattrs {
            after.state.xattrs = xattrs.to_vec();
        }
        if new_mode {
            after.state.mode = Some(now.mode);
        }
        let remoded = new_mode || before.state.xattrs != after.state.xattrs;
        if sets_atime {
            (before.state.atime, after.state.atime) = (Some(seen.atime), Some(now.atime));
        }
        after.state.mtime = now.mtime;
        if content.is_some() {
            if seen.is_placeholder {
                return Err(Error::Placeholder(before.path));
            }
            before.state.content = Some(Content::Disk(before.path.clone()));
            (after.state.content, after.state.size, after.state.mode) = (content, now.size, Some(mode));
        }
        if moved {
            self.expect_free(diff, live.id);
        }

        let edit = Edit { before: Some(before), after: Some(after), moved, retimed, remoded, across };
        if seen.kind == Kind::Folder && new_times && !retimed {
            diff.folders.push(Edit { moved: false, remoded: false, across: false, ..edit.clone() });
        }
        if moved || retimed || remoded || edit.rewrites() {
            diff.edits.push(edit);
        } else if across {
            diff.carried.push(edit);
        }
        Ok(())
    }
}
