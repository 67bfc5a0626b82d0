//! A job has no more than it was made with, and no more than the policy allows now.

use serde_json::json;

use super::{DAILY, script};
use crate::net::hello;
use crate::runs::writes;
use crate::world::World;

/// A job that is made before the grant cannot make the call, and one that is made after it can.
fn assert_not_widened(grant: &str, call: &str, made: &str) {
    for own_grant in ["", "--write work"] {
        let world = World::with(&[("work/.env", "KEY=1")]);
        let add = format!("belay schedule add --call {call} {own_grant} {DAILY}");
        world.ok(&format!("belay grant files --write work && {add} && belay grant files {grant} && {add}"));
        world.ok(&format!("belay schedule run 2 && rm {made}"));
        let ran = world.run("belay schedule run 1");
        assert!(!world.has(made) && ran.code != Some(0), "{own_grant}: {ran:?}");
    }
}

#[test]
fn a_later_unhide_does_not_widen_a_job() {
    let copies = json!({"copies": [{"from": "/work/.env", "to": "/work/copy"}]});
    assert_not_widened("--unhide .env", &format!("files.copy-files '{copies}'"), "work/copy");
}

#[test]
fn a_later_unprotect_does_not_widen_a_job() {
    assert_not_widened("--unprotect .zshrc", "files.write-file path=/work/.zshrc text=x", "work/.zshrc");
}

/// Jobs may write all of `work`, until the policy adds `later` for its folder `tax`.
fn assert_narrowed(is_from_policy: bool, later: &str) {
    let mut world = World::with(&[("work/tax/a", "old")]);
    let (write, own_grant) = if is_from_policy { ("write = ['work']", "") } else { ("", "--write work") };
    let policy = format!("[dirs]\nwork = '~/work'\ntax = '~/work/tax'\n[plugins.files]\n{write}\n");
    world.policy(&policy);
    script(&mut world, [writes("/work/tax/by-goal"), writes("/work/by-goal")]);
    for job in [
        "--call files.write-file path=/work/beside text=new",
        "--call files.write-file path=/work/tax/a text=new",
        "'File it' --with files",
    ] {
        world.ok(&format!("belay schedule add {job} {own_grant} {DAILY}"));
    }
    world.policy(&(policy + later));
    world.ok("belay schedule run 1");
    world.run("belay schedule run 2; belay schedule run 3");
    assert!(world.has("work/beside") && world.has("work/by-goal"));
    assert_eq!((world.read("work/tax/a"), world.has("work/tax/by-goal")), ("old".into(), false));
}

#[test]
fn a_job_keeps_to_a_later_read_only_folder() {
    assert_narrowed(true, "read = ['tax']");
}

#[test]
fn a_later_read_only_folder_narrows_the_jobs_own_command_line_too() {
    assert_narrowed(false, "read = ['tax']");
}

#[test]
fn a_job_keeps_to_a_later_hide_or_protect() {
    for is_from_policy in [true, false] {
        assert_narrowed(is_from_policy, "hide = ['tax']");
        assert_narrowed(is_from_policy, "protect = ['tax']");
    }
}

/// Makes a job that is denied. If its hint names a command, that must let the job succeed.
fn follow_hint(job: &str) -> bool {
    let world = World::with(&[("work/.env", "KEY=1")]);
    world.ok(&format!("belay schedule add --call {job} {DAILY}"));
    let denied = world.run("belay schedule run 1").ends(4, "");
    let commands: Vec<_> = denied.stderr.lines().filter_map(|line| line.split_once("run: belay ")).collect();
    if commands.is_empty() {
        return false;
    }
    for (_, rest) in commands {
        world.ok(&format!("belay {rest}"));
    }
    world.ok("belay schedule run 1");
    true
}

#[test]
fn a_jobs_hint_for_a_folder_or_a_host_lets_it_succeed() {
    assert!(follow_hint("files.write-file path=/work/a text=x --read work"));
    assert!(follow_hint(&format!("http.fetch-url url={}", hello().url)));
}

#[test]
fn a_jobs_hint_for_a_hidden_or_protected_file_names_no_command_that_fails() {
    follow_hint("files.read-file path=/work/.env --write work");
    follow_hint("files.write-file path=/work/.zshrc text=x --write work");
}
