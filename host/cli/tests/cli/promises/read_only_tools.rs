//! A tool that its manifest lists under `read_only` cannot write, though its plugin may.

use serde_json::json;

use super::script;
use crate::mcp::Process;
use crate::server::calls;
use crate::supply::kit;
use crate::world::World;

#[test]
fn a_listed_tool_reads_and_only_an_unlisted_one_writes() {
    let mut world = World::with(&[("work/a", "old")]);
    world.write("kit.wasm", kit("1.0.0", json!({"read_only": ["read-text", "write-text"]})));
    world.ok("belay plugin install kit.wasm && belay grant kit --write work");
    assert_eq!(world.ok("belay call kit.read-text path=/work/a"), "old\n");
    world.ok("belay call kit.write-three-then folder=/work ending=succeed");
    assert!(world.has("work/3.txt"));

    let before = world.tree("work");
    let write = json!({"path": "/work/new"});
    world.run("belay call kit.write-text path=/work/new --write work --yes=all").ends(4, "");
    let receipt = Process::greeted(&world, "", json!({})).call("kit_write_text", write.clone());
    assert_eq!(receipt["error"]["kind"], "denied");
    script(&mut world, [calls("kit_write_text", write)]);
    world.run("belay run 'write text' --yes=all");
    assert_eq!(world.tree("work"), before);
}
