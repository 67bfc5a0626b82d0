//! The bundled `files` plugin, on files as people have them.

use serde_json::{Value, json};

use crate::world::{Ran, World};

fn call(world: &World, tool: &str, arguments: Value) -> Ran {
    world.write("arguments", arguments.to_string());
    world.run(&format!("belay call files.{tool} \"$(cat arguments)\" --write work --yes --json"))
}

#[track_caller]
fn data(world: &World, tool: &str, arguments: Value) -> Value {
    call(world, tool, arguments).ends(0, "").json()["data"].take()
}

#[test]
fn an_edit_is_literal_and_keeps_the_encoding_mark_and_line_ends() {
    let cases: [(&[u8], &str, &str, &[u8]); 8] = [
        (b"\xef\xbb\xbfa\r\nb\r\nc", "a\nb", "x\ny", b"\xef\xbb\xbfx\r\ny\r\nc"),
        (b"a\r\nb\r\nc", "a\nb", "x\ny", b"x\r\ny\r\nc"),
        (b"a\r\nb\nc\n", "b", "x\ny", b"a\r\nx\ny\nc\n"),
        (b"caf\xe9\nn=1\n", "n=1", "n=2", b"caf\xe9\nn=2\n"),
        (b"\xd6\xd0\nn=1\n", "n=1", "n=2", b"\xd6\xd0\nn=2\n"),
        (b"\xff\xfeo\0k\0", "k", "é", b"\xff\xfeo\0\xe9\0"),
        (b"\xfe\xff\0o\0k", "o", "O", b"\xfe\xff\0O\0k"),
        (b"a.*b ab", "a.*b", "$0\\1", b"$0\\1 ab"),
    ];
    let world = World::new();
    for (before, old, new, after) in cases {
        world.write("work/f", before);
        data(&world, "edit-file", json!({"path": "f", "old": old, "new": new}));
        assert_eq!(std::fs::read(world.path("work/f")).unwrap(), after);
    }
    call(&world, "edit-file", json!({"path": "f", "old": "zz", "new": ""})).ends(1, "does not contain");
    world.write("work/f", b"\xff\xfeo\0k\0");
    assert_eq!(data(&world, "read-file", json!({"path": "f"}))["text"], "ok");
}

#[test]
fn a_move_makes_folders_moves_a_link_itself_and_overwrites_only_when_told() {
    let world = World::with(&[("work/a", "1"), ("work/b", "2")]);
    world.ok("ln -s b work/link");
    let onto = json!([{"from": "a", "to": "b"}]);
    call(&world, "move-files", json!({"moves": onto})).ends(1, "already exists");
    data(&world, "move-files", json!({"moves": [{"from": "link", "to": "x/y/link"}]}));
    assert!(world.path("work/x/y/link").is_symlink() && world.has("work/b"));
    data(&world, "move-files", json!({"moves": [{"from": "a", "to": "b"}, {"from": "b", "to": "a"}]}));
    assert_eq!(world.read("work/a"), "2");
    data(&world, "move-files", json!({"moves": onto, "overwrite": true}));
    assert_eq!((world.read("work/b").as_str(), world.has("work/a")), ("2", false));
}

#[test]
fn names_that_look_the_same_match_unless_two_do() {
    let world = World::with(&[("work/re\u{301}sume\u{301}.txt", "cv"), ("work/9\u{202f}am.png", "shot")]);
    assert_eq!(data(&world, "read-file", json!({"path": "résumé.txt"}))["text"], "cv");
    let deleted = call(&world, "delete-files", json!({"paths": ["9 am.png"]})).json();
    assert_eq!(deleted["change"]["files"][0]["path"], "/work/9\u{202f}am.png");
    world.write("work/re\u{301}sumé.txt", "other");
    call(&world, "read-file", json!({"path": "résumé.txt"})).ends(1, "look like");
}

#[test]
fn big_files_and_folders_come_a_part_at_a_time() {
    let world = World::with(&[("work/line", &"é".repeat(5 << 20)), ("work/log", &"entry\n".repeat(50_000))]);
    world.ok("truncate -s 1G work/log; mkdir work/many; cd work/many; seq 300 | xargs touch");
    assert_eq!(
        data(&world, "read-file", json!({"path": "log", "start_line": 5, "end_line": 6})),
        json!({"text": "entry\nentry\n"})
    );
    assert!(
        data(&world, "read-file", json!({"path": "line"}))["more"]
            .as_str()
            .unwrap()
            .contains("skip_bytes=65536")
    );
    let page = data(&world, "list-files", json!({"path": "many"}));
    assert!(page["total"] == 300 && page["more"].as_str().unwrap().contains("offset=90"), "{page}");
}

