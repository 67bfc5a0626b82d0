//! What a model is told of a result. The loop as a whole is tested through the `belay` program.

use belay_agent::{render, shorten};
use serde_json::json;

#[test]
fn a_long_result_keeps_its_first_and_last_hundred_lines() {
    let lines = |count: u32| (1..=count).map(|number| format!("{number}\n")).collect::<String>();
    assert_eq!(shorten(&lines(200)), lines(200));
    let short = shorten(&lines(1000));
    assert!(short.contains("\n100\n[800 lines (3200 bytes) left out]\n901\n"), "{short}");
    assert!(short.starts_with("1\n") && short.ends_with("1000\n"));
}

#[test]
fn one_long_line_is_cut_between_characters() {
    let short = shorten(&"€".repeat(100_000));
    assert!(short.len() < 17_000 && short.contains("bytes) left out"));
}

#[test]
fn records_become_a_table() {
    let listing = json!({"entries": [{"name": "a\tb", "size": 1}, {"name": "c"}], "total": 2});
    assert_eq!(render(&listing), "entries:\nname\tsize\n\"a\\tb\"\t1\nc\ntotal: 2\n");
}
