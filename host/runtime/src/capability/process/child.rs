//! A running program: its input, its capped output, and the end of all its processes.

use std::collections::VecDeque;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::{Command, Stdio};
use std::time::Duration;

use belay_native::Terminal;
use belay_sandbox::capability::process::Output;
use rustix::process::{Pid, Signal, kill_process_group};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{ChildStderr, ChildStdout};

use super::permit::Attended;
use crate::home::LONGEST_SECRET;

/// How long its last processes may take to die and let go of the pipes.
const GRACE: Duration = Duration::from_secs(2);

/// The start and the end of a stream.
struct Ends<R> {
    stream: Option<R>,
    each: usize,
    start: Vec<u8>,
    end: VecDeque<u8>,
    dropped: usize,
}

pub(super) struct Child {
    process: tokio::process::Child,
    group: Option<Pid>,
    stdout: Ends<ChildStdout>,
    stderr: Ends<ChildStderr>,
    _terminal: Option<Terminal>,
}

impl<R: AsyncRead + Unpin> Ends<R> {
    fn new(stream: Option<R>, each: usize) -> Self {
        Self { stream, each, start: Vec::new(), end: VecDeque::new(), dropped: 0 }
    }

    async fn read(&mut self) {
        let (Some(stream), mut buffer) = (&mut self.stream, vec![0; 64 << 10]) else { return };
        while let Ok(count @ 1..) = stream.read(&mut buffer).await {
            let (first, rest) = buffer[..count].split_at(count.min(self.each - self.start.len()));
            self.start.extend(first);
            self.end.extend(rest);
            self.dropped += self.end.drain(..self.end.len().saturating_sub(self.each)).len();
        }
    }

    fn take(&mut self) -> Vec<u8> {
        let (start, end) = (&self.start[..], &*self.end.make_contiguous());
        if self.dropped == 0 {
            return [start, end].concat();
        }
        // Half of a secret could not be blanked, and none has a line break.
        let margin = LONGEST_SECRET.min(self.each / 2);
        let is_break = |byte: &u8| *byte == b'\n';
        let before = start.iter().rev().take(margin).position(is_break).unwrap_or(margin);
        let after = end.iter().take(margin).position(is_break).map_or(margin, |at| at + 1);
        let gap = format!("\n[{} bytes left out]\n", before + self.dropped + after);
        [&start[..start.len() - before], gap.as_bytes(), &end[after..]].concat()
    }
}

impl Child {
    /// Keeps under `limit` bytes of its two streams together. One that is `attended` has Belay's own streams instead.
    pub fn start(
        mut command: Command,
        limit: u64,
        attended: Option<Attended>,
        is_confined: bool,
    ) -> io::Result<Self> {
        match attended {
            None => command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()),
            Some(it) => command.stdout(if it.keeps_output { Stdio::piped() } else { Stdio::inherit() }),
        };
        // In the user's session it could type at Belay's prompt.
        belay_native::lead_session(&mut command);
        let terminal = attended
            .is_some_and(Attended::has_terminal)
            .then(|| Terminal::lend(&mut command, !is_confined))
            .transpose()?;
        let mut process = tokio::process::Command::from(command).spawn()?;
        let each = (limit / 5) as usize;
        Ok(Self {
            group: process.id().and_then(|id| Pid::from_raw(id as i32)),
            stdout: Ends::new(process.stdout.take(), each),
            stderr: Ends::new(process.stderr.take(), each),
            process,
            _terminal: terminal,
        })
    }

    pub fn id(&self) -> u32 {
        self.process.id().unwrap_or_default()
    }

    /// Returns once the program itself has ended.
    pub async fn run(&mut self, input: &[u8]) {
        let stdin = self.process.stdin.take();
        let streams = async {
            // It need not read its input.
            let write = async move { stdin?.write_all(input).await.ok() };
            tokio::join!(write, self.stdout.read(), self.stderr.read());
            std::future::pending().await
        };
        tokio::select! {
            _ = self.process.wait() => {}
            () = streams => {}
        }
    }

    /// With bubblewrap goes the first process of its namespace, and with that all the others, even daemons.
    fn kill(&mut self) {
        self.group.take().into_iter().for_each(|group| _ = kill_process_group(group, Signal::KILL));
    }

    pub async fn end(mut self) -> Output {
        self.kill();
        let status = self.process.wait().await.ok();
        let _ =
            tokio::time::timeout(GRACE, async { tokio::join!(self.stdout.read(), self.stderr.read()) }).await;
        Output {
            code: status
                .and_then(|status| status.code().or(status.signal().map(|signal| 128 + signal)))
                .unwrap_or(-1),
            cut: self.stdout.dropped + self.stderr.dropped > 0,
            stdout: self.stdout.take(),
            stderr: self.stderr.take(),
        }
    }
}

impl Drop for Child {
    fn drop(&mut self) {
        self.kill();
    }
}
