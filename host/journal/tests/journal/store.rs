//! The store: deduplication, its cap, retention, damage and its format.

use std::fs;
use std::time::Duration;

use belay_journal::{Author, Error, Id, Journal, Options, Selection};

use crate::world::World;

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
    assert_eq!((world.tree(), world.home.join("blobs").read_dir().unwrap().count()), (before, 0));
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
    assert_eq!(world.journal.gc(Some(Duration::from_secs(3600))).unwrap().freed, 0);

    let collected = world.journal.gc(Some(Duration::ZERO)).unwrap();
    assert_eq!((collected.freed, collected.size), (LARGE as u64, 6));
    assert_eq!(world.home.join("blobs").read_dir().unwrap().count(), 0);
    assert!(world.journal.verify().unwrap().damage.is_empty());
    let result = world.journal.undo(Some(Id::Change(deleted.id)), &Selection::default());
    assert!(matches!(result, Err(Error::Expired(_))), "{result:?}");
    world.undo().unwrap();
    world.journal.approve(None, Vec::new()).unwrap();
    assert_eq!(world.listing(), "m=m new=wanted");
}

#[test]
fn retention_holds_without_gc() {
    let world = World::new(&[("a", "old content")]);
    world.apply(|call| call.remove("a"));
    let db = rusqlite::Connection::open(world.home.join("journal.db")).unwrap();
    db.execute("UPDATE changes SET time = time - 10 * 86400", []).unwrap();
    let journal =
        Journal::open(&world.home, Options { keep: Duration::from_secs(86_400), ..Options::default() })
            .unwrap();
    journal.commit(&mut world.stage(|call| call.write("b", "new")), Author::default()).unwrap();
    assert_eq!(journal.store_size().unwrap(), 3);
}

#[test]
fn a_journal_from_a_newer_release_is_left_alone() {
    let world = World::new(&[]);
    let open = Journal::open(&world.home, Options::default()).unwrap();
    open.gc(None).unwrap();
    rusqlite::Connection::open(world.home.join("journal.db"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(matches!(
        Journal::open(&world.home, Options::default()).and_then(|journal| journal.latest()),
        Err(Error::TooNew(99))
    ));
    assert!(matches!(open.gc(None), Err(Error::TooNew(99))));
}
