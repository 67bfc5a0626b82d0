//! Undo inside a file.

use std::fs;

use belay_journal::{Direction, Error, Id, Merge, OnConflict, Selection};

use crate::world::{World, on_conflict, quick_folder};

fn merging() -> Selection {
    Selection { merge: Merge::Yes, ..Selection::default() }
}

/// A tool has turned `first` into `tools`, and the user that into `users`.
fn edited(first: &[u8], tools: &[u8], users: &[u8]) -> World {
    let world = World::inside(quick_folder(), &[]);
    fs::write(world.root.join("f"), first).unwrap();
    world.apply(|call| call.write("f", tools));
    fs::write(world.root.join("f"), users).unwrap();
    world
}

fn merged(first: &[u8], tools: &[u8], users: &[u8]) -> Option<Vec<u8>> {
    let world = edited(first, tools, users);
    let Err(Error::Conflict(conflicts)) = world.undo() else { panic!("no conflict") };
    let result = world.journal.undo(None, &merging());
    let now = fs::read(world.root.join("f")).unwrap();
    assert_eq!(conflicts[0].can_merge, result.is_ok());
    if result.is_ok() {
        world.redo().unwrap();
    }
    assert_eq!(fs::read(world.root.join("f")).unwrap(), users);
    result.ok().map(|_| now)
}

#[test]
fn edits_in_different_lines_are_merged_and_others_are_not() {
    for (first, tools, users, expected) in [
        ("a\nb\nc\n", "A\nb\nc\n", "A\nb\nc\nd\n", Some("a\nb\nc\nd\n")),
        ("a\nb\n", "A\nb\n", "A\nB\n", Some("a\nB\n")),
        ("a\n", "a\ntool\n", "a\ntool\nuser\n", Some("a\nuser\n")),
        ("a\nb\nc\nd\n", "A\nb\nc\nD\n", "a\nb\nC\nD\n", Some("a\nb\nC\nd\n")),
        ("a\nb\nc\nd\ne\n", "A\nb\nc\nd\nE\n", "a\nb\nC\nd\nE\n", Some("a\nb\nC\nd\ne\n")),
        ("a\nb\nc", "A\nb\nc", "A\nb\nc\nd", Some("a\nb\nc\nd")),
        ("a\r\nb\r\n", "A\r\nb\r\n", "A\r\nb\r\nc\n", Some("a\r\nb\r\nc\n")),
        ("a\nb\n", "A\nb\n", "\u{feff}A\r\nb\r\nc\r\n", Some("\u{feff}a\r\nb\r\nc\r\n")),
        ("a\nb\n", "A\nb\n", "AA\nb\n", None),
        ("a\nb\n", "A\nb\n", "b\n", None),
        ("a\nz\n", "a\n1\n2\nz\n", "a\n1\nuser\n2\nz\n", None),
        ("a\nb\nc\n", "a\nc\n", "a\nuser\nc\n", None),
        ("a\nb\nc\n", "a\nc\n", "A\nb\nc\n", None),
        ("a\nb", "a\nb\n", "a\nb\nc\n", None),
        ("a\n\0\n", "A\n\0\n", "A\n\0\nc\n", None),
    ] {
        let result = merged(first.as_bytes(), tools.as_bytes(), users.as_bytes());
        assert_eq!(
            result.map(|bytes| String::from_utf8(bytes).unwrap()).as_deref(),
            expected,
            "{tools:?} {users:?}"
        );
    }
}

#[test]
fn a_merge_keeps_the_encoding() {
    let utf16 =
        |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    let result = merged(&utf16("ਊ\r\nb\r\n"), &utf16("A\r\nb\r\n"), &utf16("A\r\nb\r\nč\r\n"));
    assert_eq!(result.unwrap(), utf16("ਊ\r\nb\r\nč\r\n"));
    assert_eq!(merged(b"caf\xe9\nb\n", b"tea\nb\n", b"tea\nb\n\xa35\n").unwrap(), b"caf\xe9\nb\n\xa35\n");
    // The old line would be in another encoding than the rest.
    assert_eq!(merged(b"caf\xe9\nb\n", b"tea\nb\n", "tea\nb\n£5\n".as_bytes()), None);
}

#[test]
fn a_merge_is_taken_back_whole_and_leaves_the_change_as_it_was() {
    let world = edited(b"a\nb\n", b"A\nb\n", b"A\nb\nc\n");
    let merge = world.journal.undo(None, &merging()).unwrap();
    assert_eq!(merge.merged, world.paths(&["f"]));
    world.journal.undo(Some(Id::Change(merge.change.id)), &Selection::default()).unwrap();
    assert_eq!(world.conflicts(world.undo()), ["f"]);
    world.journal.undo(None, &on_conflict(OnConflict::Force)).unwrap();
    assert_eq!(world.read("f"), "a\nb\n");
}

#[test]
fn a_run_is_merged_through_all_its_edits_and_moves_and_can_be_redone_so() {
    let world = World::new(&[("f", "a\nb\nc\n")]);
    world.in_run(|call| call.write("f", "A\nb\nc\n"));
    world.in_run(|call| call.write("f", "A\nB\nc\n").rename("f", "g"));
    world.put("g", "A\nB\nc\nd\n");
    world.journal.undo(None, &merging()).unwrap();
    assert_eq!(world.listing(), "f=a\nb\nc\nd\n");
    world.journal.gc(None, false).unwrap();
    world.journal.redo(Some(Id::Change(1)), &Selection::default()).unwrap();
    world.put("f", "A\nb\nc\nd\ne\n");
    world.journal.redo(None, &merging()).unwrap();
    assert_eq!(world.listing(), "g=A\nB\nc\nd\ne\n");
}

#[test]
fn only_the_merge_that_was_shown_is_made() {
    let world = edited(b"a\nb\n", b"A\nb\n", b"A\nb\nc\n");
    let preview = || world.journal.preview(Direction::Undo, None, &merging()).unwrap().seal;
    let as_shown = |seal| world.journal.undo(None, &Selection { merge: Merge::AsShown(seal), ..merging() });
    let seal = preview();
    world.put("f", "A\nb\nd\n");
    assert_eq!(world.conflicts(as_shown(seal)), ["f"]);
    as_shown(preview()).unwrap();
    assert_eq!(world.read("f"), "a\nb\nd\n");
}
