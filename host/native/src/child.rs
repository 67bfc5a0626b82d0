//! Steps that a child takes just before it becomes its program. They may neither allocate nor lock.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

#[expect(unsafe_code, reason = "only a child can begin a session or enter a user namespace")]
pub(crate) fn before_exec(
    command: &mut Command,
    step: impl FnMut() -> io::Result<()> + Send + Sync + 'static,
) {
    // SAFETY: each step in this crate makes only system calls, with what was prepared before the fork.
    unsafe { command.pre_exec(step) };
}

/// Has the command begin a session, and so a process group, of its own.
pub fn lead_session(command: &mut Command) {
    before_exec(command, || Ok(rustix::process::setsid().map(drop)?));
}

/// Leaves the file open for the command, under the number that this gives.
pub fn pass_on(command: &mut Command, file: File) -> RawFd {
    let number = file.as_raw_fd();
    before_exec(command, move || Ok(rustix::io::fcntl_setfd(&file, rustix::io::FdFlags::empty())?));
    number
}
