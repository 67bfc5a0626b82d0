//! Plans, and the checks that decide whether a run succeeded.

use serde_json::{Value, json};

use crate::runs::{last_said, scripted, writes};
use crate::server::{calls, says};
use crate::terminal::Terminal;

fn plans(actions: &[&str], mut rest: Value) -> Vec<u8> {
    rest["steps"] =
        actions.iter().map(|action| json!({"do": action, "why": format!("to {action}")})).collect();
    calls("plan", rest)
}

#[test]
fn only_the_failed_step_is_revised_and_the_plans_checks_decide() {
    let (world, model) = scripted([
        plans(
            &["look", "copy", "note"],
            json!({"checks": ["/work/c contains new"], "constraints": ["keep a.txt"]}),
        ),
        calls("step_done", json!({"finding": "two files"})),
        plans(&["look", "write", "note"], json!({"failed": "no such file"})),
        says("All done."),
        writes("c"),
        says("Now it is."),
    ]);
    let ran = world.run("belay run --write work go --json").ends(0, "1. look (to look)");
    let (report, requests) = (ran.json(), model.posts());
    let steps = report["plan"]["steps"].as_array().unwrap().iter();
    let steps: Vec<_> =
        steps.map(|step| format!("{} {}", step["action"], step["progress"]).replace('"', "")).collect();
    assert_eq!(steps, ["look done", "copy failed", "write open", "note open"]);
    assert!(last_said(&requests[3]).contains("Current step: write"));
    assert!(last_said(&requests[4]).contains("/work/c contains \"new\", but nothing is there"));
    assert_eq!(report["ending"], "succeeded");
    let log = world.ok("belay log r1");
    assert!(
        ["[dropped] copy: no such file", "✗ /work/c", "✓ /work/c", "tokens in"]
            .iter()
            .all(|words| log.contains(words)),
        "{log}"
    );
}

#[test]
fn saying_so_does_not_make_a_run_succeed() {
    let (world, model) = scripted([calls("finish", json!({"summary": "I wrote it."}))]);
    let ran = world
        .run("belay run --write work go --expect 'work/c exists'")
        .ends(1, "/work/c exists, but nothing is there");
    assert!(!ran.stdout.contains("I wrote it") && model.posts().len() == 3);
}

