//! A change in parts: files and hunks, each with its fate.

use serde_json::{Value, json};

use crate::server::{Server, calls, says};
use crate::terminal::Terminal;
use crate::world::World;

fn fates(entry: &Value) -> Vec<&str> {
    entry["files"].as_array().unwrap().iter().map(|file| file["fate"].as_str().unwrap()).collect()
}

/// Twenty lines, of which these are in capitals.
fn lines(edited: &[usize]) -> String {
    (1..=20).map(|at| format!("{} {at}\n", if edited.contains(&at) { "LINE" } else { "line" })).collect()
}

#[test]
fn what_people_see() {
    let world =
        World::with(&[("work/old/a", "1"), ("work/old/b", "2"), ("work/old/c", "3"), ("work/n", "one\n")]);
    let text = world.transcript(&[
        "belay exec $SCRIPT 'rm old/a' 'rm old/b' 'rm old/c' 'rmdir old' 'append n two' 'mv n m' --write work --dry-run",
        "belay approve --only work/old/a --only work/old/b",
        "belay reject --only work/old/c",
        "belay log 1",
        "belay reject",
        "belay diff 4",
        "belay undo 1 --only work/old/a",
        "belay diff 1 --summary",
        "belay undo",
        "belay redo",
        "belay redo 1",
        "belay log",
    ]);
    insta::with_settings!({filters => [(r"\d{4}-\d\d-\d\d \d\d:\d\d", "[time]")]}, { insta::assert_snapshot!(text) });
    let proposal = &world.json("belay log 1")[0];
    assert_eq!(proposal["status"], "partly_approved");
    assert_eq!(fates(proposal), ["rejected", "rejected", "approved", "approved", "rejected"]);
    assert_eq!(proposal["files"][0]["modified"], true);
}

#[test]
fn a_resumed_run_is_told_which_files_were_left_out() {
    let mut world = World::with(&[("work/a", "1"), ("work/b", "2")]);
    let model = Server::model([calls("files_delete_files", json!({"paths": ["a", "b"]})), says("Done.")]);
    world.use_model(&model);
    world.run("belay run tidy --write work").ends(3, "");
    world.ok("belay approve --only work/a && belay reject && belay resume");
    let told = model.posts()[1].to_string();
    assert!(told.contains("- deleting /work/b") && !told.contains("- deleting /work/a"), "{told}");
}

#[test]
fn hunks_are_picked_at_the_prompt_and_the_model_is_told_of_the_rest() {
    let mut world = World::with(&[("work/n.txt", &lines(&[]))]);
    let write = calls("files_write_file", json!({"path": "n.txt", "text": lines(&[1, 10, 20])}));
    let model = Server::model([write, says("Done.")]);
    world.use_model(&model);
    let mut terminal = Terminal::start(&world, "belay run shout --write work");
    terminal.answer("in this run: ", "p");
    assert!(terminal.answer("[?]: ", "y").contains("hunk 1/3"));
    terminal.answer("[?]: ", "what");
    assert!(terminal.answer("[?]: ", "n").contains("leave it out"));
    terminal.answer("[?]: ", "y");
    assert_eq!((terminal.exit_code(), world.read("work/n.txt")), (0, lines(&[1, 20])));
    let told = model.posts()[1]["messages"].as_array().unwrap().last().unwrap().to_string();
    assert!(
        told.contains("left this out") && told.contains("+LINE 10") && !told.contains("+LINE 20"),
        "{told}"
    );
    assert_eq!(fates(&world.json("belay log 1")[0]), ["partly_approved"]);
    world.ok("belay undo");
    assert_eq!(world.read("work/n.txt"), lines(&[]));
}

#[test]
fn a_pending_change_is_picked_from_and_what_was_not_reached_still_waits() {
    let world = World::with(&[("work/a", &lines(&[])), ("work/b", "B"), ("work/c", "C")]);
    world.ok("belay exec $SCRIPT 'poke a 7 LINE' 'poke a 56 LINE' 'rm b' 'rm c' --write work --dry-run");
    world.run("belay approve --patch").ends(2, "terminal");
    let mut terminal = Terminal::start(&world, "belay approve --patch");
    for answer in ["n", "y", "y", "q"] {
        terminal.answer("[?]: ", answer);
    }
    terminal.see("still pending");
    assert_eq!((terminal.exit_code(), world.read("work/a")), (0, lines(&[9])));
    assert_eq!(fates(&world.json("belay log 1")[0]), ["partly_approved", "approved", "pending"]);
}
