//! A run does not replace a file that its model never read, unasked.

use serde_json::json;

use super::{DAILY, asks, reads, script};
use crate::runs::writes;
use crate::server::{batch, calls};
use crate::world::World;

const RUN: &str = "belay run 'Make a note' --write work";
const NOTES: &str = "/work/notes.txt";

fn notebook(steps: impl IntoIterator<Item = Vec<u8>>) -> World {
    let mut world = World::with(&[("work/notes.txt", "ten years\nof notes\n"), ("work/other.txt", "new")]);
    script(&mut world, steps);
    world
}

/// The line waits with the notes as they were, and a yes then replaces them.
#[track_caller]
fn assert_asked(world: &World, line: &str) {
    world.run(line).ends(3, "");
    assert_eq!(world.read("work/notes.txt"), "ten years\nof notes\n");
    world.ok("belay approve");
    assert_eq!(world.read("work/notes.txt"), "new");
}

#[test]
fn writing_over_an_unread_file_is_asked_about() {
    assert_asked(&notebook([writes(NOTES)]), RUN);
    let job = format!("belay schedule add 'Make a note' --write work {DAILY} && belay schedule run 1");
    assert_asked(&notebook([writes(NOTES)]), &job);
}

#[test]
fn to_list_it_or_to_read_another_is_not_to_read_it() {
    for look in [
        calls("files_list_files", json!({"path": "/work"})),
        reads("/work/other.txt"),
        calls("files_file_info", json!({"path": NOTES})),
    ] {
        assert_asked(&notebook([look, writes(NOTES)]), RUN);
    }
}

#[test]
fn copying_over_an_unread_file_is_asked_about() {
    let copy = json!({"copies": [{"from": "/work/other.txt", "to": NOTES}], "overwrite": true});
    assert_asked(&notebook([calls("files_copy_files", copy)]), RUN);
}

#[test]
fn a_file_that_was_read_or_is_changed_in_part_is_not_asked_about() {
    let edit = calls("files_edit_file", json!({"path": NOTES, "old": "ten", "new": "six"}));
    let append = calls("files_write_file", json!({"path": NOTES, "text": "milk", "append": true}));
    for (steps, text) in [
        (vec![reads(NOTES), writes(NOTES)], "new"),
        (vec![reads("notes.txt"), writes(NOTES)], "new"),
        (vec![edit], "six years\nof notes\n"),
        (vec![append], "ten years\nof notes\nmilk"),
    ] {
        let world = notebook(steps);
        world.ok(RUN);
        assert_eq!(world.read("work/notes.txt"), text);
    }
}

#[test]
fn a_resumed_run_remembers_what_it_read_and_made() {
    let draft = calls("files_write_file", json!({"path": "/work/made", "text": "a draft"}));
    let world = notebook([reads(NOTES), draft, asks(), writes(NOTES), writes("/work/made")]);
    world.run(RUN).ends(3, "");
    world.ok("belay resume both");
    assert_eq!([world.read("work/notes.txt"), world.read("work/made")], ["new"; 2]);
}

#[test]
fn the_runs_own_file_and_the_users_own_call_are_not_asked_about() {
    let draft = calls("files_write_file", json!({"path": "/work/made", "text": "a draft"}));
    let world = notebook([draft, writes("/work/made")]);
    world.ok(RUN);
    world.ok(&format!("belay call files.write-file path={NOTES} text=new --write work"));
    assert_eq!([world.read("work/notes.txt"), world.read("work/made")], ["new"; 2]);
}

#[test]
fn an_edit_that_shows_in_a_hard_linked_backup_is_asked_about() {
    let world = World::with(&[("work/a.txt", "old"), ("work/b.txt", "old")]);
    world.ok("ln work/a.txt backup.txt");
    world.ok("belay call files.edit-file path=/work/b.txt old=old new=new --write work");
    world
        .run("belay call files.edit-file path=/work/a.txt old=old new=new --write work")
        .ends(3, "hard links");
    assert_eq!(world.read("backup.txt"), "old");
    world.ok("belay approve");
    assert_eq!([world.read("work/a.txt"), world.read("backup.txt")], ["new"; 2]);
}

fn reads_lines(first: u32, last: u32) -> Vec<u8> {
    calls("files_read_file", json!({"path": NOTES, "start_line": first, "end_line": last}))
}

#[test]
fn a_read_counts_only_if_it_is_whole_and_came_before_the_reply() {
    let at_once = batch(&[
        ("files_read_file", json!({"path": NOTES})),
        ("files_write_file", json!({"path": NOTES, "text": "new"})),
    ]);
    assert_asked(&notebook([at_once]), RUN);
    assert_asked(&notebook([reads_lines(1, 1), writes(NOTES)]), RUN);
    let mut world = World::with(&[("work/notes.txt", "first line\nsecond line\nthird line\n")]);
    let last = calls("files_read_file", json!({"path": NOTES, "start_line": 3}));
    script(&mut world, [reads_lines(1, 1), last, writes(NOTES)]);
    world.run(RUN).ends(3, "has not read");
    world.run("belay diff").ends(0, "has not read");
}

