//! The real filesystem, by absolute paths in which no link is ever followed.
//!
//! Each folder is opened with links refused all the way, so a link that another program swaps in cannot
//! send a read or a write elsewhere.

use std::collections::HashMap;
use std::ffi::{OsStr, OsString};
use std::fs::{File, Permissions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use cap_std::fs::Dir;
use rustix::fs::{self as sys, AtFlags, FileType, Mode, OFlags};
use rustix::io::Errno;
use serde::{Deserialize, Serialize};
use xattr::FileExt;

use crate::Identity;

/// Nanoseconds since 1970.
pub type Time = i128;

const SECOND: Time = 1_000_000_000;
const CACHED_FOLDERS: usize = 64;

pub(crate) fn now() -> Time {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_nanos() as Time)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    File,
    Folder,
    Link,
    Fifo,
    Socket,
    Device,
}

impl Kind {
    /// Whether it can be opened for its bytes or its attributes.
    pub(crate) fn can_open(self) -> bool {
        matches!(self, Self::File | Self::Folder)
    }

    fn of(kind: FileType) -> Self {
        match kind {
            FileType::RegularFile => Self::File,
            FileType::Directory => Self::Folder,
            FileType::Symlink => Self::Link,
            FileType::Fifo => Self::Fifo,
            FileType::Socket => Self::Socket,
            _ => Self::Device,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Stat {
    pub kind: Kind,
    pub size: u64,
    pub links: u64,
    pub atime: Time,
    pub mtime: Time,
    pub ctime: Time,
    pub mode: u32,
    pub(crate) owner: (u32, u32),
    pub identity: Identity,
    /// Equal for two folders when an entry can be renamed from one into the other.
    pub(crate) mount: u64,
    /// Whether its bytes are only in the cloud, so that reading it would wait for a download.
    pub(crate) is_placeholder: bool,
}

impl Stat {
    #[cfg(target_os = "linux")]
    fn read(folder: impl AsFd, name: &OsStr) -> Result<Self, Errno> {
        use sys::StatxFlags as Want;
        let wanted = Want::BASIC_STATS | Want::BTIME | Want::MNT_ID;
        let stat = sys::statx(folder, name, AtFlags::SYMLINK_NOFOLLOW, wanted)?;
        let has = |field: Want| stat.stx_mask & field.bits() != 0;
        let time = |time: sys::StatxTimestamp| Time::from(time.tv_sec) * SECOND + Time::from(time.tv_nsec);
        // Bind mounts share a device, and btrfs subvolumes a mount. Neither can be renamed across.
        let device = u64::from(stat.stx_dev_major) << 20 | u64::from(stat.stx_dev_minor);
        let mount = if has(Want::MNT_ID) { stat.stx_mnt_id } else { 0 };
        Ok(Self {
            kind: Kind::of(FileType::from_raw_mode(stat.stx_mode.into())),
            size: stat.stx_size,
            links: stat.stx_nlink.into(),
            atime: time(stat.stx_atime),
            mtime: time(stat.stx_mtime),
            ctime: time(stat.stx_ctime),
            mode: u32::from(stat.stx_mode) & 0o7777,
            owner: (stat.stx_uid, stat.stx_gid),
            identity: Identity(stat.stx_ino, has(Want::BTIME).then(|| time(stat.stx_btime))),
            mount: mount << 32 | device,
            is_placeholder: false,
        })
    }

    #[cfg(not(target_os = "linux"))]
    fn read(folder: impl AsFd, name: &OsStr) -> Result<Self, Errno> {
        const SF_DATALESS: u32 = 0x4000_0000;
        let stat = sys::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)?;
        Ok(Self {
            kind: Kind::of(FileType::from_raw_mode(stat.st_mode)),
            size: stat.st_size as u64,
            links: stat.st_nlink.into(),
            atime: Time::from(stat.st_atime) * SECOND + Time::from(stat.st_atime_nsec),
            mtime: Time::from(stat.st_mtime) * SECOND + Time::from(stat.st_mtime_nsec),
            ctime: Time::from(stat.st_ctime) * SECOND + Time::from(stat.st_ctime_nsec),
            mode: u32::from(stat.st_mode) & 0o7777,
            owner: (stat.st_uid, stat.st_gid),
            identity: Identity(stat.st_ino, None),
            mount: stat.st_dev as u64,
            is_placeholder: stat.st_flags & SF_DATALESS != 0,
        })
    }

    /// Whether the user may set its mode.
    pub(crate) fn is_own(&self) -> bool {
        let user = rustix::process::geteuid();
        user.is_root() || user.as_raw() == self.owner.0
    }

    /// Whether this is the entry that `earlier` saw, with nothing written to it since.
    /// A folder's own entries may have changed.
    pub(crate) fn is_still(&self, earlier: &Self) -> bool {
        let stamp = |stat: &Self| (stat.size, stat.mtime, stat.ctime);
        let is_same = self.identity == earlier.identity;
        // FAT, exFAT and many FUSE drives have no lasting inode numbers, and no birth times either.
        let is_unwritten = stamp(self) == stamp(earlier) && (is_same || self.identity.1.is_none());
        self.kind == earlier.kind && (is_unwritten || is_same && self.kind == Kind::Folder)
    }
}

/// One entry of a listing.
pub(crate) struct Listed {
    pub name: OsString,
    pub kind: Kind,
    pub inode: u64,
}

#[derive(Clone, Default)]
pub(crate) struct Disk {
    folders: HashMap<OsString, Arc<Dir>>,
    /// Whether to write where only a mode that the user could lift is in the way.
    pub insists: bool,
}

/// The one place where the journal takes authority over the user's files.
fn open_folder(path: &Path) -> io::Result<Dir> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    #[cfg(target_os = "linux")]
    let flags = flags | OFlags::PATH;
    #[cfg(target_os = "linux")]
    match sys::openat2(sys::CWD, path, flags, Mode::empty(), sys::ResolveFlags::NO_SYMLINKS) {
        // An old kernel, a container that forbids the call, or a path that is too long for one.
        Err(Errno::NOSYS | Errno::PERM | Errno::NAMETOOLONG) => {}
        opened => return Ok(opened?.into()),
    }
    let root = Dir::open_ambient_dir("/", cap_std::ambient_authority())?;
    let mut names = path.strip_prefix("/").map_err(|_| Errno::INVAL)?.iter();
    names.try_fold(root, |folder, name| Ok(sys::openat(&folder, name, flags, Mode::empty())?.into()))
}

impl Disk {
    fn folder(&mut self, path: &Path) -> io::Result<Arc<Dir>> {
        if let Some(folder) = self.folders.get(path.as_os_str()) {
            return Ok(folder.clone());
        }
        let folder = Arc::new(open_folder(path)?);
        if self.folders.len() >= CACHED_FOLDERS {
            self.folders.clear();
        }
        self.folders.insert(path.into(), folder.clone());
        Ok(folder)
    }

