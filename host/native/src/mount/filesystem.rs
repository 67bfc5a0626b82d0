//! Translates between FUSE and the view. Locks, mmap, pipes and the checks of modes are left to the kernel.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::{Arc, LazyLock, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use belay_journal::{FsError, Kind, Refusal, Stat, Time, Xattrs};
use fuser::*;
use rustix::io::Errno as Os;

use super::inodes::{Known, TOP};
use super::operations::{Attributes, Tree};
use super::{State, locked};

/// The kernel is told of whatever changes, so it may keep all else.
const FOR_GOOD: Duration = Duration::from_secs(365 * 86_400);
const BLOCK: u32 = 4096;

/// Everything shows as the user's, since the namespace knows nobody else. The disk still decides what they may do.
static USER: LazyLock<(u32, u32)> =
    LazyLock::new(|| (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw()));

pub struct Served(pub Arc<Mutex<State>>);

fn errno(error: FsError) -> Errno {
    match error {
        FsError::Os(error) => error.raw_os_error().map_or(Errno::EIO, Errno::from_i32),
        FsError::Limit(_) => Errno::ENOSPC,
        FsError::Denied(denial) => match denial.refusal {
            Refusal::ReadOnly | Refusal::Protected => Errno::EROFS,
            _ => Errno::EACCES,
        },
    }
}

fn system_time(time: Time) -> SystemTime {
    let seconds = u64::try_from(time.unsigned_abs() / 1_000_000_000).unwrap_or(u64::MAX);
    let span = Duration::new(seconds, (time.unsigned_abs() % 1_000_000_000) as u32);
    if time < 0 { UNIX_EPOCH.checked_sub(span) } else { UNIX_EPOCH.checked_add(span) }.unwrap_or(UNIX_EPOCH)
}

fn time(time: TimeOrNow) -> Time {
    let time = if let TimeOrNow::SpecificTime(time) = time { time } else { SystemTime::now() };
    time.duration_since(UNIX_EPOCH)
        .map_or_else(|early| -(early.duration().as_nanos() as Time), |it| it.as_nanos() as Time)
}

fn bare_folder(number: u64) -> FileAttr {
    FileAttr {
        ino: INodeNo(number),
        size: 0,
        blocks: 0,
        atime: UNIX_EPOCH,
        mtime: UNIX_EPOCH,
        ctime: UNIX_EPOCH,
        crtime: UNIX_EPOCH,
        kind: FileType::Directory,
        perm: 0o500,
        nlink: 1,
        uid: USER.0,
        gid: USER.1,
        rdev: 0,
        blksize: BLOCK,
        flags: 0,
    }
}

fn attributes(number: u64, stat: &Stat) -> FileAttr {
    FileAttr {
        size: stat.size,
        blocks: stat.size.div_ceil(512),
        atime: system_time(stat.atime),
        mtime: system_time(stat.mtime),
        ctime: system_time(stat.ctime),
        kind: match stat.kind {
            Kind::File => FileType::RegularFile,
            Kind::Folder => FileType::Directory,
            Kind::Link => FileType::Symlink,
            Kind::Fifo => FileType::NamedPipe,
            Kind::Socket => FileType::Socket,
            Kind::Device => FileType::CharDevice,
        },
        perm: stat.mode as u16,
        // One tells `find` that a folder's links say nothing of the folders in it.
        nlink: if stat.kind == Kind::Folder { 1 } else { stat.links as u32 },
        ..bare_folder(number)
    }
}

impl Known {
    fn attributes(&self) -> FileAttr {
        attributes(self.number, &self.stat)
    }
}

fn reply_entry(reply: ReplyEntry, known: Result<Known, Errno>) {
    match known {
        Ok(known) => {
            let kept = if known.is_alias { Duration::ZERO } else { FOR_GOOD };
            reply.entry(&kept, &known.attributes(), Generation(known.generation.into()));
        }
        Err(errno) => reply.error(errno),
    }
}

fn reply_empty(reply: ReplyEmpty, result: Result<(), Errno>) {
    match result {
        Ok(()) => reply.ok(),
        Err(errno) => reply.error(errno),
    }
}

fn reply_data(reply: ReplyData, bytes: Result<Vec<u8>, Errno>) {
    match bytes {
        Ok(bytes) => reply.data(&bytes),
        Err(errno) => reply.error(errno),
    }
}

