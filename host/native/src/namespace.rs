//! The namespaces in which an ordinary user may mount, and listen on a network that leads nowhere else.
//!
//! A process with threads cannot enter one, so a child does that just before it becomes its program, and hands back
//! what it opened there.

use std::ffi::{CStr, CString};
use std::io::{self, IoSlice, IoSliceMut, Write};
use std::mem::MaybeUninit;
use std::net::{Ipv4Addr, SocketAddrV4, TcpListener};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::Arc;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use rustix::fs::{Mode, OFlags};
use rustix::net::{
    self, AddressFamily, RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, SocketFlags, SocketType,
};
use rustix::process::{getegid, geteuid};

use crate::child::before_exec;
use crate::{Mount, PROXY_PORT};

/// They last for as long as this does, or a program in them, and no longer.
pub(crate) struct Namespaces {
    user: OwnedFd,
    mounts: OwnedFd,
}

/// The way to a program's own loopback.
pub struct Doorway(UnixDatagram);

fn open(path: &CStr, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, flags | OFlags::CLOEXEC, Mode::empty())?)
}

/// Gives the step that makes a user namespace, in which the user is who they were.
fn own_user() -> impl Fn() -> io::Result<()> + Send + Sync {
    let [user, group] = [geteuid().as_raw(), getegid().as_raw()].map(|id| format!("{id} {id} 1"));
    move || {
        unshare(CloneFlags::CLONE_NEWUSER)?;
        let maps = [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", &user),
            (c"/proc/self/gid_map", &group),
        ];
        for (path, text) in maps {
            rustix::io::write(open(path, OFlags::WRONLY)?, text.as_bytes())?;
        }
        Ok(())
    }
}

fn send(socket: &UnixDatagram, descriptors: &[BorrowedFd]) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(descriptors));
    net::sendmsg(socket, &[IoSlice::new(&[0])], &mut control, SendFlags::empty())?;
    Ok(())
}

fn receive<const COUNT: usize>(socket: &UnixDatagram) -> io::Result<[OwnedFd; COUNT]> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(3))];
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    net::recvmsg(socket, &mut [IoSliceMut::new(&mut [0])], &mut control, flags)?;
    let descriptors: Vec<_> = match control.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(descriptors)) => descriptors.collect(),
        _ => Vec::new(),
    };
    descriptors.try_into().map_err(|_| io::ErrorKind::InvalidData.into())
}

/// Mounts FUSE at `point` in new namespaces, and gives its device. `brief` is any command that ends at once.
pub(crate) fn mount_fuse(point: &Path, mut brief: Command) -> io::Result<(OwnedFd, Namespaces)> {
    let (ours, theirs) = UnixDatagram::pair()?;
    let point = CString::new(point.as_os_str().as_bytes())?;
    let (user, group) = (geteuid().as_raw(), getegid().as_raw());
    let own_user = own_user();
    before_exec(&mut brief, move || {
        own_user()?;
        unshare(CloneFlags::CLONE_NEWNS)?;
        let device = open(c"/dev/fuse", OFlags::RDWR)?;
        let mut options = [0; 128];
        let number = device.as_raw_fd();
        write!(
            &mut options[..],
            "fd={number},rootmode=40000,user_id={user},group_id={group},default_permissions"
        )?;
        let options = CStr::from_bytes_until_nul(&options).unwrap_or_default();
        let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOATIME;
        mount(Some(c"belay"), &*point, Some(c"fuse"), flags, Some(options))?;
        let user = open(c"/proc/self/ns/user", OFlags::RDONLY)?;
        let mounts = open(c"/proc/self/ns/mnt", OFlags::RDONLY)?;
        send(&theirs, &[device.as_fd(), user.as_fd(), mounts.as_fd()])
    });
    let mut child = brief.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()?;
    let received = receive(&ours);
    // It has done its part, and nobody need wait for its program to load.
    let _ = child.kill();
    child.wait()?;
    let [device, user, mounts] = received?;
    Ok((device, Namespaces { user, mounts }))
}

/// Asks the kernel to bring up the first interface, as rtnetlink(7) has it: a header, and an `ifinfomsg`.
fn raise_loopback() -> io::Result<()> {
    const NEW_LINK: u16 = 16;
    const REQUEST: u16 = 1;
    const UP: u32 = 1;
    let mut message = [0; 32];
    message[..4].copy_from_slice(&32_u32.to_ne_bytes());
    message[4..6].copy_from_slice(&NEW_LINK.to_ne_bytes());
    message[6..8].copy_from_slice(&REQUEST.to_ne_bytes());
    // The interface's index, its flags, and which of those to change.
    for (at, value) in [(20, 1), (24, UP), (28, UP)] {
        message[at..at + 4].copy_from_slice(&value.to_ne_bytes());
    }
    let socket = net::socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    net::send(&socket, &message, SendFlags::empty())?;
    Ok(())
}

/// Has the command start where the `mount` is. `with_proxy` also gives it a network of its own, with one listener.
pub fn enter(command: &mut Command, mount: Option<&Mount>, with_proxy: bool) -> io::Result<Option<Doorway>> {
    if let Some(namespaces) = mount.map(|mount| Arc::clone(&mount.namespaces)) {
        before_exec(command, move || {
            setns(&namespaces.user, CloneFlags::CLONE_NEWUSER)?;
            Ok(setns(&namespaces.mounts, CloneFlags::CLONE_NEWNS)?)
        });
    } else if with_proxy {
        before_exec(command, own_user());
    }
    if !with_proxy {
        return Ok(None);
    }
    let (ours, theirs) = UnixDatagram::pair()?;
    before_exec(command, move || {
        unshare(CloneFlags::CLONE_NEWNET)?;
        raise_loopback()?;
        let listener = net::socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::CLOEXEC, None)?;
        net::bind(&listener, &SocketAddrV4::new(Ipv4Addr::LOCALHOST, PROXY_PORT))?;
        net::listen(&listener, 128)?;
        send(&theirs, &[listener.as_fd()])
    });
    Ok(Some(Doorway(ours)))
}

impl Doorway {
    /// Once the command has been started.
    pub fn listener(self) -> io::Result<TcpListener> {
        receive(&self.0).map(|[listener]| listener.into())
    }
}
