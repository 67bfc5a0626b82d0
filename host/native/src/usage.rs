//! What a program and all that it has started are using.

use std::collections::HashMap;
use std::fs;

/// Nothing, where the system has no `/proc`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Usage {
    pub processes: u64,
    /// What no file backs, and what is in its own `/tmp` and the like, which are memory too.
    pub memory: u64,
}

fn parent_of(process: u32) -> Option<u32> {
    // The name comes first, and may hold anything.
    let status = fs::read(format!("/proc/{process}/stat")).ok()?;
    let after_name = status.rsplit(|byte| *byte == b')').next()?;
    str::from_utf8(after_name).ok()?.split_whitespace().nth(1)?.parse().ok()
}

fn own_memory(process: u32) -> Option<u64> {
    let pages = fs::read_to_string(format!("/proc/{process}/statm")).ok()?;
    let mut counts = pages.split(' ').skip(1).map(str::parse::<u64>);
    let resident = counts.next()?.ok()?;
    Some(resident.saturating_sub(counts.next()?.ok()?) * rustix::param::page_size() as u64)
}

impl Usage {
    /// `in_memory` are the folders that it has to itself, as it sees them.
    pub fn of(first: u32, in_memory: &[std::path::PathBuf]) -> Self {
        let mut children = HashMap::<_, Vec<_>>::new();
        for entry in fs::read_dir("/proc").into_iter().flatten().flatten() {
            if let Some(process) = entry.file_name().to_str().and_then(|name| name.parse().ok())
                && let Some(parent) = parent_of(process)
            {
                children.entry(parent).or_default().push(process);
            }
        }
        let mut usage = Self::default();
        let mut rest = vec![first];
        let mut innermost = first;
        while let Some(process) = rest.pop() {
            usage.processes += 1;
            usage.memory += own_memory(process).unwrap_or(0);
            rest.extend(children.remove(&process).unwrap_or_default());
            innermost = process;
        }
        // With fewer, bubblewrap is still setting up, and these are the system's own folders.
        for folder in in_memory.iter().filter(|_| usage.processes > 2) {
            if let Ok(drive) = rustix::fs::statvfs(format!("/proc/{innermost}/root{}", folder.display())) {
                usage.memory += (drive.f_blocks - drive.f_bfree) * drive.f_frsize;
            }
        }
        usage
    }
}
