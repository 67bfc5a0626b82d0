//! Strangers' plugins: what is shown, pinned, updated and refused. `registry.rs` has a real registry.

use std::sync::{Arc, Mutex};

use belay_sandbox::{Docs, embed};
use serde_json::{Value, json};

use crate::net::redirect;
use crate::server::{Server, response};
use crate::terminal::Terminal;
use crate::world::{PROBE, World};

/// The probe, as a version of a plugin called `kit` with this much more in its manifest.
pub fn kit(version: &str, mut more: Value) -> Vec<u8> {
    (more["name"], more["version"]) = (json!("kit"), json!(version));
    embed(&std::fs::read(PROBE).unwrap(), serde_json::from_value(more).unwrap(), Docs::default()).unwrap()
}

pub fn version(world: &World) -> Value {
    world.json("belay plugin show kit")["version"].take()
}

fn greedy() -> Value {
    json!({"requests": {"read": "your notes", "net": ["a.example.org", "b.example.org"]}})
}

/// Serves whatever is put into the result.
fn shelf() -> (Server, Arc<Mutex<Vec<u8>>>) {
    let answer = Arc::<Mutex<Vec<u8>>>::default();
    let served = answer.clone();
    (
        Server::start(move |asked| {
            if asked.path == "/kit.wasm" { served.lock().unwrap().clone() } else { response(404, &[], "") }
        }),
        answer,
    )
}

#[test]
fn a_plugin_is_shown_before_it_is_installed_and_yes_grants_nothing() {
    let world = World::new();
    world.write("kit.wasm", kit("1", greedy()));
    let shown = world.ok("belay plugin show kit.wasm");
    for words in [
        "kit.read-text(path)",
        "to read your notes",
        "to reach a.example.org",
        "open sockets",
        "not signed",
        "could send your files",
    ] {
        assert!(shown.contains(words), "{words} in {shown}");
    }
    assert!(!world.has("state/plugins.lock"));
    let mut terminal = Terminal::start(&world, "belay plugin install kit.wasm --yes");
    assert!(terminal.see("granted nothing").contains("to read your notes"));
    assert!(terminal.exit_code() == 0 && !world.has("state/policy.toml"));
}

#[test]
fn the_user_grants_all_part_or_none() {
    let answers: [(&[_], _); 4] = [
        (&[("[c]ancel: ", "c")], None),
        (&[("[c]ancel: ", "n")], Some(json!([[], []]))),
        (
            &[("[c]ancel: ", "a"), ("for none: ", "nowhere"), ("for none: ", "~/work")],
            Some(json!([["work"], ["https://a.example.org", "https://b.example.org"]])),
        ),
        (
            &[("[c]ancel: ", "p"), ("[n]o: ", "n"), ("[n]o: ", "y"), ("for none: ", "")],
            Some(json!([[], ["https://b.example.org"]])),
        ),
    ];
    for (typed, granted) in answers {
        let world = World::new();
        world.write("kit.wasm", kit("1", greedy()));
        let mut terminal = Terminal::start(&world, "belay plugin install kit.wasm");
        typed.iter().for_each(|(prompt, line)| drop(terminal.answer(prompt, line)));
        let has = (terminal.exit_code() == 0).then(|| world.json("belay grant kit"));
        assert_eq!(has.map(|has| json!([has["read"], has["net"]])), granted);
        assert_eq!(world.has("state/plugins.lock"), granted.is_some());
    }
}

#[test]
fn an_update_shows_its_differences_gains_nothing_and_rolls_back_offline() {
    let (world, (server, shelf)) = (World::new(), shelf());
    let put = |bytes: Vec<u8>| *shelf.lock().unwrap() = response(200, &[], bytes);
    let example = |area| json!([{"tool": "area", "args": {"width": 2, "height": 3}, "result": area}]);
    put(kit("1", json!({})));
    world.ok(&format!("belay plugin install {}/kit.wasm && belay grant kit --read work", server.url));
    assert!(world.ok("belay plugin update").contains("up to date"));
    let policy = world.read("state/policy.toml");

    put(kit("2", json!({"examples": example(7)})));
    world.run("belay plugin update kit").ends(1, "fails its own example");
    assert_eq!(version(&world), "1");
    put(kit("3", json!({"examples": example(6), "requests": {"net": ["a.example.org"]}})));
    world
        .run("belay plugin update kit --yes")
        .ends(0, "+ asks to reach a.example.org")
        .ends(0, "~ the description of area");
    assert_eq!((version(&world), world.read("state/policy.toml")), (json!("3"), policy));

    let asked = server.asked().len();
    assert_eq!(
        world.ok("belay plugin rollback kit >/dev/null && belay call kit.area width=2 height=2"),
        "4\n"
    );
    assert_eq!((version(&world), server.asked().len()), (json!("1"), asked));
}

