//! A file's bytes, block by block: writing new over old, and telling a write that stopped half way from other work.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

const BLOCK: usize = 4096;
/// The least that any drive writes at once.
const SECTOR: usize = 512;
const CHUNK: u64 = 1 << 20;

/// Leaves alone each block that is right already. So a hole stays a hole, and writing the old bytes back needs no
/// room that they did not have.
///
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

/// Whether each sector of `file` could be from `old` or `new`, or from one written over the other. A power cut can also leave zeros.
pub(super) fn is_blend(mut file: impl Read, mut old: impl Read, mut new: impl Read) -> io::Result<bool> {
    let next = |reader: &mut dyn Read| {
        let mut chunk = Vec::new();
        reader.take(CHUNK).read_to_end(&mut chunk).map(|_| chunk)
    };
    loop {
        let present = next(&mut file)?;
        if present.is_empty() {
            return Ok(true);
        }
        let mut old = next(&mut old)?;
        let mut new = next(&mut new)?;
        // Past the end of the shorter one is what the longer one has there.
        let [shorter, longer] =
            if old.len() < new.len() { [&mut old, &mut new] } else { [&mut new, &mut old] };
        let end = shorter.len();
        let unfinished = [&shorter[end - end % SECTOR..], &[0; SECTOR]].concat();
        shorter.extend(&longer[end..]);
        let fits = |(at, sector): (usize, &[u8])| {
            let [old, new] = [&old, &new].map(|bytes| &bytes[at * SECTOR..]);
            old.starts_with(sector)
                || new.starts_with(sector)
                || at == end / SECTOR && unfinished.starts_with(sector)
                || sector.iter().all(|byte| *byte == 0)
        };
        if present.len() > old.len() || !present.chunks(SECTOR).enumerate().all(fits) {
            return Ok(false);
        }
    }
}

/// Whether a file could have this length on its way from one of these to the other.
pub(super) fn is_length_between(length: u64, old: u64, new: u64) -> bool {
    length == old
        || length == new
        || length.is_multiple_of(SECTOR as u64) && (old.min(new)..old.max(new)).contains(&length)
}
