//! The store: deduplication, its cap, retention, damage and its format.

use std::fs;
use std::time::Duration;

use belay_journal::{Author, Error, Id, Journal, Options, Selection};
use belay_storage::DatabaseError;

use crate::world::{Call, World, quick_folder};

const LARGE: usize = 100_000;

#[test]
fn only_touched_files_are_stored_and_each_content_once() {
    let world = World::new(&[("video", &"v".repeat(LARGE)), ("note", "even")]);
    for round in 0..10 {
        world.apply(|call| call.write("note", ["odd", "even"][round % 2]));
    }
    assert_eq!(world.journal.store_size().unwrap(), 7);
}

#[test]
fn a_change_whose_earlier_content_does_not_fit_is_refused() {
    let world = World::new(&[("a", &"a".repeat(LARGE)), ("b", &"b".repeat(LARGE))]);
    let small = Journal::open(&world.home, Options { max_size: 150_000, ..Options::default() }).unwrap();
    let before = world.tree();
    let result = small.commit(&mut world.stage(|call| call.remove("a").remove("b")), Author::default());
    assert!(matches!(result, Err(Error::StoreFull { .. })), "{result:?}");
    assert_eq!(
        (world.tree(), world.home.join("blobs").read_dir().into_iter().flatten().count()),
        (before, 0)
    );
    small.commit(&mut world.stage(|call| call.remove("a")), Author::default()).unwrap();
}

#[test]
fn damage_is_found_by_verify_and_stops_undo_before_it_writes() {
    let world = World::new(&[("a-small", "s"), ("large", &"l".repeat(LARGE))]);
    world.apply(|call| call.remove("a-small").remove("large"));
    assert!(world.journal.verify().unwrap().damage.is_empty());
    let blob = world.home.join("blobs").read_dir().unwrap().next().unwrap().unwrap().path();
    fs::write(blob, "x".repeat(LARGE)).unwrap();

    let damage = world.journal.verify().unwrap().damage;
    assert_eq!(damage.iter().map(|damage| &damage.path).collect::<Vec<_>>(), [&world.root.join("large")]);
    assert!(matches!(world.undo(), Err(Error::Damaged(path)) if path.ends_with("large")));
    assert_eq!(world.listing(), "");

    // Storing the same content again mends it.
    world.apply(|call| call.write("again", "l".repeat(LARGE)));
    assert!(world.journal.verify().unwrap().damage.is_empty());
}

#[test]
fn gc_drops_old_contents_but_keeps_moves_and_pending_changes() {
    let world = World::new(&[("a", &"a".repeat(LARGE)), ("m", "m")]);
    let deleted = world.apply(|call| call.remove("a"));
    world.apply(|call| call.rename("m", "n"));
    world.journal.propose(&mut world.stage(|call| call.write("new", "wanted")), Author::default()).unwrap();
    assert_eq!(world.journal.gc(Some(Duration::from_secs(3600)), false).unwrap().freed, 0);

    let collected = world.journal.gc(Some(Duration::ZERO), false).unwrap();
    assert_eq!((collected.freed, collected.size), (LARGE as u64, 6));
    assert_eq!(world.home.join("blobs").read_dir().unwrap().count(), 0);
    assert!(world.journal.verify().unwrap().damage.is_empty());
    let result = world.journal.undo(Some(Id::Change(deleted.id)), &Selection::default());
    assert!(matches!(result, Err(Error::Expired(_))), "{result:?}");
    world.undo().unwrap();
    world.journal.approve(None, Vec::new()).unwrap();
    assert_eq!(world.listing(), "m=m new=wanted");
}

const DAY: Duration = Duration::from_secs(86_400);

/// Makes all that is in the journal so many days older.
fn let_pass(world: &World, days: i64) {
    let db = rusqlite::Connection::open(world.home.join("journal.db")).unwrap();
    db.execute("UPDATE changes SET time = time - ? * 86400", [days]).unwrap();
}

/// A world in which change 1 has deleted a file, with a journal that keeps contents for 90 days.
fn with_a_deleted_file() -> World {
    let mut world = World::inside(quick_folder(), &[("a", "old content")]);
    world.journal = Journal::open(&world.home, Options { keep: 90 * DAY, ..Options::default() }).unwrap();
    world.apply(|call| call.remove("a"));
    world
}

