//! A run commits only its own work unasked.

use serde_json::{Value, json};

use super::{asks, script};
use crate::server::calls;
use crate::world::World;

const RUN: &str = "belay run 'Fix app.py and commit it' --write work";

/// A repository with one commit, in which the user has since run `own_work`.
fn repository(own_work: &str) -> World {
    let world = World::with(&[
        (".gitconfig", "[user]\nname = Ada\nemail = ada@example.org\n"),
        ("work/app.py", "old\n"),
        ("work/lib.py", "lib\n"),
    ]);
    world.ok(&format!("set -e; cd work; git init -qb main; git add -A; git commit -qm Start; {own_work}"));
    world
}

fn fixes() -> Vec<u8> {
    calls("files_edit_file", json!({"path": "/work/app.py", "old": "old", "new": "new"}))
}

fn commits(paths: Value) -> Vec<u8> {
    calls("git_commit", json!({"message": "Fix", "paths": paths}))
}

/// The files that were committed since the start.
fn committed(world: &World) -> String {
    world
        .ok("cd work; git diff --name-only $(git rev-list --max-parents=0 HEAD) HEAD")
        .trim()
        .replace('\n', " ")
}

/// The run waits with nothing committed, and a yes then commits `files`.
#[track_caller]
fn assert_asked(own_work: &str, paths: Value, files: &str) {
    let mut world = repository(own_work);
    script(&mut world, [fixes(), commits(paths)]);
    let ran = world.run(RUN);
    assert_eq!(committed(&world), "", "{own_work}");
    ran.ends(3, "");
    world.ok("belay approve");
    assert_eq!(committed(&world), files);
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_commit_with_a_file_of_the_users_is_asked_about() {
    assert_asked("echo private >mine.txt", Value::Null, "app.py mine.txt");
    assert_asked("echo private >mine.txt", json!(["app.py", "mine.txt"]), "app.py mine.txt");
    assert_asked("echo private >mine.txt", json!(["."]), "app.py mine.txt");
    assert_asked("echo unfinished >>lib.py", Value::Null, "app.py lib.py");
    assert_asked("rm lib.py", Value::Null, "app.py lib.py");
}

#[test]
#[ignore = "needs bubblewrap"]
fn so_is_one_with_the_users_edit_in_a_file_that_the_run_changed_too() {
    assert_asked("echo unfinished >>app.py", Value::Null, "app.py");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_commit_of_the_runs_own_work_is_not() {
    for (own_work, paths) in [
        ("true", Value::Null),
        ("echo private >mine.txt", json!(["app.py"])),
        ("echo private >mine.txt; echo mine.txt >.git/info/exclude", Value::Null),
    ] {
        let mut world = repository(own_work);
        script(&mut world, [fixes(), commits(paths)]);
        world.ok(RUN);
        assert_eq!(committed(&world), "app.py", "{own_work}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_resumed_run_still_knows_its_own_work() {
    let mut world = repository("true");
    script(&mut world, [fixes(), asks(), commits(Value::Null)]);
    world.run(RUN).ends(3, "");
    world.ok("belay resume that one");
    assert_eq!(committed(&world), "app.py");
}

#[test]
#[ignore = "needs bubblewrap"]
fn the_users_own_call_commits_all() {
    let world = repository("echo private >mine.txt");
    world.ok("belay call git.commit message=Mine --write work");
    assert_eq!(committed(&world), "mine.txt");
}

#[test]
#[ignore = "needs bubblewrap"]
fn nor_is_a_second_commit_of_a_file_or_one_in_a_checkout_with_crlf() {
    for own_work in ["true", "git config core.autocrlf true; rm app.py; git checkout -q app.py"] {
        let mut world = repository(own_work);
        let again = calls("files_edit_file", json!({"path": "/work/app.py", "old": "new", "new": "newer"}));
        script(&mut world, [fixes(), commits(Value::Null), again, commits(Value::Null)]);
        world.ok(RUN);
        assert_eq!(world.ok("cd work; git rev-list --count HEAD"), "3\n", "{own_work}");
    }
}
