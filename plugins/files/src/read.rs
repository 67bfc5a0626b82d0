//! Reads a range of lines, holding no more of the file in memory than it returns.

use std::io::{BufRead, Read};
use std::path::Path;

use belay_sdk::{Context, Error, Result};

use crate::{Excerpt, count, encoding};

const MAX_BYTES: usize = 64 << 10;

pub fn read(path: &Path, start: u64, end: Option<u64>, skip: u64) -> Result<Excerpt> {
    let shown = path.display();
    if path.is_dir() {
        return Err(Error::new(format!("{shown} is a folder")).suggest("list-files shows what is in it"));
    } else if end.is_some_and(|end| end < start) {
        return Err(
            Error::new("end_line is before start_line").suggest("leave end_line out to read to the end")
        );
    }
    let binary = || Error::new(format!("{shown} is not text")).suggest("file-info tells what it is");
    let mut reader = encoding::open_text(path)?.ok_or_else(binary)?;
    for line in 1..start {
        reader.skip_until(b'\n').context(&shown)?;
        if reader.fill_buf().context(&shown)?.is_empty() {
            let message = format!("{shown} has only {}", count(line as usize, "line"));
            return Err(Error::new(message).suggest("give a lower start_line"));
        }
    }
    std::io::copy(&mut reader.by_ref().take(skip), &mut std::io::sink()).context(&shown)?;

    let (mut text, mut line) = (String::new(), Vec::new());
    for number in start..=end.unwrap_or(u64::MAX) {
        line.clear();
        let room = MAX_BYTES.saturating_sub(text.len());
        if reader.by_ref().take(room as u64 + 1).read_until(b'\n', &mut line).context(&shown)? == 0 {
            break;
        } else if line.len() <= room {
            text.push_str(&encoding::display(&line));
        } else if number > start {
            return Ok(Excerpt {
                text,
                more: Some(format!("cut at 64 KiB: go on with start_line={number}")),
            });
        } else {
            let cut = (room - 3..=room).rfind(|at| line[*at] & 0xc0 != 0x80).unwrap_or(room);
            let more =
                format!("cut inside a line: go on with start_line={number} skip_bytes={}", skip + cut as u64);
            return Ok(Excerpt { text: encoding::display(&line[..cut]), more: Some(more) });
        }
    }
    Ok(Excerpt { text, more: None })
}