#[test]
fn retention_holds_without_gc() {
    let world = with_a_deleted_file();
    for week in 1..=14 {
        let_pass(&world, 7);
        world.apply(|call| call.write("b", week.to_string()));
        assert_eq!(world.journal.expired().unwrap() > 0, week == 14, "week {week}");
    }
    assert!(matches!(world.journal.undo(Some(Id::Change(1)), &Selection::default()), Err(Error::Expired(1))));
}

#[test]
fn no_leap_of_the_clock_drops_a_content() {
    let leaps: [&[i64]; 6] = [
        &[3650],
        &[100],
        &[3650, 0, 1, 1],
        &[3650, -3650, 3650, -3650, 3650],
        &[-20_000, 20_000],
        &[200, -200, 200, -200],
    ];
    for leaps in leaps {
        let world = with_a_deleted_file();
        for (step, days) in leaps.iter().enumerate() {
            let_pass(&world, *days);
            world.apply(|call| call.write("b", step.to_string()));
        }
        world.journal.undo(Some(Id::Change(1)), &Selection::default()).unwrap();
        assert_eq!(world.read("a"), "old content");
        assert_eq!(world.journal.take_notices().concat().contains("clock"), leaps != [100], "{leaps:?}");
    }
}

#[test]
fn gc_believes_a_holiday_and_not_a_wrong_year() {
    let world = with_a_deleted_file();
    let_pass(&world, 100);
    assert_eq!(world.journal.gc(None, false).unwrap().expired, 1);

    let world = with_a_deleted_file();
    let_pass(&world, 366);
    let collected = world.journal.gc(Some(7 * DAY), false).unwrap();
    assert!(collected.expired == 0 && collected.doubts[0].contains("clock"), "{collected:?}");
    assert_eq!(world.journal.gc(None, true).unwrap().expired, 1);
}

#[test]
fn an_entry_from_the_future_does_not_keep_all_after_it_for_ever() {
    let world = with_a_deleted_file();
    let_pass(&world, -3650);
    for step in 0..5 {
        world.apply(|call| call.write("b", step.to_string()));
        let_pass(&world, 28);
    }
    world.journal.gc(None, false).unwrap();
    assert_eq!(world.journal.expired().unwrap(), 3);
}

#[test]
fn gc_keeps_what_a_lost_database_saved() {
    let World { journal, home, root, _folder } = World::new(&[("a", &"a".repeat(LARGE))]);
    let commit = |journal: &Journal, work: fn(&mut Call) -> &mut Call| {
        let mut call = Call::start(journal, &[("/", &root)]);
        work(&mut call);
        journal.commit(&mut call.diff(), Author::default()).unwrap();
    };
    commit(&journal, |call| call.remove("a"));
    drop(journal);
    fs::rename(home.join("journal.db"), home.join("backup")).unwrap();

    let journal = Journal::open(&home, Options::default()).unwrap();
    commit(&journal, |call| call.write("b", "b"));
    assert!(journal.take_notices().concat().contains("is missing"));
    assert_eq!(journal.gc(Some(Duration::ZERO), false).unwrap().doubts.len(), 1);
    drop(journal);
    fs::rename(home.join("backup"), home.join("journal.db")).unwrap();
    Journal::open(&home, Options::default()).unwrap().undo(None, &Selection::default()).unwrap();
    assert_eq!(fs::read(root.join("a")).unwrap().len(), LARGE);
}

#[test]
fn a_journal_from_a_newer_release_is_left_alone() {
    let world = World::new(&[]);
    let open = Journal::open(&world.home, Options::default()).unwrap();
    open.gc(None, false).unwrap();
    rusqlite::Connection::open(world.home.join("journal.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(matches!(
        Journal::open(&world.home, Options::default()).and_then(|journal| journal.latest()),
        Err(Error::Database(DatabaseError::TooNew { format: 99, .. }))
    ));
    assert!(matches!(open.gc(None, false), Err(Error::Database(DatabaseError::TooNew { format: 99, .. }))));
}
