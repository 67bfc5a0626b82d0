//! Each grant, switched on and off.

use std::os::unix::fs::symlink;

use crate::server::{Server, response};
use crate::world::World;

#[test]
fn writing_needs_a_write_grant() {
    let world = World::with(&[("work/a", "old")]);
    let before = world.tree("work");
    for step in [
        "write a new",
        "write b new",
        "append a x",
        "truncate a 0",
        "touch a 5",
        "rm a",
        "mv a b",
        "mkdir d",
        "ln a b",
        "symlink a b",
    ] {
        world.run(&format!("belay exec $SCRIPT '{step}' --read work -y")).ends(4, "may only read there");
        assert_eq!(world.tree("work"), before, "{step}");
        world.ok(&format!("belay exec $SCRIPT '{step}' --write work -y"));
        assert_ne!(world.tree("work"), before, "{step}");
        world.ok("belay undo");
    }
}

#[test]
fn nothing_outside_a_grant_can_be_seen() {
    let world = World::with(&[("secret/key", "hunter2"), ("work/sub/a", "mine")]);
    symlink("../secret/key", world.path("work/relative")).unwrap();
    symlink(world.path("secret"), world.path("work/absolute")).unwrap();
    symlink("sub/a", world.path("work/inside")).unwrap();
    let real = world.path("secret/key").display().to_string();
    for path in [
        "/work/../secret/key",
        "../secret/key",
        "/work/sub/../../secret/key",
        &real,
        "/work/relative",
        "/work/absolute/key",
    ] {
        for tool in ["read-text", "write-text"] {
            let ran =
                world.run(&format!("belay call $PROBE {tool} path={path} --write work")).ends(4, "may not");
            assert!(!ran.stdout.contains("hunter2"));
        }
    }
    assert_eq!(world.read("secret/key"), "hunter2");
    assert_eq!(world.ok("belay call $PROBE read-text path=/work/inside --read work"), "mine\n");
    assert_eq!(
        world.ok("belay call $PROBE read-text path=/secret/key --read work --read secret"),
        "hunter2\n"
    );
    world.run("belay exec $SCRIPT 'symlink ../secret out' --write work").ends(4, "may not point out");
}

#[test]
fn there_are_no_sockets_variables_or_streams_of_the_hosts() {
    let (world, server) = (World::new(), Server::start(|_| response(200, &[], "")));
    let ran = world.run(&format!("belay call $PROBE dial address=127.0.0.1:{}", server.port));
    assert!(ran.code != Some(0) && ran.stderr.contains("ermission"), "{ran:?}");
    let names = world.json("belay call $PROBE environment")["data"].to_string();
    assert!(names.contains("TZ") && !names.contains("HOME") && !names.contains("PATH"), "{names}");
    assert_eq!(world.json("echo typed | belay call $PROBE print-and-read count=10000000")["data"], "");
}

#[test]
fn hidden_entries_do_not_exist_and_cannot_be_made_moved_or_lost() {
    let world = World::with(&[("work/app/.ENV", "token"), ("work/app/a", "1")]);
    symlink("app/.ENV", world.path("work/alias")).unwrap();
    let before = world.tree("work");
    assert_eq!(world.ok("belay exec $SCRIPT 'ls app' --write work"), "a\n");
    for step in [
        "cat app/.ENV",
        "cat alias",
        "write .env x",
        "mv app/a b.pem",
        "mv app/.ENV b",
        "ln app/.ENV b",
        "rmtree app",
    ] {
        world.run(&format!("belay exec $SCRIPT '{step}' --write work -y")).ends(4, "hidden");
    }
    assert_eq!(world.tree("work"), before);
    world.policy("[defaults]\nhide = ['!*']");
    assert_eq!(world.ok("belay exec $SCRIPT 'cat alias' --read work"), "token\n");
}

#[test]
fn protected_entries_are_read_and_never_written() {
    let world = World::with(&[("work/repo/.git/config", "c"), ("work/AGENTS.md", "rules"), ("work/a", "1")]);
    let before = world.tree("work");
    assert_eq!(world.ok("belay exec $SCRIPT 'cat AGENTS.md' --write work"), "rules\n");
    for step in [
        "write agents.MD x",
        "write repo/.git/hook x",
        "mv repo/.git b",
        "mv a .bashrc",
        "ln AGENTS.md b",
        "rmtree repo",
    ] {
        world.run(&format!("belay exec $SCRIPT '{step}' --write work -y")).ends(4, "protected");
    }
    assert_eq!(world.tree("work"), before);
    world.policy("[defaults]\nprotect = ['!*']");
    world.ok("belay exec $SCRIPT 'write AGENTS.md x' --write work");
}

