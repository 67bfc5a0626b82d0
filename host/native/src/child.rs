//! Steps that a child takes just before it becomes its program. They may neither allocate nor lock.

use std::io;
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
