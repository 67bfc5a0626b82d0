//! The modes and extended attributes of staged entries.

use std::io;
use std::sync::Arc;

use super::{EntryId, Stage};
use crate::disk::now;
use crate::{Kind, Stat, State, Xattrs};

impl Stage {
    /// With the mode that it will have, where a plugin has made it and left that open.
    pub(crate) fn stat_with_mode(&self, id: EntryId) -> Stat {
        let node = self.node(id);
        let usual = if node.stat.kind == Kind::Folder { 0o755 } else { 0o644 };
        Stat { mode: node.mode().unwrap_or(usual), ..node.stat }
    }

    pub(crate) fn set_mode(&mut self, id: EntryId, mode: u32) {
        let node = self.node_mut(id);
        node.stat.mode = mode & 0o7777;
        node.stat.ctime = now();
    }

    pub(crate) fn xattrs(&mut self, id: EntryId) -> io::Result<Xattrs> {
        let node = &self.nodes[self.entries[id.0].node];
        match (&node.xattrs, &node.seen) {
            (Some(xattrs), _) => Ok(xattrs.to_vec()),
            (_, Some((path, _))) if node.stat.kind.can_open() => self.disk.xattrs(path),
            _ => Ok(node.restored.as_ref().map(|was| was.xattrs.clone()).unwrap_or_default()),
        }
    }

    /// With no value, removes it.
    pub(crate) fn set_xattr(&mut self, id: EntryId, name: &[u8], value: Option<&[u8]>) -> io::Result<()> {
        let mut all = self.xattrs(id)?;
        match (all.iter().position(|(own, _)| own == name), value) {
            (Some(at), Some(value)) => all[at].1 = value.into(),
            (Some(at), None) => drop(all.remove(at)),
            (None, Some(value)) => all.push((name.into(), value.into())),
            (None, None) => {}
        }
        let node = self.node_mut(id);
        node.xattrs = Some(Arc::new(all));
        node.stat.ctime = now();
        Ok(())
    }

    /// Changes just what differs between the two, so that the user's later attributes stay.
    pub(crate) fn remode(&mut self, id: EntryId, from: &State, to: &State) -> io::Result<()> {
        for (name, _) in from.xattrs.iter().filter(|xattr| !to.xattrs.contains(xattr)) {
            self.set_xattr(id, name, None)?;
        }
        for (name, value) in to.xattrs.iter().filter(|xattr| !from.xattrs.contains(xattr)) {
            self.set_xattr(id, name, Some(value))?;
        }
        if let Some(mode) = to.mode.filter(|_| from.mode != to.mode) {
            self.set_mode(id, mode);
        }
        Ok(())
    }
}
