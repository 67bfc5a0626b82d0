//! Does to the view what a program has done to its copy.

use std::collections::{HashMap, HashSet};
use std::ffi::{OsStr, OsString};
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileTypeExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use belay_journal::{FsError, Handle, Kind, View};
use rustix::io::Errno;

use super::{CHUNK, Copy, Id, Original, id_of, mtime_of, stamp_of};
use crate::Complaints;

/// An entry of the copy, as the program has left it.
struct Left {
    path: PathBuf,
    meta: Metadata,
    /// Its folder, by its place in the list. A root has none.
    folder: Option<usize>,
}

struct Replay<'a> {
    view: &'a mut View,
    originals: &'a HashMap<Id, Original>,
    /// The originals that the copy still has, by their serial in the view.
    lasting: HashSet<u64>,
    /// Each entry of the copy that has its place in the view.
    placed: HashMap<Id, Handle>,
    /// The originals' names that last. All others go, with what they still hold.
    kept: HashSet<Handle>,
}

fn kind_of(meta: &Metadata) -> Kind {
    match meta.file_type() {
        kind if kind.is_dir() => Kind::Folder,
        kind if kind.is_symlink() => Kind::Link,
        kind if kind.is_fifo() => Kind::Fifo,
        kind if kind.is_socket() => Kind::Socket,
        kind if kind.is_file() => Kind::File,
        _ => Kind::Device,
    }
}

fn is_across(error: &FsError) -> bool {
    matches!(error, FsError::Os(error) if Errno::from_io_error(error) == Some(Errno::XDEV))
}

impl Copy {
    /// All that is in it, folders before what they hold.
    fn walk(&self) -> io::Result<Vec<Left>> {
        let mut all = Vec::new();
        for path in (0..self.roots.len()).map(|index| self.source(index)) {
            all.push(Left { meta: path.symlink_metadata()?, path, folder: None });
        }
        let mut next = 0;
        while let Some(Left { path, meta, .. }) = all.get(next) {
            let is_untouched_blank =
                self.originals.get(&id_of(meta)).is_some_and(|it| it.is_blank && meta.mode() & 0o777 == 0);
            let needed = if meta.is_dir() { 0o500 } else { 0o400 };
            if !is_untouched_blank && !meta.is_symlink() && meta.mode() & needed != needed {
                fs::set_permissions(path, Permissions::from_mode(meta.mode() | needed))?;
            }
            if meta.is_dir() && !is_untouched_blank {
                for entry in fs::read_dir(path)? {
                    let entry = entry?;
                    all.push(Left { meta: entry.metadata()?, path: entry.path(), folder: Some(next) });
                }
            }
            next += 1;
        }
        Ok(all)
    }

    /// The program has already had its way, so the first thing that is refused ends this, and the view is spoilt.
    pub fn replay(&mut self, view: &mut View) -> io::Result<Complaints> {
        let all = self.walk()?;
        let is_same = |left: &Left| {
            self.originals
                .get(&id_of(&left.meta))
                .is_some_and(|it| stamp_of(&it.meta) == stamp_of(&left.meta))
        };
        let mut complaints = Complaints::default();
        if all.len() == self.originals.values().map(|it| it.handles.len()).sum::<usize>()
            && all.iter().all(is_same)
        {
            return Ok(complaints);
        }
        self.revision = None;
        let lasting = all.iter().filter_map(|left| self.originals.get(&id_of(&left.meta)));
        let lasting = lasting.map(|original| view.serial(&original.handles[0])).collect();
        let mut replay = Replay {
            view,
            originals: &self.originals,
            lasting,
            placed: HashMap::new(),
            kept: self.roots.iter().cloned().collect(),
        };
        match replay.run(&all, &self.roots) {
            Err(FsError::Os(error)) if error.kind() == io::ErrorKind::DirectoryNotEmpty => {
                return Err(io::Error::other("a folder that it removed has a file that it did not see"));
            }
            Err(FsError::Os(error)) => return Err(error),
            Err(FsError::Denied(denial)) => complaints.denials.push(denial),
            Err(error) => complaints.note(&error),
            Ok(()) => {}
        }
        Ok(complaints)
    }
}