#[test]
fn each_kind_of_check_can_pass_and_fail() {
    let (world, _model) = scripted([says("Done.")]);
    world.write("work/my notes/wide.txt", b"\xff\xfeo\0n\0e\0\r\0\n\0t\0w\0o\0");
    world.write("work/.env", "KEY=1");
    for (holds, fails) in [
        ("a.txt exists", "c exists"),
        ("**/?.tmp is absent", "**/wid?.txt is absent"),
        ("*.tmp is absent", "*.png is absent"),
        (r#"my notes/wide.txt contains "one\ntwo""#, "a.txt contains 2"),
        ("*/*.txt lacks three", "*.png lacks 2"),
        ("~/work/a.txt equals 1", "*/wide.txt equals one"),
        ("/work/*.png counts 1", "*.txt counts 2"),
    ] {
        assert_eq!(
            world.json(&format!("belay run --read work go --expect '{holds}'"))["ending"],
            "succeeded"
        );
        world.run(&format!("belay run --read work go --expect '{fails}'")).ends(1, ", but ");
    }
    for (check, words) in [
        ("a.txt is nice", "PATH exists"),
        ("/etc/x is absent", "outside the folders"),
        (".env contains KEY", "hidden"),
    ] {
        world.run(&format!("belay run --read work go --expect '{check}'")).ends(2, words);
    }
}

#[test]
fn a_check_does_not_pass_on_what_it_cannot_see() {
    let (world, _model) = scripted([says("Done.")]);
    for name in ["old/server.pem", "old/notes.md", ".ssh/config.bak", "é[1]{a}.log", "../other/a.md"] {
        world.write(&format!("work/{name}"), "x");
    }
    world.ok("mkdir work/links; touch work/links/a.md; ln -s ../../other/a.md work/links/b.md");
    let run = |check: &str| world.run(&format!("belay run --read work go --expect '{check}'"));
    for check in
        ["**/*.pem is absent", "**/*.bak is absent", "old/* counts 1", "old/* lacks y", "old/s* counts 0"]
    {
        let ran = run(check).ends(1, "covers hidden entries");
        assert!(!ran.stderr.contains("server") && !ran.stderr.contains("config.bak"), "{ran:?}");
    }
    run("links/*.md lacks y").ends(1, "b.md cannot be read");
    for check in ["**/*.tmp is absent", "old/t*.pem is absent", "old/*.md lacks y", "?[1]{a}.* counts 1"] {
        run(check).ends(0, "");
    }
}

#[test]
fn a_plans_check_cannot_spell_a_hidden_name() {
    let exit_code = |check: &str| {
        let (world, _model) = scripted([plans(&["guess"], json!({"checks": [check]})), says("Done.")]);
        world.write("work/server.pem", "x");
        world.run("belay run --write work go").code
    };
    for (right, wrong, code) in [("s*.pem", "t*.pem", 1), ("s*", "t*", 0), ("*r.p*", "*q.p*", 0)] {
        for guess in [right, wrong] {
            assert_eq!(exit_code(&format!("/work/{guess} is absent")), Some(code), "{guess}");
        }
    }
}

#[test]
fn a_check_decodes_a_file_as_the_tools_do() {
    let (world, _model) = scripted([says("Done.")]);
    world.write("work/ja.txt", encoding_rs::SHIFT_JIS.encode("これは秘密の文書です。\n").0);
    world.write("work/wide.txt", b"o\0k\0");
    assert!(world.ok("belay call files.read-file path=ja.txt --read work").contains("秘密"));
    world.ok("belay run --read work go --expect 'ja.txt contains 秘密'");
    world.run("belay run --read work go --expect 'ja.txt lacks 秘密'").ends(1, "has that text");
    world.run("belay run --read work go --expect 'wide.txt lacks ok'").ends(1, "is not text");
}

#[test]
fn a_check_sees_a_dry_runs_edits_and_a_plans_check_sees_nothing_hidden() {
    let (world, _model) = scripted([writes("c"), says("Done.")]);
    assert_eq!(
        world.json("belay run --write work --dry-run go --expect 'c contains new'")["ending"],
        "succeeded"
    );
    assert!(!world.has("work/c"));

    let (world, _model) =
        scripted([plans(&["guess"], json!({"checks": ["/work/.env contains KEY"]})), says("Done.")]);
    world.write("work/.env", "KEY=1");
    world.run("belay run --write work go").ends(1, "is hidden");
    assert_eq!(world.json("belay resume forget that check")["ending"], "unverified");
}

#[test]
fn with_plan_nothing_changes_until_the_user_agrees() {
    let replies = [
        writes("c"),
        plans(&["write", "burn"], json!({})),
        plans(&["write"], json!({})),
        writes("c"),
        says("Done."),
    ];
    let (world, model) = scripted(replies.clone());
    assert_eq!(
        world.run("belay run --write work --plan --yes go --json").ends(3, "2. burn").json()["ending"],
        "planned"
    );
    world.run("belay resume do not burn").ends(3, "1. write");
    assert!(!world.has("work/c") && last_said(&model.posts()[2]).contains("do not burn"));
    world.ok("belay resume && test -e work/c");

    let (world, _model) = scripted(replies);
    let mut terminal = Terminal::start(&world, "belay run --write work --plan go");
    terminal.answer("what to change: ", "do not burn");
    assert!(!world.has("work/c"));
    terminal.answer("what to change: ", "y");
    assert_eq!((terminal.exit_code(), world.has("work/c")), (0, true));
}