fn reply_xattr(reply: ReplyXattr, room: u32, bytes: Result<Vec<u8>, Errno>) {
    match bytes {
        Ok(bytes) if room == 0 => reply.size(bytes.len() as u32),
        Ok(bytes) if bytes.len() > room as usize => reply.error(Errno::ERANGE),
        Ok(bytes) => reply.data(&bytes),
        Err(errno) => reply.error(errno),
    }
}

const OPENED: FopenFlags = FopenFlags::FOPEN_KEEP_CACHE.union(FopenFlags::FOPEN_NOFLUSH);

impl Served {
    fn with<T>(&self, work: impl FnOnce(&mut Tree) -> Result<T, FsError>) -> Result<T, Errno> {
        let State { view, inodes, complaints, .. } = &mut *locked(&self.0);
        let mut view = locked(view.as_ref().ok_or(Errno::EIO)?);
        work(&mut Tree { view: view.as_mut().ok_or(Errno::EIO)?, inodes }).map_err(|error| {
            complaints.note(&error);
            errno(error)
        })
    }

    /// All that a program opens has this handle.
    fn turn(&self) -> FileHandle {
        FileHandle(locked(&self.0).turn)
    }

    /// As [`Self::with`], for a file that must have been opened by the program that is running now.
    fn with_open<T>(
        &self,
        file: FileHandle,
        work: impl FnOnce(&mut Tree) -> Result<T, FsError>,
    ) -> Result<T, Errno> {
        if file == self.turn() { self.with(work) } else { Err(Errno::EIO) }
    }

    fn make(&self, folder: INodeNo, name: &OsStr, kind: Kind, mode: u32) -> Result<Known, Errno> {
        self.with(|tree| tree.make((folder.0, name), |view, folder| view.make(folder, name, kind, mode)))
    }

    fn reply_attributes(
        &self,
        reply: ReplyAttr,
        number: u64,
        first: impl FnOnce(&mut Tree) -> Result<(), FsError>,
    ) {
        let stat = self.with(|tree| {
            first(tree)?;
            tree.handle(number).map(|handle| tree.view.full_stat(&handle))
        });
        match stat {
            Ok(stat) => reply.attr(&FOR_GOOD, &attributes(number, &stat)),
            Err(errno) => reply.error(errno),
        }
    }

    fn xattrs(&self, number: INodeNo) -> Result<Xattrs, Errno> {
        self.with(|tree| tree.handle(number.0).and_then(|handle| tree.view.xattrs(&handle)))
    }

    fn xattr(&self, number: INodeNo, name: &OsStr) -> Result<Vec<u8>, Errno> {
        let all = if name.as_bytes().starts_with(b"user.") { self.xattrs(number)? } else { Vec::new() };
        all.into_iter().find(|(own, _)| own == name.as_bytes()).map(|(_, value)| value).ok_or(Errno::ENODATA)
    }

    fn set_xattr(&self, number: INodeNo, name: &OsStr, value: Option<&[u8]>) -> Result<(), Errno> {
        self.with(|tree| {
            tree.handle_to_write(number.0).and_then(|it| tree.view.set_xattr(&it, name.as_bytes(), value))
        })
    }
}

impl Filesystem for Served {
    fn init(&mut self, _: &Request, config: &mut KernelConfig) -> io::Result<()> {
        // Each spares requests, and an older kernel does without.
        for flag in [
            InitFlags::FUSE_ATOMIC_O_TRUNC,
            InitFlags::FUSE_CACHE_SYMLINKS,
            InitFlags::FUSE_HANDLE_KILLPRIV_V2,
            InitFlags::FUSE_PARALLEL_DIROPS,
        ] {
            let _ = config.add_capabilities(flag);
        }
        let needed = InitFlags::FUSE_DO_READDIRPLUS | InitFlags::FUSE_NO_OPENDIR_SUPPORT;
        config.add_capabilities(needed).map_err(|_| io::Error::other("the kernel is older than 5.1"))
    }

    fn lookup(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let found = self.with(|tree| match tree.look_up((folder.0, name)) {
            Err(FsError::Denied(_)) => Err(Os::NOENT.into()),
            found => found,
        });
        reply_entry(reply, found);
    }

    fn getattr(&self, _: &Request, number: INodeNo, _: Option<FileHandle>, reply: ReplyAttr) {
        match number.0 {
            TOP => reply.attr(&FOR_GOOD, &bare_folder(TOP)),
            number => self.reply_attributes(reply, number, |_| Ok(())),
        }
    }

