//! Undo and approval beside later work.

use std::fs;

use belay_journal::{Author, Error, Id, Journal, OnConflict, Options, Selection, Status};

use crate::world::{Call, World, on_conflict};

#[test]
fn a_commit_writes_nothing_if_any_path_changed_after_the_call_saw_it() {
    let world = World::new(&[("a", "1"), ("b", "2"), ("c", "3"), ("empty/", "")]);
    let mut diff =
        world.stage(|call| call.write("a", "x").remove("b").write("c", "x").write("new", "x").rmdir("empty"));
    ["a", "b", "new", "empty/late"].iter().for_each(|path| world.put(path, "later"));
    let before = world.tree();
    assert_eq!(
        world.conflicts(world.journal.commit(&mut diff, Author::default())),
        ["a", "b", "empty", "new"]
    );
    assert_eq!(world.tree(), before);
}

#[test]
fn undo_stops_at_later_work_and_force_saves_it_first() {
    let world = World::new(&[("n", "one"), ("other", "1")]);
    world.apply(|call| call.write("n", "two").write("other", "2"));
    world.put("n", "three");
    assert_eq!(world.conflicts(world.undo()), ["n"]);
    assert_eq!(world.listing(), "n=three other=2");

    world.journal.undo(None, &on_conflict(OnConflict::Force)).unwrap();
    assert_eq!(world.listing(), "n=one other=1");
    world.redo().unwrap();
    assert_eq!(world.listing(), "n=three other=2");
}

#[test]
fn force_saves_whatever_is_in_the_way() {
    let world = World::new(&[("deleted", "D"), ("moved", "M"), ("edited", "E")]);
    world.apply(|call| call.remove("deleted").rename("moved", "there").write("edited", "E2"));
    fs::create_dir(world.root.join("deleted")).unwrap();
    world.put("deleted/inner", "later");
    world.put("moved", "later");
    fs::remove_file(world.root.join("edited")).unwrap();
    let later = world.listing();
    assert_eq!(world.conflicts(world.undo()), ["deleted", "edited", "moved"]);
    world.journal.undo(None, &on_conflict(OnConflict::Force)).unwrap();
    assert_eq!(world.listing(), "deleted=D edited=E moved=M");
    world.redo().unwrap();
    assert_eq!(world.listing(), later);
}

#[test]
fn skipping_conflicts_undoes_the_rest_and_leaves_them_for_later() {
    let world = World::new(&[("a", "1"), ("b", "1")]);
    let change = world.apply(|call| call.write("a", "2").write("b", "2").mkdir("made").write("made/x", "x"));
    world.put("a", "3");
    world.put("made/x", "y");
    let outcome = world.journal.undo(None, &on_conflict(OnConflict::Skip)).unwrap();
    assert_eq!((outcome.skipped.len(), world.listing().as_str()), (2, "a=3 b=1 made/ made/x=y"));
    assert_eq!(world.journal.change(change.id).unwrap().status, Status::PartlyUndone);
    world.journal.undo(None, &on_conflict(OnConflict::Force)).unwrap();
    assert_eq!(world.listing(), "a=1 b=1");
}

#[test]
fn half_of_a_swap_is_never_undone_alone() {
    let world = World::new(&[("a", "A"), ("b", "B"), ("c", "1")]);
    world.apply(|call| call.rename("a", "t").rename("b", "a").rename("t", "b").write("c", "2"));
    fs::remove_file(world.root.join("a")).unwrap();
    world.put("a", "unrelated");
    world.journal.undo(None, &on_conflict(OnConflict::Skip)).unwrap();
    assert_eq!(world.listing(), "a=unrelated b=A c=1");
}

#[test]
fn only_undoes_part_and_the_next_undo_the_rest() {
    let world = World::new(&[("a", "A"), ("b", "B")]);
    world.apply(|call| call.mkdir("d").rename("a", "d/a").rename("b", "d/b"));
    let only = |path: &str| Selection { only: vec![world.root.join(path)], ..Selection::default() };
    assert!(matches!(world.journal.undo(None, &only("nowhere")), Err(Error::NoSuchChange(_))));
    world.journal.undo(None, &only("a")).unwrap();
    assert_eq!(world.listing(), "a=A d/ d/b=B");
    world.undo().unwrap();
    assert_eq!(world.listing(), "a=A b=B");
}