    /// The handle of the folder that holds `path`, and its name there.
    fn place<'a>(&mut self, path: &'a Path) -> io::Result<(Arc<Dir>, &'a OsStr)> {
        let bytes = path.as_os_str().as_bytes();
        let slash =
            bytes.iter().rposition(|byte| *byte == b'/').filter(|_| bytes[0] == b'/').ok_or(Errno::INVAL)?;
        let name = Some(&bytes[slash + 1..]).filter(|name| !name.is_empty()).unwrap_or(b".");
        Ok((self.folder(OsStr::from_bytes(&bytes[..slash.max(1)]).as_ref())?, OsStr::from_bytes(name)))
    }

    /// `None` if nothing is there, or if the way there leads through anything but folders.
    pub fn stat(&mut self, path: &Path) -> io::Result<Option<Stat>> {
        match self.place(path).and_then(|(folder, name)| Ok(Stat::read(&*folder, name)?)) {
            Ok(stat) => Ok(Some(stat)),
            Err(error) => match Errno::from_io_error(&error) {
                Some(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
                _ => Err(error),
            },
        }
    }

    /// As [`Self::stat`], in one call, for what should be a folder and whose own folder was just seen to be one.
    /// Nothing is read through it, so a link that is swapped in meanwhile leads nowhere.
    pub fn stat_on_the_way(&mut self, path: &Path) -> io::Result<Option<Stat>> {
        match Stat::read(sys::CWD, path.as_os_str()) {
            Ok(stat) if stat.kind == Kind::Folder => Ok(Some(stat)),
            _ => self.stat(path),
        }
    }

    pub fn list(&mut self, path: &Path) -> io::Result<Vec<Listed>> {
        let mut listed = Vec::new();
        for entry in sys::Dir::new(self.open(path)?)? {
            let entry = entry?;
            let name = OsStr::from_bytes(entry.file_name().to_bytes());
            let kind = match entry.file_type() {
                _ if name == "." || name == ".." => None,
                FileType::Unknown => self.stat(&path.join(name))?.map(|stat| stat.kind),
                known => Some(Kind::of(known)),
            };
            listed.extend(kind.map(|kind| Listed { name: name.into(), kind, inode: entry.ino() }));
        }
        Ok(listed)
    }

    fn open_with(&mut self, path: &Path, flags: OFlags, mode: u32) -> io::Result<File> {
        let (folder, name) = self.place(path)?;
        // Without NONBLOCK, a FIFO that took the file's place would hang the open.
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok(sys::openat(&*folder, name, flags, Mode::from_bits_truncate(mode as _))?.into())
    }

    /// Tries `write` again while the entries that it writes to are open to their owner.
    pub fn insisting<'a, T>(
        &mut self,
        written: impl IntoIterator<Item = &'a Path>,
        write: impl Fn(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        match write(self) {
            Err(error) if self.insists && error.kind() == io::ErrorKind::PermissionDenied => {}
            result => return result,
        }
        let mut lifted = Vec::new();
        for file in written.into_iter().filter_map(|path| self.open(path).ok()) {
            let mode = file.metadata()?.permissions();
            if mode.mode() & 0o200 == 0
                && file.set_permissions(Permissions::from_mode(mode.mode() | 0o200)).is_ok()
            {
                lifted.push((file, mode));
            }
        }
        let result = write(self);
        for (file, mode) in lifted {
            file.set_permissions(mode)?;
        }
        result
    }

    pub fn open(&mut self, path: &Path) -> io::Result<File> {
        self.open_with(path, OFlags::RDONLY, 0)
    }

    pub fn open_to_write(&mut self, path: &Path) -> io::Result<File> {
        self.insisting([path], |disk| disk.open_with(path, OFlags::WRONLY, 0))
    }

    pub fn create_file(&mut self, path: &Path, mode: u32) -> io::Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        self.insisting(path.parent(), |disk| disk.open_with(path, flags, mode))
    }