    fn setattr(
        &self,
        _: &Request,
        number: INodeNo,
        mode: Option<u32>,
        _: Option<u32>,
        _: Option<u32>,
        size: Option<u64>,
        atime: Option<TimeOrNow>,
        mtime: Option<TimeOrNow>,
        _: Option<SystemTime>,
        _: Option<FileHandle>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<SystemTime>,
        _: Option<BsdFileFlags>,
        _: bool,
        reply: ReplyAttr,
    ) {
        // The kernel lets through no owner but the one that it has.
        let wanted = Attributes { mode, size, atime: atime.map(time), mtime: mtime.map(time) };
        self.reply_attributes(reply, number.0, |tree| tree.set(number.0, wanted));
    }

    fn readlink(&self, _: &Request, number: INodeNo, reply: ReplyData) {
        let target = self.with(|tree| {
            let link = tree.handle(number.0)?;
            Ok(tree.view.link_target(&link)?.as_os_str().as_bytes().into())
        });
        reply_data(reply, target);
    }

    fn mknod(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let kind = match rustix::fs::FileType::from_raw_mode(mode) {
            rustix::fs::FileType::RegularFile => Kind::File,
            rustix::fs::FileType::Fifo => Kind::Fifo,
            rustix::fs::FileType::Socket => Kind::Socket,
            _ => Kind::Device,
        };
        reply_entry(reply, self.make(folder, name, kind, mode));
    }

    fn mkdir(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: Owner,
        reply: ReplyEntry,
    ) {
        reply_entry(reply, self.make(folder, name, Kind::Folder, mode));
    }

    fn symlink(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        target: &Path,
        _: Owner,
        reply: ReplyEntry,
    ) {
        let made = self
            .with(|tree| tree.make((folder.0, name), |view, folder| view.make_link(folder, name, target)));
        reply_entry(reply, made);
    }

    fn link(&self, _: &Request, number: INodeNo, folder: INodeNo, name: &OsStr, reply: ReplyEntry) {
        let made = self.with(|tree| {
            let source = tree.handle_to_write(number.0)?;
            tree.make((folder.0, name), |view, folder| view.link_entry(&source, folder, name))
        });
        reply_entry(reply, made);
    }

    fn unlink(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        reply_empty(reply, self.with(|tree| tree.remove((folder.0, name), false)));
    }

    fn rmdir(&self, _: &Request, folder: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        reply_empty(reply, self.with(|tree| tree.remove((folder.0, name), true)));
    }

    fn rename(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        new_folder: INodeNo,
        new_name: &OsStr,
        flags: RenameFlags,
        _: Option<Owner>,
        reply: ReplyEmpty,
    ) {
        let (from, to) = ((folder.0, name), (new_folder.0, new_name));
        let renamed = self.with(|tree| match flags {
            RenameFlags::RENAME_EXCHANGE => tree.exchange(from, to),
            _ if flags.contains(RenameFlags::RENAME_WHITEOUT) => Err(Os::INVAL.into()),
            _ => tree.rename(from, to, flags.is_empty()),
        });
        reply_empty(reply, renamed);
    }

    fn open(&self, _: &Request, number: INodeNo, flags: OpenFlags, _: bool, reply: ReplyOpen) {
        let truncates = flags.0 as u32 & rustix::fs::OFlags::TRUNC.bits() != 0;
        let writing = truncates || flags.acc_mode() != OpenAccMode::O_RDONLY;
        let opened = self.with(|tree| {
            let file = if writing { tree.handle_to_write(number.0) } else { tree.handle(number.0) }?;
            tree.view.open_entry(&file, writing)?;
            if truncates {
                tree.view.set_size(&file, 0)?;
            }
            tree.inodes.count_opens(tree.view, number.0, 1);
            Ok(())
        });
        match opened {
            Ok(()) => reply.opened(self.turn(), OPENED),
            Err(errno) => reply.error(errno),
        }
    }

