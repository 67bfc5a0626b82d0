//! A real drive that ignores case: exFAT in a file, through FUSE.

use std::cell::Cell;
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::Command;

use belay_journal::{Journal, Options};
use tempfile::TempDir;

use crate::world::{World, fill, quick_folder};

pub struct Drive {
    pub root: PathBuf,
    device: String,
    worlds: Cell<u32>,
    _folder: TempDir,
}

/// The folder that holds every such drive.
pub fn mounts() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).canonicalize().unwrap().join("exfat")
}

fn run(program: &str, arguments: &[&str]) -> String {
    let output = Command::new(program).args(arguments).output().expect(program);
    assert!(output.status.success(), "{program}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().into()
}

impl Drive {
    pub fn new() -> Self {
        fs::create_dir_all(mounts()).unwrap();
        let folder = TempDir::new_in(mounts()).unwrap();
        let root = folder.path().join("drive");
        fs::create_dir(&root).unwrap();
        let image = tempfile::NamedTempFile::new_in("/dev/shm").unwrap();
        File::set_len(image.as_file(), 1 << 30).unwrap();
        run("mkfs.exfat", &["-c", "4K", image.path().to_str().unwrap()]);
        let device = run("losetup", &["--find", "--show", image.path().to_str().unwrap()]);
        let drive = Self { root, device, worlds: Cell::new(0), _folder: folder };
        drive.mount();
        drive
    }

    pub fn mount(&self) {
        run("mount.exfat-fuse", &[&self.device, self.root.to_str().unwrap()]);
    }

    /// The kernel caches each spelling of a name apart, and so may go on finding one that has gone.
    pub fn forget_names(&self) {
        run("mount", &["--internal-only", "--options", "remount", self.root.to_str().unwrap()]);
    }

    pub fn unmount(&self) {
        run("umount", &["--lazy", self.root.to_str().unwrap()]);
    }

    /// A world whose root is a new folder on this drive, and whose journal is not on it.
    pub fn world(&self, files: &[(&str, &str)]) -> World {
        let number = self.worlds.replace(self.worlds.get() + 1);
        let root = self.root.join(number.to_string()).join("root");
        fill(&root, files);
        self.world_at(root)
    }

    pub fn world_at(&self, root: PathBuf) -> World {
        let folder = quick_folder();
        let home = folder.path().join("home");
        World { journal: Journal::open(&home, Options::default()).unwrap(), root, home, _folder: folder }
    }
}

impl Drop for Drive {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.root).status();
        let _ = Command::new("losetup").args(["--detach", &self.device]).status();
    }
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn a_name_or_a_link_that_the_drive_refuses_is_named_as_the_cause() {
    let drive = Drive::new();
    let world = drive.world(&[("a", "A")]);
    let refusal = |work: fn(&mut crate::world::Call) -> &mut crate::world::Call| {
        let mut call = world.call();
        work(&mut call);
        world.journal.commit(&mut call.diff(), belay_journal::Author::default()).unwrap_err().to_string()
    };
    assert!(refusal(|call| call.write("b:c", "")).ends_with("does not allow `:` in a name"));
    assert!(refusal(|call| call.rename("a", "why?")).ends_with("does not allow `?` in a name"));
    assert!(refusal(|call| call.symlink("link", "a")).ends_with("does not allow links"));
    assert_eq!(world.listing(), "a=A");
}
