//! Folders that had a CACHEDIR.TAG before the run.

use super::{WAYS, tries};
use crate::world::World;

const BUILD: &str =
    "cat out/old; mv out/old out/renamed; rm out/deep/x; mkdir out/d; head -c 400000 /dev/zero >out/d/big";

fn project() -> World {
    World::with(&[
        ("work/out/CACHEDIR.TAG", ""),
        ("work/out/old", "warm"),
        ("work/out/deep/x", ""),
        ("work/data/only", "copy"),
    ])
}

#[test]
#[ignore = "needs bubblewrap"]
fn a_cache_follows_the_stage_and_stays_out_of_the_journal() {
    for way in WAYS {
        let world = project();
        let before = world.tree("work");
        tries(&world, way, "--yes", &format!("{BUILD}; false")).ends(1, "");
        tries(&world, way, "--dry-run", BUILD).ends(0, "");
        tries(&world, way, "", &format!("{BUILD}; touch made")).ends(3, "also changed the cache");
        tries(&world, way, "", BUILD).ends(0, "That is dropped");
        assert_eq!(world.tree("work"), before);

        let ran = tries(&world, way, "--yes", &format!("{BUILD}; touch made")).ends(0, ": 1 created.");
        assert_eq!(ran.stdout, "warm");
        let found = "belay undo >/dev/null; cd work; cat out/renamed; find . -type f | sort";
        assert_eq!(world.ok(found), "warm./data/only\n./out/CACHEDIR.TAG\n./out/d/big\n./out/renamed\n");
    }
}

#[test]
#[ignore = "needs bubblewrap"]
fn nothing_of_the_users_can_be_lost_by_calling_it_a_cache() {
    let plugin = |words: &str| format!("belay exec $SCRIPT --write work --yes -- '{words}'");
    for way in WAYS {
        for (first, script, undos) in [
            ("true".into(), "touch data/CACHEDIR.TAG; rm data/only", 1),
            ("true".into(), "mv data out/; rm -r out/data", 1),
            ("cd work; belay try --yes touch data/CACHEDIR.TAG".into(), "rm data/only", 1),
            ("cd work; belay try --yes mv data out/".into(), "rm -r out/data", 1),
            (plugin("write data/CACHEDIR.TAG x"), "rm data/only", 1),
            (plugin("mv data out/data"), "rm -r out/data", 2),
        ] {
            let world = project();
            world.ok(&first);
            tries(&world, way, "--yes", script).ends(0, "");
            world.ok(&vec!["belay undo"; undos].join(" && "));
            assert_eq!(world.read("work/data/only"), "copy", "{first}; {script}");
        }
    }
}

#[test]
#[ignore = "needs bubblewrap and FUSE"]
fn a_cache_that_lands_leaves_a_files_other_names_alone() {
    let world = project();
    world.ok("ln work/out/old outside");
    tries(&world, "", "--yes", "mv out/old out/new; chmod 600 out/new");
    assert_eq!(world.ok("stat -c %a outside work/out/new"), "644\n600\n");
}
