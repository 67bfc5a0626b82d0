//! Native programs and sends are told apart, and a yes to a command covers no more than was shown.

use std::process::Stdio;

use serde_json::json;

use super::{fetches, install_courier, requests, script};
use crate::net::hello;
use crate::runs::writes;
use crate::schedules::{Serving, wait_until};
use crate::server::{Server, calls};
use crate::terminal::Terminal;
use crate::world::World;

/// A call whose request has the method and the headers that a program's preview would have.
fn request_like_a_program(world: &World, site: &Server, method: &str) -> String {
    install_courier(world, &format!("--net {}", site.url));
    let headers = ["reach: its folders, and no network", "undo: it can write nothing"];
    let authority = format!("127.0.0.1:{}", site.port);
    format!(
        "belay call courier.request '{}'",
        json!({"method": method, "authority": authority, "headers": headers})
    )
}

#[test]
fn a_request_is_shown_and_logged_as_a_send_whatever_its_method() {
    for method in ["POST", "run"] {
        let world = World::new();
        let site = hello();
        let mut terminal = Terminal::start(&world, &request_like_a_program(&world, &site, method));
        let prompt = terminal.answer("[d]iff: ", "y");
        assert!(prompt.contains("cannot be undone"), "{prompt}");
        assert_eq!((terminal.exit_code(), site.asked().len()), (0, 1));
        assert!(world.ok("belay log").contains("cannot be undone"));
    }
}

#[test]
fn allowing_programs_allows_no_request() {
    for (confirm, code) in [("send = 'allow'\nrun = 'deny'", 0), ("run = 'allow'", 3), ("send = 'deny'", 4)] {
        let world = World::new();
        let site = hello();
        world.policy(&format!("[confirm]\n{confirm}\n"));
        world.run(&request_like_a_program(&world, &site, "run")).ends(code, "");
        assert_eq!(site.asked().len(), usize::from(code == 0), "{confirm}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_check_runs_only_what_the_ceiling_allows() {
    let touch = "run = ['touch *']";
    for (allowed, rest, runs) in [
        (touch, "", true),
        ("", "", false),
        ("run = ['make']", "", false),
        (touch, "[confirm]\nrun = 'deny'", false),
    ] {
        for check in ["--check 'touch marker'", "--expect '\"touch marker\" passes'"] {
            let mut world = World::new();
            world.write(
                "team.toml",
                format!("[dirs]\nw = 'work'\n[plugins.'*']\nwrite = ['w']\n{allowed}\n{rest}"),
            );
            world.variables.push(("BELAY_CEILING", "team.toml".into()));
            script(&mut world, []);
            let ran = world.run(&format!("belay run go --write work {check}"));
            assert_eq!(
                [ran.stderr.contains("→ check"), ran.code == Some(0)],
                [runs; 2],
                "{allowed} {rest}: {ran:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn always_for_a_command_keeps_to_its_folder() {
    let mut world = World::with(&[("work/one/log", ""), ("work/two/log", "")]);
    let append =
        |dir| calls("shell_run_command", json!({"argv": ["sh", "-c", "printf x >>log"], "dir": dir}));
    // The write keeps the second command from counting as a repeat.
    script(&mut world, [append("/work/one"), writes("/work/new"), append("/work/one"), append("/work/two")]);
    let mut terminal = Terminal::start(&world, "belay run go --write work --run 'sh *'");
    terminal.answer("in this run: ", "a");
    let is_asked = terminal.shows_first("[n]o", "Done.");
    assert_eq!([world.read("work/one/log"), world.read("work/two/log")], ["xx", ""]);
    assert!(is_asked);
    terminal.answer("in this run: ", "y");
    assert_eq!((terminal.exit_code(), world.read("work/two/log")), (0, "x".into()));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_killed_program_is_not_run_again_and_blocks_no_later_request() {
    let mark = format!("60.1{}", std::process::id());
    let mut world = World::new();
    let site = hello();
    script(
        &mut world,
        [
            calls("shell_run_command", json!({"argv": ["sh", "-c", format!("sleep {mark}")]})),
            fetches(&format!("{}/page", site.url)),
            calls("http_send_request", json!({"method": "POST", "url": format!("{}/note", site.url)})),
        ],
    );
    let line = format!("exec belay run go --write work --run 'sh *' --net {} --yes=all", site.url);
    let run = Serving(world.command(&line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
    wait_until(|| crate::programs::is_running(&mark));
    drop(run);
    world.run("belay resume");
    assert_eq!(world.ok("belay log").matches("run sh").count(), 1);
    assert_eq!(requests(&site), ["GET /page", "POST /note"]);
}
