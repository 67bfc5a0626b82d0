//! What a person at a terminal is asked.

use serde_json::json;

use crate::runs::last_said;
use crate::server::{Server, calls, response, says};
use crate::terminal::Terminal;
use crate::world::World;

fn deletes(name: &str) -> Vec<u8> {
    calls("files_delete_files", json!({"paths": [format!("/work/{name}")]}))
}

#[test]
fn the_prompt_shows_the_change_and_its_diff_before_anything_is_applied() {
    let world = World::with(&[("work/a.txt", "precious\n")]);
    let mut terminal = Terminal::start(&world, "belay call files.delete-files paths=a.txt --write work");
    assert!(terminal.answer("[d]iff: ", "d").contains("delete a.txt (9 B)"));
    terminal.see("-precious");
    assert!(world.has("work/a.txt"));
    terminal.answer("[d]iff: ", "y");
    assert_eq!((terminal.exit_code(), world.has("work/a.txt")), (0, false));
}

#[test]
fn a_no_goes_to_the_model_with_its_reason() {
    let (mut world, model) =
        (World::with(&[("work/a", "1")]), Server::model([deletes("a"), says("Left it.")]));
    world.use_model(&model);
    let mut terminal = Terminal::start(&world, "belay run --write work tidy");
    terminal.answer("in this run: ", "n");
    terminal.answer("skip): ", "I still need it");
    assert_eq!((terminal.exit_code(), world.has("work/a")), (3, true));
    assert!(model.posts()[1].to_string().contains("I still need it"));
}

#[test]
fn always_lasts_for_one_run_of_a_conversation() {
    let mut world = World::with(&[("work/a", "1"), ("work/b", "2"), ("work/c", "3")]);
    let model = Server::model([deletes("a"), deletes("b"), says("Both gone."), deletes("c"), says("Fine.")]);
    world.use_model(&model);
    let mut terminal = Terminal::start(&world, "belay --write work");
    terminal.answer("belay> ", "delete two");
    terminal.answer("in this run: ", "a");
    terminal.see("Both gone.");
    terminal.answer("belay> ", "and the last");
    terminal.answer("in this run: ", "n keep it");
    assert_eq!(world.tree("work").len(), 1);
    terminal.answer("belay> ", "/undo");
    terminal.answer("belay> ", "/quit");
    assert_eq!((terminal.exit_code(), world.tree("work").len()), (0, 3));
}

#[test]
fn a_hint_that_is_typed_into_the_conversation_is_obeyed_without_the_model() {
    let mut world = World::with(&[("work/a", "1"), ("work/b", "2")]);
    let model =
        Server::model([deletes("a"), response(400, &[], "not now"), deletes("b"), says("Both gone.")]);
    world.use_model(&model);
    let mut terminal = Terminal::start(&world, "belay --write work --yes=all");
    terminal.answer("belay> ", "delete two");
    terminal.see("`belay resume r1`");
    terminal.answer("belay> ", "belay resume r1");
    terminal.see("`belay undo` takes it back");
    terminal.answer("belay> ", "belay grant files --write .");
    terminal.see("run it in a shell");
    terminal.answer("belay> ", "/undo --froce");
    terminal.see("unexpected argument '--froce'");
    terminal.answer("belay> ", "belay undo r1 --only work/a");
    terminal.see("Undid 1,");
    terminal.answer("belay> ", "`belay undo`");
    terminal.answer("belay> ", "/quit");
    assert_eq!((terminal.exit_code(), world.tree("work").len(), model.posts().len()), (0, 2, 4));
}

#[test]
fn the_conversation_keeps_every_character_of_an_id_and_of_an_answer() {
    let mut world = World::with(&[("work/a", "1"), ("work/b", "2")]);
    let stop = || response(400, &[], "not now");
    let model = Server::model([
        deletes("a"),
        deletes("b"),
        stop(),
        stop(),
        stop(),
        stop(),
        stop(),
        says("Both gone."),
    ]);
    world.use_model(&model);
    let mut terminal = Terminal::start(&world, "belay --write work --yes=all");
    terminal.answer("belay> ", "delete two");
    let answers = [
        (r"/resume don't touch Bob's #2 in C:\tmp at -5", r"don't touch Bob's #2 in C:\tmp at -5"),
        ("belay resume r1 \"in quotes\"", "in quotes"),
        (r#"/resume keep "a b.txt""#, r#"keep "a b.txt""#),
        ("/resume use --max-depth 2 and --help with `ls`", "use --max-depth 2 and --help with `ls`"),
        ("belay resume r1 --max-steps 30 --max-time '10 min' don't set -5", "don't set -5"),
    ];
    terminal.answer("belay> ", "/resume --yes");
    terminal.see("unexpected argument '--yes'");
    for (typed, _) in answers {
        terminal.answer("belay> ", typed);
    }
    terminal.answer("belay> ", "/undo #1");
    terminal.see("Undid 1,");
    terminal.answer("belay> ", "/undo --help");
    terminal.see("--skip-conflicts");
    for mistake in ["/udno 1 --force", "belay --json log"] {
        terminal.answer("belay> ", mistake);
        terminal.see("is not a command here");
    }
    terminal.answer("belay> ", "/quit");
    assert_eq!((terminal.exit_code(), model.posts().len()), (0, 8));
    for (post, (_, meant)) in model.posts()[3..].iter().zip(answers) {
        assert!(last_said(post).contains(&format!("The user says: {meant}")), "{}", last_said(post));
    }
}

#[test]
fn the_models_question_is_put_to_the_user() {
    let (mut world, model) =
        (World::new(), Server::model([calls("ask_user", json!({"question": "Which year?"})), says("ok")]));
    world.use_model(&model);
    let mut terminal = Terminal::start(&world, "belay run sort");
    terminal.see("Which year?");
    terminal.answer("> ", "1999");
    assert_eq!(terminal.exit_code(), 0);
    assert!(model.posts()[1].to_string().contains("The user says: 1999"));
}

#[test]
fn ctrl_c_stops_the_step_and_not_the_conversation() {
    let (asked, waiting) = std::sync::mpsc::channel();
    let model = Server::start(move |request| {
        if request.method == "POST" && !request.body.contains("second") {
            asked.send(()).unwrap();
            std::thread::sleep(std::time::Duration::from_secs(600));
        }
        says("Still here.")
    });
    let mut world = World::new();
    world.use_model(&model);
    let mut terminal = Terminal::start(&world, "belay");
    terminal.answer("belay> ", "first");
    waiting.recv().unwrap();
    terminal.interrupt();
    terminal.see("Stopped.");
    terminal.answer("belay> ", "second");
    terminal.see("Still here.");
}

#[test]
fn a_plugin_cannot_draw_on_the_terminal() {
    let world = World::with(&[("work/a", "\u{1b}[2J\u{1b}]0;title\u{7}plain")]);
    for line in ["belay call files.read-file path=a --read work", "belay exec $SCRIPT 'cat a' --read work"] {
        assert_eq!(Terminal::start(&world, line).see("plain"), "plain");
    }
}

#[test]
fn ctrl_c_at_the_prompt_stops_the_run() {
    let (mut world, model) = (World::with(&[("work/a", "1")]), Server::model([deletes("a")]));
    world.use_model(&model);
    let mut terminal = Terminal::start(&world, "belay run --write work tidy");
    terminal.answer("in this run: ", "\x03");
    assert_eq!((terminal.exit_code(), model.posts().len(), world.has("work/a")), (130, 1, true));
}
