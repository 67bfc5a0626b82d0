//! The journal from the command line.

use std::time::Duration;

use crate::world::World;

#[test]
fn what_people_see() {
    let world =
        World::with(&[("work/n.txt", "one\ntwo\n"), ("work/old.log", "x\n"), ("work/a.png", "\0PNG")]);
    let text = world.transcript(&[
        "belay log",
        "belay undo",
        "belay call files.edit-file path=n.txt old=two new=2 --write work",
        "belay diff",
        "belay exec $SCRIPT 'rm old.log' 'mkdir img' 'mv a.png img/a.png' 'append img/a.png !' --write work",
        "belay approve",
        "belay diff",
        "belay undo",
        "echo later >>work/n.txt; belay undo",
        "belay undo --force",
        "belay redo",
        "belay log",
        "belay verify",
    ]);
    insta::with_settings!({filters => [(r"\d{4}-\d\d-\d\d \d\d:\d\d", "[time]")]}, { insta::assert_snapshot!(text) });
    assert_eq!(world.read("work/n.txt"), "one\n2\nlater\n");
}

#[test]
fn undo_never_destroys_later_work() {
    let world = World::with(&[("work/a", "1"), ("work/b", "1")]);
    world.ok("belay exec $SCRIPT 'write a 2' 'write b 2' 'mkdir new' 'write new/c 2' --write work");
    world.write("work/a", "mine");
    world.write("work/new/keep", "mine");
    let later = world.tree("work");
    world.run("belay undo").ends(5, "work/a");
    assert_eq!(world.tree("work"), later);
    world.run("belay undo --skip-conflicts").ends(0, "not empty");
    assert_eq!(["work/a", "work/b", "work/new/keep"].map(|name| world.read(name)), ["mine", "1", "mine"]);
    assert!(!world.has("work/new/c"));
}

#[test]
fn approve_applies_what_was_previewed_or_part_of_it() {
    let world = World::with(&[("work/a", "1"), ("work/b", "1")]);
    assert_eq!(
        world.json("belay exec $SCRIPT 'write a 2' 'write b 2' --write work --dry-run")["status"],
        "pending"
    );
    world.write("work/b", "mine");
    world.run("belay approve").ends(5, "work/b");
    world.run("belay approve --only work/a").ends(0, "still pending");
    world.ok("belay reject");
    world.run("belay approve").ends(1, "no change awaits");
    assert_eq!(["work/a", "work/b"].map(|name| world.read(name)), ["2", "mine"]);
}

#[test]
fn several_processes_work_at_once() {
    let world = World::new();
    world.ok("for n in 1 2 3 4 5 6; do belay exec $SCRIPT \"write $n x\" --write work & done; wait");
    assert_eq!((world.tree("work").len(), world.json("belay log").as_array().unwrap().len()), (6, 6));
    world.ok("for n in 1 2 3 4 5 6; do belay undo & done; wait");
    assert!(world.tree("work").is_empty());
}

#[test]
fn a_kill_in_the_middle_of_a_commit_leaves_all_or_nothing() {
    let world = World::new();
    (0..1500).for_each(|number| world.write(&format!("work/{number}.txt"), number.to_string()));
    let before = world.tree("work");
    let mut child = world
        .command("exec belay call files.organise-files path=. --write work -y >/dev/null 2>&1")
        .spawn()
        .unwrap();
    while world.has("work/0.txt") && child.try_wait().unwrap().is_none() {
        std::thread::sleep(Duration::from_micros(200));
    }
    child.kill().and_then(|()| child.wait()).unwrap();
    if world.json("belay log") != serde_json::json!([]) {
        assert_eq!(world.tree("work/Documents").len(), 1500);
        world.ok("belay undo");
    }
    assert!(world.tree("work") == before);
}

#[test]
fn damage_to_the_store_is_found_before_undo_writes() {
    let world = World::with(&[("work/big", &"x".repeat(1 << 20)), ("work/small", "1")]);
    world.ok("belay exec $SCRIPT 'rm big' 'rm small' --write work -y && belay verify");
    world.ok("find state/journal/blobs -type f -exec rm -f {} +");
    assert!(world.run("belay verify").ends(1, "").stdout.contains("work/big"));
    world.run("belay undo").ends(1, "nothing was written");
    assert!(world.tree("work").is_empty());
    world.ok("belay undo --only work/small");
    assert_eq!(world.read("work/small"), "1");
}

#[test]
fn gc_drops_only_what_is_past_its_time() {
    let world = World::with(&[("work/a", "1")]);
    world.ok("belay exec $SCRIPT 'write a 2' --write work");
    assert_eq!(world.json("belay gc")["expired"], 0);
    assert_eq!(world.json("belay gc --older-than 0")["size"], 0);
    world.run("belay undo").ends(1, "`keep`");
}

#[test]
fn a_hole_stays_a_hole() {
    let world = World::new();
    world.ok("truncate -s 4M work/sparse");
    let blocks = || std::os::unix::fs::MetadataExt::blocks(&world.path("work/sparse").metadata().unwrap());
    for line in [
        "belay exec $SCRIPT --write work -- 'poke sparse 1 x'",
        "belay undo",
        "belay exec $SCRIPT --write work -y -- 'rm sparse'; belay undo",
    ] {
        world.ok(line);
        assert!(blocks() < 100 && world.read("work/sparse").len() == 4 << 20, "{line}");
    }
}