#[test]
fn files_are_found_identified_compared_and_copied() {
    let world = World::with(&[
        ("work/a/Invoice.txt", "x"),
        ("work/b.txt", "1\nthe INVOICE\n"),
        ("work/scan", "%PDF-1.4\n"),
    ]);
    let found = data(&world, "search-files", json!({"path": "/work", "pattern": "invoice"}));
    assert_eq!(
        found["matches"],
        json!([{"path": "/work/a/Invoice.txt"}, {"path": "/work/b.txt", "line": 2, "text": "the INVOICE"}])
    );
    let info = data(&world, "file-info", json!({"path": "scan"}));
    assert_eq!(
        [&info["media_type"], &info["blake3"]],
        ["application/pdf", blake3::hash(b"%PDF-1.4\n").to_hex().as_str()]
    );
    data(&world, "copy-files", json!({"copies": [{"from": "a", "to": "c"}]}));
    let groups = data(&world, "find-duplicates", json!({"path": "."}))["groups"].take();
    assert_eq!(groups, json!([{"size": 1, "paths": ["/work/a/Invoice.txt", "/work/c/Invoice.txt"]}]));
}

#[test]
fn a_folder_is_organised_by_type_month_or_rules() {
    let world = World::with(&[
        ("work/a.JPG", "1"),
        ("work/scan", "%PDF-1.4\n"),
        ("work/Images/a.JPG", "2"),
        ("work/f.part", ""),
    ]);
    let before = world.tree("work");
    for (arguments, expected) in [
        (json!({"path": ".", "report": "r.md"}), ["Images/a (2).JPG", "Documents/scan", "r.md"]),
        (json!({"path": ".", "by": "month"}), ["2020-01/a.JPG", "2020-01/scan", "f.part"]),
        (
            json!({"path": ".", "rules": [{"pattern": "*.jpg", "folder": "p/q"}]}),
            ["p/q/a.JPG", "scan", "f.part"],
        ),
    ] {
        data(&world, "organise-files", arguments);
        assert!(
            expected.iter().all(|name| world.has(&format!("work/{name}"))),
            "{:?}",
            world.tree("work").keys()
        );
        world.ok("belay undo");
        assert_eq!(world.tree("work"), before);
    }
}