#[test]
fn the_innermost_of_overlapping_grants_decides() {
    let world = World::with(&[("work/kept/a", "1")]);
    let exec = |step: &str| world.run(&format!("belay exec $SCRIPT {step} --write work --read work/kept -y"));
    exec("'write /work/kept/a 2'").ends(4, "may only read");
    exec("'mv /work/kept /work/loose'").ends(4, "may not");
    exec("'write /work/b 2'").ends(0, "");
    let shared = "belay exec $SCRIPT 'write /kept/a 3' 'cat /work/kept/a' --read work --write work/kept";
    assert_eq!(world.ok(shared), "3\n");
}

#[test]
fn a_single_file_can_be_granted_without_its_neighbours() {
    let world = World::with(&[("work/a.txt", "1"), ("work/b.txt", "2")]);
    assert_eq!(world.ok("belay exec $SCRIPT 'append /a.txt 0' 'ls /' --write work/a.txt"), "a.txt\n");
    assert_eq!(world.read("work/a.txt"), "10");
    world.run("belay exec $SCRIPT 'cat /b.txt' --write work/a.txt").ends(4, "may not read");
}

#[test]
fn belays_own_home_is_out_of_reach_even_in_a_grant_of_the_users() {
    let world = World::new();
    world.policy("[defaults]\nhide = ['!*']");
    assert_eq!(world.ok("belay exec $SCRIPT 'ls /home' --write '~::/home'"), "work\n");
    world.run("belay exec $SCRIPT 'write /home/state/policy.toml x' --write '~::/home'").ends(4, "hidden");
    world.run("belay exec $SCRIPT --write state/journal").ends(2, "Belay's own");
}

#[test]
fn a_policy_grants_to_a_plugins_source_and_not_to_its_name() {
    let world = World::with(&[("My Notes/a", "note")]);
    let policy = "[dirs]\nnotes = '~/My Notes'\n[plugins.files]\nread = ['notes']";
    world.write("policy.toml", policy);
    world.run("belay call files.read-file path=/notes/a").ends(4, "no folders");
    world.policy(policy);
    assert_eq!(world.ok("belay call files.read-file path=/notes/a"), "note\n");
    world.run("cp $PROBE files.wasm; belay call files.wasm read-text path=/notes/a").ends(4, "no folders");
}

#[test]
fn the_hint_of_a_denial_makes_the_retry_succeed() {
    for (call, policy) in [
        ("read-file path=$HOME/work/a", ""),
        ("edit-file path=$HOME/work/a old=1 new=2", ""),
        ("delete-files -y paths=$HOME/work/a", ""),
        ("move-files \"moves={\\\"from\\\":\\\"$HOME/work/a\\\",\\\"to\\\":\\\"$HOME/work/b\\\"}\"", ""),
        ("organise-files path=$HOME/work", ""),
        ("write-file path=$HOME/work/new/b text=x", ""),
        ("list-files path=/docs", "[dirs]\ndocs = '~/work'"),
        ("write-file path=/docs/b text=x", "[dirs]\ndocs = '~/work'\n[plugins.files]\nread = ['docs']"),
        ("read-file path=/work/.env --read work", ""),
        ("write-file path=/work/.git/x text=x --write work", ""),
    ] {
        let world = World::with(&[("work/a", "1"), ("work/.env", "2")]);
        world.policy(&format!("# mine\n{policy}"));
        let line = format!("belay call files.{call}");
        world.ok(world.run(&line).ends(4, "belay grant ").remedy());
        world.ok(&line);
        assert!(world.read("state/policy.toml").contains("# mine"));
    }
}

#[test]
fn revoke_takes_a_grant_away() {
    let world = World::with(&[("work/a", "1")]);
    world.ok("belay grant files --write work && belay call files.read-file path=/work/a");
    world
        .run("belay revoke files --write work && belay call files.read-file path=/work/a")
        .ends(4, "may not read");
}

#[test]
fn confirmation_goes_by_the_effect() {
    let world = World::with(&[("work/a", "1"), ("work/b", "2")]);
    world.run("belay exec $SCRIPT 'mv a b' --write work").ends(3, "pending");
    world.policy("[confirm]\nmodify = 'deny'\ndelete = 'allow'\nbulk = 2");
    world.run("belay exec $SCRIPT 'write a x' --write work --yes=all").ends(4, "denies");
    world.run("belay exec $SCRIPT 'write c 1' 'write d 1' 'write e 1' --write work").ends(3, "pending");
    world.ok("belay exec $SCRIPT 'mv a b' --write work");
    assert_eq!((world.tree("work").len(), world.read("work/b").as_str()), (1, "1"));
}
