//! Programs that have never heard of Belay.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixListener;

use crate::world::World;

#[test]
fn streams_pass_through_and_only_named_variables_are_seen() {
    let world = World::new();
    world.ok("head -c 3000000 /dev/urandom >in; belay exec $SCRIPT cat <in >out; cmp in out");
    assert_eq!(world.ok("belay exec $SCRIPT --env A=b=c -- env"), "A=b=c\n");
    assert_eq!(world.json("belay call $SCRIPT run args=cat stdin=hello")["data"]["stdout"], "hello");
}

#[test]
fn a_failure_applies_nothing() {
    let world = World::new();
    world.run("belay exec $SCRIPT 'write a 1' 'cat missing' --write work").ends(1, "No such file");
    assert!(world.tree("work").is_empty());
}

#[test]
fn a_preview_1_module_is_staged_and_exits_as_it_does() {
    let world = World::new();
    for code in [7, 0] {
        let source = format!(
            r#"(module (import "wasi_snapshot_preview1" "path_create_directory" (func $mkdir (param i32 i32 i32) (result i32)))
                 (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
                 (memory (export "memory") 1) (data (i32.const 0) "made")
                 (func (export "_start") (drop (call $mkdir (i32.const 3) (i32.const 0) (i32.const 4))) (call $exit (i32.const {code}))))"#
        );
        world.write("p1.wasm", wat::parse_str(source).unwrap());
        world.run("belay exec p1.wasm --write work::/").ends(code, "");
        assert_eq!(world.has("work/made"), code == 0);
    }
    world.ok("belay undo");
    assert!(world.tree("work").is_empty());
}

#[test]
fn raw_file_calls_are_all_undone_and_redone() {
    let world = World::with(&[
        ("work/x", "x"),
        ("work/y", "yyy"),
        ("work/z", "z"),
        ("work/d/in", "i"),
        ("work/p", "p"),
        ("work/q", "q"),
    ]);
    world.ok("mkdir work/empty; chmod 750 work/x work/empty");
    let before = world.tree("work");
    let steps = "'rm x' 'mkdir x/now' 'rmdir empty' 'truncate y 1' 'poke y 4 !' 'mv z d/z' 'mv d e' 'append e/in +' \
                 'mv p t' 'mv q p' 'mv t q' 'ln p hard' 'symlink e/in soft' 'touch q 99'";
    world.ok(&format!("belay exec $SCRIPT {steps} --write work -y"));
    let after = world.tree("work");
    assert_eq!(["work/y", "work/soft", "work/hard"].map(|name| world.read(name)), ["y\0\0\0!", "i+", "q"]);
    world.ok("belay undo");
    assert_eq!(world.tree("work"), before);
    world.ok("belay redo");
    let bytes = |tree: crate::world::Tree| {
        tree.into_iter().map(|(path, (bytes, mode, _))| (path, bytes, mode)).collect::<Vec<_>>()
    };
    assert_eq!(bytes(world.tree("work")), bytes(after));
}

#[test]
fn odd_entries_neither_break_a_listing_nor_hang_a_call() {
    let world = World::with(&[("work/a.txt", "needle")]);
    std::fs::write(world.path("work").join(OsStr::from_bytes(b"caf\xe9.txt")), "needle").unwrap();
    let _socket = UnixListener::bind(world.path("work/socket")).unwrap();
    world.ok("mkfifo work/pipe");
    let before = world.tree("work");
    assert_eq!(world.json("belay call files.list-files path=. --read work")["data"]["total"], 4);
    assert_eq!(
        world.json("belay call files.search-files path=. pattern=needle --read work")["data"]["matches"]
            .as_array()
            .unwrap()
            .len(),
        2
    );
    assert_ne!(world.run("belay exec $SCRIPT 'cat pipe' --read work").code, Some(0));
    assert_eq!(world.json("belay call files.organise-files path=. --write work")["data"]["moved"], 2);
    world.ok("belay undo");
    assert_eq!(world.tree("work"), before);
}

#[test]
fn a_path_is_resolved_anew_when_a_folder_or_link_on_it_changes() {
    let world = World::with(&[("work/d/a", "1"), ("work/e/a", "2"), ("work/.git/a", "3")]);
    world.ok("ln -s d work/link");
    let steps = "'cat link/a' 'rm link' 'symlink e link' 'cat link/a' 'mv e f' 'try cat link/a' 'mv d e' 'cat link/a' \
                 'try cat d/a' 'rm link' 'try cat link/a' 'cat .git/a' 'try write .git/a x'";
    let printed = world.ok(&format!("belay exec $SCRIPT {steps} --write work -y"));
    assert_eq!(printed, "1\n2\nNotFound\n1\nNotFound\nNotFound\n3\nPermissionDenied\n");
}

#[test]
fn an_absolute_path_outside_the_grants_is_not_taken_as_relative() {
    let world = World::with(&[("work/backup/a", "old"), ("work/top", "old")]);
    let before = world.tree("work");
    for step in [
        "write /backup/a new",
        "cat /backup/a",
        "write /top new",
        "mv top /backup/b",
        "mkdir /new/folder",
        "rmtree /backup",
    ] {
        world.run(&format!("belay exec $SCRIPT '{step}' --write work -y")).ends(4, "may not");
    }
    assert_eq!(world.tree("work"), before);
    assert_eq!(world.ok("belay exec $SCRIPT 'ls /' --read work"), "work\n");
    assert_eq!(world.ok("belay exec $SCRIPT 'ls .' --read work"), "backup\ntop\n");
    world.ok("belay exec $SCRIPT 'write backup/a /backup/b' 'write ./top new' 'cat /work/top' --write work");
    assert_eq!([world.read("work/backup/a"), world.read("work/top")], ["/backup/b", "new"]);
}

#[test]
fn a_relative_path_that_could_mean_two_files_is_refused() {
    let world = World::with(&[("work/a", "top"), ("work/work/a", "inner")]);
    world.run("belay exec $SCRIPT 'write work/a new' --write work -y").ends(4, "could mean two files");
    assert_eq!(world.ok("belay exec $SCRIPT 'cat ./work/a' --read work"), "inner\n");
    assert_eq!(world.ok("belay exec $SCRIPT 'cat a' 'cat /work/work/a' --read work"), "top\ninner\n");
}

/// As Go does, it sends an absolute path to the preopen `/`, and the path is in none of its input.
#[test]
fn a_guest_that_tells_the_root_from_its_working_folder_is_taken_at_its_word() {
    let world = World::new();
    for (preopen, is_made) in [(4, false), (5, true)] {
        let source = format!(
            r#"(module (import "wasi_snapshot_preview1" "path_create_directory" (func $mkdir (param i32 i32 i32) (result i32)))
                 (memory (export "memory") 1) (data (i32.const 0) "made")
                 (func (export "_start") (drop (call $mkdir (i32.const {preopen}) (i32.const 0) (i32.const 4)))))"#
        );
        world.write("p1.wasm", wat::parse_str(source).unwrap());
        world.ok("belay exec p1.wasm --write work");
        assert_eq!(world.has("work/made"), is_made);
    }
}
