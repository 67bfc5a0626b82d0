//! Each limit ends the call, names its setting, and leaves no file.

use crate::world::World;

fn three_then(ending: &str) -> String {
    format!("belay call $PROBE write-three-then folder=/work ending={ending} --write work")
}

#[test]
fn a_call_that_writes_three_files_and_then_fails_leaves_none() {
    let world = World::new();
    world.run(&three_then("fail")).ends(1, "gave up");
    let trapped = world.run(&three_then("trap")).ends(1, "lost its footing");
    assert!(!trapped.stderr.contains("wasm function"));
    world.run(&(three_then("trap") + " --verbose")).ends(1, "wasm function");
    assert!(world.tree("work").is_empty());
    assert_eq!(world.json(&three_then("succeed"))["change"]["files"][2]["path"], "/work/3.txt");
    assert_eq!(world.tree("work").len(), 3);
}

#[test]
fn a_limit_cannot_be_swallowed() {
    for (ending, key, low, enough) in [
        ("spin", "fuel", "10_000_000", None),
        ("spin", "timeout", "'200ms'", None),
        ("sleep", "timeout", "'200ms'", None),
        ("allocate", "memory", "'64 MiB'", Some("'1 GiB'")),
        ("open-files", "handles", "100", Some("100_000")),
        ("fill-disk", "disk", "'1 MiB'", Some("'5 MiB'")),
    ] {
        let world = World::new();
        world.policy(&format!("[defaults]\n{key} = {low}"));
        world.run(&three_then(ending)).ends(4, &format!("raise `{key}`"));
        assert!(world.tree("work").is_empty(), "{key}");
        if let Some(enough) = enough {
            world.policy(&format!("[defaults]\n{key} = {enough}"));
            world.ok(&three_then(ending));
        }
    }
}

#[test]
fn results_are_capped_by_their_bytes() {
    let world = World::new();
    world.policy("[defaults]\noutput = '1 MiB'");
    assert_eq!(
        world.json("belay call $PROBE bytes count=1000000")["data"].as_array().unwrap().len(),
        1_000_000
    );
    for call in ["bytes count=1100000", "bytes count=100000000", "text count=1100000"] {
        world.run(&format!("belay call $PROBE {call}")).ends(4, "raise `output`");
    }
}

#[test]
fn loading_is_limited_in_size_and_time() {
    let world = World::new();
    world.policy("[defaults]\nplugin_size = '1 KiB'");
    world.run("belay call $PROBE text count=1").ends(2, "raise `plugin_size`");
    world.policy("[defaults]\ncompile_timeout = '1ms'");
    world.run("rm state/cache; belay call $PROBE text count=1").ends(4, "raise `compile_timeout`");
    world.ok("belay tools $PROBE");
}

#[test]
fn a_change_whose_undo_does_not_fit_the_store_is_refused() {
    let world = World::with(&[("work/a", &"x".repeat(5000))]);
    world.policy("[store]\nmax_size = '1 KiB'");
    world.run("belay exec $SCRIPT 'rm a' --write work -y").ends(4, "max_size");
    world.ok("belay exec $SCRIPT 'mv a b' --write work");
    assert_eq!(world.read("work/b").len(), 5000);
}
