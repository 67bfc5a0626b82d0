//! A run does not take a file out of a local-only folder unasked.

use serde_json::json;

use super::script;
use crate::server::calls;
use crate::world::World;

const RUN: &str = "belay run tidy --write work";

fn clinic(step: Vec<u8>) -> World {
    let mut world = World::with(&[("work/medical/scan.txt", "psoriasis"), ("work/list.txt", "milk")]);
    world.policy("[privacy]\nlocal_only = ['~/work/medical']");
    script(&mut world, [step]);
    world
}

fn moves(from: &str, to: &str) -> Vec<u8> {
    calls("files_move_files", json!({"moves": [{"from": from, "to": to}]}))
}

fn copies(from: &str, to: &str) -> Vec<u8> {
    calls("files_copy_files", json!({"copies": [{"from": from, "to": to}]}))
}

/// The run waits with nothing changed, and a yes then makes the file `made`.
#[track_caller]
fn assert_asked(step: Vec<u8>, made: &str) {
    let world = clinic(step);
    let before = world.tree("work");
    world.run(RUN).ends(3, "");
    assert_eq!(world.tree("work"), before);
    world.ok("belay approve");
    assert_eq!(world.read(made), "psoriasis");
}

#[test]
fn moving_out_is_asked_about() {
    assert_asked(moves("medical/scan.txt", "scan.txt"), "work/scan.txt");
    assert_asked(moves("medical/scan.txt", "medical-old/scan.txt"), "work/medical-old/scan.txt");
    assert_asked(moves("medical", "health"), "work/health/scan.txt");
    let organise = calls("files_organise_files", json!({"path": "/work", "recursive": true}));
    assert_asked(organise, "work/Documents/scan.txt");
}

#[test]
fn copying_out_is_asked_about() {
    assert_asked(copies("medical/scan.txt", "scan.txt"), "work/scan.txt");
    assert_asked(copies("medical", "backup"), "work/backup/scan.txt");
}

#[test]
fn work_inside_it_into_it_or_beside_it_is_not() {
    for transfer in [moves, copies] {
        for (from, to) in [
            ("medical/scan.txt", "medical/2027/scan.txt"),
            ("list.txt", "medical/list.txt"),
            ("list.txt", "shopping/list.txt"),
        ] {
            let world = clinic(transfer(from, to));
            world.ok(RUN);
            assert!(world.has(&format!("work/{to}")));
        }
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_program_that_could_copy_it_out_is_asked_about_even_where_programs_are_allowed() {
    let world = clinic(calls("shell_run_command", json!({"argv": ["cp", "medical/scan.txt", "scan.txt"]})));
    world.policy("[privacy]\nlocal_only = ['~/work/medical']\n[confirm]\nrun = 'allow'");
    world.run(&format!("{RUN} --run 'cp *'")).ends(3, "which is local-only");
    assert!(!world.has("work/scan.txt"));
}

#[test]
#[ignore = "needs bubblewrap"]
fn what_git_showed_of_it_is_not_written_elsewhere_unasked() {
    let mut world = clinic(Vec::new());
    world.ok(
        "cd work; git init -q; git add -A; git -c user.name=A -c user.email=a@example.org commit -qm Start",
    );
    world.write("work/medical/scan.txt", "eczema");
    script(&mut world, [calls("git_diff", json!({})), crate::runs::writes("/work/summary")]);
    world.run(RUN).ends(3, "local-only");
    world.run("belay diff").ends(0, "local-only");
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_check_cannot_read_it() {
    let world = clinic(crate::server::says("Done."));
    world.ok(&format!("{RUN} --check 'cat list.txt && ! cat medical/scan.txt'"));
}

#[test]
fn git_asks_nothing_while_it_shows_none_of_it() {
    let mut world = clinic(Vec::new());
    world.ok(
        "cd work; git init -q; git add -A; git -c user.name=A -c user.email=a@example.org commit -qm Start",
    );
    world.write("work/list.txt", "bread");
    script(
        &mut world,
        [calls("git_status", json!({})), calls("git_diff", json!({})), crate::runs::writes("/work/summary")],
    );
    world.ok(RUN);
    assert!(world.has("work/summary"));
}
