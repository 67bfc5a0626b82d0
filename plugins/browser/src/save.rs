//! Writes a file that the browser gave.

use std::fs;

use belay_sdk::browser::File;
use belay_sdk::{Context, Error, Result};

/// A site's name for a file chooses no folder and no hidden file, and fits any disk.
fn plain(name: &str) -> String {
    let is_odd = |letter: char| {
        letter.is_control() || matches!(letter, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
    };
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default().replace(is_odd, "");
    // The end has the file's type.
    let name =
        name[name.ceil_char_boundary(name.len().saturating_sub(200))..].trim_start_matches(['.', '-', ' ']);
    if name.is_empty() { "download".into() } else { name.into() }
}

pub fn save(typed: &str, overwrite: bool, get: impl FnOnce() -> Result<File>) -> Result<String> {
    let mut path = belay_sdk::path(typed);
    let is_folder = typed.ends_with('/') || path.is_dir();
    // First, since getting the file may be a send.
    let folder = if is_folder { &path } else { path.parent().unwrap_or(&path) };
    if !folder.is_dir() {
        fs::create_dir_all(folder).context(folder.display())?;
    }
    let file = get()?;
    if is_folder {
        path.push(plain(&file.name));
    }
    if fs::read(&path).is_ok_and(|bytes| bytes == file.bytes) {
        return Ok(format!("{} is there already, with the same contents", path.display()));
    } else if path.symlink_metadata().is_ok() && !overwrite {
        return Err(Error::new(format!("{} already exists", path.display()))
            .suggest("give a path with another file name, or set `overwrite` to replace it"));
    }
    fs::write(&path, &file.bytes).context(path.display())?;
    Ok(format!("saved {} bytes as {}", file.bytes.len(), path.display()))
}
