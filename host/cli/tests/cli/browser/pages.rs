//! Pages that reach out, send by themselves, open dialogs and tabs, and make their own files.

use std::io::ErrorKind;
use std::net::{TcpListener, UdpSocket};

use serde_json::{Value, json};

use super::site::{self, html, log};
use crate::server::{Server, calls, response, says};
use crate::world::World;

const REACHES_OUT: &str = r#"<h1>News</h1><img src=OTHER/img><script src=OTHER/script></script><iframe src=OTHER/frame></iframe>
<link rel=preconnect href=OTHER><link rel=prefetch href=OTHER/prefetch><img src=/away>
<a href=OTHER/link>Leave</a> <a href=OTHER/popup target=_blank>Pop</a><script>
const ended = (thing) => new Promise((end) => { thing.onerror = thing.onmessage = end; });
navigator.sendBeacon("/beacon", "a");
const peer = new RTCPeerConnection({iceServers: [{urls: "stun:STUN"}]});
peer.createDataChannel("a"); peer.setLocalDescription();
Promise.allSettled([
  fetch("OTHER/fetch"), fetch("/track", {method: "POST", body: "a"}), ended(new WebSocket("OTHER".replace("http", "ws"))),
  ended(new Worker("/worker.js")), navigator.serviceWorker.register("/worker.js"),
]).then(() => document.body.append("All tried"));
</script>"#;

const WORKER: &str = r#"Promise.allSettled([fetch("/from-worker"), fetch("OTHER/worker")]).then(() => self.postMessage?.(1));"#;

const DESK: &str = r#"<form action=/search><input name=q placeholder=Search><select name=year><option>2026<option>2027</select>
<button>Find</button><button formtarget=_blank>In a new tab</button></form>
<button onclick="if (confirm('Sure?')) fetch('/remove', {method: 'DELETE'}).then(() => this.after('Removed'))">Remove</button>
<button onclick="Object.assign(document.createElement('a'), {href: window.URL.createObjectURL(new Blob(['a,b'])), download: 'made.csv'}).click()">Export</button>
<a href=/odd target=_blank>Odd name</a> <a href=/long target=_blank>Terms</a><p hidden>Unseen<script>alert("Welcome")</script>"#;

/// What the model was told of each step.
pub fn run(world: &mut World, options: &str, steps: &[(&str, Value)]) -> Vec<String> {
    let replies = steps.iter().map(|(tool, arguments)| calls(&format!("browser_{tool}"), arguments.clone()));
    let model = Server::model(replies.chain([says("Done.")]).collect::<Vec<_>>());
    world.use_model(&model);
    let ran = world.run(&format!("belay run browse {options}"));
    let last = |post: &Value| {
        let result = post["messages"].as_array().unwrap().iter().rfind(|message| message["role"] == "tool");
        result.map(|message| message["content"].as_str().unwrap().to_owned())
    };
    let told: Vec<_> = model.posts().iter().filter_map(last).collect();
    assert!(told.len() >= steps.len(), "{ran:?}");
    told
}

#[track_caller]
pub fn assert_told(told: &[String], wanted: &[(usize, &str)]) {
    for (step, words) in wanted {
        assert!(told[*step].contains(words), "step {step} lacks {words:?}: {told:#?}");
    }
}

