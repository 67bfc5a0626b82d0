//! A stored secret that the user types reaches neither the model nor a record, though the words around it do.

use serde_json::json;

use super::{VALUE, asks, holders, script, store_secret, told};
use crate::acp::client::Editor;
use crate::server::calls;
use crate::terminal::Terminal;
use crate::world::World;

/// Lets the user `say` a sentence with the secret in it, to a hosted model and to a local one.
#[track_caller]
fn assert_stays_home(steps: &[Vec<u8>], say: impl Fn(&World, &str)) {
    for is_remote in [true, false] {
        let mut world = World::with(&[("work/a", "1")]);
        world.write("state/config.toml", format!("remote = {is_remote}"));
        store_secret(&world);
        let model = script(&mut world, steps.to_vec());
        say(&world, &format!("try {VALUE} or aardvark"));
        assert!(told(&model).contains("or aardvark"), "the model was not told");
        assert!(!told(&model).contains(VALUE), "the model got it; remote = {is_remote}");
        assert_eq!(holders(&world, VALUE), [""; 0]);
    }
}

fn deletes() -> Vec<u8> {
    calls("files_delete_files", json!({"paths": ["/work/a"]}))
}

fn plans() -> Vec<u8> {
    calls("plan", json!({"steps": [{"do": "sign in"}]}))
}

#[test]
fn in_a_goal() {
    assert_stays_home(&[], |world, words| drop(world.ok(&format!("belay run '{words}'"))));
}

#[test]
fn in_an_answer_at_the_terminal() {
    assert_stays_home(&[asks()], |world, words| {
        let mut terminal = Terminal::start(world, "belay run go");
        terminal.see("Which one?");
        terminal.answer("> ", words);
        terminal.exit_code();
    });
}

#[test]
fn in_an_answer_through_resume() {
    assert_stays_home(&[asks()], |world, words| {
        drop(world.ok(&format!("belay run go; belay resume '{words}'")))
    });
}

#[test]
fn in_an_answer_from_an_editor() {
    assert_stays_home(&[asks()], |world, words| {
        let (editor, session) = Editor::in_work(world, "");
        editor.prompt(&session, "go");
        editor.prompt(&session, words);
        editor.quit();
    });
}

#[test]
fn in_the_reason_for_a_no() {
    assert_stays_home(&[deletes()], |world, words| {
        let mut terminal = Terminal::start(world, "belay run go --write work");
        terminal.answer("in this run: ", &format!("n {words}"));
        terminal.exit_code();
    });
}

#[test]
fn in_a_change_to_a_plan() {
    assert_stays_home(&[plans(), plans()], |world, words| {
        let mut terminal = Terminal::start(world, "belay run go --plan");
        terminal.answer("what to change: ", words);
        terminal.answer("what to change: ", "y");
        terminal.exit_code();
    });
}
