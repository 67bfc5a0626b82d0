//! `grant` and `revoke` with no plugin named are about the bundled plugins together.

use crate::net::hello;
use crate::world::World;

const WRITE: &str = "belay call files.write-file path=/work/new text=x";

#[test]
fn a_folder_goes_to_every_bundled_plugin_and_to_no_installed_one() {
    let world = World::with(&[("work/a.csv", "day,note\n1,rain\n")]);
    let site = hello();
    world.ok("belay plugin install $PROBE --name earlier && belay grant --write work");
    world.ok("belay plugin install $PROBE --name later");
    let download =
        format!("belay call http.download-file url={0} path=/work/b overwrite=true --net {0}", site.url);
    let bundled = [WRITE, "belay call documents.read-document path=/work/a.csv", &download];
    for line in bundled {
        world.ok(line);
    }
    for name in ["earlier", "later"] {
        world.run(&format!("belay call {name}.read-text path=/work/a.csv")).ends(4, "");
    }

    world.ok("rm work/new work/b && belay grant later --write work && belay revoke --write work");
    for line in bundled {
        assert_ne!(world.run(line).code, Some(0), "{line}");
    }
    assert_eq!(world.ok("ls work"), "a.csv\n");
    world.ok("belay call later.write-text path=/work/c");
}

#[test]
fn a_revoke_takes_the_folder_whichever_form_granted_it() {
    for (granted, revoked) in [("files", ""), ("", "files")] {
        let world = World::new();
        world.ok(&format!("belay grant {granted} --write work && {WRITE} && rm work/new"));
        world.ok(&format!("belay revoke {revoked} --write work"));
        world.run(WRITE).ends(4, "");
        assert!(!world.has("work/new"));
    }
}

#[test]
fn a_hint_names_the_plugin_only_if_it_is_installed() {
    for (plugin, call, start) in [
        ("probe", "belay call probe.write-text path=/work/new", "belay grant probe --write "),
        ("files", WRITE, "belay grant --write "),
    ] {
        let world = World::new();
        world.ok(&format!("belay plugin install $PROBE && belay grant {plugin} --read work"));
        let denied = world.run(call).ends(4, "");
        assert!(denied.remedy().starts_with(start), "{denied:?}");
        world.ok(denied.remedy());
        world.ok(call);
        assert!(world.has("work/new"));
    }
}

#[test]
fn a_folder_that_is_gone_is_revoked_by_its_path() {
    let world = World::with(&[("work/a", "1"), ("old/notes/b", "2")]);
    world.ok(
        "belay grant --write work --write old/notes && rm -r old/notes && belay revoke --write old/notes",
    );
    assert!(world.ok("belay call files.list-files path=/work").contains("total: 1"));
}