#[test]
fn only_approves_part_and_the_rest_stays_pending() {
    let world = World::new(&[("a", "A"), ("b", "B")]);
    let mut diff = world.stage(|call| call.mkdir("d").rename("a", "d/a").rename("b", "d/b"));
    let proposal = world.journal.propose(&mut diff, Author::default()).unwrap();
    world.journal.approve(None, vec![world.root.join("d/b")]).unwrap();
    assert_eq!(world.listing(), "a=A d/ d/b=B");
    assert_eq!(world.journal.change(proposal.id).unwrap().status, Status::Pending);
    world.journal.approve(None, Vec::new()).unwrap();
    assert_eq!(world.listing(), "d/ d/a=A d/b=B");
    world.journal.undo(Some(Id::Change(proposal.id)), &Selection::default()).unwrap();
    assert_eq!(world.listing(), "a=A b=B");
}

#[test]
fn approval_stops_if_a_path_changed_while_it_waited() {
    let world = World::new(&[("a", "1"), ("m", "1")]);
    let mut diff = world.stage(|call| call.remove("a").rename("m", "n").write("new", "x"));
    let proposal = world.journal.propose(&mut diff, Author::default()).unwrap();
    ["a", "m", "new"].iter().for_each(|path| world.put(path, "2"));
    assert_eq!(world.conflicts(world.journal.approve(None, Vec::new())), ["a", "m", "new"]);
    world.journal.reject(None, Vec::new()).unwrap();
    assert_eq!(world.journal.change(proposal.id).unwrap().status, Status::Rejected);
    assert!(matches!(world.journal.approve(None, Vec::new()), Err(Error::NothingToDo(_))));
    assert_eq!(world.listing(), "a=2 m=2 new=2");
}

#[test]
fn undoing_a_move_carries_later_edits_along_and_keeps_a_folder_in_use() {
    let world = World::new(&[("a", "1")]);
    let moved = world.apply(|call| call.mkdir("d").rename("a", "d/a"));
    world.apply(|call| call.write("d/a", "2").write("unrelated", "u"));
    world.put("d/a", "3");
    world.put("d/mine", "m");
    let outcome = world.journal.undo(Some(Id::Change(moved.id)), &Selection::default()).unwrap();
    assert_eq!(outcome.kept, [world.root.join("d")]);
    assert_eq!(world.listing(), "a=3 d/ d/mine=m unrelated=u");
}

#[test]
fn a_run_is_undone_as_a_whole_and_each_undo_goes_further_back() {
    let world = World::new(&[("a", "1")]);
    let first = world.tree();
    world.apply(|call| call.write("lone", "x"));
    let second = world.tree();
    let in_run = |work: fn(&mut Call) -> &mut Call| {
        world.journal.commit(&mut world.stage(work), Author { run: Some(7), source: "test".into() }).unwrap();
    };
    in_run(|call| call.mkdir("d").rename("a", "d/b"));
    in_run(|call| call.write("d/b", "2").write("d/report", "r"));
    in_run(|call| call.remove("d/b").rename("d", "e"));
    let third = world.tree();

    assert_eq!(world.journal.latest().unwrap(), Some(Id::Run(7)));
    for expected in [&second, &first] {
        world.undo().unwrap();
        assert_eq!(&world.tree(), expected);
    }
    assert!(matches!(world.undo(), Err(Error::NothingToDo(_))));
    for expected in [&second, &third] {
        world.redo().unwrap();
        assert_eq!(&world.tree(), expected);
    }
    assert!(matches!(world.redo(), Err(Error::NothingToDo(_))));
    // One at a time, each undo makes files anew, and the next must still know them.
    for id in [4, 3, 2] {
        world.journal.undo(Some(Id::Change(id)), &Selection::default()).unwrap();
    }
    assert_eq!(world.tree(), second);
}

#[test]
fn journals_that_work_at_once_lose_no_update() {
    let world = World::new(&[("count", "")]);
    let (home, root) = (&world.home, &world.root);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(move || {
                let (journal, mut done) = (Journal::open(home, Options::default()).unwrap(), 0);
                while done < 5 {
                    let mut call = Call::start(&journal, &[("/", root)]);
                    let open = belay_journal::Open { write: true, ..Default::default() };
                    let file = call.view.open(&call.root, "count", open).unwrap();
                    call.view.write(&file, None, b"x").unwrap();
                    match journal.commit(&mut call.diff(), Author::default()) {
                        Ok(_) => done += 1,
                        Err(error) => assert!(matches!(error, Error::Conflict(_)), "{error}"),
                    }
                }
            });
        }
    });
    assert_eq!(world.listing(), format!("count={}", "x".repeat(20)));
    (0..20).for_each(|_| drop(world.undo().unwrap()));
    assert_eq!(world.listing(), "count=");
}