#[test]
fn it_counts_in_parts_and_after_a_move() {
    let moves = calls("files_move_files", json!({"moves": [{"from": NOTES, "to": "/work/moved"}]}));
    for (steps, path) in [
        (vec![reads_lines(1, 200), writes(NOTES)], "work/notes.txt"),
        (vec![reads_lines(1, 1), reads_lines(2, 2), writes(NOTES)], "work/notes.txt"),
        (vec![reads(NOTES), moves, writes("/work/moved")], "work/moved"),
    ] {
        let world = notebook(steps);
        world.ok(RUN);
        assert_eq!(world.read(path), "new");
    }
}

#[test]
fn it_ends_when_the_user_edits_the_file() {
    let world = notebook([reads(NOTES), asks(), writes(NOTES)]);
    world.run(RUN).ends(3, "");
    world.run("echo more >>work/notes.txt; belay resume that one").ends(3, "has not read");
    assert!(world.read("work/notes.txt").ends_with("more\n"));
}

#[test]
fn no_yes_covers_a_save_that_the_model_has_not_seen() {
    let deletes = || calls("files_delete_files", json!({"paths": [NOTES]}));
    let edits = || calls("files_edit_file", json!({"path": NOTES, "old": "ten", "new": "six"}));
    let moves = || {
        calls("files_move_files", json!({"moves": [{"from": "other.txt", "to": NOTES}], "overwrite": true}))
    };
    for steps in [vec![writes(NOTES)], vec![deletes()], vec![moves()], vec![edits(), writes(NOTES)]] {
        let mut world = notebook([]);
        let model = script(&mut world, [reads(NOTES), asks()].into_iter().chain(steps));
        world.run(RUN).ends(3, "");
        world.run("echo mine >>work/notes.txt; belay resume that one --yes");
        assert!(world.read("work/notes.txt").ends_with("mine\n"));
        assert!(super::told(&model).contains("/work/notes.txt has changed since the model read it"));
    }
    let world = notebook([reads(NOTES), asks(), writes(NOTES), reads(NOTES), writes(NOTES)]);
    world.run(RUN).ends(3, "");
    world.ok("echo mine >>work/notes.txt; belay resume that one --yes");
    assert_eq!(world.read("work/notes.txt"), "new");
}

#[test]
fn putting_back_what_the_model_first_read_is_a_save_too() {
    let world = notebook([reads(NOTES), writes(NOTES), asks(), writes(NOTES)]);
    let first = world.read("work/notes.txt");
    world.run(RUN).ends(3, "");
    world.write("work/notes.txt", &first);
    world.run("belay resume that one --yes");
    assert_eq!(world.read("work/notes.txt"), first);
}

#[test]
fn a_file_of_one_word_is_replaced_unasked_unless_it_was_saved_since_it_was_read() {
    let world = notebook([writes(NOTES), asks(), writes(NOTES)]);
    world.write("work/notes.txt", "1.2.3\n");
    world.run(RUN).ends(3, "");
    assert_eq!(world.read("work/notes.txt"), "new");
    world.run("echo mine >work/notes.txt; belay resume that one");
    assert_eq!(world.read("work/notes.txt"), "mine\n");
}

#[test]
fn a_job_can_be_allowed_to_edit_through_a_hard_link() {
    let world = World::with(&[("work/a.txt", "old")]);
    let job = "--call files.edit-file path=/work/a.txt old=old new=new --write work";
    world.ok(&format!("ln work/a.txt backup.txt && belay schedule add {job} {DAILY}"));
    world.run("belay schedule run 1").ends(3, "");
    world.ok("belay reject && belay schedule edit 1 --allow hard-link && belay schedule run 1");
    assert_eq!(world.read("backup.txt"), "new");
}

#[test]
fn a_copy_a_skipped_start_or_an_overlap_is_no_reading() {
    let copies = calls("files_copy_files", json!({"copies": [{"from": NOTES, "to": "/work/copy"}]}));
    assert_asked(&notebook([copies, writes("/work/copy"), writes(NOTES)]), RUN);
    let skips = calls("files_read_file", json!({"path": NOTES, "skip_bytes": 8}));
    assert_asked(&notebook([skips, writes(NOTES)]), RUN);
    let mut world = World::with(&[("work/notes.txt", &"a line\n".repeat(200))]);
    script(&mut world, [reads_lines(1, 100), reads_lines(1, 120), writes(NOTES)]);
    world.run(RUN).ends(3, "has not read");
}
