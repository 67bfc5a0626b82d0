//! Questions over the user's documents.

use serde_json::json;

use crate::memory::is_on_disk;
use crate::runs::{last_said, scripted};
use crate::server::{calls, says};
use crate::world::{REPOSITORY, World};

/// Each hit's path and place.
fn places(world: &World, words: &str) -> Vec<String> {
    let found = world.json(&format!("belay search {words}"));
    let place = |hit: &serde_json::Value| {
        format!("{}, {}", hit["path"].as_str().unwrap(), hit["place"].as_str().unwrap())
    };
    found["hits"].as_array().unwrap().iter().map(place).collect()
}

#[test]
fn each_kind_of_document_answers_with_its_place() {
    let world = World::with(&[(
        "work/long.md",
        &format!("{}# Boiler\nThe valve is behind the panel.\n", "filler line\n".repeat(9000)),
    )]);
    world.ok(&format!("cp {REPOSITORY}/plugins/documents/samples/* work && belay grant files --read work"));
    assert_eq!(places(&world, "where is the valve"), ["/work/long.md, lines 9001-9002"]);
    assert_eq!(places(&world, "second"), ["/work/report.pdf, page 2"]);
    assert_eq!(places(&world, "are pets allowed"), ["/work/lease.docx, lines 1-11"]);
    assert_eq!(places(&world, "tea"), ["/work/costs.xlsx, sheet \"Costs\", rows 1-5"]);
    assert_eq!(places(&world, "36"), ["/work/costs.xlsx, sheet \"Hours\", row 1"]);
    world.run("belay search valve").ends(0, "not searched: /work/locked.pdf: it is encrypted");
}

#[test]
fn chinese_and_japanese_are_found_in_any_encoding() {
    let world = World::with(&[
        ("work/a.txt", "房东说押金在退房后两周内退还。"),
        ("work/b.txt", "下周的会议改到周三。"),
    ]);
    world.write(
        "work/c.txt",
        encoding_rs::SHIFT_JIS.encode("敷金は退去後一か月以内に返金されます。よろしくお願いします。").0,
    );
    assert_eq!(places(&world, "--read work 押金什么时候退还？")[0], "/work/a.txt, line 1");
    assert_eq!(places(&world, "--read work 会议"), ["/work/b.txt, line 1"]);
    assert_eq!(places(&world, "--read work 敷金はいつ戻る？")[0], "/work/c.txt, line 1");
}

#[test]
fn only_what_changed_is_read_again() {
    let world =
        World::with(&[("work/a.txt", "apples"), ("work/b.txt", "quinces"), ("work/c.txt", "cherries")]);
    let read = || world.json("belay search --read work x")["read"].clone();
    assert_eq!((read(), read()), (json!(3), json!(0)));
    // The same size and the same date.
    world.write("work/a.txt", "melons");
    world.ok("rm work/b.txt");
    assert_eq!(read(), 1);
    assert_eq!(places(&world, "--read work apple melon quince"), ["/work/a.txt, line 1"]);
    assert!(!is_on_disk(&world, "documents.db", "quince") && places(&world, "--read work apple").is_empty());
}

#[test]
fn what_is_hidden_or_no_longer_granted_gives_no_answer() {
    let world = World::with(&[
        ("work/open.txt", "walnut"),
        ("work/diary.txt", "walnut"),
        ("work/a.pem", "walnut"),
        ("other/x.txt", "walnut hazel"),
    ]);
    world.ok("ln -s ../other/x.txt work/link.txt && belay grant files --read work --read other");
    assert_eq!(places(&world, "walnut").len(), 3);
    world.ok("belay revoke files --read other");
    assert!(!is_on_disk(&world, "documents.db", "hazel") && is_on_disk(&world, "documents.db", "walnut"));
    assert_eq!((places(&world, "--read other hazel").len(), places(&world, "hazel").len()), (1, 0));
    world.policy("[dirs]\nwork = '../work'\n[plugins.files]\nread = ['work']\nhide = ['diary*']");
    assert_eq!(places(&world, "walnut"), ["/work/open.txt, line 1"]);
    world.policy("");
    world.run("belay search walnut").ends(2, "no folder to search");
}

#[test]
fn the_agent_searches_and_gets_file_and_place() {
    let (world, model) =
        scripted([calls("search_documents", json!({"query": "notice period"})), says("Done.")]);
    world.write("work/lease.txt", "Rent is due monthly.\nThe notice period is two months.");
    world.ok("belay run --read work 'How much notice must I give?'");
    assert!(last_said(&model.posts()[1]).starts_with("/work/lease.txt, lines 1-2:\nRent is due"));
}

#[test]
fn a_common_word_or_a_symbol_is_found_when_it_is_what_is_sought() {
    let texts = ["Will owes me 40 €", "Ask IT about the laptop", "it will rain", "집에 간다"];
    let world = World::new();
    for (number, text) in texts.iter().enumerate() {
        world.write(&format!("work/{number}.txt"), text);
        world.ok(&format!("belay memory add {text}"));
    }
    for (query, best) in [("Will", 0), ("€", 0), ("IT", 1), ("the IT budget", 1), ("it will", 2), ("집", 3)]
    {
        assert_eq!(places(&world, &format!("--read work {query}"))[0], format!("/work/{best}.txt, line 1"));
        assert_eq!(world.json(&format!("belay memory search {query}"))[0]["text"], texts[best]);
    }
    assert!(places(&world, "--read work Where is the quince").is_empty());
    world.run("belay search --read work will testament").ends(0, "too common: will.");
    assert!(world.ok("belay memory search will testament").contains("too common: will."));
}

#[test]
fn whatever_is_not_searched_is_named_with_its_reason() {
    let (world, model) = scripted([calls("search_documents", json!({"query": "heron"})), says("Done.")]);
    for name in [".diary", "notes/a.txt", "node_modules/a.txt", "a.svg", "a.pem", "../outside.txt"] {
        world.write(&format!("work/{name}"), "heron");
    }
    world.write("work/.gitignore", "notes/\n");
    world.write("work/plain.txt", "egret");
    world.write("work/zeros.txt", b"heron\0\0\0\x01\x02 here");
    world.ok("ln -s ../outside.txt work/out && ln -s plain.txt work/in");
    let told = world.run("belay search --read work heron").ends(0, "hidden by the policy): 1 name").stderr;
    world.ok("belay run --read work 'Find the heron'");
    for said in [told, last_said(&model.posts()[1]).to_string()] {
        for line in [
            "(in .gitignore or .ignore): /work/notes\n",
            "(links): /work/out\n",
            "(dot files): /work/.diary, /work/.gitignore\n",
            "(installed packages): /work/node_modules\n",
            "(not documents): /work/a.svg",
            "/work/zeros.txt: it is not text",
        ] {
            assert!(said.contains(line), "{line} is not in {said}");
        }
        assert!(!said.contains("a.pem"), "{said}");
    }
}
