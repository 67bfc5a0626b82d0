//! What the bundled `shell` plugin makes of a program's output.

use serde_json::{Value, json};

use crate::world::{Ran, World};

fn run(world: &World, arguments: Value) -> Ran {
    world.write("arguments", arguments.to_string());
    let grant = "--write work --run 'sh *' --run 'cat *' --yes=all --json";
    world.run(&format!("belay call shell.run-command \"$(cat arguments)\" {grant}"))
}

/// The result of a script that prints `output`.
fn printing(output: &str, full: bool) -> Value {
    let world = World::with(&[("work/output", output), ("work/tests", "cat output")]);
    run(&world, json!({"argv": ["sh", "tests"], "full": full})).ends(0, "").json()["data"].take()
}

/// Each runner's output. A line that should go starts with `~`.
const RUNS: [&str; 8] = [
    "~   Compiling sums v0.1.0 (/sums)\nwarning: unused variable\n~running 3 tests\n~test adds ... ok\n\
     ~test slow ... ignored\ntest halves ... FAILED\n\nfailures:\n\n---- halves stdout ----\ntest quoted ... ok\n\
     thread 'halves' panicked at src/lib.rs:8:5:\ntest result: FAILED. 1 passed; 1 failed\n",
    "    Starting 2 tests across 1 binary\n        FAIL [   0.3s] (1/2) sums halves\n  stderr ───\n    too big\n\
     ~        PASS [   0.1s] (2/2) sums adds\n     Summary [   0.3s] 2 tests run: 1 passed, 1 failed\n",
    "=== test session starts ===\n~a.py ..s  [ 50%]\nb.py .F  [ 70%]\n~c.py::adds PASSED  [ 90%]\n\
     c.py::is[a PASSED b] FAILED  [100%]\n=== FAILURES ===\nquoted::line PASSED\nc.py:8: AssertionError\n\
     === short test summary info ===\nFAILED c.py::is - not PASSED\n=== 2 failed, 5 passed in 0.03s ===\n",
    "halves (a.T.halves) ... FAIL\n~adds (a.T.adds)\n~Adds two. ... ok\n~slow (a.T.slow) ... skipped 'no'\n\
     FAIL: halves (a.T.halves)\nAssertionError: 1 != 2\nRan 3 tests in 0.001s\n",
    "~=== RUN   TestAdds\n~    a_test.go:3: fine\n~--- PASS: TestAdds (0.00s)\n=== RUN   TestHalves\n\
     \x20   a_test.go:5: want 1\n--- FAIL: TestHalves (0.00s)\n=== RUN   TestCrash\npanic: nil\nFAIL\tsums\t0.005s\n",
    "FAIL ./a.test.js\n~    ✓ adds (3 ms)\n    ✕ halves (5 ms)\n  ● halves\n    ✓ quoted\n~PASS ./b.test.js\n\
     Test Suites: 1 failed, 1 passed, 2 total\n",
    "~✔ adds (2ms)\n✖ halves (1ms)\nℹ tests 2\n✖ failing tests:\ntest at a.test.js:2:8\n",
    "~TAP version 13\n~# Subtest: adds\n~ok 1 - adds\n~  ---\n~  duration_ms: 1\n~  ...\nnot ok 2 - halves\n  ---\n\
     \x20 error: |-\n    ...\n    ok 1 - quoted\n  ...\n~ok 3\n# a remark\n1..3\n",
];

#[test]
#[ignore = "needs bubblewrap"]
fn a_test_run_is_cut_down_to_its_failures() {
    for marked in RUNS {
        let (noise, kept): (Vec<_>, Vec<_>) =
            marked.split_inclusive('\n').partition(|line| line.starts_with('~'));
        let result = printing(&marked.replace('~', ""), false);
        let (shown, note) = result["stdout"].as_str().unwrap().rsplit_once('[').unwrap();
        assert_eq!(shown, kept.concat());
        assert!(note.starts_with(&format!("{} line", noise.len())), "{note}");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn full_output_a_file_and_what_is_no_test_stay_whole() {
    let (log, other) = (RUNS[0].replace('~', ""), "ok 1\ndisk ... ok\n ✓ built\nPASS\n");
    assert_eq!(printing(&log, true)["stdout"], log);
    assert_eq!(printing(other, false), json!({"code": 0, "stdout": other, "stderr": ""}));
    let world = World::with(&[("work/logs/log", &log)]);
    for argv in [json!(["cat", "log"]), json!(["sh", "-c", "cat log"])] {
        assert_eq!(
            run(&world, json!({"argv": argv, "dir": "logs"})).ends(0, "").json()["data"]["stdout"],
            log
        );
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn colour_and_progress_go() {
    let drawn =
        "\x1b[1;31mred\x1b[0m\r\n10%\r50%\r\x1b[Kdone\n\x1b]8;;file:///a\x1b\\link\x1b]8;;\x07\tend\x1b(B\n";
    assert_eq!(printing(drawn, false)["stdout"], "red\ndone\nlink\tend\n");
}

#[test]
#[ignore = "needs bubblewrap"]
fn long_output_keeps_both_ends_and_the_failures_between() {
    let filler = "é, and more of it\n".repeat(4000);
    let result = printing(&format!("first\n{filler}--- FAIL: TestHalves\n{filler}last\n"), false);
    let shown = result["stdout"].as_str().unwrap();
    assert!(shown.len() < 33 << 10 && shown.starts_with("first\n") && shown.ends_with("last\n"));
    assert!(shown.contains("bytes left out") && shown.contains("--- FAIL: TestHalves"));
    assert!(printing(&"é".repeat(40_000), false)["stdout"].as_str().unwrap().len() < 33 << 10);
}

#[test]
#[ignore = "needs bubblewrap"]
fn another_exit_code_is_an_error_with_the_output() {
    let ran = run(&World::new(), json!({"argv": ["sh", "-c", "echo out; echo err >&2; exit 3"]})).ends(1, "");
    assert_eq!(ran.json()["error"]["message"], "`sh` exited with code 3\nout\nerr");
}

#[test]
fn a_line_for_a_shell_is_refused_with_how_to_write_it() {
    let world = World::new();
    for argv in [json!(["cat a"]), json!(["cat|wc"]), json!(["cat", "a", "&&", "cat", "b"])] {
        run(&world, json!({"argv": argv})).ends(1, "there is no shell").ends(1, r#"["cargo", "test"]"#);
    }
    run(&world, json!({"argv": []})).ends(1, "names no program");
}
