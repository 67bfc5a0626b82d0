//! Writes a file's new bytes over its old ones, leaving alone each block that is right already.
//!
//! So a hole stays a hole, and writing the old bytes back needs no room that they did not have.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

const BLOCK: usize = 4096;
const CHUNK: u64 = 1 << 20;

/// `present` reads what `file` holds, and ends where it ends. Gives the new length, for the caller to set.
pub(super) fn write_over(file: &File, mut present: impl Read, mut wanted: impl Read) -> io::Result<u64> {
    let (mut old, mut new, mut offset) = (Vec::new(), Vec::new(), 0);
    loop {
        old.clear();
        new.clear();
        wanted.by_ref().take(CHUNK).read_to_end(&mut new)?;
        present.by_ref().take(new.len() as u64).read_to_end(&mut old)?;
        // Past its end a file is filled with zeros.
        old.resize(new.len(), 0);
        let differs: Vec<_> = new.chunks(BLOCK).zip(old.chunks(BLOCK)).map(|(new, old)| new != old).collect();
        let mut start = 0;
        for run in differs.chunk_by(|a, b| a == b) {
            let end = new.len().min(start + run.len() * BLOCK);
            if run[0] {
                file.write_all_at(&new[start..end], offset + start as u64)?;
            }
            start = end;
        }
        offset += new.len() as u64;
        if (new.len() as u64) < CHUNK {
            return Ok(offset);
        }
    }
}
