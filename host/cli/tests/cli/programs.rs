//! Native programs: what may run, and what it can reach.

use serde_json::json;

use crate::schedules::wait_until;
use crate::server::{Server, response};
use crate::terminal::Terminal;
use crate::world::{Ran, World};

fn line(script: &str, options: &str) -> String {
    let arguments = json!({"argv": ["sh", "-c", script]}).to_string().replace('\'', r"'\''");
    format!("belay call shell.run-command '{arguments}' --run 'sh *' {options}")
}

fn sh(world: &World, script: &str, options: &str) -> Ran {
    world.run(&line(script, &format!("--yes=all {options}")))
}

#[test]
#[ignore = "needs bubblewrap"]
fn only_a_granted_command_runs_and_only_once_it_is_approved() {
    let world = World::new();
    let touch = "belay call shell.run-command argv=touch 'argv=a; b'";
    world.ok("belay grant shell --write work --run 'touch *.txt'");
    let denied = world.run(&format!("{touch} --yes=all")).ends(4, "it is allowed only touch *.txt");
    world.ok(denied.remedy());
    world.run(&format!("{touch} extra=1")).ends(2, "extra");
    world.run(&format!("{touch} argv=c --yes=all")).ends(4, "may not run");
    world.run(&format!("{touch} --yes")).ends(3, "Command 1 is pending");
    world.run(&format!("{touch} --yes=all --dry-run")).ends(0, "create a; b");
    assert!(world.tree("work").is_empty());
    world.ok("belay approve 1");
    assert!(world.has("work/a; b") && world.ok("belay log").contains("run touch 'a; b'  [exit code 0]"));
    world.ok("belay revoke shell --run \"touch 'a; b'\"");
    world.run(&format!("{touch} --yes=all")).ends(4, "may not run");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_push_is_asked_about_even_where_programs_are_allowed() {
    let world = World::new();
    world.policy("[confirm]\nrun = 'allow'");
    world.ok(&line("echo build", "--write work"));
    let mut terminal = Terminal::start(&world, &line("echo push >x", "--write work --yes"));
    let prompt = terminal.answer("[d]iff: ", "n");
    assert!(
        ["are staged", "no network", "the word `push`"].iter().all(|words| prompt.contains(words)),
        "{prompt}"
    );
    assert_eq!((terminal.exit_code(), world.has("work/x")), (3, false));
    world.policy("[confirm]\nrun = 'deny'");
    sh(&world, "true", "--write work").ends(4, "denies all programs");
    world.policy("");
    world
        .run("belay call shell.run-command argv=./none --run ./none --write work --yes=all")
        .ends(1, "`toolchains`");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_reads_only_what_its_plugin_may() {
    let world = World::with(&[
        ("other/note", "quince"),
        ("work/.env", "quince"),
        ("work/in/.ssh/key", "quince"),
        ("work/open", "quince"),
    ]);
    world.ok("ln -s ../other/note work/link && belay secret list");
    let reads = |path: &str, options: &str| {
        sh(&world, &format!("umount {path}; cat {path}"), options).stdout.contains("quince")
    };
    let outside = world.path("other/note").display().to_string();
    assert!(reads("open", "--read work") && reads("/work/open", "--read work"));
    for path in [&outside, "link"] {
        assert!(!reads(path, "--read work") && reads(path, "--read work --read other"));
    }
    assert!(!reads(".env", "--write work") && !reads("in/.ssh/key", "--write work"));
    world.write("state/own", "quince");
    assert!(!reads("state/own", "--read .") && reads("work/open", "--read ."));
    world.ok("belay grant shell --unhide .env --unhide .ssh");
    assert!(reads(".env", "--write work") && reads("in/.ssh/key", "--write work"));

    let seen = |options| {
        world
            .ok(&format!("MINE=quince {}", line("env", &format!("--yes=all --read work {options}"))))
            .contains("quince")
    };
    assert!(!seen("") && seen("--env MINE"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_reaches_a_server_only_if_it_is_given_the_network() {
    let (world, server) = (World::new(), Server::start(|_| response(200, &[], "hello")));
    let script = format!(
        r#"bash -c 'exec 3<>/dev/tcp/127.0.0.1/{} && printf "GET / HTTP/1.0\r\n\r\n" >&3 && cat <&3'"#,
        server.port
    );
    sh(&world, &script, &format!("--read work --net {}", server.url)).ends(1, "exited with code 1");
    assert!(server.asked().is_empty());
    assert!(sh(&world, &script, "--read work --run-net").ends(0, "").stdout.contains("hello"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_is_protected_stays_and_nothing_can_be_planted() {
    let world = World::with(&[("work/in/AGENTS.md", "mine"), ("work/.gitignore", ".vscode")]);
    for script in ["echo x >in/AGENTS.md", "rm in/AGENTS.md", "mv in/AGENTS.md in/other"] {
        sh(&world, script, "--write work").ends(1, "exited");
    }
    world.ok("mkdir -p work/node_modules/p/.git && touch work/in/CACHEDIR.TAG");
    for script in ["echo x >in/AGENTS.md", "echo x >node_modules/p/.git/config"] {
        sh(&world, script, "--write work").ends(1, "Read-only");
    }
    world.ok("rm work/in/CACHEDIR.TAG");
    sh(&world, "echo x >new", "--read work").ends(1, "Read-only");
    let by_packages = "mkdir -p node_modules/q/.vscode; mv node_modules/q q";
    for script in ["mkdir .vscode", "echo x >.envrc", "echo x >.env", "ln -s in .cargo", by_packages] {
        sh(&world, &format!("{script}; touch new"), "--write work");
    }
    assert!(
        ["work/.vscode", "work/.envrc", "work/.env", "work/.cargo", "work/q/.vscode"]
            .iter()
            .all(|name| !world.has(name))
    );
    world.write("work/new", "");
    assert_eq!(world.read("work/in/AGENTS.md"), "mine");
    world.policy("[confirm]\ndelete = 'deny'");
    sh(&world, "rm new", "--write work").ends(4, "denies any change that would delete");
    world.ok("belay grant shell --unprotect AGENTS.md");
    sh(&world, "echo x >in/AGENTS.md", "--write work").ends(0, "1 modified");
    assert!(world.has("work/new"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_command_that_fails_changes_nothing_and_one_that_deletes_is_asked_about() {
    let world = World::with(&[("work/.gitignore", "data/"), ("work/data/only", "copy")]);
    let before = world.tree("work");
    sh(&world, "rm -r data; exit 3", "--write work").ends(1, "exited with code 3");
    world.policy("[confirm]\nrun = 'allow'");
    world.run(&line("rm -r data", "--write work")).ends(3, "delete data/only");
    assert_eq!(world.tree("work"), before);
    world.ok("belay approve && test ! -e work/data && belay gc && belay undo");
    assert_eq!(world.tree("work"), before);
}

pub fn is_running(mark: &str) -> bool {
    let lines = std::fs::read_dir("/proc")
        .unwrap()
        .flatten()
        .filter_map(|entry| std::fs::read(entry.path().join("cmdline")).ok());
    lines.into_iter().any(|line| line == format!("sleep\0{mark}\0").as_bytes())
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_deadline_ends_every_process_and_output_is_capped() {
    let (world, mark) = (World::new(), format!("600.{}", std::process::id()));
    world.policy("[plugins.shell]\nrun_timeout = '2s'\ntimeout = '5 min'\noutput = '100 kB'");
    sh(&world, &format!("setsid sleep {mark} & echo x >made; echo begun; sleep {mark}"), "--write work")
        .ends(4, "timeout of 2s\nbegun");
    assert!(!is_running(&mark));
    let flood = sh(&world, "seq 300000", "--write work").ends(0, "").stdout;
    assert!(flood.len() < 100_000 && flood.contains("\n300000\n") && !world.has("work/made"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_ends_with_belay_and_has_changed_nothing() {
    let world = World::with(&[("work/a", "precious")]);
    let mark = format!("60.2{}", std::process::id());
    let call = line(&format!("rm a; sleep {mark}"), "--write work --yes=all");
    let mut belay = world.command(&format!("exec {call}")).spawn().unwrap();
    wait_until(|| is_running(&mark));
    belay.kill().and_then(|()| belay.wait()).unwrap();
    wait_until(|| !is_running(&mark));
    world.write("work/thesis", "mine");
    world.run("belay undo").ends(1, "");
    assert_eq!([world.read("work/a"), world.read("work/thesis")], ["precious", "mine"]);
}

#[test]
fn without_bubblewrap_nothing_runs_unless_the_policy_says_so() {
    let world = World::new();
    world.ok("mkdir bin && ln -s \"$(command -v sh)\" \"$(command -v belay)\" bin");
    // A plugin could have written this one.
    world.ok("printf '#!/bin/sh\\n' >work/bwrap && chmod +x work/bwrap");
    let call = format!("PATH=$HOME/bin:$HOME/work {}", line("echo x >made", "--write work --yes=all"));
    world.run(&call).ends(4, "bubblewrap (bwrap) is not installed");
    world.policy("[programs]\nwithout_confinement = 'run unconfined'");
    world.ok(&format!("{call} && test -e work/made && belay undo"));
    assert!(!world.has("work/made"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_ceiling_bounds_commands_and_the_network() {
    let world = World::new();
    world
        .write("team.toml", "[dirs]\nwork = 'work'\n[plugins.shell]\nwrite = ['work']\nrun = ['sh -c true']");
    world.policy("ceiling = '../team.toml'");
    sh(&world, "true", "--write work").ends(0, "");
    sh(&world, "false", "--write work").ends(4, "beyond the ceiling");
    world.run(&line("true", "--write work --run-net")).ends(3, "no network");
}
