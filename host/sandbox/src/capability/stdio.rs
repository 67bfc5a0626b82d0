//! A guest's standard streams: captured up to a cap, or for `exec`, passed through.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use tokio::io::{AsyncRead, AsyncWrite};
use wasmtime_wasi::cli::{IsTerminal, StdinStream, StdoutStream};
use wasmtime_wasi::p2::{InputStream, OutputStream, Pollable, StreamError, StreamResult};

use crate::Limit;
use crate::host::lock;
use crate::limits::Deadline;

/// Where a command's output goes when it is not captured. Its input is then the host's own.
pub struct Streams {
    /// `None` captures it after all.
    pub stdout: Option<Box<dyn Write + Send>>,
    pub stderr: Box<dyn Write + Send>,
    /// Whether a person types the input, so that waiting for it does not count as the call's time.
    pub typed_input: bool,
}

enum Sink {
    /// Keeps the last `cap` bytes, since a failure explains itself at the end.
    Tail {
        bytes: VecDeque<u8>,
        cap: usize,
    },
    /// Output that is the call's result, and so may not be cut.
    Whole {
        bytes: VecDeque<u8>,
        cap: usize,
    },
    Through(Box<dyn Write + Send>),
}

#[derive(Clone)]
pub struct Output(Arc<Mutex<Sink>>);

impl Output {
    pub fn tail(cap: u64) -> Self {
        Self(Arc::new(Mutex::new(Sink::Tail { bytes: VecDeque::new(), cap: cap as usize })))
    }

    pub fn whole(cap: u64) -> Self {
        Self(Arc::new(Mutex::new(Sink::Whole { bytes: VecDeque::new(), cap: cap as usize })))
    }

    pub fn through(writer: Box<dyn Write + Send>) -> Self {
        Self(Arc::new(Mutex::new(Sink::Through(writer))))
    }

    /// What was captured.
    pub fn text(&self) -> String {
        match &mut *lock(&self.0) {
            Sink::Tail { bytes, .. } | Sink::Whole { bytes, .. } => {
                String::from_utf8_lossy(bytes.make_contiguous()).into()
            }
            Sink::Through(_) => String::new(),
        }
    }
}

impl IsTerminal for Output {
    fn is_terminal(&self) -> bool {
        false
    }
}

impl StdoutStream for Output {
    fn p2_stream(&self) -> Box<dyn OutputStream> {
        Box::new(self.clone())
    }

    /// Only WASI 0.3 uses this, and it is not linked.
    fn async_stream(&self) -> Box<dyn AsyncWrite + Send + Sync> {
        Box::new(tokio::io::sink())
    }
}

#[async_trait]
impl Pollable for Output {
    async fn ready(&mut self) {}
}

impl OutputStream for Output {
    fn write(&mut self, more: Bytes) -> StreamResult<()> {
        match &mut *lock(&self.0) {
            Sink::Tail { bytes, cap } => {
                bytes.extend(&more[more.len().saturating_sub(*cap)..]);
                bytes.drain(..bytes.len().saturating_sub(*cap));
            }
            Sink::Whole { bytes, cap } if bytes.len() + more.len() > *cap => {
                return Err(StreamError::Trap(Limit::Output(*cap as u64).into()));
            }
            Sink::Whole { bytes, .. } => bytes.extend(&more[..]),
            Sink::Through(writer) => {
                writer.write_all(&more).and_then(|()| writer.flush()).map_err(|_| StreamError::Closed)?
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> StreamResult<()> {
        Ok(())
    }

    fn check_write(&mut self) -> StreamResult<usize> {
        Ok(1 << 20)
    }
}

/// The host's stdin, with the deadline paused while a person is waited for.
pub struct TypedInput(pub Deadline);

struct TypedStream(Deadline, Box<dyn InputStream>);

impl IsTerminal for TypedInput {
    fn is_terminal(&self) -> bool {
        true
    }
}

impl StdinStream for TypedInput {
    fn p2_stream(&self) -> Box<dyn InputStream> {
        Box::new(TypedStream(self.0.clone(), wasmtime_wasi::cli::stdin().p2_stream()))
    }

    fn async_stream(&self) -> Box<dyn AsyncRead + Send + Sync> {
        wasmtime_wasi::cli::stdin().async_stream()
    }
}

#[async_trait]
impl Pollable for TypedStream {
    async fn ready(&mut self) {
        let _pause = self.0.pause();
        self.1.ready().await;
    }
}

impl InputStream for TypedStream {
    fn read(&mut self, size: usize) -> StreamResult<Bytes> {
        self.1.read(size)
    }
}
