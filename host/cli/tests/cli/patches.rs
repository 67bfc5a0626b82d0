//! `edit-files` and `apply-patch`, with diffs as git, diff and models write them.

use std::fs;

use serde_json::{Value, json};

use crate::world::{Ran, World};

fn call(world: &World, tool: &str, arguments: Value) -> Ran {
    world.write("arguments", arguments.to_string());
    world.run(&format!("belay call files.{tool} \"$(cat arguments)\" --write work --yes"))
}

fn apply(world: &World, patch: &str) -> Ran {
    call(world, "apply-patch", json!({"patch": patch}))
}

#[test]
fn several_edits_are_one_change_or_none() {
    let world = World::with(&[("work/a", "one\r\ntwo\r\n"), ("work/b", "x x")]);
    let before = world.tree("work");
    let edits = |all| {
        json!({"edits": [
            {"path": "a", "old": "one", "new": "1\n1.5"},
            {"path": "a", "old": "1.5\ntwo", "new": "2"},
            {"path": "b", "old": "x", "new": "y", "all": all},
        ]})
    };
    call(&world, "edit-files", edits(false)).ends(1, "edit 3 of 3 (b)").ends(1, "2 times");
    assert_eq!(world.tree("work"), before);
    assert!(call(&world, "edit-files", edits(true)).ends(0, "").stdout.contains("3 edits in 2 files"));
    assert_eq!([world.read("work/a"), world.read("work/b")], ["1\r\n2\r\n", "y y"]);
    world.ok("belay undo --yes");
    assert_eq!(world.tree("work"), before);
}

#[test]
fn what_git_and_diff_write_for_random_edits_gives_the_edited_files() {
    let names = ["plain.txt", "with space.txt", "a/inner", "b/café \"q\".md", "crlf", "deep/er/file"];
    let words = ["", "}", "}", "same", "  same", "-- note", "++ note", "@@ at", "\\ back", "```", "é", "- "];
    let git = "git add -A && git diff --cached";
    let diffs = [
        git.into(),
        format!("{git} -U0"),
        format!("{git} -U1 --no-prefix"),
        format!("{git} -C --find-copies-harder --src-prefix=i/ --dst-prefix=w/"),
        "git add -A && git commit -qm 'Edit' -m '- a list' && git format-patch -1 --stdout".into(),
        "cd .. && { diff -ruN -x .git work new || true; }".into(),
    ];
    for seed in 0..18 {
        let (world, mut random) = (World::new(), fastrand::Rng::with_seed(seed));
        let diff: &String = &diffs[seed as usize % diffs.len()];
        let write = |folder: &str, name: &str, lines: &[&str], is_open: bool| {
            let end = if name.ends_with("crlf") { "\r\n" } else { "\n" };
            let text = format!("{name}{end}{}{}", lines.join(end), if is_open { "" } else { end });
            world.write(&format!("{folder}/{name}"), text);
        };
        world.write(".gitconfig", "[user]\nname = Test\nemail = test@example.org\n");
        let mut edited = Vec::new();
        for name in names {
            let mut lines: Vec<_> = (0..random.usize(..60)).map(|_| random.choice(words).unwrap()).collect();
            if random.u8(..6) > 0 {
                write("work", name, &lines, random.u8(..3) == 0);
            }
            for _ in 0..random.usize(..5) {
                let at = random.usize(..=lines.len());
                let end = lines.len().min(at + random.usize(..3));
                lines.splice(at..end, random.choose_multiple(words, 2));
            }
            edited.push((name, lines));
        }
        world.ok(
            "cp -r work new && cd new && git init -q && git add -A && git commit -qm old && git rm -qr .",
        );
        for (name, lines) in edited {
            match random.u8(..6) {
                0 => {}
                1 => write("new", &format!("moved/{name}"), &lines, false),
                _ => write("new", name, &lines, random.u8(..3) == 0),
            }
        }
        let patch = world.ok(&format!("cd new && {diff}"));
        apply(&world, &patch).ends(0, "");
        let list = |folder: &str| {
            world.ok(&format!("cd {folder} && find . -name .git -prune -o -type f -print | sort"))
        };
        assert_eq!(list("work"), list("new"), "seed {seed}\n{patch}");
        let left = world.run("diff -ruN -x .git work new");
        assert_eq!(left.stdout, "", "seed {seed}\n{patch}");
    }
}

const CODE: &str = "def a():\n    x = 1\n\n    return x\n\ndef b():\n    x = 1\n\n    return x\n";

