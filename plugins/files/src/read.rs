//! Reads a range of lines, holding little more of the file in memory than it returns.

use std::io::{BufRead, Read};
use std::path::Path;

use belay_sdk::text::{MARGIN, page};
use belay_sdk::{Context, Error, Result, page_size};

use crate::{Excerpt, count, encoding};

pub fn read(path: &Path, start: u64, end: Option<u64>, skip: u64) -> Result<Excerpt> {
    let most = page_size(64 << 10);
    let shown = path.display();
    if path.is_dir() {
        return Err(Error::new(format!("{shown} is a folder")).suggest("list-files shows what is in it"));
    } else if end.is_some_and(|end| end < start) {
        return Err(
            Error::new("end_line is before start_line").suggest("leave end_line out to read to the end")
        );
    }
    let binary = || {
        Error::new(format!("{shown} is not text: it has a NUL byte")).suggest("file-info tells what it is")
    };
    let mut reader = encoding::open_text(path)?.ok_or_else(binary)?;
    for line in 1..start {
        reader.skip_until(b'\n').context(&shown)?;
        if reader.fill_buf().context(&shown)?.is_empty() {
            let message = format!("{shown} has only {}", count(line as usize, "line"));
            return Err(Error::new(message).suggest("give a lower start_line"));
        }
    }
    // The text around a cut tells whether it would split a value.
    let unread = skip.saturating_sub(MARGIN as u64);
    std::io::copy(&mut reader.by_ref().take(unread), &mut std::io::sink()).context(&shown)?;
    let mut reader = reader.take((most + 2 * MARGIN) as u64);
    let mut bytes = Vec::new();
    reader.by_ref().take(skip - unread).read_to_end(&mut bytes).context(&shown)?;
    let offset = bytes.len();
    for _ in start..=end.unwrap_or(u64::MAX) {
        if reader.read_until(b'\n', &mut bytes).context(&shown)? == 0 {
            break;
        }
    }
    // Only its ends can be inside a character.
    let broken = bytes[..offset].iter().take_while(|byte| *byte & 0xc0 == 0x80).count();
    let text = String::from_utf8_lossy(&bytes[broken..]);
    let offset = text.floor_char_boundary(offset - broken);

    let rest = &text.as_bytes()[offset..];
    let whole_lines = rest.get(..=most).and_then(|full| memchr::memrchr(b'\n', &full[..most]));
    let range = page(&text, offset, whole_lines.map_or(most, |at| at + 1));
    let passed = &text[offset..range.end];
    let number = start + passed.matches('\n').count() as u64;
    let inside = passed.rfind('\n').map_or(skip + passed.len() as u64, |at| (passed.len() - at - 1) as u64);
    let more = (range.end < text.len()).then(|| match inside {
        0 => format!("cut at 64 KiB: go on with start_line={number}"),
        _ => format!("cut inside a line: go on with start_line={number} skip_bytes={inside}"),
    });
    Ok(Excerpt { text: text[range].into(), more })
}