impl Replay<'_> {
    fn run(&mut self, all: &[Left], roots: &[Handle]) -> Result<(), FsError> {
        let mut handles: Vec<_> = roots.iter().cloned().map(Some).collect();
        self.placed.extend(all.iter().zip(roots).map(|(left, root)| (id_of(&left.meta), root.clone())));
        for left in &all[roots.len()..] {
            let folder = handles[left.folder.unwrap_or_default()].clone().ok_or(Errno::NOTDIR)?;
            handles.push(self.place(left, &folder)?);
        }
        let names = self.originals.values().flat_map(|original| &original.handles);
        let gone: HashSet<_> = names.filter(|handle| !self.kept.contains(handle)).collect();
        for handle in &gone {
            self.remove(handle, &gone)?;
        }
        for (left, handle) in all.iter().zip(&handles) {
            if let Some(handle) = handle {
                self.update(left, handle)?;
            }
        }
        Ok(())
    }

    /// Gives the entry its name in `folder`: by leaving it there, moving it, linking it or making it. `None` if what
    /// is there needs no change.
    fn place(&mut self, Left { path, meta, .. }: &Left, folder: &Handle) -> Result<Option<Handle>, FsError> {
        let name = path.file_name().unwrap_or_default();
        let id = id_of(meta);
        let names = self.originals.get(&id).map_or(&[][..], |original| &original.handles);
        let mut there = self.view.child(folder, name).ok();
        if let Some(other) = there.take_if(|there| !names.contains(there)) {
            // Git writes every file again whose inode is not the one that it knows, and in a copy none is.
            // That is no attempt on a protected file.
            if names.is_empty() && meta.nlink() == 1 && self.is_written_again(&other, path, meta)? {
                self.kept.insert(other);
                return Ok(None);
            }
            self.clear(folder, name, other)?;
        }
        let brought = match (there, self.placed.get(&id), names) {
            (Some(there), ..) => Ok(there),
            (_, Some(first), _) | (_, _, [first, _, ..]) => self.view.link_entry(first, folder, name),
            (_, _, [only]) if let Some((old, old_name)) = self.view.place_of(only) => {
                self.view.move_name((&old, &old_name), (folder, name)).map(|()| only.clone())
            }
            _ => self.make(path, meta, folder),
        };
        let handle = match brought {
            Err(error) if is_across(&error) => self.make(path, meta, folder)?,
            brought => brought?,
        };
        self.kept.insert(handle.clone());
        self.placed.entry(id).or_insert_with(|| handle.clone());
        Ok(Some(handle))
    }

    fn is_written_again(&mut self, old: &Handle, path: &Path, meta: &Metadata) -> Result<bool, FsError> {
        let stat = self.view.full_stat(old);
        let is_alike = meta.is_file() && stat.kind == Kind::File && stat.mode == meta.mode() & 0o7777;
        let is_gone = !self.lasting.contains(&self.view.serial(old));
        Ok(is_alike
            && !self.view.may_write(old)
            && is_gone
            && self.view.open_entry(old, false).is_ok()
            && self.holds(old, path, meta.size())?)
    }

    fn make(&mut self, path: &Path, meta: &Metadata, folder: &Handle) -> Result<Handle, FsError> {
        let name = path.file_name().unwrap_or_default();
        match kind_of(meta) {
            Kind::Link => self.view.make_link(folder, name, &path.read_link()?),
            kind => self.view.make(folder, name, kind, meta.mode()),
        }
    }

    /// Frees the name. What has it may yet be wanted elsewhere, or hold something that is.
    fn clear(&mut self, folder: &Handle, name: &OsStr, there: Handle) -> Result<(), FsError> {
        if self.view.stat(&there).kind != Kind::Folder && !self.lasting.contains(&self.view.serial(&there)) {
            return self.view.remove_name(folder, name, false);
        }
        let spare = OsString::from(format!(".belay-aside-{}", self.view.serial(&there)));
        self.view.move_name((folder, name), (folder, &spare))
    }

    /// A file that the user has saved in a folder meanwhile is not among the `gone`, and so makes this fail.
    fn remove(&mut self, handle: &Handle, gone: &HashSet<&Handle>) -> Result<(), FsError> {
        let Some((folder, name)) = self.view.place_of(handle) else { return Ok(()) };
        let is_folder = self.view.stat(handle).kind == Kind::Folder;
        if is_folder {
            for inner in self.view.names(handle)? {
                let child = self.view.child(handle, &inner)?;
                if gone.contains(&child) {
                    self.remove(&child, gone)?;
                }
            }
        }
        self.view.remove_name(&folder, &name, is_folder)
    }

    /// Gives it the bytes, the attributes, the mode and the date that the program has changed.
    fn update(&mut self, Left { path, meta, .. }: &Left, handle: &Handle) -> Result<(), FsError> {
        let original = self.originals.get(&id_of(meta));
        let was = original
            .filter(|it| self.view.serial(&it.handles[0]) == self.view.serial(handle))
            .map(|it| &it.meta);
        if was.is_some_and(|was| stamp_of(was) == stamp_of(meta)) || meta.is_symlink() {
            return Ok(());
        }
        let is_redated = was.is_none_or(|was| mtime_of(was) != mtime_of(meta));
        if original.is_some_and(|it| it.is_blank) {
            // Its true bytes are not there to be changed, or taken elsewhere.
            return if is_redated { Err(Errno::ACCESS.into()) } else { Ok(()) };
        }
        if !meta.is_file() && !meta.is_dir() {
            return Ok(());
        }
        let is_rewritten = meta.is_file() && !self.holds(handle, path, meta.size())?;
        if is_rewritten {
            self.write(handle, path)?;
        }
        self.copy_xattrs(handle, path)?;
        if was.is_some_and(|was| was.mode() != meta.mode()) {
            self.view.set_mode(handle, meta.mode())?;
        }
        // A folder's date follows from its entries.
        if meta.is_file() && (is_rewritten || is_redated) {
            self.view.set_times(handle, None, Some(mtime_of(meta)))?;
        }
        Ok(())
    }

    fn chunks(path: &Path) -> io::Result<impl Iterator<Item = io::Result<Vec<u8>>> + use<>> {
        let file = File::open(path)?;
        Ok(std::iter::from_fn(move || {
            let mut chunk = Vec::new();
            (&file)
                .take(CHUNK as u64)
                .read_to_end(&mut chunk)
                .map(|count| (count > 0).then_some(chunk))
                .transpose()
        }))
    }

    fn holds(&mut self, file: &Handle, path: &Path, size: u64) -> Result<bool, FsError> {
        if self.view.stat(file).size != size {
            return Ok(false);
        }
        for (chunk, offset) in Self::chunks(path)?.zip((0..).step_by(CHUNK)) {
            if chunk? != self.view.read(file, offset, CHUNK)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn write(&mut self, file: &Handle, path: &Path) -> Result<(), FsError> {
        self.view.open_entry(file, true)?;
        self.view.set_size(file, 0)?;
        for chunk in Self::chunks(path)? {
            self.view.write(file, None, &chunk?)?;
        }
        Ok(())
    }

    fn copy_xattrs(&mut self, handle: &Handle, path: &Path) -> Result<(), FsError> {
        // A drive that has none cannot have had any removed.
        let Ok(names) = xattr::list(path) else { return Ok(()) };
        let mut old = self.view.xattrs(handle)?;
        for name in names.filter(|name| name.as_bytes().starts_with(b"user.")) {
            let value = xattr::get(path, &name)?;
            let was = old.extract_if(.., |(own, _)| own == name.as_bytes()).next().map(|(_, value)| value);
            if was != value {
                self.view.set_xattr(handle, name.as_bytes(), value.as_deref())?;
            }
        }
        old.iter().try_for_each(|(name, _)| self.view.set_xattr(handle, name, None))
    }
}
