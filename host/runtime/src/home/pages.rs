//! Where Belay's own page is being served, so that plugins can be kept from it.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use crate::failure::Failure;
use crate::home::Home;

/// The host puts this header on each plugin's request to this machine, and the page refuses any that has it.
/// That also covers the page of another home.
pub const FROM_PLUGIN: &str = "belay-plugin";

/// Held while the page is served. The system lets go of its lock if the process dies.
pub struct ServedPage(PathBuf, #[expect(dead_code, reason = "closing the file releases the lock")] File);

impl Drop for ServedPage {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.0);
    }
}

/// The file, if another process or thread holds its lock.
pub(crate) fn held(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|file| file.try_lock_shared().is_err())
}

impl Home {
    fn link_path(&self, port: u16) -> PathBuf {
        self.join(&format!("page-{port}.link"))
    }

    pub fn serve_page(&self, port: u16, link: &str) -> Result<ServedPage, Failure> {
        let path = self.link_path(port);
        let write = || {
            let mut file = File::options().write(true).create(true).truncate(true).mode(0o600).open(&path)?;
            file.write_all(link.as_bytes()).and_then(|()| file.lock()).map(|()| file)
        };
        write().map(|file| ServedPage(path.clone(), file)).map_err(|error| Failure::io(&path, &error))
    }

    pub(crate) fn serves_page_at(&self, port: u16) -> bool {
        held(&self.link_path(port)).is_some()
    }

    /// The link of a page that is being served.
    pub fn page_link(&self) -> Option<String> {
        let paths = fs::read_dir(self.path()).ok()?.flatten().map(|entry| entry.path());
        let mut link = String::new();
        let mut file = paths
            .filter(|path| path.extension().is_some_and(|end| end == "link"))
            .find_map(|path| held(&path))?;
        file.read_to_string(&mut link).ok().map(|_| link)
    }
}
