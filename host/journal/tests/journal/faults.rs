//! A commit, an undo and a recovery are stopped at every step, and no mixed state is left.

use std::io::ErrorKind;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use belay_journal::{Author, Error, Journal, Options, Selection};
use rustix::process::{Signal, getpid, kill_process};

use crate::world::{Call, Tree, World, assert_same, quick_folder, without_recent_times};

pub const FILES: [(&str, &str); 11] = [
    ("edit", "a long first text"),
    ("grow", "short"),
    ("gone", "bye"),
    ("left", "L"),
    ("right", "R"),
    ("plain", "P"),
    ("becomes-folder", "F"),
    ("old/kept", "K"),
    ("old/edited", "E"),
    ("old/gone", "G"),
    ("tree/deep/leaf", "T"),
];

fn world() -> World {
    World::inside(quick_folder(), &FILES)
}

/// A change with a step of every kind.
pub fn commit(journal: &Journal, root: &Path) -> Result<(), Error> {
    let mut call = Call::start(journal, &[("/", root)]);
    call.write("edit", "second").write("grow", vec![7; 70_000]).remove("gone");
    call.rename("left", "swap").rename("right", "left").rename("swap", "right");
    call.mkdir("made").rename("plain", "made/plain").write("made/new", "N");
    // exFAT has no links.
    if !root.starts_with(crate::exfat::mounts()) {
        call.link("made/new", "twin").symlink("link", "made");
    }
    call.remove("becomes-folder").mkdir("becomes-folder");
    call.write("old/edited", "E2").remove("old/gone").rename("old", "new");
    call.remove("tree/deep/leaf").rmdir("tree/deep").rmdir("tree");
    journal.commit(&mut call.diff(), Author::default()).map(drop)
}

pub fn act(action: &str, journal: &Journal, root: &Path) -> Result<(), Error> {
    match action {
        "commit" => commit(journal, root),
        "undo" => journal.undo(None, &Selection::default()).map(drop),
        _ => Ok(()),
    }
}

/// A world ready for `action`, with its tree now and the one that `action` should leave.
fn prepare(action: &str) -> (World, Tree, Tree) {
    let (world, model) = (world(), world());
    for world in [&world, &model].into_iter().filter(|_| action == "undo") {
        commit(&world.journal, &world.root).unwrap();
    }
    act(action, &model.journal, &model.root).unwrap();
    let before = world.tree();
    (world, before, without_recent_times(model.tree()))
}

/// Opens the journal as the next command would, and returns whether the action stands.
fn settle(world: &World, entries: usize, before: &Tree, after: &Tree, context: &str) -> bool {
    let journal = Journal::open(&world.home, Options::default()).expect(context);
    let stands = journal.log().unwrap().count() > entries;
    match stands {
        true => assert_same(&without_recent_times(world.tree()), after, "finishing", context),
        false => assert_same(&world.tree(), before, "reversing", context),
    }
    assert!(journal.verify().unwrap().damage.is_empty(), "{context}");
    let left =
        |folder: PathBuf| folder.read_dir().into_iter().flatten().map(|entry| entry.unwrap().file_name());
    assert!(!left(world.home.clone()).any(|name| name.to_string_lossy().starts_with("intent")), "{context}");
    stands
}

/// Runs `action` in a process of its own that is killed at `step`. False if it got to its end.
pub fn killed_at(world: &World, action: &str, step: usize) -> bool {
    let status = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", "faults::victim", "--ignored"])
        .env("BELAY_TEST_VICTIM", format!("{action} {step} {}", world.root.display()))
        .stdout(Stdio::null())
        .status()
        .unwrap();
    assert!(status.success() || status.signal() == Some(9), "{status}");
    !status.success()
}

#[test]
#[ignore = "the child process of the crash tests"]
fn victim() {
    let Ok(order) = std::env::var("BELAY_TEST_VICTIM") else { return };
    let [action, step, root] = order.splitn(3, ' ').collect::<Vec<_>>()[..] else { panic!("bad order") };
    let (step, root, count) = (step.parse::<usize>().unwrap(), Path::new(root), AtomicUsize::new(0));
    let observer = move || match count.fetch_add(1, Ordering::Relaxed) == step {
        true => Ok(kill_process(getpid(), Signal::KILL)?),
        false => Ok(()),
    };
    let options = Options { observer: Some(Box::new(observer)), ..Options::default() };
    act(action, &Journal::open(&root.with_file_name("home"), options).unwrap(), root).unwrap();
}

