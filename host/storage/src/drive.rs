//! What differs from one drive to the next.

use std::fs::File;
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use rustix::fs::StatVfsMountFlags;
use rustix::io::Errno;

use crate::Fault;

/// A drive with less room than this counts as full, once a write to it has failed.
const LITTLE_ROOM: u64 = 1 << 20;

/// Opens a file to lock, and makes it if need be.
///
/// NFS gives a shared lock only on a file that is open to read, and an exclusive one only on one that is open to write.
pub fn lock_file(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn is_refusal(error: &io::Error) -> bool {
    let refusals = [Errno::NOTSUP, Errno::OPNOTSUPP, Errno::INVAL, Errno::NOTTY, Errno::NOSYS];
    Errno::from_io_error(error).is_some_and(|errno| refusals.contains(&errno))
}

/// Makes a file or a folder as durable as its drive can. On macOS `sync_all` is `F_FULLFSYNC`, which SMB refuses.
pub fn sync(file: &File) -> io::Result<()> {
    match file.sync_all() {
        Err(error) if is_refusal(&error) => hand_to_drive(file),
        result => result,
    }
}

/// As [`sync`], except that on macOS it may stay in the drive's own cache. Some drives cannot sync a folder at all.
pub fn hand_to_drive(file: &File) -> io::Result<()> {
    match rustix::fs::fsync(file).map_err(io::Error::from) {
        Err(error) if is_refusal(&error) => Ok(()),
        result => result,
    }
}

/// Whether other machines may have the folder too. FUSE counts, since it may be anything.
#[cfg(target_os = "linux")]
pub(crate) fn is_shared(folder: &Path) -> bool {
    /// NFS, SMB, CIFS, SMB2, FUSE, 9P, Ceph, the two AFS and Lustre, as statfs(2) numbers them.
    const SHARED: [u32; 10] = [
        0x6969,
        0x517b,
        0xff53_4d42,
        0xfe53_4d42,
        0x6573_5546,
        0x0102_1997,
        0x00c3_6400,
        0x5346_414f,
        0x6b41_4653,
        0x0bd0_0bd0,
    ];
    rustix::fs::statfs(folder).is_ok_and(|drive| SHARED.contains(&(drive.f_type as u32)))
}

/// Whether other machines may have the folder too.
#[cfg(not(target_os = "linux"))]
pub(crate) fn is_shared(folder: &Path) -> bool {
    const MNT_LOCAL: u64 = 0x1000;
    rustix::fs::statfs(folder).is_ok_and(|drive| u64::from(drive.f_flags) & MNT_LOCAL == 0)
}

/// Why nothing can be written in the folder, if its drive shows that.
pub(crate) fn fault_of(folder: &Path) -> Option<Fault> {
    match rustix::fs::statvfs(folder) {
        Ok(drive) if drive.f_flag.contains(StatVfsMountFlags::RDONLY) => Some(Fault::ReadOnly),
        Ok(drive) if drive.f_blocks > 0 && drive.f_bavail.saturating_mul(drive.f_frsize) < LITTLE_ROOM => {
            Some(Fault::Full)
        }
        _ => None,
    }
}
