//! Whether another program has a file open to write to it.

use std::fs::File;

/// Linux refuses a read lease on such a file. False where that cannot be asked, as of someone else's file.
#[cfg(target_os = "linux")]
#[expect(unsafe_code, reason = "rustix has no leases")]
pub(super) fn has_writers(file: File) -> bool {
    use std::os::fd::AsRawFd;

    const F_SETSIG: libc::c_int = 10;
    // SAFETY: the descriptor is open, and both commands take a plain number.
    let fails = |command, value: libc::c_int| unsafe { libc::fcntl(file.as_raw_fd(), command, value) } < 0;
    // The lease ends with `file`. The signal for one that is broken before then must be one that does no harm.
    !fails(F_SETSIG, libc::SIGURG)
        && fails(libc::F_SETLEASE, libc::F_RDLCK)
        && std::io::Error::last_os_error().kind() == std::io::ErrorKind::WouldBlock
}

#[cfg(not(target_os = "linux"))]
pub(super) fn has_writers(_: File) -> bool {
    false
}