#[test]
fn a_download_that_is_cut_off_corrupt_too_large_or_plain_changes_nothing() {
    let (world, (server, shelf)) = (World::new(), shelf());
    let whole = response(200, &[], kit("2", json!({})));
    *shelf.lock().unwrap() = response(200, &[], kit("1", json!({})));
    world.ok(&format!("belay plugin install {}/kit.wasm", server.url));
    world.policy("[defaults]\nplugin_size = '1 MiB'");
    let before = (world.read("state/plugins.lock"), world.tree("state/plugins"));
    for (answer, code, words) in [
        (whole[..whole.len() / 2].to_vec(), 1, "was cut off"),
        (response(200, &[], &kit("2", json!({}))[..5000]), 2, "cut short"),
        (response(200, &[], "<html>Sign in</html>"), 2, "a web page"),
        ([&b"HTTP/1.1 200 OK\r\n\r\n"[..], &vec![0; 2 << 20]].concat(), 2, "larger than the limit"),
        (redirect(302, "http://plugins.invalid/kit.wasm"), 2, "--plain-http"),
    ] {
        *shelf.lock().unwrap() = answer;
        world.run("belay plugin update kit").ends(code, words);
        assert!((world.read("state/plugins.lock"), world.tree("state/plugins")) == before, "{words}");
    }
    world.run("belay plugin install http://plugins.invalid/kit.wasm").ends(2, "--plain-http");
}

#[test]
fn a_lock_file_gives_another_machine_the_same_bytes_or_nothing() {
    let (world, other, (server, shelf)) = (World::new(), World::new(), shelf());
    let sync = format!("belay plugin sync {}", world.path("state/plugins.lock").display());
    *shelf.lock().unwrap() = response(200, &[], kit("1", json!({})));
    world.ok(&format!(
        "belay plugin install $PROBE --name aaa && belay plugin install {}/kit.wasm",
        server.url
    ));
    let first = std::mem::replace(&mut *shelf.lock().unwrap(), response(200, &[], kit("2", json!({}))));
    other.run(&sync).ends(2, "has changed since it was pinned");
    assert!(!other.has("state/plugins.lock"));
    *shelf.lock().unwrap() = first;
    other.policy("[plugins.kit]\nnet = ['example.org']");
    other.run(&sync).ends(2, "already grants something to `kit`");
    other.ok(&format!("{sync} --adopt"));
    assert_eq!(other.read("state/plugins.lock"), world.read("state/plugins.lock"));
    other.ok("rm state/plugins/*; belay plugin sync && belay call kit.area width=1 height=1");
}

#[test]
fn a_stranger_cannot_take_a_name_that_the_policy_already_grants() {
    let (world, (server, shelf)) = (World::new(), shelf());
    *shelf.lock().unwrap() = response(200, &[], kit("1", json!({})));
    world.policy("[plugins.kit]\nnet = ['example.org']");
    world.run(&format!("belay plugin install {}/kit.wasm --yes", server.url)).ends(2, "calls itself kit");
    world.run("belay plugin install $PROBE --name python").ends(2, "bundled");
}

#[test]
fn a_token_server_may_answer_with_either_field() {
    for field in ["token", "access_token"] {
        let tokens = Server::start(move |_| response(200, &[], json!({field: "let-in"}).to_string()));
        let challenge = format!("Bearer realm=\"{}/token\",service=\"s\"", tokens.url);
        let registry =
            Server::start(move |asked| match asked.headers.get("authorization").map(String::as_str) {
                Some("Bearer let-in") if asked.method == "POST" => {
                    response(202, &[("location", "/upload")], "")
                }
                Some("Bearer let-in") if asked.method == "GET" => response(404, &[], ""),
                Some("Bearer let-in") => response(201, &[], ""),
                _ => response(401, &[("www-authenticate", &challenge)], ""),
            });
        World::new().ok(&format!("belay plugin publish $PROBE 127.0.0.1:{}/kit:1", registry.port));
        assert_eq!(tokens.asked()[0].path, "/token?scope=repository%3Akit%3Apull%2Cpush&service=s");
        assert_eq!(registry.asked().last().unwrap().path, "/v2/kit/manifests/1");
    }
}

#[test]
fn a_busy_token_server_is_not_taken_for_a_missing_login() {
    let tokens = Server::start(|_| response(429, &[], "slow down"));
    let challenge = format!("Bearer realm=\"{}/token\"", tokens.url);
    let registry = Server::start(move |_| response(401, &[("www-authenticate", &challenge)], ""));
    let ran = World::new().run(&format!("belay plugin show 127.0.0.1:{}/kit:1", registry.port));
    assert!(!ran.ends(1, "429 Too Many Requests").stderr.contains("login"));
}

#[test]
#[ignore = "waits for half a minute"]
fn a_registry_that_stalls_is_given_up_on() {
    let (world, silent) = (World::new(), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    world
        .run(&format!("belay plugin install {}/kit:1", silent.local_addr().unwrap()))
        .ends(1, "has not answered in time");
    assert!(!world.has("state/plugins.lock"));
}

#[test]
fn a_rollback_sends_a_secret_where_it_went_before() {
    let world = World::new();
    world.write("kit.wasm", kit("1", json!({})));
    world.ok("echo walrus | belay secret set api && belay plugin install kit.wasm");
    world.ok("belay grant kit --secret 'api@a.example.org X-Key: k {}'");
    let before = world.read("state/policy.toml");
    world.write("kit.wasm", kit("2", json!({"requests": {"secrets": ["api@b.example.org"]}})));
    let mut terminal = Terminal::start(&world, "belay plugin update kit");
    terminal.answer("[c]ancel: ", "a");
    terminal.answer("[n]o: ", "y");
    assert!(terminal.exit_code() == 0 && world.read("state/policy.toml").contains("b.example.org"));
    world.ok("belay plugin rollback kit");
    assert_eq!(world.read("state/policy.toml"), before);
}
