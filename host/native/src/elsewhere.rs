//! Only Linux has the namespaces that a mount and a proxy need.

use std::io;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::Command;

use belay_journal::SharedView;

use crate::Complaints;

pub enum Mount {}
pub enum Doorway {}

impl Mount {
    pub fn new(_: &Path, _: &[PathBuf], _: Command) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }

    pub fn source(&self, _: usize) -> PathBuf {
        match *self {}
    }

    pub fn attach(&self, _: SharedView) -> io::Result<()> {
        match *self {}
    }

    pub fn complaints(&self) -> Complaints {
        match *self {}
    }

    pub fn detach(&self) {
        match *self {}
    }
}

impl Doorway {
    pub fn listener(self) -> io::Result<TcpListener> {
        match self {}
    }
}

pub fn enter(_: &mut Command, _: Option<&Mount>, _: bool) -> io::Result<Option<Doorway>> {
    Ok(None)
}