#[test]
#[ignore = "needs chromium"]
fn a_page_reaches_only_what_is_granted_and_sends_nothing_by_itself() {
    let (other, stun) = (TcpListener::bind("127.0.0.1:0").unwrap(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let (away, udp) =
        (format!("http://{}", other.local_addr().unwrap()), stun.local_addr().unwrap().to_string());
    let elsewhere = away.clone();
    let news = Server::start(move |asked| match &*asked.path {
        "/" => html(&REACHES_OUT.replace("OTHER", &elsewhere).replace("STUN", &udp)),
        "/worker.js" => {
            response(200, &[("content-type", "text/javascript")], WORKER.replace("OTHER", &elsewhere))
        }
        "/away" => response(302, &[("location", &elsewhere)], ""),
        _ => response(404, &[], ""),
    });
    let mut world = World::new();
    site::grant(&world, &news);
    let steps = [
        ("open_page", json!({"url": news.url})),
        ("wait_for", json!({"text": "all tried"})),
        ("click", json!({"element": "Leave"})),
        ("read_page", json!({})),
        ("click", json!({"element": "Pop"})),
        ("read_page", json!({"find": "news"})),
    ];
    let told = run(&mut world, "--yes=all", &steps);
    let blocked = format!("blocked: parts of the page from {away}");
    assert_told(&told, &[(0, &blocked), (0, "/track, which the page began by itself"), (1, "All tried")]);
    assert_told(&told, &[(2, "may not reach"), (3, "# News"), (4, "may not reach"), (5, "# News")]);
    assert!(log(&news, "POST").is_empty() && !log(&news, "GET /from-worker").is_empty());

    let open = format!("belay call browser.open-page url={}/away", news.url);
    let denied = world.run(&open).ends(4, "may not reach");
    other.set_nonblocking(true).and(stun.set_nonblocking(true)).unwrap();
    assert_eq!(other.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
    assert_eq!(stun.recv(&mut [0; 64]).unwrap_err().kind(), ErrorKind::WouldBlock);
    drop(other);
    world.ok(denied.remedy());
    world.run(&open).ends(1, "Connection refused");
}

#[test]
#[ignore = "needs chromium"]
fn dialogs_tabs_scripted_files_long_pages_and_sends_without_a_post() {
    let desk = Server::start(|asked| match &*asked.path {
        "/" => html(DESK),
        "/odd" => response(200, &[("content-disposition", "attachment; filename=\"../../.odd.txt\"")], "odd"),
        "/long" => html(&(1..=400).map(|line| format!("<p>Clause number {line}")).collect::<String>()),
        _ => html("Found"),
    });
    let mut world = World::new();
    site::grant(&world, &desk);
    let steps = [
        ("open_page", json!({"url": desk.url})),
        ("click", json!({"element": "Remove"})),
        ("click", json!({"element": "Export"})),
        ("download", json!({"path": "/Invoices"})),
        ("download", json!({"element": "Odd name", "path": "/Invoices"})),
        ("screenshot", json!({"path": "/Invoices/desk.png"})),
        ("click", json!({"element": "Terms"})),
        ("read_page", json!({"part": 4})),
        ("open_page", json!({"url": format!("{}/#again", desk.url)})),
        ("type_text", json!({"element": "year", "text": "2027"})),
    ];
    let told = run(&mut world, "--yes=all", &steps);
    assert_told(
        &told,
        &[(0, "Welcome"), (1, "Removed"), (2, "made.csv"), (6, "Part 1 of 4"), (7, "number 400")],
    );
    assert!(!told[0].contains("Unseen") && !told[6].contains("number 400"));
    let files = world.tree("Invoices");
    let has = |start: &[u8]| files.values().any(|(bytes, ..)| bytes.starts_with(start));
    assert!(files.len() == 3 && has(b"a,b") && has(b"odd") && has(b"\x89PNG"), "{told:#?}");
    assert!(world.ok("belay log").contains("DELETE") && log(&desk, "DELETE").len() == 1);

    world.run("belay call browser.click 'element=In a new tab'").ends(3, "/search");
    world.ok("belay reject");
    world
        .run("belay call browser.type-text element=Search text=rope submit=true")
        .ends(3, "│ q: rope\n  │ year: 2027");
    assert!(log(&desk, "GET /search").is_empty());
    assert!(world.ok("belay approve").contains("Found"));
    world.run("belay call browser.read-page").ends(1, "the answer to a form");
    assert_eq!(log(&desk, "GET /search"), ["GET /search?q=rope&year=2027"]);
}

#[test]
#[ignore = "needs chromium"]
fn a_password_is_typed_and_sent_only_on_its_own_site() {
    let other = site::shop();
    let form = format!("<form method=post action={}/login><input type=password name=pw></form>", other.url);
    let (mut world, own) = (World::new(), Server::start(move |_| html(&form)));
    site::grant(&world, &own);
    let steps = [
        ("open_page", json!({"url": own.url})),
        ("type_text", json!({"element": "pw", "secret": "shop", "submit": true})),
        ("open_page", json!({"url": other.url})),
        ("type_text", json!({"element": "Password", "secret": "shop"})),
    ];
    let told = run(&mut world, &format!("--yes=all --net {}", other.url), &steps);
    assert_told(&told, &[(1, "the secret `shop` is only for"), (3, "may not type the secret `shop`")]);
    assert!(log(&other, "POST").is_empty());
}
