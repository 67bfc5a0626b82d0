//! Undo beside later work: what a conflict says, and `--merge`.

use crate::terminal::Terminal;
use crate::world::World;

const MERGED: &str = "one\ntwo\nthree\nfour\nfive\nmine\n";

/// Change 1 has edited the first line, and the user has added a last one.
fn edited() -> World {
    let world = World::with(&[("work/n.txt", "one\ntwo\nthree\nfour\nfive\n")]);
    world.ok("belay call files.edit-file path=n.txt old=one new=ONE --write work && echo mine >>work/n.txt");
    world
}

#[test]
fn a_conflict_shows_the_later_work_and_offers_a_merge_only_where_that_works() {
    let world = edited();
    world.ok("touch -d '2026-03-04 05:06' work/n.txt");
    let said = world.run("belay undo").ends(5, "outside Belay, and is dated 2026-03-04 05:06").stderr;
    assert!(said.contains("\n    +mine\n") && said.contains("hint: --merge"), "{said}");

    world.ok("belay call files.edit-file path=n.txt old=ONE new=1 --write work");
    let said = world.run("belay undo 1").ends(5, "change 2 (files.edit-file) edited it").stderr;
    assert!(!said.contains("--merge"), "{said}");
    world.run("belay undo 1 --merge").ends(5, "edits that do not overlap");
    assert!(world.read("work/n.txt").starts_with("1\ntwo"));
}

#[test]
fn a_merge_is_shown_first_and_can_be_taken_back() {
    let world = edited();
    let later = world.tree("work");
    assert!(world.ok("belay undo --merge --dry-run").contains("-ONE\n+one\n"));
    assert_eq!(world.tree("work"), later);
    let said = world.ok("belay undo --merge");
    assert!(said.find("+one").unwrap() < said.find("Undid 1").unwrap(), "{said}");
    assert_eq!(world.read("work/n.txt"), MERGED);
    world.ok("belay redo");
    assert_eq!(world.tree("work").get(&world.path("work/n.txt")), later.get(&world.path("work/n.txt")));
}

#[test]
fn at_a_terminal_a_conflict_asks_and_a_merge_waits_for_a_yes() {
    for (answer, code, text) in [("n", 3, "ONE\ntwo\nthree\nfour\nfive\nmine\n"), ("y", 0, MERGED)] {
        let world = edited();
        let mut terminal = Terminal::start(&world, "belay undo");
        assert!(terminal.answer("[n]o: ", "m").contains("[m]erge"));
        assert!(terminal.answer("Go ahead? [y]es, [n]o: ", answer).contains("+one"));
        assert_eq!((terminal.exit_code(), world.read("work/n.txt").as_str()), (code, text));
    }
}

#[test]
fn a_save_while_the_merge_is_shown_is_shown_in_its_turn() {
    let world = edited();
    let mut terminal = Terminal::start(&world, "belay undo --merge");
    terminal.see("+one");
    world.ok("echo again >>work/n.txt");
    terminal.answer("Go ahead? [y]es, [n]o: ", "y");
    assert!(terminal.answer("[n]o: ", "m").contains("since it was shown"));
    terminal.answer("Go ahead? [y]es, [n]o: ", "y");
    assert_eq!((terminal.exit_code(), world.read("work/n.txt")), (0, format!("{MERGED}again\n")));
}
