//! Drives that ignore case, and drives that are full, read-only or gone.

use serde_json::json;

use crate::world::World;

/// A filesystem that is mounted at a folder of a world.
struct Mounted<'a>(&'a World, &'a str);

impl<'a> Mounted<'a> {
    fn exfat(world: &'a World, folder: &'a str) -> Self {
        world.ok("truncate -s 16M image && mkfs.exfat image");
        world.ok(&format!(
            "loop=$(losetup --find --show image) && mount.exfat-fuse $loop {folder} && losetup --detach $loop"
        ));
        Self(world, folder)
    }

    fn small(world: &'a World, folder: &'a str) -> Self {
        world.ok(&format!("mount -t tmpfs -o size=1m small {folder}"));
        Self(world, folder)
    }

    fn remount(&self, options: &str) {
        self.0.ok(&format!("mount --internal-only -o remount,{options} {}", self.1));
    }

    /// Leaves about so many KiB free.
    fn fill(&self, spare: u32) {
        self.0.ok(&format!("cat /dev/zero >>{0}/pad; truncate -s -{spare}K {0}/pad", self.1));
    }
}

impl Drop for Mounted<'_> {
    fn drop(&mut self) {
        self.0.run(&format!("umount --lazy {}", self.1));
    }
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn no_spelling_gets_round_a_grant() {
    let world = World::new();
    let _drive = Mounted::exfat(&world, "work");
    world.ok("mkdir work/tax work/open && echo old >work/tax/a && echo KEY >work/.env");
    for grant in ["--read work/tax::/tax", "--read work/TAX::/tax"] {
        for operation in
            ["write tax/a new", "write TAX/a new", "write Tax/B new", "rm TAX/A", "mv TAX gone", "mv tax TAX"]
        {
            world.run(&format!("belay exec $SCRIPT '{operation}' --write work {grant} -y")).ends(4, "");
        }
        world.ok(&format!("belay exec $SCRIPT 'write OPEN/a new' --write work {grant} -y"));
    }
    world.run("belay call files.read-file path=.ENV --read work").ends(4, "");
    assert_eq!(world.ok("cd work; ls; cat tax/* open/*"), "open\ntax\nold\nnew");
}

#[test]
#[ignore = "needs root, exfat-fuse and exfatprogs"]
fn the_tools_know_two_spellings_for_one_file() {
    let world = World::new();
    let drive = Mounted::exfat(&world, "work");
    world.ok("printf 'one two' >work/a.txt && mkdir work/docs");
    let call = |tool: &str, arguments: serde_json::Value| {
        world.ok(&format!("belay call files.{tool} '{arguments}' --write work"))
    };
    let edits =
        json!([{"path": "a.txt", "old": "one", "new": "1"}, {"path": "A.TXT", "old": "two", "new": "2"}]);
    call("edit-files", json!({"edits": edits}));
    call("move-files", json!({"moves": [{"from": "a.txt", "to": "A.txt"}, {"from": "docs", "to": "Docs"}]}));
    drive.remount("rw");
    assert_eq!(world.ok("cd work; LC_ALL=C ls; cat A.txt"), "A.txt\nDocs\n1 2");
    world.ok("belay undo && belay undo --only work/A.TXT");
    drive.remount("rw");
    assert_eq!(world.ok("cd work; ls; cat a.txt"), "a.txt\ndocs\none two");
}

#[test]
fn a_pattern_covers_a_name_however_its_accents_are_composed() {
    let world = World::with(&[("work/cafe\u{301}/a", "secret"), ("work/tea/a", "open")]);
    world.policy("[defaults]\nhide = ['caf\u{e9}']\n");
    world.run("belay call files.read-file path=cafe\u{301}/a --read work").ends(4, "");
    world.ok("belay call files.read-file path=tea/a --read work");
}

#[test]
#[ignore = "needs root, to mount"]
fn a_drive_that_is_full_read_only_or_gone_is_named_and_loses_nothing() {
    let world = World::new();
    let drive = Mounted::small(&world, "work");
    world.ok("echo old >work/a && head -c 200000 /dev/urandom >work/big && cp work/big big");
    world.ok("belay exec $SCRIPT 'write a new' 'rm big' --write work -y");
    drive.fill(0);
    let full = world.tree("work");
    world.run("belay undo").ends(1, "No space left");
    drive.remount("ro");
    world.run("belay undo").ends(1, "read-only");
    assert_eq!(world.tree("work"), full);
    drive.remount("rw");

    // With no room for a stand-in, a file is rewritten all the same.
    world
        .ok("belay undo --only work/a && rm work/pad && mkdir away && mount --bind work away && umount work");
    let _away = Mounted(&world, "away");
    world.run("belay undo").ends(1, "is not mounted");
    world.ok("mount --bind away work && belay undo && cmp big work/big");
    assert_eq!(world.read("work/a"), "old\n");
}

#[test]
#[ignore = "needs root, to mount"]
fn a_home_that_is_full_or_read_only_is_named_and_loses_nothing() {
    let world = World::with(&[("work/a", "old"), ("work/big", &"0123456789".repeat(40_000))]);
    let cache = world.path("state/cache").read_link().unwrap();
    let home = Mounted::small(&world, "state");
    world.ok(&format!(
        "ln -s '{}' state/cache && belay exec $SCRIPT 'write a new' --write work",
        cache.display()
    ));
    let before = world.tree("work");
    for spare in [100, 0] {
        home.fill(spare);
        world.run("belay exec $SCRIPT 'write big x' --write work").ends(1, "home is on a full drive");
        world.run("belay exec $SCRIPT 'append big x' --write work").ends(4, "home, whose drive is full");
    }
    world.run("belay log").ends(1, "home is on a full drive");
    world.run("belay doctor").ends(1, "");
    home.remount("ro");
    world.run("belay undo").ends(1, "home is on a read-only drive");
    assert_eq!(world.tree("work"), before);
    home.remount("rw");
    world.ok("rm state/pad && belay verify && belay undo");
    assert_eq!(world.read("work/a"), "old");
}
