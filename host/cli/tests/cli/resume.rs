//! A run is killed at every step, and resumed.

use std::process::Stdio;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};
use std::time::Duration;

use serde_json::json;

use crate::runs::{last_said, scripted, writes};
use crate::server::{Asked, Server, assert_paired, batch, calls, response, says};
use crate::world::World;

/// A model that goes by what it is sent, so that it needs no memory of earlier processes.
fn script(asked: &Asked) -> Vec<u8> {
    let url = format!("http://{}/notes", asked.headers["host"]);
    let send = |body| ("http_send_request", json!({"method": "POST", "url": url, "body": body}));
    let append = |text| ("files_write_file", json!({"path": "log", "text": text, "append": true}));
    let replies = [
        calls(
            "plan",
            json!({"steps": [{"do": "file", "why": "asked"}, {"do": "tell", "why": "asked"}], "checks": ["/work/log equals 123"]}),
        ),
        batch(&[append("1"), ("files_read_file", json!({"path": "a"})), append("2")]),
        calls("files_move_files", json!({"moves": [{"from": "a", "to": "d/a"}]})),
        calls("step_done", json!({"finding": "filed"})),
        batch(&[send("first"), append("3"), send("second")]),
        calls("finish", json!({"summary": "Done."})),
    ];
    assert_paired(&asked.json());
    replies[asked.body.matches("\"role\":\"assistant\"").count()].clone()
}

fn sends(server: &Server) -> Vec<String> {
    server.asked().into_iter().filter(|asked| asked.path == "/notes").map(|asked| asked.body).collect()
}

fn answer(asked: &Asked) -> Vec<u8> {
    match asked.path.as_str() {
        "/v1/chat/completions" => script(asked),
        path => response(if path == "/notes" { 201 } else { 404 }, &[], ""),
    }
}

fn start(server: &Server) -> (World, String) {
    let mut world = World::with(&[("work/a", "A")]);
    world.use_model(server);
    (world, format!("belay run go --write work --net {} --yes=all", server.url))
}

fn spawn(world: &World, line: &str) -> std::process::Child {
    world.command(&format!("exec {line}")).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}

/// Resumes the run, and gives its log.
fn assert_resumes(world: &World, server: &Server) -> String {
    assert_eq!(world.json("belay resume")["ending"], "succeeded");
    assert_eq!(world.ok("cd work; find . -type f | sort; cat log d/a"), "./d/a\n./log\n123A");
    let log = world.ok("belay log r1 -v");
    for body in ["first", "second"] {
        let count = sends(server).iter().filter(|sent| *sent == body).count();
        assert!(
            count == 1 || count == 0 && log.contains("outcome unknown"),
            "{body} went {count} times: {log}"
        );
    }
    log
}

/// The process dies as it is about to save each step: after the effect, if there is one, and before its record.
#[test]
fn a_run_that_dies_before_any_of_its_steps_is_saved_ends_the_same() {
    let server = Server::start(answer);
    let (world, run) = start(&server);
    world.ok(&run);
    let steps = world.json("belay log r1")["steps"].as_array().unwrap().len();
    assert!(steps > 20);
    for step in 3..steps {
        let server = Server::start(answer);
        let (world, run) = start(&server);
        world.ok("belay log --runs");
        // SQLite counts for ever in place of saving the step, and the file grows to say that it has begun.
        let db = rusqlite::Connection::open(world.path("state/runs.db")).unwrap();
        db.execute_batch(&format!(
            "CREATE TABLE ballast (data); CREATE TRIGGER hang BEFORE INSERT ON steps WHEN (SELECT count(*) FROM steps) = {step} BEGIN \
             INSERT INTO ballast VALUES (zeroblob(4000000)); \
             SELECT count(*) FROM (WITH RECURSIVE forever(n) AS (SELECT 1 UNION ALL SELECT n FROM forever) SELECT n FROM forever); END"
        ))
        .unwrap();
        let mut child = spawn(&world, &run);
        while world.path("state/runs.db-wal").metadata().map_or(0, |meta| meta.len()) < 1_000_000 {
            assert!(child.try_wait().unwrap().is_none(), "step {step} never came");
            std::thread::sleep(Duration::from_millis(5));
        }
        child.kill().and_then(|()| child.wait()).unwrap();
        db.execute_batch("DROP TRIGGER hang").unwrap();
        assert_resumes(&world, &server);
        assert_eq!(sends(&server), ["first", "second"], "step {step}");
    }
}

