//! Opens files as text.

use std::fs::File;
use std::io::{BufRead, Cursor, Read};
use std::path::Path;

use belay_sdk::{Context, Result, text};

const SAMPLE: u64 = 64 << 10;

/// The file's first bytes, and the file, open just after them.
pub fn sample(path: &Path) -> Result<(Vec<u8>, File)> {
    let mut file = File::open(path).context(path.display())?;
    let mut bytes = Vec::with_capacity(SAMPLE as usize);
    file.by_ref().take(SAMPLE).read_to_end(&mut bytes).context(path.display())?;
    Ok((bytes, file))
}

/// Streams the file as UTF-8. `None` if it is not text.
pub fn open_text(path: &Path) -> Result<Option<impl BufRead + use<>>> {
    let (start, rest) = sample(path)?;
    Ok(text::is_text(&start).then(|| text::Reader::new(Cursor::new(start).chain(rest))))
}
