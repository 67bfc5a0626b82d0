//! A journal of format 2 keeps each file's fate, and gives back all that force replaced.

use belay_journal::Status::{Applied, PartlyApproved, PartlyUndone, Undone};
use belay_journal::{Id, Selection};

use crate::world::World;

#[test]
fn undos_and_redos_of_format_2_can_be_reversed() {
    let files = [
        ("a", "old"),
        ("b", "tool"),
        ("c", "old"),
        ("d1", "mine"),
        ("d2", "tool"),
        ("e1", "old"),
        ("f2", "old"),
    ];
    let world = World::new(&files);
    let sql = [
        include_str!("../../src/schema/1.sql"),
        include_str!("../../src/schema/2.sql"),
        &include_str!("format2.sql").replace("ROOT", world.root.to_str().unwrap()),
        "PRAGMA user_version = 2",
    ];
    rusqlite::Connection::open(world.home.join("journal.db"))
        .unwrap()
        .execute_batch(&sql.join(";\n"))
        .unwrap();

    let statuses = [1, 3, 6, 8, 11, 13, 16].map(|id| world.journal.change(id).unwrap().status);
    assert_eq!(statuses, [Undone, Applied, Undone, PartlyUndone, PartlyUndone, PartlyApproved, Undone]);
    assert_eq!(world.journal.change(8).unwrap().fate(0), Some(Undone));
    world.journal.gc(None, false).unwrap();
    for id in [1, 6, 11, 16] {
        world.journal.redo(Some(Id::Change(id)), &Selection::default()).unwrap();
    }
    for id in [3, 8, 13] {
        world.journal.undo(Some(Id::Change(id)), &Selection::default()).unwrap();
    }
    assert_eq!(world.listing(), "a=mine b=mine c/ c/inner=mine d1=mine d2=old f1=old f2=old g=mine");
}
