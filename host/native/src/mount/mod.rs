//! A staged tree as a file system. It outlasts a call, so that the kernel need not learn a project's files again.

mod filesystem;
mod inodes;
mod operations;

use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use belay_journal::SharedView;
use fuser::{BackgroundSession, Config, INodeNo, Session, SessionACL};
use inodes::{Inodes, Stale};

use crate::Complaints;
use crate::namespace::{Namespaces, mount_fuse};

/// Only programs that [enter](crate::enter) it can see it, and it goes with them and with this.
pub struct Mount {
    state: Arc<Mutex<State>>,
    session: BackgroundSession,
    point: PathBuf,
    pub(crate) namespaces: Arc<Namespaces>,
}

struct State {
    /// `None` between programs.
    view: Option<SharedView>,
    /// The view that the inodes stand for, as the last program left it.
    revision: Option<(u64, u64)>,
    /// Counts the programs. What one has opened is of no use once it has ended.
    turn: u64,
    inodes: Inodes,
    complaints: Complaints,
}

fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Mount {
    /// Shows the real paths `roots` in the folder `point`. `brief` is any command that ends at once.
    pub fn new(point: &Path, roots: &[PathBuf], brief: Command) -> io::Result<Self> {
        let (device, namespaces) = mount_fuse(point, brief)?;
        let state = Arc::new(Mutex::new(State {
            view: None,
            revision: None,
            turn: 0,
            inodes: Inodes::new(roots),
            complaints: Complaints::default(),
        }));
        // The kernel already keeps every other user out.
        let session =
            Session::from_fd(filesystem::Served(state.clone()), device, SessionACL::All, Config::default())?;
        Ok(Self { state, session: session.spawn()?, point: point.into(), namespaces: Arc::new(namespaces) })
    }

    /// Where the root with this index is.
    pub fn source(&self, index: usize) -> PathBuf {
        self.point.join(index.to_string())
    }

    /// Serves this view from now on. The kernel keeps what it knows of the files that are the same in it.
    pub fn attach(&self, shared: SharedView) -> io::Result<()> {
        let stale = {
            let state = &mut *locked(&self.state);
            let view = &mut *locked(&shared);
            let view = view.as_mut().ok_or(io::ErrorKind::NotConnected)?;
            state.view = Some(shared.clone());
            state.turn += 1;
            state.complaints = Complaints::default();
            if state.revision == Some(view.revision()) { Vec::new() } else { state.inodes.compare_with(view) }
        };
        let kernel = self.session.notifier();
        for stale in stale {
            match stale {
                Stale::Name(folder, name) => kernel.inval_entry(INodeNo(folder), &name),
                Stale::Folder(folder) => kernel.inval_inode(INodeNo(folder), 0, 0),
            }?;
        }
        Ok(())
    }

    /// Those since [`Self::attach`].
    pub fn complaints(&self) -> Complaints {
        locked(&self.state).complaints.clone()
    }

    pub fn detach(&self) {
        let state = &mut *locked(&self.state);
        if let Some(view) = state.view.take() {
            state.revision = locked(&view).as_ref().map(|view| view.revision());
        }
    }
}
