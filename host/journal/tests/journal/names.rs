//! The staged tree takes two spellings for one name exactly where the drive does.

use std::fs;

use belay_journal::{Author, Error, Journal, Options, as_on_disk};

use crate::exfat::Drive;
use crate::world::{Call, World};

#[test]
fn a_drive_that_tells_spellings_apart_gets_them_all() {
    let world = World::new(&[("a", "lower"), ("caf\u{e9}", "composed")]);
    if world.root.join("A").exists() {
        return;
    }
    let before = world.tree();
    let mut diff = world.stage(|call| {
        call.write("A", "upper").write("cafe\u{301}", "decomposed").mkdir("new");
        call.write("new/x", "1").write("new/X", "2").write("new/\u{f6}", "3").write("new/o\u{308}", "4")
    });
    assert_eq!(world.tree(), before);
    world.journal.commit(&mut diff, Author::default()).unwrap();
    assert_eq!(world.tree().len(), before.len() + 7);
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn two_spellings_are_one_file() {
    let drive = Drive::new();
    let world = drive.world(&[("Docs/a.txt", "1"), ("Caf\u{e9}", "1")]);
    let change = world.apply(|call| {
        call.write("docs/A.TXT", "2").write("DOCS/a.Txt", "3").write("CAF\u{c9}", "2");
        call.mkdir("New")
            .write("new/x", "1")
            .write("NEW/X", "2")
            .write("new/\u{e4}", "1")
            .write("new/\u{c4}", "2");
        // exFAT does not compose accents, nor spell out a sharp s.
        call.write("Cafe\u{301}", "other").write("new/\u{df}", "1").write("new/SS", "2")
    });
    assert_eq!(change.summary.to_string(), "2 modified, 5 created, 1 new folder");
    assert_eq!(
        world.listing(),
        "Cafe\u{301}=other Caf\u{e9}=2 Docs/ Docs/a.txt=3 New/ New/SS=2 New/x=2 New/\u{df}=1 New/\u{e4}=2"
    );
    assert_eq!(as_on_disk(&world.root.join("DOCS/A.txt/missing")), world.root.join("Docs/a.txt/missing"));
    world.undo().unwrap();
    assert_eq!(world.listing(), "Caf\u{e9}=1 Docs/ Docs/a.txt=1");
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn an_empty_drive_has_its_rules_too() {
    let drive = Drive::new();
    let world = drive.world_at(drive.root.clone());
    world.apply(|call| call.write("a", "1").write("A", "2"));
    assert_eq!(world.listing(), "a=2");
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn a_name_can_be_taken_again_in_another_case() {
    let drive = Drive::new();
    type Change = fn(&mut Call) -> &mut Call;
    let changes: [(Change, &str); 5] = [
        (|call| call.rename("a", "A"), "A=1 b=2 d/ d/x=3"),
        (|call| call.rename("d", "D").write("d/X", "4"), "D/ D/x=4 a=1 b=2"),
        (|call| call.remove("a").write("A", "new"), "A=new b=2 d/ d/x=3"),
        (|call| call.rename("b", "c").rename("a", "B"), "B=1 c=2 d/ d/x=3"),
        (|call| call.rename("a", "t").rename("b", "A").rename("T", "B"), "A=2 B=1 d/ d/x=3"),
    ];
    for (change, after) in changes {
        let world = drive.world(&[("a", "1"), ("b", "2"), ("d/x", "3")]);
        world.apply(change);
        for _ in 0..2 {
            assert_eq!(world.listing(), after);
            world.undo().expect(after);
            assert_eq!(world.listing(), "a=1 b=2 d/ d/x=3");
            world.redo().expect(after);
        }
    }
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn a_move_onto_the_drive_is_undone_once_that_is_back() {
    let drive = Drive::new();
    let world = World::new(&[("a", "1")]);
    fs::write(drive.root.join("gone"), "2").unwrap();
    let mut call = Call::start(&world.journal, &[("/near", &world.root), ("/far", &drive.root)]);
    call.rename("near/a", "far/a").remove("far/gone");
    world.journal.commit(&mut call.diff(), Author::default()).unwrap();

    drive.unmount();
    let result = world.undo();
    assert!(matches!(&result, Err(Error::Unmounted(path)) if *path == drive.root), "{result:?}");
    drive.mount();
    world.undo().unwrap();
    assert_eq!((world.listing().as_str(), fs::read(drive.root.join("gone")).unwrap()), ("a=1", b"2".into()));
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn a_journal_on_a_drive_that_may_be_shared_needs_no_shared_memory() {
    let drive = Drive::new();
    let mut world = World::new(&[("a", "1")]);
    world.journal = Journal::open(&drive.root.join("home"), Options::default()).unwrap();
    world.apply(|call| call.write("a", "2".repeat(300_000)));
    assert!(drive.root.join("home/journal.db").exists() && !drive.root.join("home/journal.db-shm").exists());
    world.undo().unwrap();
    assert_eq!(world.listing(), "a=1");
}