#[test]
fn a_kill_at_any_step_leaves_all_or_nothing() {
    for (action, entries) in [("commit", 0), ("undo", 1)] {
        let mut outcomes = Vec::new();
        for step in 0.. {
            let (world, before, after) = prepare(action);
            if !killed_at(&world, action, step) {
                break;
            }
            outcomes.push(settle(&world, entries, &before, &after, &format!("{action} killed at {step}")));
            assert_eq!(world.home.join("scratch").read_dir().into_iter().flatten().count(), entries);
        }
        assert!(
            outcomes.len() > 30
                && outcomes.is_sorted()
                && outcomes.contains(&true)
                && outcomes.contains(&false)
        );
    }
}

#[test]
fn a_kill_at_any_step_of_a_recovery_leaves_all_or_nothing() {
    let mut recoveries_killed = 0;
    for step in 0.. {
        let (world, before, after) = prepare("commit");
        if !killed_at(&world, "commit", step) {
            break;
        }
        // Each recovery takes up what the last one left, and dies one step later.
        recoveries_killed += (0..).take_while(|step| killed_at(&world, "recover", *step)).count();
        settle(&world, 0, &before, &after, &format!("commit killed at {step}"));
    }
    assert!(recoveries_killed > 100);
}

#[test]
fn a_kill_at_each_step_of_the_longest_recovery_leaves_nothing() {
    let stands = |step| {
        let (world, before, after) = prepare("commit");
        killed_at(&world, "commit", step);
        settle(&world, 0, &before, &after, "finding the last step")
    };
    let last = (0..).find(|step| stands(*step)).unwrap() - 1;
    for step in 0.. {
        let (world, before, after) = prepare("commit");
        killed_at(&world, "commit", last);
        let killed = killed_at(&world, "recover", step);
        assert!(!settle(&world, 0, &before, &after, &format!("recovery killed at {step}")));
        if !killed {
            return assert!(step > 20);
        }
    }
}

#[test]
fn an_error_at_any_step_leaves_all_or_nothing() {
    // An error that lasts also defeats the reversal, which the next command then does.
    for (action, entries, lasting) in
        [("commit", 0, false), ("commit", 0, true), ("undo", 1, false), ("undo", 1, true)]
    {
        for step in 0.. {
            let (world, before, after) = prepare(action);
            let count = Arc::new(AtomicUsize::new(0));
            let counter = count.clone();
            let observer = move || match counter.fetch_add(1, Ordering::Relaxed) {
                now if now == step => Err(ErrorKind::StorageFull.into()),
                now if now > step && lasting => Err(ErrorKind::PermissionDenied.into()),
                _ => Ok(()),
            };
            let options = Options { observer: Some(Box::new(observer)), ..Options::default() };
            let result = act(action, &Journal::open(&world.home, options).unwrap(), &world.root);
            let context = format!("{action} failed at {step}: {result:?}");
            if result.is_err() && !lasting {
                assert_eq!(world.tree(), before, "{context}");
            }
            assert_eq!(settle(&world, entries, &before, &after, &context), result.is_ok(), "{context}");
            if count.load(Ordering::Relaxed) <= step {
                assert!(step > 30);
                break;
            }
        }
    }
}

#[test]
fn recovery_leaves_what_was_written_after_the_crash() {
    let ready = |step| {
        let world = world();
        killed_at(&world, "commit", step);
        world.root.join("twin").exists().then_some(world)
    };
    let world = (0..).find_map(ready).unwrap();
    world.put("edit", "typed after the crash");
    world.put("made/new", "mine");
    world.put("gone", "a new file");
    let notices = Journal::open(&world.home, Options::default()).unwrap().take_notices().join("\n");
    assert!(
        ["taken back", "edit.recovered-1", "gone.recovered-1"].iter().all(|words| notices.contains(words)),
        "{notices}"
    );
    let listing = world.listing();
    for expected in [
        "edit=typed after the crash",
        "edit.recovered-1=a long first text",
        "made/new=mine",
        "gone=a new file",
        "gone.recovered-1=bye",
        "grow=short",
    ] {
        assert!(listing.contains(expected), "{expected} in {listing}");
    }
    assert!(!listing.contains(".belay-"), "{listing}");
}

#[test]
fn recovery_waits_for_a_folder_that_is_away() {
    let (world, before, after) = prepare("commit");
    killed_at(&world, "commit", 5);
    let away = world.root.with_extension("away");
    std::fs::rename(&world.root, &away).unwrap();
    let waits = || matches!(Journal::open(&world.home, Options::default()), Err(Error::Unreachable { .. }));
    assert!(waits());
    // What an unmounted drive leaves.
    std::fs::create_dir(&world.root).unwrap();
    assert!(waits());
    std::fs::rename(away, &world.root).unwrap();
    assert!(!settle(&world, 0, &before, &after, "back again"));
}
