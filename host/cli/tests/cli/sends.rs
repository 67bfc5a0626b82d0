//! What cannot be undone is asked first, logged as such, and never repeated.

use serde_json::json;

use crate::net::{hello, redirect};
use crate::server::{Server, calls, response, says};
use crate::terminal::Terminal;
use crate::world::World;

fn granted(server: &Server) -> (World, String) {
    let world = World::with(&[("work/a", "1")]);
    world.ok(&format!("belay grant http --net {}", server.url));
    (world, format!("belay call http.send-request method=POST url={}/first body=note", server.url))
}

fn paths(server: &Server) -> Vec<String> {
    server.asked().into_iter().map(|asked| asked.path).collect()
}

#[test]
fn a_send_waits_for_approval_and_leaves_once() {
    let server = hello();
    let (world, send) = granted(&server);
    let pending = world.run(&format!("{send} --yes --json")).ends(3, "│ note").json();
    assert_eq!((&pending["status"], &pending["change"]["id"]), (&json!("pending"), &json!(1)));
    assert!(world.ok("belay diff").contains("│ note") && server.asked().is_empty());
    assert_eq!(world.json("belay approve")["data"]["body"], "hello");
    world.run("belay approve 1").ends(1, "does not await approval");
    assert_eq!(server.asked().iter().map(|asked| &asked.body).collect::<Vec<_>>(), ["note"]);
    assert!(world.ok("belay log").contains("/first  [answered 200; cannot be undone]"));
}

#[test]
fn a_dry_run_a_rejection_and_a_denial_send_nothing() {
    let server = hello();
    let (world, send) = granted(&server);
    world.run(&format!("{send} --dry-run --yes=all")).ends(0, "is pending");
    world.ok("belay reject");
    world.run(&send).ends(3, "is pending");
    world.policy(&format!("[plugins.http]\nnet = ['{}']\n[confirm]\nsend = 'deny'", server.url));
    world.run(&format!("{send} --yes=all")).ends(4, "denies all sends");
    world.run("belay approve").ends(4, "denies all sends");
    assert!(server.asked().is_empty());
    world.policy(&format!("[plugins.http]\nnet = ['{}']\n[confirm]\nsend = 'allow'", server.url));
    world.run(&format!("{send} --dry-run")).ends(0, "is pending");
    world.ok(&send);
    assert_eq!(paths(&server), ["/first"]);
}

#[test]
fn approving_a_second_send_replays_the_first() {
    let server =
        Server::start(
            |asked| if asked.path == "/first" { redirect(307, "/second") } else { response(201, &[], "") },
        );
    let (world, send) = granted(&server);
    world.run(&send).ends(3, "/first");
    world.run("belay approve").ends(3, "already sent:");
    assert_eq!(world.json("belay approve")["data"]["status"], 201);
    assert_eq!(paths(&server), ["/first", "/second"]);
}

#[test]
fn a_send_with_no_answer_is_unknown_and_a_retry_does_not_repeat_it() {
    for (answer, outcome) in [(Vec::new(), "outcome unknown"), (response(502, &[], ""), "answered 502")] {
        let server = Server::start(move |_| answer.clone());
        let send = calls("http_send_request", json!({"method": "POST", "url": server.url}));
        let mut again = json!({"method": "POST", "url": server.url});
        again["headers"] = if outcome == "answered 502" { json!({}) } else { json!({"x-try": "2"}) };
        let (mut world, model) = (
            granted(&server).0,
            Server::model([send, calls("http_send_request", again), says("It failed.")]),
        );
        world.use_model(&model);
        assert!(world.ok("belay run post --yes=all").contains(outcome));
        assert_eq!((server.asked().len(), model.posts().len()), (1, 3));
    }
}

#[test]
fn the_prompt_shows_the_send_and_a_no_stops_it() {
    let server = hello();
    let (world, send) = granted(&server);
    for (answer, code, asked) in [("n", 3, 0), ("y", 0, 1)] {
        let mut terminal = Terminal::start(&world, &send);
        assert!(terminal.answer("[d]iff: ", answer).contains("│ note"));
        assert_eq!((terminal.exit_code(), server.asked().len()), (code, asked));
    }
}

#[test]
fn undo_says_what_it_cannot_take_back() {
    let server = hello();
    let (mut world, send) = granted(&server);
    world.ok(&format!("belay call files.write-file path=a text=2 --write work && {send} --yes=all"));
    world.run("belay undo").ends(1, "before it came change 1");
    assert_eq!(world.read("work/a"), "2");

    let steps = [
        calls("files_write_file", json!({"path": "a", "text": "3"})),
        calls("http_send_request", json!({"method": "PUT", "url": server.url})),
        says("Done."),
    ];
    let model = Server::model([steps.clone(), steps].concat());
    world.use_model(&model);
    world.run("belay run go --write work --yes=all --dry-run").ends(0, "because this is a dry run");
    world.ok("belay reject && belay run go --write work --yes=all");
    world.run("belay undo").ends(0, "was sent, and cannot be undone");
    assert_eq!((world.read("work/a"), server.asked().len()), ("2".into(), 2));
}
