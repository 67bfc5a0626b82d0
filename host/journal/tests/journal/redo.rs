//! Redo beside later work: whatever force replaced comes back.

use std::fs;

use belay_journal::{Error, Id, OnConflict, Selection, Status};
use fastrand::Rng;

use crate::world::{World, on_conflict, quick_folder};

const PLAIN: OnConflict = OnConflict::Stop;

fn undo(world: &World, id: Option<Id>, only: &[&str], on_conflict: OnConflict) -> Result<String, Error> {
    let only = only.iter().map(|name| world.root.join(name)).collect();
    world.journal.undo(id, &Selection { only, on_conflict, ..Selection::default() }).map(|_| world.listing())
}

/// Change 1 has rewritten both files.
fn changed() -> World {
    let world = World::new(&[("n", "one"), ("other", "1")]);
    world.in_run(|call| call.write("n", "two").write("other", "2"));
    world
}

/// Redo 3 has replaced `n=mine`.
fn forced() -> World {
    let world = changed();
    world.undo().unwrap();
    world.put("n", "mine");
    world.journal.redo(None, &on_conflict(OnConflict::Force)).unwrap();
    world
}

#[test]
fn no_way_of_undoing_a_forced_redo_strands_what_it_replaced() {
    for id in [None, Some(Id::Run(1)), Some(Id::Change(1)), Some(Id::Change(3))] {
        let world = forced();
        world.apply(|call| call.write("unrelated", "u"));
        world.undo().unwrap();
        for _ in 0..3 {
            assert_eq!(undo(&world, id, &[], PLAIN).unwrap(), "n=mine other=1");
            assert!(matches!(undo(&world, id, &[], PLAIN), Err(Error::NothingToDo(_))));
            world.redo().unwrap();
            assert_eq!(world.listing(), "n=two other=2");
        }

        for (first, between) in [("n", "n=mine other=2"), ("other", "n=two other=1")] {
            let world = forced();
            assert_eq!(undo(&world, id, &[first], PLAIN).unwrap(), between);
            assert_eq!(world.journal.change(1).unwrap().status, Status::PartlyUndone);
            assert_eq!(undo(&world, id, &[], PLAIN).unwrap(), "n=mine other=1");
            assert_eq!(world.journal.change(1).unwrap().status, Status::Undone);
        }

        let world = forced();
        world.put("n", "x");
        assert_eq!(undo(&world, id, &[], OnConflict::Skip).unwrap(), "n=x other=1");
        assert_eq!(undo(&world, id, &[], OnConflict::Force).unwrap(), "n=mine other=1");
    }
}

#[test]
fn a_run_that_is_undone_change_by_change_ends_at_the_work_that_its_redo_replaced() {
    let world = changed();
    world.in_run(|call| call.write("n", "three"));
    world.undo().unwrap();
    world.put("n", "mine");
    world.journal.redo(None, &on_conflict(OnConflict::Force)).unwrap();
    assert_eq!(undo(&world, Some(Id::Change(2)), &[], PLAIN).unwrap(), "n=two other=2");
    assert_eq!(undo(&world, None, &[], PLAIN).unwrap(), "n=mine other=1");
}

#[test]
fn work_that_a_redo_has_put_back_is_in_the_way_again() {
    let world = changed();
    world.put("n", "mine");
    undo(&world, None, &[], OnConflict::Force).unwrap();
    world.redo().unwrap();
    assert_eq!(world.conflicts(world.undo()), ["n"]);
}

#[test]
fn what_a_redo_skips_is_left_for_the_next() {
    let world = changed();
    world.put("n", "mine");
    undo(&world, None, &[], OnConflict::Force).unwrap();
    world.put("n", "x");
    world.journal.redo(None, &on_conflict(OnConflict::Skip)).unwrap();
    assert_eq!(world.listing(), "n=x other=2");
    assert_eq!(world.conflicts(world.redo()), ["n"]);
    world.journal.redo(None, &on_conflict(OnConflict::Force)).unwrap();
    assert_eq!(world.listing(), "n=mine other=2");
    assert!(matches!(world.redo(), Err(Error::NothingToDo(_))));
    assert_eq!(undo(&world, None, &[], PLAIN).unwrap(), "n=x other=1");
}

