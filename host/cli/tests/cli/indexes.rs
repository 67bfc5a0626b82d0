//! Indexes that mislead. `registry.rs` has one that `publish` writes.

use serde_json::{Value, json};

use crate::server::{Server, response};
use crate::sigstore::hex_hash;
use crate::supply::kit;
use crate::world::World;

fn start() -> (World, Server, Value) {
    let world = World::with(&[("state/config.toml", "indexes = ['../index.json']")]);
    let wasm = kit("1", json!({"requests": {"net": ["example.org"]}}));
    let digest = format!("sha256:{}", hex_hash(&wasm));
    let shelf =
        Server::start(move |asked| response(if asked.path == "/kit.wasm" { 200 } else { 404 }, &[], &wasm));
    let reference = format!("{}/kit.wasm", shelf.url);
    let listed = json!({"name": "kit", "version": "1", "reference": reference, "digest": digest, "requests": {"net": ["example.org"]}});
    (world, shelf, listed)
}

fn index(plugins: &[Value]) -> String {
    json!({"version": 1, "plugins": plugins}).to_string()
}

#[test]
fn a_plugin_that_is_not_as_listed_is_not_installed() {
    let (world, _shelf, listed) = start();
    let lies = [
        ("digest", json!("sha256:00"), "differs in its bytes"),
        ("version", json!("2"), "differs in its version"),
        ("requests", json!({}), "differs in its requests"),
        (
            "signer",
            json!({"name": "a@example.org", "issuer": "https://example.org"}),
            "is not signed by a@example.org",
        ),
        ("reference", json!("/etc/kit.wasm"), "not a place in a registry"),
        ("reference", json!("file:///etc/kit.wasm"), "cannot come from that URL"),
        ("name", json!("../kit"), "cannot be used"),
    ];
    for (key, value, words) in lies {
        let mut lie = listed.clone();
        lie[key] = value;
        world.write("index.json", index(&[lie]));
        world.run("belay plugin install kit").ends(2, words);
    }
    let mut twin = listed.clone();
    twin["reference"] = json!("registry.invalid/kit:9");
    world.write("index.json", index(&[listed.clone(), twin]));
    world.run("belay plugin install kit").ends(2, "more than one plugin called kit");
    assert!(!world.has("state/plugins.lock"));

    world.write("index.json", format!("\u{feff}{}\r\n", index(&[listed])));
    world.run("belay plugin install kit@7").ends(2, "its versions are 1");
    world.run("belay plugin install kit --yes").ends(0, "granted nothing");
}

#[test]
fn a_bad_index_is_named_and_its_text_stays_text() {
    let (world, _shelf, mut listed) = start();
    let bad = [
        ("<html>".into(), "it is not JSON"),
        ("[".repeat(100_000), "it is not JSON"),
        (" ".repeat(5 << 20), "larger than 4 MiB"),
        (r#"{"version": 2}"#.into(), "for a newer Belay"),
        (index(&[json!({"name": "kit"})]), "missing field `reference`"),
    ];
    for (text, words) in bad {
        world.write("index.json", text);
        world.run("belay plugin search kit").ends(2, words);
    }
    listed["description"] = json!(format!("\u{1b}[2JMeasures\nrooms{}", ".".repeat(9999)));
    let served = index(&[listed]);
    let server = Server::start(move |_| response(200, &[], &served));
    world.write("state/config.toml", format!("indexes = ['../index.json', '{}/index.json']", server.url));
    let found = world.run("belay plugin search ROOMS measures").ends(0, "warning: the index").stdout;
    assert!(found.contains("to reach example.org") && found.lines().count() == 3, "{found}");
    assert!(found.len() < 999 && !found.contains('\u{1b}'));
    assert!(world.ok("belay plugin search rooms weather").contains("No plugin"));
    world.run("belay plugin install kit").ends(2, "missing field");
    world.run("rm state/config.toml; belay plugin search").ends(2, "you have no index");
}
