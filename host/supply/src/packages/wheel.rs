//! Downloads a wheel, checks its hash and unpacks it.

use std::fs::{self, File};
use std::io::{self, Cursor, Read};
use std::path::{Path, PathBuf};

use belay_policy::units::size;
use zip::ZipArchive;

use super::Packages;
use super::index::Link;
use crate::{Error, Web};

const MOST_FILES: usize = 50_000;

pub(super) fn sha256(bytes: &[u8]) -> String {
    crate::registry::sha256(bytes).trim_start_matches("sha256:").into()
}

/// Gives its hash and its folder. With no `pinned` hash, it must have any that the index gives.
pub(super) async fn download(
    packages: &Packages,
    web: &Web<'_>,
    link: &Link,
    pinned: Option<&String>,
) -> Result<(String, PathBuf), Error> {
    let gone = || {
        Error::network(format!("{} lists {}, but lacks it", packages.host(), link.file), "try again later")
    };
    let bytes = web.download(&link.url, packages.cap).await?.ok_or_else(gone)?;
    let hash = sha256(&bytes);
    if let Some(wanted) = pinned.or(link.sha256.as_ref()).filter(|wanted| **wanted != hash) {
        let message = format!("{} has the hash {hash}, and should have {wanted}", link.file);
        return Err(Error::plugin(message, "nothing of it was used; tell whoever keeps the index"));
    }
    let folder = packages.folder.join(&hash);
    let place = || {
        fs::create_dir_all(&packages.folder)?;
        let fresh = tempfile::tempdir_in(&packages.folder)?;
        unpack(&bytes, fresh.path(), packages.cap)?;
        // It is there whole or not at all, and another process may have been first.
        let moved = fs::rename(fresh.path(), &folder);
        if folder.is_dir() { folder.canonicalize() } else { moved.and_then(|()| folder.canonicalize()) }
    };
    let folder = place().map_err(|error| {
        Error::plugin(
            format!("{} cannot be unpacked: {error}", link.file),
            "check the room in Belay's home, or choose another version",
        )
    })?;
    Ok((hash, folder))
}

/// Makes only plain files, whatever the archive calls them.
fn unpack(bytes: &[u8], folder: &Path, cap: u64) -> io::Result<()> {
    let mut archive = ZipArchive::new(Cursor::new(bytes))?;
    if archive.len() > MOST_FILES {
        return Err(io::Error::other(format!("it has more than {MOST_FILES} files")));
    }
    let mut left = cap;
    for index in 0..archive.len() {
        let entry = archive.by_index(index)?;
        let name = entry.enclosed_name().ok_or_else(|| io::Error::other("a path in it leads outside"))?;
        let top = name.iter().next().map(Path::new).unwrap_or(&name);
        let is_data = top.extension().is_some_and(|ending| ending == "data");
        let path =
            folder.join(name.strip_prefix(top.join("purelib")).ok().filter(|_| is_data).unwrap_or(&name));
        if entry.is_dir() {
            continue;
        }
        fs::create_dir_all(path.parent().unwrap_or(folder))?;
        let length = io::copy(&mut entry.take(left + 1), &mut File::create(path)?)?;
        left = left
            .checked_sub(length)
            .ok_or_else(|| io::Error::other(format!("it is larger than {}", size(cap))))?;
    }
    Ok(())
}

/// The `Requires-Dist` lines of an unpacked wheel.
pub(super) fn requirements(folder: &Path) -> Vec<String> {
    let paths = fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut about = paths.filter(|path| path.extension().is_some_and(|ending| ending == "dist-info"));
    let metadata = about.find_map(|path| fs::read(path.join("METADATA")).ok()).unwrap_or_default();
    let metadata = String::from_utf8_lossy(&metadata);
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    headers.filter_map(|line| line.strip_prefix("Requires-Dist:")).map(|text| text.trim().into()).collect()
}