#[test]
fn a_hunk_is_placed_by_its_context_however_a_model_heads_it() {
    let world = World::new();
    for patch in [
        "--- a/f\n+++ b/f\n@@ -90,2 +90,17 @@\n def b():\n-    x = 1\n+    x = 2\n\n     return x\n\n\n",
        "Here it is:\n```diff\n--- f\n+++ f\n@@\n def b(): \n-    x = 1\n+    x = 2\n```\n- It sets x.",
        "--- f.orig 2024-01-01 10:00:00\r\n+++ f\t2024-01-02\r\n@@ -7 +7 @@\r\n-    x = 1\r\n+    x = 2\r\n",
        "--- a/f\n+++ b/f\n@@ ... @@ def b\n-    x = 1\n+    x = 2",
        "*** Begin Patch\n*** Update File: f\n@@ def b():\n-    x = 1\n+    x = 2\n*** End Patch",
        "*** Update File: f\n-    x = 1\n+    x = 2\n\n     return x\n*** End of File\n",
    ] {
        world.write("work/f", CODE);
        apply(&world, patch).ends(0, "");
        assert_eq!(world.read("work/f"), CODE.replace("b():\n    x = 1", "b():\n    x = 2"), "{patch}");
    }
}

#[test]
fn the_begin_patch_form_adds_moves_and_deletes_under_dir() {
    let world = World::with(&[("work/p/old", "a\nb\n"), ("work/p/gone", "x\n")]);
    let patch = "*** Begin Patch\n*** Add File: a/new\n+one\n\n+two\n\n*** Delete File: gone\n\
        *** Update File: old\n*** Move to: b/moved\n@@\n a\n-b\n+c\n*** End Patch\n";
    call(&world, "apply-patch", json!({"patch": patch, "dir": "p"})).ends(0, "");
    assert_eq!([world.read("work/p/a/new"), world.read("work/p/b/moved")], ["one\n\ntwo\n", "a\nc\n"]);
    assert!(!world.has("work/p/old") && !world.has("work/p/gone"));
}

#[test]
fn a_patch_keeps_the_encoding_mark_and_line_ends() {
    let cases: [(&[u8], &str, &[u8]); 8] = [
        (b"e\xcc\x81\xc2\xa0!\nn\n", " é !\n-n\n   \n", b"e\xcc\x81\xc2\xa0!\n"),
        (b"\xef\xbb\xbfa\r\nb", " a\n-b\n+x\n+y", b"\xef\xbb\xbfa\r\nx\r\ny"),
        (b"\xef\xbb\xbfa\n", "-\u{feff}a\n+\u{feff}b", b"\xef\xbb\xbfb\n"),
        (b"a\nb\r\nc\r\n", " b\n+x", b"a\nb\r\nx\r\nc\r\n"),
        (b"a\rb\r", " a\n+x", b"a\rx\rb\r"),
        (b"a\nb\n", " a\r\n+x\r\n", b"a\nx\nb\n"),
        (b"caf\xe9\nn\n", " café\n-n\n+é", b"caf\xe9\n\xe9\n"),
        (b"\xff\xfeo\0\n\0", " o\n+k", b"\xff\xfeo\0\n\0k\0\n\0"),
    ];
    let world = World::new();
    for (before, hunk, after) in cases {
        world.write("work/f", before);
        apply(&world, &format!("--- f\n+++ f\n@@\n{hunk}")).ends(0, "");
        assert_eq!(fs::read(world.path("work/f")).unwrap(), after, "{hunk}");
    }
}

#[test]
fn a_patch_that_would_need_a_guess_changes_nothing() {
    let world = World::with(&[("work/f", CODE), ("work/g", "g\n"), ("outside", "o\n")]);
    let before = world.tree("work");
    let f = |hunks| format!("--- a/f\n+++ b/f\n{hunks}");
    for (rest, words) in [
        (f("@@ -5 +5 @@\n-    x = 1\n+y\n"), "f: hunk 1 fits in 2 places, the first at lines 2, 7"),
        (
            f("@@\n-def a():\n@@\n def b():\n-    x = 3\n"),
            "hunk 2 fits nowhere; at the nearest place, line 7",
        ),
        (f("@@\n+y\n"), "no unchanged line"),
        (f("@@ def b():\n-def a():\n"), "above the line"),
        (f("@@\n-def a():\n@@\n-def a():\n"), "same place"),
        (f("@@\n-def a():\nstray\n+y\n"), "line 10 of the patch is not part of a hunk"),
        (f(""), "no hunk"),
        ("--- /dev/null\n+++ b/f\n@@ -0,0 +1 @@\n+y\n".into(), "already exists"),
        ("--- a/f\n+++ /dev/null\n@@ -1 +0,0 @@\n-def a():\n".into(), "more in it"),
        ("diff --git a/f b/f\nold mode 100644\nnew mode 100755\n".into(), "file mode"),
        ("diff --git a/f b/f\nindex 1..2 100644\nBinary files a/f and b/f differ\n".into(), "binary file"),
    ] {
        apply(&world, &format!("--- a/g\n+++ b/g\n@@\n-g\n+h\n{rest}")).ends(1, words);
    }
    apply(&world, "change x to y").ends(1, "names no file");
    assert_ne!(apply(&world, "--- a/../outside\n+++ b/../outside\n@@\n-o\n+p\n").code, Some(0));
    assert_eq!((world.tree("work"), world.read("outside")), (before, "o\n".into()));
}