#[test]
fn a_move_between_file_systems_is_applied_and_undone() {
    // Where there is no second file system, this is a move between two grants on one.
    let (world, other) = (
        World::with(&[("work/d/a", "1")]),
        tempfile::tempdir_in("/dev/shm").or_else(|_| tempfile::tempdir()).unwrap(),
    );
    let (before, moves) = (world.tree("work"), r#"'moves={"from":"/work/d","to":"/other/d"}'"#);
    world.ok(&format!(
        "belay call files.move-files {moves} --write work --write {}::/other",
        other.path().display()
    ));
    assert!(other.path().join("d/a").is_file() && !world.has("work/d"));
    world.ok("belay undo");
    assert_eq!((world.tree("work"), other.path().read_dir().unwrap().count()), (before, 0));
}

#[test]
fn thin_or_late_evidence_of_an_encoding_is_read_as_western() {
    let world = World::new();
    world.write("work/prices", b"item,price\r\ntea,\xa32.50\r\ncake,\xa33.10\r\n");
    assert!(world.ok("belay call files.read-file path=prices --read work").contains("tea,£2.50"));
    world.write("work/long", [&[b'a'; 90_000][..], b" caf\xe9 "].concat());
    world.ok("belay call files.write-file path=long text=thé append=true --write work");
    assert!(std::fs::read(world.path("work/long")).unwrap().ends_with(b"caf\xe9 th\xe9"));
}

#[test]
fn the_user_hears_what_a_copy_left_out_and_can_trace_what_it_read() {
    let world = World::with(&[("work/d/a", "1"), ("work/d/.env", "2")]);
    let ran = world
        .run(r#"belay call files.copy-files '{"copies": [{"from": "d", "to": "e"}]}' --write work --trace"#);
    let ran = ran.ends(0, &format!("hidden from the tool: {}", world.path("work/d/.env").display()));
    ran.ends(0, &format!("read: {}", world.path("work/d/a").display()));
    world
        .run("belay call files.read-file path=d/.env --read work --trace")
        .ends(4, "denied: files may not read /work/d/.env");
}

#[test]
fn a_copy_is_as_private_and_as_executable_as_its_source() {
    let world = World::with(&[
        ("work/d/tax", "x"),
        ("work/d/run", "x"),
        ("work/d/in/plain", "x"),
        ("work/over", "old"),
    ]);
    world.ok(
        "umask 022; cd work; chmod 600 d/tax; chmod 755 d d/run; chmod 700 d/in; chmod 644 d/in/plain over",
    );
    let copies = r#"[{"from":"d","to":"e"},{"from":"d/tax","to":"one"},{"from":"d/run","to":"two"},{"from":"d/tax","to":"over"}]"#;
    world.ok(&format!(
        r#"umask 022; belay call files.copy-files '{{"copies":{copies},"overwrite":true}}' --write work -y"#
    ));
    let modes = |names: &str| {
        world.ok(&format!("cd work; for name in {names}; do ls -ld $name; done | cut -c2-10 | xargs"))
    };
    assert_eq!(modes("e e/tax e/run e/in e/in/plain"), "rwxr-xr-x rw------- rwxr-xr-x rwx------ rw-r--r--\n");
    assert_eq!(modes("one two over"), "rw------- rwxr-xr-x rw-------\n");
    world.ok("belay undo");
    assert_eq!(modes("over"), "rw-r--r--\n");
}

#[test]
fn an_edit_keeps_a_legacy_encoding_and_refuses_what_that_lacks() {
    let encoded = |text: &str| encoding_rs::SHIFT_JIS.encode(&("#\n".repeat(40_000) + text)).0.into_owned();
    let world = World::new();
    world.write("work/f", encoded("これは秘密の文書です。\r\n"));
    assert_eq!(data(&world, "file-info", json!({"path": "f"}))["encoding"], "Shift_JIS");
    let found = data(&world, "search-files", json!({"path": "f", "pattern": "秘密"}));
    assert_eq!(found["matches"][0]["text"], "これは秘密の文書です。");
    call(&world, "edit-file", json!({"path": "f", "old": "秘密", "new": "é"}))
        .ends(1, "Shift_JIS, which has no");
    data(&world, "edit-file", json!({"path": "f", "old": "秘密", "new": "公開"}));
    assert!(std::fs::read(world.path("work/f")).unwrap() == encoded("これは公開の文書です。\r\n"));
}

#[test]
fn names_in_a_report_are_not_markup() {
    let world = World::with(&[("work/![x](y).txt", "1"), ("work/a\x1b[2J.<b>|", "2")]);
    data(&world, "organise-files", json!({"path": ".", "by": "extension", "report": "r.md"}));
    let report = world.read("work/r.md");
    for line in
        [r"| &lt;b&gt;\| | 1 | 1 |", r"## &lt;b&gt;\|", r"- a\u{1b}\[2J.&lt;b&gt;\|", r"- \!\[x\]\(y).txt"]
    {
        assert!(report.lines().any(|own| own == line), "no {line} in {report}");
    }
}

#[test]
fn reading_and_searching_show_a_card_whole_or_not_at_all() {
    const CARD: &str = "4111 1111 1111 1111";
    let is_whole_or_absent = |text: &Value| {
        let text = text.as_str().unwrap();
        text.contains(CARD) || !text.contains('1')
    };
    let world = World::new();
    let line = format!("{}{CARD} and the end", "word ".repeat(13_105));
    world.write("work/f", &line);
    let first = data(&world, "read-file", json!({"path": "f"}));
    let skip: u64 = first["more"].as_str().unwrap().rsplit('=').next().unwrap().parse().unwrap();
    let second = data(&world, "read-file", json!({"path": "f", "skip_bytes": skip}));
    assert!([first["text"].as_str().unwrap(), second["text"].as_str().unwrap()].concat() == line);
    let inside = data(&world, "read-file", json!({"path": "f", "skip_bytes": 65_532}));
    assert!([first, second, inside].iter().all(|part| is_whole_or_absent(&part["text"])));

    let lines = (0..220).map(|gap| format!("{CARD} {0} refund {0} {CARD} as agreed\n", "x".repeat(gap)));
    world.write("work/f", lines.collect::<String>());
    let found = data(&world, "search-files", json!({"path": "f", "pattern": "refund", "limit": 500}));
    assert_eq!(found["matches"].as_array().unwrap().len(), 220);
    for hit in found["matches"].as_array().unwrap() {
        let text = hit["text"].as_str().unwrap();
        assert!(text.contains("refund") && !text.replace(CARD, "").contains('1'), "{text}");
    }
}