#[test]
fn what_a_redo_skips_stays_undone() {
    for (later, skipped, listing) in [("n", 1, "n=x other=1"), ("other", 2, "n=one other=x")] {
        let world = World::new(&[("n", "one"), ("other", "1")]);
        world.in_run(|call| call.write("n", "two"));
        world.in_run(|call| call.write("other", "2"));
        world.undo().unwrap();
        world.put(later, "x");
        world.journal.redo(None, &on_conflict(OnConflict::Skip)).unwrap();
        let status = |id| world.journal.change(id).unwrap().status;
        assert_eq!((status(skipped), status(3 - skipped)), (Status::Undone, Status::Applied));
        assert_eq!(undo(&world, None, &[], PLAIN).unwrap(), listing);
        assert!(matches!(world.undo(), Err(Error::NothingToDo(_))));
    }
}

#[test]
fn undoing_a_redo_takes_back_no_more_than_it_did() {
    let world = changed();
    undo(&world, None, &["other"], PLAIN).unwrap();
    let redo = Some(Id::Change(world.redo().unwrap().change.id));
    assert_eq!(undo(&world, redo, &[], PLAIN).unwrap(), "n=two other=1");
    assert!(matches!(undo(&world, redo, &[], PLAIN), Err(Error::NothingToDo(_))));
}

#[test]
fn undo_in_random_parts_restores_all_that_a_forced_redo_met() {
    const NAMES: [&str; 6] = ["a", "b", "c", "d/a", "d/b", "d/c"];
    for seed in 0..150 {
        let world = World::inside(quick_folder(), &[("a", "A"), ("b", "B"), ("d/a", "DA")]);
        let mut rng = Rng::with_seed(seed);
        let name = |rng: &mut Rng| NAMES[rng.usize(..NAMES.len())];
        for step in 0..rng.u8(1..5) {
            let (from, to) = (name(&mut rng), name(&mut rng));
            world.in_run(|call| match (world.root.join(from).exists() && from != to, rng.u8(..3)) {
                (true, 0) => call.remove(from),
                (true, 1) => call.rename(from, to),
                _ => call.write(from, format!("step {step}")),
            });
        }
        world.undo().unwrap();
        for round in 0..3 {
            for _ in 0..rng.u8(..3) {
                let path = name(&mut rng);
                // As an editor saves: a new file under the old name.
                let _ = fs::remove_file(world.root.join(path));
                if rng.u8(..4) > 0 {
                    world.put(path, &format!("later work {round}"));
                }
            }
            let before = world.tree();
            match world.journal.redo(None, &on_conflict(OnConflict::Force)) {
                Ok(outcome) if outcome.skipped.is_empty() && !outcome.diff.edits.is_empty() => {}
                // It had nothing to do, or a moved file is gone and cannot be moved again.
                Ok(_) | Err(Error::Conflict(_)) => break,
                Err(error) => panic!("seed {seed}: {error}"),
            }
            for only in [name(&mut rng), name(&mut rng)].iter().take(rng.usize(..3)) {
                let part = undo(&world, None, &[only], PLAIN);
                assert!(!matches!(part, Err(Error::Conflict(_))), "seed {seed}: {part:?}");
            }
            let rest = world.undo();
            assert!(matches!(rest, Ok(_) | Err(Error::NothingToDo(_))), "seed {seed}: {rest:?}");
            let after = world.tree();
            for (path, entry) in before {
                assert_eq!(after.get(&path).map(|it| &it.bytes), Some(&entry.bytes), "seed {seed}: {path:?}");
            }
        }
    }
}
