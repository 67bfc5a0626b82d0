//! A user saves a file at every step of a commit, an undo and a recovery, in each way that programs do, and loses nothing.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use belay_journal::{Error, Journal, Options};

use crate::exfat::Drive;
use crate::faults::{FILES, act, commit, killed_at};
use crate::world::{World, quick_folder, tree};

/// What the change touches, by the names before it and after it.
const PATHS: [&str; 14] = [
    "edit",
    "grow",
    "gone",
    "left",
    "plain",
    "made/plain",
    "made/new",
    "becomes-folder",
    "old/edited",
    "old/gone",
    "new/edited",
    "tree/deep/leaf",
    "tree/deep/late",
    "made/late",
];

#[derive(Clone, Copy, Debug)]
enum Way {
    InPlace,
    /// With the size and the date that the file had, as `cp -p` may.
    Unnoticed,
    ByRename,
    /// Renames the old file first, as vim does.
    WithBackup,
    /// Opens and empties the file at one step, and writes at the next.
    Slowly,
    /// Appends through a descriptor that it opened before the commit began.
    KeptOpen,
    /// As `>>` does, which makes the file if it is not there.
    Appending,
    /// Opens the file at one step, and appends once Belay is done.
    Logging,
}

const WAYS: [Way; 7] = [
    Way::InPlace,
    Way::Unnoticed,
    Way::ByRename,
    Way::WithBackup,
    Way::Slowly,
    Way::KeptOpen,
    Way::Appending,
];

struct Editor {
    way: Way,
    path: PathBuf,
    at: usize,
    steps: usize,
    file: Option<File>,
    /// What it has saved without an error.
    saved: Option<Vec<u8>>,
}

impl Editor {
    fn step(&mut self) {
        if self.steps == self.at {
            self.saved = self.save().ok().flatten();
        } else if let Some(mut file) = self.file.take_if(|_| matches!(self.way, Way::Slowly)) {
            self.saved = file.write_all(b"MY OWN SAVE").ok().map(|()| b"MY OWN SAVE".into());
        }
        self.steps += 1;
    }

    fn save(&mut self) -> std::io::Result<Option<Vec<u8>>> {
        let Self { path, file, .. } = self;
        let mut text = b"MY OWN SAVE".to_vec();
        match self.way {
            Way::InPlace => fs::write(path, &text)?,
            Way::Unnoticed => {
                let old = path.metadata()?;
                text = vec![b'#'; old.len() as usize];
                fs::write(&path, &text)?;
                File::open(path)?.set_modified(old.modified()?)?;
            }
            Way::ByRename => {
                let draft = path.with_added_extension("draft");
                fs::write(&draft, &text)?;
                fs::rename(&draft, path).inspect_err(|_| drop(fs::remove_file(&draft)))?;
            }
            Way::WithBackup => {
                let backup = path.with_added_extension("bak");
                if !path.is_file() {
                    return Ok(None);
                }
                fs::rename(&path, &backup)?;
                fs::write(path, &text)?;
                fs::remove_file(backup)?;
            }
            Way::Slowly => {
                *file = Some(File::create(path)?);
                return Ok(None);
            }
            Way::Appending => File::options().append(true).create(true).open(path)?.write_all(&text)?,
            Way::Logging => {
                *file = Some(File::options().append(true).open(path)?);
                return Ok(None);
            }
            Way::KeptOpen => {
                // A write to a file that has no name any more comes after the change, and not during it.
                let is_named =
                    |file: &&mut File| std::os::unix::fs::MetadataExt::nlink(&file.metadata().unwrap()) > 0;
                let Some(file) = file.as_mut().filter(is_named) else { return Ok(None) };
                file.write_all(&text)?;
            }
        }
        Ok(Some(text))
    }
}

fn holds(root: &Path, text: &[u8]) -> bool {
    tree(root).values().any(|entry| entry.bytes.windows(text.len()).any(|window| window == text))
}