/// The server holds each request in turn, the model's and the sends, until the process is dead.
#[test]
fn a_run_that_is_killed_during_any_request_repeats_no_send() {
    for held in 0..8 {
        let (count, (arrived, arrival)) = (Arc::new(AtomicUsize::new(0)), mpsc::channel());
        let server = Server::start(move |asked| {
            if asked.method == "POST" && count.fetch_add(1, SeqCst) == held {
                arrived.send(asked.path.clone()).unwrap();
                std::thread::sleep(Duration::from_secs(600));
            }
            answer(asked)
        });
        let (world, run) = start(&server);
        let mut child = spawn(&world, &run);
        let is_send = arrival.recv().unwrap() == "/notes";
        world.run("belay resume").ends(5, "another Belay is working on run r1");
        child.kill().and_then(|()| child.wait()).unwrap();
        let log = assert_resumes(&world, &server);
        assert_eq!((log.contains("unknown whether it arrived"), sends(&server).len()), (is_send, 2), "{log}");
    }
}

#[test]
fn a_model_cannot_repeat_an_interrupted_send_and_hears_what_never_started() {
    let (arrived, arrival) = mpsc::channel();
    let site = Server::start(move |_| {
        (arrived.send(()), std::thread::sleep(Duration::from_secs(600)), Vec::new()).2
    });
    let send = json!({"method": "POST", "url": site.url});
    let (world, model) = scripted([
        batch(&[
            ("http_send_request", send.clone()),
            ("files_write_file", json!({"path": "c", "text": "x"})),
        ]),
        calls("http_send_request", send),
        calls("http_send_request", json!({"method": "POST", "url": site.url, "headers": {"x-try": "2"}})),
        says("I cannot tell."),
    ]);
    let run = format!("exec belay run go --write work --net {} --yes=all", site.url);
    let mut child = world.command(&run).stderr(Stdio::null()).spawn().unwrap();
    arrival.recv().unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(world.ok("belay resume hello").contains("outcome unknown"));
    let told = model.posts()[1].to_string();
    assert!(["was interrupted", "never started", "hello"].iter().all(|words| told.contains(words)), "{told}");
    assert!(site.asked().len() == 1 && !world.has("work/c"));
}

#[test]
fn a_run_waits_for_an_answer_and_for_an_approval() {
    let deletes = |name| calls("files_delete_files", json!({"paths": [name]}));
    let (world, model) = scripted([
        calls("ask_user", json!({"question": "Which?"})),
        deletes("a.txt"),
        deletes("b.png"),
        writes("c"),
        says("Done."),
    ]);
    world.run("belay resume").ends(1, "no run to resume");
    world.run("belay run --write work tidy").ends(3, "belay resume r1");
    assert!(world.run("belay resume").ends(3, "YOUR ANSWER").stdout.contains("Which?"));
    world.run("cd /; belay resume r1 the text one").ends(3, "is pending");
    world.run("belay resume").ends(3, "is pending");
    world.run("belay approve; belay resume").ends(3, "b.png");
    world.ok("belay reject; belay resume");
    world.run("belay resume").ends(0, "finished already");
    let said: Vec<_> = model.posts().iter().map(|request| last_said(request).to_owned()).collect();
    assert!(
        said.len() == 5
            && said[1].contains("the text one")
            && said[2].contains("1 deleted")
            && said[3].contains("declined"),
        "{said:?}"
    );
    assert_eq!(world.ok("ls work"), "b.png\nc\n");
    world.ok("belay undo && test -e work/a.txt");
}

#[test]
fn a_run_is_not_resumed_as_something_that_it_was_not() {
    let (world, _model) = scripted([calls("ask_user", json!({"question": "Which?"}))]);
    world.run("belay run go --dry-run; belay resume that").ends(2, "it was a dry run");
    world
        .run("touch strict.toml; belay run go --policy strict.toml; belay resume that")
        .ends(2, "add --policy");
}

#[test]
fn an_approved_send_is_not_made_again_and_the_model_hears_its_answer() {
    let site = Server::start(|_| response(201, &[], "ticket 4711"));
    let send = calls("http_send_request", json!({"method": "POST", "url": site.url}));
    let (world, model) = scripted([send.clone(), send, says("Done.")]);
    world.run(&format!("belay run go --net {}; belay resume also tell me", site.url)).ends(3, "is pending");
    world.ok("belay approve && belay resume --yes=all");
    assert!(
        ["ticket 4711", "It is data", "also tell me"]
            .iter()
            .all(|words| last_said(&model.posts()[1]).contains(words))
    );
    assert_eq!(site.asked().len(), 1);
}

#[test]
fn go_on_in_a_conversation_repeats_no_send_of_unknown_outcome() {
    let site = Server::start(|_| Vec::new());
    let send = calls("http_send_request", json!({"method": "POST", "url": site.url}));
    let (world, model) = scripted([send.clone(), says("It failed."), send, says("Again.")]);
    world.ok(&format!("printf 'post it\\ngo on\\n' | belay --yes=all --net {}", site.url));
    assert_eq!((site.asked().len(), model.posts().len()), (1, 4));
}

#[test]
fn what_the_user_has_undone_can_be_done_again() {
    let (world, _model) = scripted([writes("c"), response(401, &[], ""), writes("c"), says("Done.")]);
    world.ok("belay run --write work go; belay undo; belay resume && test -e work/c");
}
