//! The host's own reading of the user's files. It sees what a tool would, so nothing hidden leaks through it.

use std::sync::Arc;

use belay_journal::{FsError, Handle, Kind, Open, View};
use belay_policy::{Extras, Grant};

use crate::call::{Given, resolve};
use crate::failure::Failure;
use crate::run::Workspace;

pub(crate) struct Look {
    pub grant: Arc<Grant>,
    view: View,
    root: Handle,
    working_folder: String,
}

impl Look {
    /// As `files` sees them, or `everywhere` that any tool can reach. In a dry run, with what is staged.
    pub fn new(workspace: &Workspace, everywhere: bool) -> Result<Self, Failure> {
        let scope = workspace.scope();
        let mounts = if everywhere { workspace.reachable() } else { scope.mounts.clone() };
        let given = Given::new(mounts, Extras::default());
        Self::through(
            workspace,
            resolve(scope.runtime, &*scope.runtime.plugin("files")?, &given, &scope.bounds())?,
        )
    }

    pub fn through(workspace: &Workspace, grant: Grant) -> Result<Self, Failure> {
        let grant = Arc::new(grant);
        let mut view = belay_sandbox::view(workspace.caller.stage()?, &grant)?;
        view.relative_to_first = false;
        let root =
            view.preopens().into_iter().find(|(_, guest)| guest == "/").expect("every view has a root").0;
        Ok(Self { working_folder: view.working_folder(), grant, view, root })
    }
}

/// A file, or its start, as the tools decode it and with plain line ends.
pub fn decode(bytes: &[u8], is_whole: bool) -> String {
    let text = if is_whole { belay_text::decode(bytes, None) } else { belay_text::decode_start(bytes) };
    text.replace("\r\n", "\n").replace('\r', "\n")
}

impl Look {
    pub fn absolute(&self, path: &str) -> String {
        if path.starts_with('/') {
            path.into()
        } else {
            format!("{}/{path}", self.working_folder.trim_end_matches('/'))
        }
    }

    fn from_root(path: &str) -> &str {
        Some(path.trim_start_matches('/')).filter(|rest| !rest.is_empty()).unwrap_or(".")
    }

    pub fn find(&mut self, path: &str, follow: bool) -> Result<Handle, FsError> {
        self.view.locate(&self.root, Self::from_root(path), follow)
    }

    pub fn kind(&self, entry: &Handle) -> Kind {
        self.view.stat(entry).kind
    }

    pub fn list(&mut self, folder: &str) -> Result<Vec<(String, Kind)>, FsError> {
        self.find(folder, true).and_then(|folder| self.view.list(&folder))
    }

    pub fn entries(&mut self, folder: &str) -> Vec<(String, Kind)> {
        self.list(folder).unwrap_or_default()
    }

    pub fn names(&mut self, folder: &str) -> Vec<String> {
        self.entries(folder).into_iter().map(|(name, _)| name).collect()
    }

    /// The file's first `most` bytes as text, and whether that is all of it.
    pub fn text(&mut self, path: &str, most: usize) -> Result<(String, bool), FsError> {
        let file =
            self.view.open(&self.root, Self::from_root(path), Open { follow: true, ..Open::default() })?;
        if self.view.stat(&file).kind == Kind::Folder {
            return Err(std::io::Error::other("it is a folder").into());
        }
        let bytes = self.view.read(&file, 0, most)?;
        let is_whole = self.view.stat(&file).size <= most as u64;
        Ok((decode(&bytes, is_whole), is_whole))
    }
}
