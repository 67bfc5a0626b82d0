//! A terminal of the program's own, joined to the user's. Whatever it does to that one ends with it, so it cannot
//! type at a prompt that comes after.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::process::Command;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags, fcntl_setfd};
use rustix::process::{Signal, getpid, kill_process};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetwinsize, tcsetattr, tcsetwinsize};

use crate::child::before_exec;

/// How soon a new size of the window is passed on.
const TICK: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// Relays until it is dropped, and then gives the user's terminal its modes back.
pub struct Terminal {
    modes: Termios,
    stop: UnixStream,
    relay: Option<JoinHandle<io::Result<()>>>,
}

fn relay(mut own: File, stop: &UnixStream) -> io::Result<()> {
    let stdin = io::stdin();
    let mut buffer = [0; 4096];
    let mut typed = Vec::new();
    let mut interrupts = Vec::new();
    loop {
        tcsetwinsize(&own, tcgetwinsize(&stdin)?)?;
        let (of_own, of_user) = if typed.is_empty() {
            (PollFlags::IN, PollFlags::IN)
        } else {
            (PollFlags::IN | PollFlags::OUT, PollFlags::empty())
        };
        let mut waiting =
            [PollFd::new(&own, of_own), PollFd::new(&stdin, of_user), PollFd::new(stop, PollFlags::IN)];
        match poll(&mut waiting, Some(&TICK)) {
            Err(Errno::INTR) => continue,
            result => result?,
        };
        let [shows, types, stops] = waiting.map(|it| it.revents());
        // All that it has printed is shown before this ends.
        if shows.intersects(PollFlags::IN | PollFlags::HUP) {
            let count @ 1.. = own.read(&mut buffer)? else { return Ok(()) };
            io::stdout().write_all(&buffer[..count]).and_then(|()| io::stdout().flush())?;
        } else if !stops.is_empty() {
            return Ok(());
        }
        if shows.contains(PollFlags::OUT) {
            let count = own.write(&typed).unwrap_or(0);
            typed.drain(..count);
        } else if !types.is_empty() {
            let count @ 1.. = rustix::io::read(&stdin, &mut buffer)? else { return Ok(()) };
            typed.extend(&buffer[..count]);
            // Three Ctrl-Cs within a second are for Belay, since the program may ignore them.
            interrupts.extend(buffer[..count].iter().filter(|key| **key == 3).map(|_| Instant::now()));
            interrupts.retain(|time| time.elapsed() < Duration::from_secs(1));
            if interrupts.len() >= 3 {
                interrupts.clear();
                kill_process(getpid(), Signal::INT)?;
            }
        }
    }
}

impl Terminal {
    /// Whether all three of this process's streams are a terminal.
    pub fn is_at_hand() -> bool {
        io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal()
    }

    /// Makes it the command's streams. If that `takes_control` of it too, it must [lead a session](crate::lead_session).
    pub fn lend(command: &mut Command, takes_control: bool) -> io::Result<Self> {
        let own: OwnedFd = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY)?;
        fcntl_setfd(&own, FdFlags::CLOEXEC)?;
        rustix::io::ioctl_fionbio(&own, true)?;
        grantpt(&own).and_then(|()| unlockpt(&own))?;
        let flags = OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        let its = rustix::fs::open(ptsname(&own, Vec::new())?, flags, Mode::empty())?;
        let modes = tcgetattr(io::stdin())?;
        tcsetattr(&its, OptionalActions::Now, &modes)?;
        tcsetwinsize(&its, tcgetwinsize(io::stdin())?)?;
        command.stdin(its.try_clone()?).stdout(its.try_clone()?).stderr(its.try_clone()?);
        if takes_control {
            before_exec(command, move || Ok(rustix::process::ioctl_tiocsctty(&its)?));
        }

        let (stop, stopped) = UnixStream::pair()?;
        let mut raw = modes.clone();
        raw.make_raw();
        tcsetattr(io::stdin(), OptionalActions::Now, &raw)?;
        Ok(Self { modes, stop, relay: Some(std::thread::spawn(move || relay(own.into(), &stopped))) })
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.stop.write_all(&[0]);
        let _ = self.relay.take().map(JoinHandle::join);
        let _ = tcsetattr(io::stdin(), OptionalActions::Now, &self.modes);
    }
}