/// Whether the action had as many steps as `at`.
fn save_during(world: &World, action: &str, way: Way, name: &str, at: usize) -> bool {
    let path = world.root.join(name);
    let before = fs::read(&path).ok().filter(|_| action != "recovery");
    let file = matches!(way, Way::KeptOpen).then(|| File::options().append(true).open(&path).ok()).flatten();
    let editor = Arc::new(Mutex::new(Editor { way, path, at, steps: 0, file, saved: None }));
    let observed = editor.clone();
    let observer = move || {
        observed.lock().unwrap().step();
        Ok(())
    };
    let options = Options { observer: Some(Box::new(observer)), ..Options::default() };
    let context = format!("{way:?} to {name} at step {at} of the {action}");
    let journal = Journal::open(&world.home, options).expect(&context);
    let result = act(action, &journal, &world.root);
    assert!(matches!(result, Ok(()) | Err(Error::Conflict(_))), "{context}: {result:?}");

    let mut editor = editor.lock().unwrap();
    if let Some(mut log) = editor.file.take().filter(|_| matches!(way, Way::Logging)) {
        log.write_all(b"A LATE LINE").unwrap();
        editor.saved = Some(b"A LATE LINE".into());
    }
    let listing = || world.listing().replace('\u{7}', "");
    if let Some(saved) = &editor.saved {
        assert!(holds(&world.root, saved), "{context} is lost: {}", listing());
    }
    if let (Way::Appending, Some(before), Err(_)) = (way, before, &result) {
        assert!(holds(&world.root, &before), "{context} has cost the file its text: {}", listing());
    }
    let is_temporary = |path: &PathBuf| path.to_string_lossy().contains(".belay-");
    assert!(!world.tree().keys().any(is_temporary), "{context}: {}", listing());
    // Whatever is not where the user put it, or is new to them, they are told of.
    let notices = journal.take_notices().concat();
    for path in world.tree().keys().filter(|path| path.to_string_lossy().ends_with(".recovered-1")) {
        assert!(notices.contains(path.file_name().unwrap().to_str().unwrap()), "{context}: {path:?}");
    }
    editor.steps > at
}

fn save_at_every_step(action: &str, ways: &[Way], paths: &[&str], world: impl Fn() -> World) {
    let mut trials = 0;
    for (way, name) in ways.iter().flat_map(|way| paths.iter().map(move |name| (way, name))) {
        trials += (0..).take_while(|at| save_during(&world(), action, *way, name, *at)).count();
    }
    assert!(trials > 20 * ways.len() * paths.len());
}

fn fresh() -> World {
    World::inside(quick_folder(), &FILES)
}

fn committed(world: World) -> World {
    commit(&world.journal, &world.root).unwrap();
    world
}

#[test]
fn no_save_during_a_commit_is_lost() {
    save_at_every_step("commit", &WAYS, &PATHS, fresh);
}

#[test]
fn no_save_during_an_undo_is_lost() {
    save_at_every_step("undo", &WAYS, &PATHS, || committed(fresh()));
}

#[test]
fn no_save_during_a_recovery_is_lost() {
    let is_placed = |step: &usize| {
        let world = fresh();
        killed_at(&world, "commit", *step);
        world.root.join("twin").exists()
    };
    let last = (0..).find(is_placed).unwrap();
    save_at_every_step("recovery", &WAYS, &["edit", "gone", "made/new", "new/edited"], || {
        let world = fresh();
        killed_at(&world, "commit", last);
        world
    });
}

#[test]
#[cfg(target_os = "linux")]
fn a_program_that_opens_a_file_during_its_rewrite_keeps_writing_to_that_file() {
    save_at_every_step("commit", &[Way::Logging], &["edit", "grow"], fresh);
    save_at_every_step("undo", &[Way::Logging], &["edit", "grow"], || committed(fresh()));
}

#[test]
fn a_power_cut_that_empties_a_stand_in_costs_nothing() {
    let inode =
        |world: &World| std::os::unix::fs::MetadataExt::ino(&world.root.join("edit").metadata().unwrap());
    let mut cuts = 0;
    for step in 0.. {
        let world = fresh();
        let (original, before) = (inode(&world), world.tree());
        if !killed_at(&world, "commit", step) {
            break;
        } else if inode(&world) != original {
            cuts += 1;
            fs::write(world.root.join("edit"), "").unwrap();
            Journal::open(&world.home, Options::default()).unwrap();
            assert_eq!(inode(&world), original);
            crate::world::assert_same(&world.tree(), &before, "recovering", &format!("step {step}"));
        }
    }
    assert!(cuts > 0);
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn no_save_is_lost_on_a_drive_that_cannot_swap_two_files() {
    let drive = Drive::new();
    let ways = [Way::InPlace, Way::ByRename, Way::Appending];
    save_at_every_step("commit", &ways, &["edit", "gone", "made/new"], || drive.world(&FILES));
    save_at_every_step("undo", &ways, &["edit", "gone", "made/new"], || committed(drive.world(&FILES)));
}