    fn create(
        &self,
        _: &Request,
        folder: INodeNo,
        name: &OsStr,
        mode: u32,
        _: u32,
        _: i32,
        _: bool,
        _: Owner,
        reply: ReplyCreate,
    ) {
        let made = self.with(|tree| {
            let known =
                tree.make((folder.0, name), |view, folder| view.make(folder, name, Kind::File, mode))?;
            tree.inodes.count_opens(tree.view, known.number, 1);
            Ok(known)
        });
        match made {
            Ok(it) => reply.created(
                &FOR_GOOD,
                &it.attributes(),
                Generation(it.generation.into()),
                self.turn(),
                OPENED,
            ),
            Err(errno) => reply.error(errno),
        }
    }

    fn read(
        &self,
        _: &Request,
        number: INodeNo,
        file: FileHandle,
        offset: u64,
        size: u32,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyData,
    ) {
        let read =
            |tree: &mut Tree| tree.handle(number.0).and_then(|it| tree.view.read(&it, offset, size as usize));
        reply_data(reply, self.with_open(file, read));
    }

    fn write(
        &self,
        _: &Request,
        number: INodeNo,
        file: FileHandle,
        offset: u64,
        bytes: &[u8],
        _: WriteFlags,
        _: OpenFlags,
        _: Option<LockOwner>,
        reply: ReplyWrite,
    ) {
        let write =
            |tree: &mut Tree| tree.handle(number.0).and_then(|it| tree.view.write(&it, Some(offset), bytes));
        match self.with_open(file, write) {
            Ok(()) => reply.written(bytes.len() as u32),
            Err(errno) => reply.error(errno),
        }
    }

    fn release(
        &self,
        _: &Request,
        number: INodeNo,
        file: FileHandle,
        _: OpenFlags,
        _: Option<LockOwner>,
        _: bool,
        reply: ReplyEmpty,
    ) {
        let _ = self.with_open(file, |tree| {
            tree.inodes.count_opens(tree.view, number.0, -1);
            Ok(())
        });
        reply.ok();
    }

    /// The kernel then opens folders by itself, and keeps their listings.
    fn opendir(&self, _: &Request, _: INodeNo, _: OpenFlags, reply: ReplyOpen) {
        reply.error(Errno::ENOSYS);
    }

    fn readdirplus(
        &self,
        _: &Request,
        folder: INodeNo,
        _: FileHandle,
        offset: u64,
        mut reply: ReplyDirectoryPlus,
    ) {
        let listed = self.with(|tree| {
            tree.list(folder.0, offset as usize, |next, name, known| {
                let generation = Generation(known.generation.into());
                reply.add(
                    INodeNo(known.number),
                    next as u64,
                    name,
                    &FOR_GOOD,
                    &known.attributes(),
                    generation,
                )
            })
        });
        match listed {
            Ok(()) => reply.ok(),
            Err(errno) => reply.error(errno),
        }
    }

    fn statfs(&self, _: &Request, _: INodeNo, reply: ReplyStatfs) {
        let free = self.with(|tree| Ok(tree.view.bytes_left())).unwrap_or(0) / u64::from(BLOCK);
        let entries = belay_journal::StageLimit::MAX_ENTRIES;
        reply.statfs(free, free, free, entries, entries, BLOCK, 255, BLOCK);
    }

    fn getxattr(&self, _: &Request, number: INodeNo, name: &OsStr, room: u32, reply: ReplyXattr) {
        reply_xattr(reply, room, self.xattr(number, name));
    }

    fn listxattr(&self, _: &Request, number: INodeNo, room: u32, reply: ReplyXattr) {
        let names = |all: Xattrs| all.into_iter().flat_map(|(name, _)| [name, vec![0]]).flatten().collect();
        reply_xattr(reply, room, self.xattrs(number).map(names));
    }

    fn setxattr(
        &self,
        _: &Request,
        number: INodeNo,
        name: &OsStr,
        value: &[u8],
        flags: i32,
        _: u32,
        reply: ReplyEmpty,
    ) {
        let flags = rustix::fs::XattrFlags::from_bits_truncate(flags as u32);
        let set = match self.xattr(number, name) {
            Ok(_) if flags.contains(rustix::fs::XattrFlags::CREATE) => Err(Errno::EEXIST),
            Err(errno) if flags.contains(rustix::fs::XattrFlags::REPLACE) => Err(errno),
            _ => self.set_xattr(number, name, Some(value)),
        };
        reply_empty(reply, set);
    }

    fn removexattr(&self, _: &Request, number: INodeNo, name: &OsStr, reply: ReplyEmpty) {
        reply_empty(reply, self.xattr(number, name).and_then(|_| self.set_xattr(number, name, None)));
    }
}
