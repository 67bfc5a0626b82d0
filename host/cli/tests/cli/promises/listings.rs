//! A listing that leaves out a hidden entry says so, to whoever asked for it.

use serde_json::{Value, json};

use super::script;
use crate::mcp::Process;
use crate::runs::last_said;
use crate::server::calls;
use crate::world::World;

/// `list` gives what its reader is shown. That speaks of hidden entries only where there is one.
#[track_caller]
fn assert_says_so(list: impl Fn(&mut World, Value) -> String) {
    for (arguments, leaves_out) in [
        (json!({"path": "/work/plain"}), false),
        (json!({"path": "/work/talks"}), true),
        (json!({"path": "/work", "recursive": true}), true),
    ] {
        let mut world = World::with(&[
            ("work/plain/a.txt", "a"),
            ("work/talks/a.txt", "a"),
            ("work/talks/Budget.key", "slides"),
        ]);
        let shown = list(&mut world, arguments);
        assert!(shown.contains("a.txt"), "{shown}");
        assert_eq!(shown.contains("hidden"), leaves_out, "{shown}");
    }
}

#[test]
fn to_the_user() {
    assert_says_so(|world, arguments| {
        world.ok(&format!("belay call files.list-files '{arguments}' --read work 2>&1"))
    });
}

#[test]
fn to_the_model() {
    assert_says_so(|world, arguments| {
        let model = script(world, [calls("files_list_files", arguments)]);
        world.ok("belay run look --read work");
        last_said(&model.posts()[1]).into()
    });
}

#[test]
fn to_an_mcp_client() {
    assert_says_so(|world, arguments| {
        let mut client = Process::greeted(world, "--read work", json!({}));
        client.begin(1, "files_list_files", arguments);
        client.next()["result"]["content"].to_string()
    });
}
