//! A copy of all that a view shows, for a program to work on where no file system can be mounted.

mod replay;

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File, Metadata, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use belay_journal::{FsError, Handle, Kind, ScratchFolder, Time, View};
use rustix::fs::{AtFlags, CWD, Timespec, Timestamps};

const CHUNK: usize = 1 << 20;
const SECOND: Time = 1_000_000_000;

/// Tells an entry of the copy from any that takes its name, or its inode's number. Not every drive has birth times,
/// so its kind counts too, and the date of a link, which can be made anew and never changed.
type Id = (u64, Option<SystemTime>, fs::FileType, Option<Time>);

fn id_of(meta: &Metadata) -> Id {
    (meta.ino(), meta.created().ok(), meta.file_type(), meta.is_symlink().then(|| mtime_of(meta)))
}

fn mtime_of(meta: &Metadata) -> Time {
    Time::from(meta.mtime()) * SECOND + Time::from(meta.mtime_nsec())
}

/// Differs once anything about the entry has changed.
fn stamp_of(meta: &Metadata) -> (u64, u32, Time, i64, i64) {
    (meta.size(), meta.mode(), mtime_of(meta), meta.ctime(), meta.ctime_nsec())
}

/// An entry of the view, and its copy as it was made.
struct Original {
    /// One for each of its names.
    handles: Vec<Handle>,
    meta: Metadata,
    /// Whether the copy has none of its bytes, since those may not be read.
    is_blank: bool,
}

pub struct Copy {
    folder: ScratchFolder,
    roots: Vec<Handle>,
    originals: HashMap<Id, Original>,
    /// That of the view which it is a true copy of.
    revision: Option<(u64, u64)>,
    /// The bytes in its files.
    size: u64,
}

fn set_mtime(path: &Path, mtime: Time) -> io::Result<()> {
    let time = Timespec { tv_sec: mtime.div_euclid(SECOND) as _, tv_nsec: mtime.rem_euclid(SECOND) as _ };
    let times = Timestamps { last_access: time, last_modification: time };
    Ok(rustix::fs::utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
}

/// Makes what stands for a file that may not be read. Root could open an empty file, and take that for its content.
fn make_blank(path: &Path) -> io::Result<()> {
    #[cfg(target_os = "linux")]
    if rustix::process::geteuid().is_root() {
        return Ok(rustix::fs::mknodat(
            CWD,
            path,
            rustix::fs::FileType::Socket,
            rustix::fs::Mode::empty(),
            0,
        )?);
    }
    // Git would take an empty one for emptied without opening it.
    fs::write(path, "\n")
}

fn size_under(path: &Path) -> u64 {
    let mut size = 0;
    let mut rest = vec![path.to_owned()];
    while let Some(folder) = rest.pop() {
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            match entry.metadata() {
                Ok(meta) if meta.is_dir() => rest.push(entry.path()),
                Ok(meta) => size += meta.len() / meta.nlink().max(1),
                Err(_) => {}
            }
        }
    }
    size
}

impl Copy {
    /// Copies the real paths `roots` into the empty `folder`.
    pub fn new(view: &mut View, folder: ScratchFolder, roots: &[PathBuf]) -> Result<Self, FsError> {
        let roots: Vec<_> = roots.iter().map(|real| view.root(real)).collect::<Result<_, _>>()?;
        let mut copy =
            Self { folder, roots: roots.clone(), originals: HashMap::new(), revision: None, size: 0 };
        let mut rest: Vec<_> =
            roots.into_iter().enumerate().map(|(index, root)| (root, copy.source(index))).collect();
        let mut made = Vec::new();
        let mut first_names = HashMap::<_, PathBuf>::new();
        while let Some((handle, path)) = rest.pop() {
            let stat = view.full_stat(&handle);
            let is_blank = match stat.kind {
                Kind::Folder => {
                    fs::create_dir(&path)?;
                    let names = view
                        .names(&handle)
                        .and_then(|names| Ok([names, view.tracked_hidden_names(&handle)?]));
                    let is_blank = names.is_err();
                    for name in names.into_iter().flatten().flatten() {
                        rest.extend(view.child(&handle, &name).ok().map(|child| (child, path.join(name))));
                    }
                    is_blank
                }
                Kind::File if view.open_entry(&handle, false).is_err() => make_blank(&path).map(|()| true)?,
                Kind::File => {
                    match first_names.get(&view.serial(&handle)) {
                        Some(first) => fs::hard_link(first, &path)?,
                        None => copy.write_file(view, &handle, &path)?,
                    }
                    if stat.links > 1 {
                        first_names.insert(view.serial(&handle), path.clone());
                    }
                    false
                }
                Kind::Link => symlink(view.link_target(&handle)?, &path).map(|()| false)?,
                Kind::Fifo | Kind::Socket | Kind::Device => continue,
            };
            made.push((handle, path, stat, is_blank));
        }
        // What a folder holds comes first, since its mode may shut that in.
        for (handle, path, stat, is_blank) in made.into_iter().rev() {
            if stat.kind != Kind::Link {
                for (name, value) in view.xattrs(&handle).unwrap_or_default() {
                    let _ = xattr::set(&path, OsStr::from_bytes(&name), &value);
                }
                fs::set_permissions(
                    &path,
                    Permissions::from_mode(if is_blank {
                        0
                    } else {
                        stat.mode & if stat.kind == Kind::Folder { 0o3777 } else { 0o777 }
                    }),
                )?;
            }
            set_mtime(&path, stat.mtime)?;
            let meta = path.symlink_metadata()?;
            let mut handles = copy.originals.remove(&id_of(&meta)).map(|it| it.handles).unwrap_or_default();
            handles.push(handle);
            copy.originals.insert(id_of(&meta), Original { handles, meta, is_blank });
        }
        copy.revision = Some(view.revision());
        Ok(copy)
    }

    fn write_file(&mut self, view: &mut View, handle: &Handle, path: &Path) -> Result<(), FsError> {
        let mut file = File::create_new(path)?;
        self.size += view.stat(handle).size;
        let mut offset = 0;
        loop {
            let bytes = view.read(handle, offset, CHUNK)?;
            if bytes.is_empty() {
                return Ok(());
            }
            file.write_all(&bytes)?;
            offset += bytes.len() as u64;
        }
    }

    /// Where the root with this index is.
    pub fn source(&self, index: usize) -> PathBuf {
        self.folder.path().join(index.to_string())
    }

    /// Whether another program can start from it.
    pub fn is_of(&self, view: &View) -> bool {
        self.revision == Some(view.revision())
    }

    /// Gives a way to measure by how many bytes it has grown.
    pub fn gauge(&self) -> impl Fn() -> u64 + use<> {
        let (folder, first) = (self.folder.path().to_owned(), self.size);
        move || size_under(&folder).saturating_sub(first)
    }
}
