//! The parts of a change are approved, rejected, undone and redone in any order.

use std::fs::{self, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use belay_journal::Status::{Applied, Approved, PartlyApproved, Pending, Rejected, Undone};
use belay_journal::{Id, LaterWork, Pick, Selection, Status};

use crate::world::{Call, World, quick_folder};

impl World {
    fn approve(&self, names: &[&str]) -> u64 {
        self.journal.approve(None, self.paths(names)).unwrap().change.id
    }

    fn undo_of(&self, id: u64, names: &[&str]) {
        self.journal.undo(Some(Id::Change(id)), &self.only(names)).unwrap();
    }

    fn redo_of(&self, id: u64, names: &[&str]) {
        self.journal.redo(Some(Id::Change(id)), &self.only(names)).unwrap();
    }

    fn fates(&self, id: u64) -> Vec<Status> {
        let change = self.journal.change(id).unwrap();
        (0..).map_while(|part| change.fate(part)).collect()
    }
}

fn folder_of_three() -> World {
    let world = World::new(&[("d/a", "A"), ("d/b", "B"), ("d/c", "C")]);
    fs::set_permissions(world.root.join("d"), Permissions::from_mode(0o700)).unwrap();
    world.propose(|call| call.remove("d/a").remove("d/b").remove("d/c").rmdir("d"));
    world
}

#[test]
fn a_folder_goes_with_its_last_file_and_comes_back_with_its_first() {
    let world = folder_of_three();
    let first = world.approve(&["d/a", "d/b"]);
    assert_eq!(
        (world.listing(), world.fates(1)),
        ("d/ d/c=C".into(), vec![Pending, Approved, Approved, Pending])
    );
    let second = world.approve(&["d/c"]);
    assert_eq!((world.listing(), world.journal.change(1).unwrap().status), (String::new(), Approved));

    world.undo_of(first, &[]);
    assert_eq!(world.root.join("d").metadata().unwrap().mode() & 0o777, 0o700);
    world.undo_of(second, &[]);
    assert_eq!(world.listing(), "d/ d/a=A d/b=B d/c=C");
    world.redo_of(second, &[]);
    world.redo_of(first, &[]);
    assert_eq!(world.listing(), "");
}

#[test]
fn a_rejected_file_keeps_its_folder() {
    let world = folder_of_three();
    let rejection = world.journal.reject(None, world.paths(&["d/c"])).unwrap();
    assert_eq!(rejection.summary.to_string(), "1 deleted, 1 folder removed");
    assert_eq!(world.journal.all_pending().unwrap().len(), 1);
    world.approve(&[]);
    assert_eq!(
        (world.listing(), world.fates(1)),
        ("d/ d/c=C".into(), vec![Rejected, Approved, Approved, Rejected])
    );
    assert_eq!(world.journal.change(1).unwrap().status, PartlyApproved);
    assert!(world.journal.all_pending().unwrap().is_empty());
}

#[test]
fn a_file_that_the_change_never_saw_stops_the_removal_of_its_folder() {
    let world = folder_of_three();
    world.put("d/mine", "m");
    assert_eq!(world.conflicts(world.journal.approve(None, Vec::new())), ["d"]);
}

fn four_moves(call: &mut Call) -> &mut Call {
    call.mkdir("new").rename("a", "new/a").rename("b", "new/b").rename("c", "new/c").rename("d", "new/d")
}

#[test]
fn a_new_folder_is_there_for_as_long_as_any_part_needs_it() {
    let world = World::new(&[("a", "A"), ("b", "B"), ("c", "C"), ("d", "D")]);
    let before = world.listing();
    world.propose(four_moves);
    let first = world.approve(&["a", "b"]);
    world.undo_of(first, &[]);
    let second = world.approve(&["c", "d"]);
    assert_eq!(world.listing(), "a=A b=B new/ new/c=C new/d=D");
    world.redo_of(first, &[]);
    world.undo_of(second, &[]);
    world.undo_of(first, &[]);
    assert_eq!(world.listing(), before);
}

#[test]
fn one_change_of_an_undone_run_is_redone_alone() {
    let world = World::new(&[("a", "A"), ("b", "B")]);
    world.in_run(|call| call.write("a", "2"));
    world.in_run(|call| call.remove("b"));
    world.undo().unwrap();
    world.redo_of(1, &[]);
    assert_eq!(
        (world.listing(), world.fates(1), world.fates(2)),
        ("a=2 b=B".into(), vec![Applied], vec![Undone])
    );
    world.redo().unwrap();
    assert_eq!(world.listing(), "a=2");
}

#[test]
fn naming_a_change_redoes_all_that_is_undone_of_it() {
    let world = World::new(&[("a", "A"), ("b", "B"), ("c", "C"), ("d", "D")]);
    world.apply(|call| call.remove("a").remove("b").remove("c").remove("d"));
    world.undo_of(1, &["a", "b"]);
    world.undo_of(1, &["c", "d"]);
    world.redo_of(1, &["b"]);
    assert_eq!(world.fates(1), [Undone, Applied, Undone, Undone]);
    world.redo_of(1, &[]);
    assert_eq!(world.listing(), "");
}

#[test]
fn a_file_that_is_edited_and_moved_counts_as_both() {
    let world = World::new(&[("a", "A"), ("b", "B")]);
    let change = world.apply(|call| call.write("a", "2").rename("a", "x").rename("b", "y"));
    assert_eq!(change.summary.to_string(), "1 modified, 2 moved");
}

/// Every order of undoing these three parts, with every order of redoing them.
#[test]
fn a_file_is_found_wherever_its_folder_is_just_now() {
    const ORDERS: [[&str; 3]; 6] = [
        ["a", "e/x", "e"],
        ["a", "e", "e/x"],
        ["e/x", "a", "e"],
        ["e/x", "e", "a"],
        ["e", "a", "e/x"],
        ["e", "e/x", "a"],
    ];
    for (undoing, redoing) in ORDERS.iter().flat_map(|one| ORDERS.iter().map(move |other| (one, other))) {
        let world = World::inside(quick_folder(), &[("a", "A"), ("d/x", "1")]);
        world.apply(|call| call.write("d/x", "2").rename("d", "e").rename("a", "e/a"));
        // Naming the folder takes all that is in it, which leaves nothing for the names after it.
        for name in undoing.split_inclusive(|name| *name == "e").next().unwrap() {
            world.undo_of(1, &[name]);
        }
        assert_eq!(world.listing(), "a=A d/ d/x=1");
        for name in redoing.split_inclusive(|name| *name == "e").next().unwrap() {
            world.redo_of(1, &[name]);
        }
        assert_eq!(world.listing(), "e/ e/a=A e/x=2");
    }
}

#[test]
fn a_file_in_a_new_folder_brings_along_what_had_that_name() {
    let world = World::new(&[("d", "a file")]);
    world.propose(|call| call.rename("d", "kept").mkdir("d").write("d/x", "X").write("d/y", "Y"));
    world.approve(&["d/x"]);
    assert_eq!(world.listing(), "d/ d/x=X kept=a file");
}

#[test]
fn hunks_are_taken_one_by_one_and_the_rest_is_on_record() {
    let lines = |edited: &[usize]| -> String {
        (0..20)
            .map(|at| if edited.contains(&at) { format!("new {at}\r\n") } else { format!("line {at}\r\n") })
            .collect()
    };
    let world = World::new(&[("a", &lines(&[])), ("left", "L"), ("right", "R")]);
    let id = world.propose(|call| {
        call.write("a", lines(&[0, 2, 19])).mkdir("made").write("made/x", "x");
        call.rename("left", "spare").rename("right", "left").rename("spare", "right")
    });
    let diff = world.journal.diff(id).unwrap();
    let all = world.journal.change(id).unwrap().parts(Pending);
    assert_eq!(diff.choices(&all), [vec![0], vec![1, 4], vec![3]]);
    let hunks = world.journal.hunks(&diff.edits[0]);
    assert_eq!(
        hunks[1].lines,
        ["@@ -2,5 +2,5 @@", " line 1", "-line 2", "+new 2", " line 3", " line 4", " line 5"]
    );

    let picks =
        [(0, Pick::Hunks(vec![true, false, true])), (1, Pick::Leave), (4, Pick::Leave), (3, Pick::Take)];
    world.journal.decide(id, &picks.into()).unwrap();
    assert_eq!(world.listing(), format!("a={} left=L made/ made/x=x right=R", lines(&[0, 19])));
    assert_eq!(world.fates(id), [PartlyApproved, Rejected, Approved, Approved, Rejected]);
    let left_out = world.journal.left_out(id).unwrap();
    assert_eq!(world.journal.hunks(&left_out[0]).len(), 1);
    assert!(world.journal.all_pending().unwrap().is_empty());
    world.undo().unwrap();
    assert_eq!(world.read("a"), lines(&[]));
}

#[test]
fn a_conflict_says_whose_the_later_work_is() {
    let world = World::new(&[("edited", "1"), ("moved", "1"), ("typed", "1"), ("d/lost", "1")]);
    world.apply(|call| {
        call.write("edited", "2").write("moved", "2").write("typed", "2\n").write("d/lost", "2")
    });
    world.apply(|call| call.write("edited", "3").rename("moved", "there"));
    world.put("typed", "2\nmine\n");
    world.apply(|call| call.write("typed", "undone again"));
    world.undo().unwrap();
    fs::remove_dir_all(world.root.join("d")).unwrap();

    let Err(belay_journal::Error::Conflict(conflicts)) =
        world.journal.undo(Some(Id::Change(1)), &Selection::default())
    else {
        panic!("no conflict")
    };
    let entry = |at: usize| match &conflicts[at].later {
        Some(LaterWork::Entry { id, did, .. }) => format!("{id} {did}"),
        other => panic!("{other:?}"),
    };
    assert_eq!(conflicts[0].later, Some(LaterWork::FolderGone(world.root.join("d"))));
    assert_eq!(
        [entry(1), entry(2)],
        ["2 edited it".into(), format!("2 moved it to {}/there", world.root.display())]
    );
    let time = world.root.join("typed").metadata().unwrap().mtime();
    assert_eq!(conflicts[3].later, Some(LaterWork::Outside { time }));
    assert_eq!(world.journal.hunks(&conflicts[3].later_edit().unwrap())[0].lines[1..], [" 2", "+mine"]);
}

#[test]
fn one_conflict_in_a_chain_of_renames_is_named_as_the_cause_of_the_rest() {
    let names: Vec<_> = (0..=5).map(|number| format!("f{number}")).collect();
    let files: Vec<_> = names[..5].iter().map(|name| (name.as_str(), name.as_str())).collect();
    let world = World::new(&files);
    world.apply(|call| names.array_windows().rev().fold(call, |call, [from, to]| call.rename(from, to)));
    world.put("f0", "mine");

    let Err(belay_journal::Error::Conflict(conflicts)) = world.undo() else { panic!("no conflict") };
    let is_explained: Vec<_> = conflicts.iter().map(|conflict| conflict.later.is_some()).collect();
    assert_eq!(is_explained, [true, false, false, false, false]);
    assert_eq!(conflicts[0].path, world.root.join("f0"));
}

#[test]
fn a_file_in_a_moved_folder_is_not_taken_for_its_namesake_in_a_new_one() {
    let world = World::new(&[("f/a", "A")]);
    let id = world.apply(|call| call.rename("f", "old").mkdir("f").write("f/n", "1").write("old/n", "2")).id;
    world.undo_of(id, &["old/n"]);
    assert_eq!(world.listing(), "f/ f/n=1 old/ old/a=A");
}
