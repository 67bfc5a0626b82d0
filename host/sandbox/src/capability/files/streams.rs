//! Streams over staged files. They are always ready.

use async_trait::async_trait;
use belay_journal::Handle;
use bytes::Bytes;
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use super::{Failure, Files};

/// The most that one read gives or one write takes.
pub const CHUNK: usize = 1 << 20;

pub struct FileStream {
    pub files: Files,
    pub handle: Handle,
    /// `None` appends.
    pub offset: Option<u64>,
}

impl From<Failure> for StreamError {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Code(code) => Self::LastOperationFailed(code.into()),
            Failure::Limit(limit) => Self::Trap(limit.into()),
        }
    }
}

#[async_trait]
impl Pollable for FileStream {
    async fn ready(&mut self) {}
}

#[async_trait]
impl InputStream for FileStream {
    async fn blocking_read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.read(size)
    }

    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        let offset = self.offset.get_or_insert(0);
        let bytes = self.files.with(|view| view.read(&self.handle, *offset, size.min(CHUNK)))?;
        *offset += bytes.len() as u64;
        if bytes.is_empty() && size > 0 { Err(StreamError::Closed) } else { Ok(bytes.into()) }
    }
}

impl OutputStream for FileStream {
    fn write(&mut self, bytes: Bytes) -> StreamResult<()> {
        self.files.with(|view| view.write(&self.handle, self.offset, &bytes))?;
        self.offset = self.offset.map(|offset| offset + bytes.len() as u64);
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(CHUNK)
    }
}