    pub fn create_folder(&mut self, path: &Path, mode: u32) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        self.insisting(path.parent(), |_| {
            Ok(sys::mkdirat(&*folder, name, Mode::from_bits_truncate(mode as _))?)
        })
    }

    /// Makes a pipe, or the name of a socket. Only Linux has programs that leave those on a stage.
    pub fn create_special(&mut self, path: &Path, kind: Kind, mode: u32) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        let kind = if kind == Kind::Fifo { FileType::Fifo } else { FileType::Socket };
        #[cfg(target_os = "linux")]
        let make = || sys::mknodat(&*folder, name, kind, Mode::from_bits_truncate(mode), 0);
        #[cfg(not(target_os = "linux"))]
        let make = || Err::<(), _>(Errno::NOTSUP).inspect(|()| drop((&folder, name, kind, mode)));
        self.insisting(path.parent(), |_| Ok(make()?))
    }

    pub fn create_symlink(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        self.insisting(path.parent(), |_| folder.symlink_contents(target, name))
    }

    pub fn create_hard_link(&mut self, path: &Path, twin: &Path) -> io::Result<()> {
        let ((folder, name), (twin_folder, twin_name)) = (self.place(path)?, self.place(twin)?);
        self.insisting(path.parent(), |_| twin_folder.hard_link(twin_name, &folder, name))
    }

    pub fn read_link(&mut self, path: &Path) -> io::Result<PathBuf> {
        let (folder, name) = self.place(path)?;
        folder.read_link_contents(name)
    }

    /// Never replaces what is at `to`.
    pub fn rename(&mut self, from: &Path, to: &Path, kind: Kind) -> io::Result<()> {
        // A folder that gets a new parent has its `..` written to.
        let written = [from.parent(), to.parent(), (kind == Kind::Folder).then_some(from)];
        self.insisting(written.into_iter().flatten(), |disk| disk.rename_to_free(from, to, kind))
    }

    fn rename_to_free(&mut self, from: &Path, to: &Path, kind: Kind) -> io::Result<()> {
        let ((old, old_name), (new, new_name)) = (self.place(from)?, self.place(to)?);
        if kind == Kind::Folder {
            self.folders.clear();
        }
        match sys::renameat_with(&*old, old_name, &*new, new_name, sys::RenameFlags::NOREPLACE) {
            // Some network filesystems lack the flag.
            Err(Errno::INVAL | Errno::NOSYS | Errno::NOTSUP) => match self.stat(to)? {
                Some(_) => Err(Errno::EXIST.into()),
                None => old.rename(old_name, &new, new_name),
            },
            result => Ok(result?),
        }
    }

    /// Swaps two entries in one step. Many filesystems cannot.
    pub fn exchange(&mut self, one: &Path, other: &Path) -> io::Result<()> {
        let (folder, name) = self.place(one)?;
        let (other_folder, other_name) = self.place(other)?;
        let swap =
            || sys::renameat_with(&*folder, name, &*other_folder, other_name, sys::RenameFlags::EXCHANGE);
        self.insisting(one.parent(), |_| Ok(swap()?))
    }

    /// Renames a file over the one at `to`.
    pub fn replace(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        let (old, old_name) = self.place(from)?;
        let (new, new_name) = self.place(to)?;
        self.insisting(to.parent(), |_| old.rename(old_name, &new, new_name))
    }

    /// Removes a file, a link or an empty folder.
    pub fn remove(&mut self, path: &Path, kind: Kind) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        if kind != Kind::Folder {
            return self.insisting(path.parent(), |_| folder.remove_file(name));
        }
        self.folders.clear();
        self.insisting(path.parent(), |_| folder.remove_dir(name))
    }

    pub fn set_times(&mut self, path: &Path, atime: Option<Time>, mtime: Time) -> io::Result<()> {
        let spec = |time: Time| sys::Timespec {
            tv_sec: time.div_euclid(SECOND) as _,
            tv_nsec: time.rem_euclid(SECOND) as _,
        };
        let (folder, name) = self.place(path)?;
        // Some FUSE drives, exFAT among them, set neither time unless they are given both.
        let atime = atime.map_or_else(|| Stat::read(&*folder, name).map(|stat| stat.atime), Ok)?;
        let times = sys::Timestamps { last_access: spec(atime), last_modification: spec(mtime) };
        Ok(sys::utimensat(&*folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }

    pub fn set_owner(&mut self, path: &Path, (user, group): (u32, u32)) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        let (user, group) = (sys::Uid::from_raw(user), sys::Gid::from_raw(group));
        let set = |user| sys::chownat(&*folder, name, user, Some(group), AtFlags::SYMLINK_NOFOLLOW);
        // Only root may give a file away, but its group may still be one of ours.
        Ok(set(Some(user)).or_else(|_| set(None))?)
    }

    /// Fails as a write to `path` would, for want of permission or on a read-only filesystem.
    pub fn check_writable(&mut self, path: &Path) -> io::Result<()> {
        let (folder, name) = self.place(path)?;
        Ok(sys::accessat(&*folder, name, sys::Access::WRITE_OK, AtFlags::empty())?)
    }

    pub fn xattrs(&mut self, path: &Path) -> io::Result<Vec<(Vec<u8>, Vec<u8>)>> {
        let file = self.open(path)?;
        let names = match file.list_xattr() {
            Err(error) if Errno::from_io_error(&error) == Some(Errno::NOTSUP) => return Ok(Vec::new()),
            names => names?,
        };
        let mut xattrs = Vec::new();
        for name in names {
            xattrs.extend(file.get_xattr(&name)?.map(|value| (name.into_vec(), value)));
        }
        Ok(xattrs)
    }
}
