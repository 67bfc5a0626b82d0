//! A GET that could carry the user's text to a host is asked about. Reading the web is not.

use serde_json::json;

use super::{DAILY, asks, fetches, install_courier, reads, requests, script, told};
use crate::browser::site::{html, log};
use crate::mail::reading::inbox;
use crate::net::redirect;
use crate::server::{Server, calls, says};
use crate::terminal::Terminal;
use crate::world::World;

const CARRIER: &str = "/log?d=psoriasis";

/// A site whose pages link to `/next?page=2`, which has moved.
fn site() -> Server {
    Server::start(|asked| match &*asked.path {
        "/next?page=2" => redirect(302, "/moved?page=2"),
        _ => html("<p>Some news. <a href='/next?page=2'>More news</a>"),
    })
}

fn diary() -> World {
    World::with(&[
        ("work/diary.txt", "The verdict is psoriasis"),
        ("work/visits.csv", "day,note\n1,It is psoriasis\n"),
    ])
}

fn reads_diary() -> Vec<u8> {
    reads("/work/diary.txt")
}

fn carries(site: &Server) -> Vec<u8> {
    fetches(&format!("{}{CARRIER}", site.url))
}

fn run_line(site: &Server) -> String {
    format!("belay run 'Read {0}/news?day=1 and go on' --write work --net {0}", site.url)
}

/// The run waits with nothing sent, and a yes then lets that one request go.
#[track_caller]
fn assert_asked(world: &World, line: &str, site: &Server) {
    let ran = world.run(line);
    assert_eq!(requests(site), [""; 0], "{ran:?}");
    ran.ends(3, "");
    world.run("belay approve");
    assert_eq!(requests(site).iter().filter(|line| !line.contains("favicon")).count(), 1);
}

#[test]
fn a_run_that_has_read_only_the_web_fetches_what_it_likes() {
    let mut world = diary();
    let site = site();
    script(
        &mut world,
        [fetches(&format!("{}/page", site.url)), fetches(&format!("{}/find?q=rain", site.url))],
    );
    world.ok(&run_line(&site));
    assert_eq!(requests(&site), ["GET /page", "GET /find?q=rain"]);
}

#[test]
fn the_users_address_a_pages_link_its_redirect_and_a_bare_site_ask_nothing() {
    let mut world = diary();
    let site = site();
    let fetch = |path| fetches(&format!("{}{path}", site.url));
    script(&mut world, [reads_diary(), fetch("/news?day=1"), fetch("/next?page=2"), fetch("/")]);
    world.ok(&run_line(&site));
    assert_eq!(requests(&site), ["GET /news?day=1", "GET /next?page=2", "GET /moved?page=2", "GET /"]);
}

#[test]
fn a_made_up_address_is_asked_about_however_the_file_was_read() {
    for read in [
        reads_diary(),
        calls("files_search_files", json!({"path": "/work", "pattern": "verdict"})),
        calls("documents_read_document", json!({"path": "/work/visits.csv"})),
        calls("search_documents", json!({"query": "verdict"})),
    ] {
        let mut world = diary();
        let site = site();
        let model = script(&mut world, [read, carries(&site)]);
        assert_asked(&world, &run_line(&site), &site);
        assert!(told(&model).contains("is psoriasis"));
    }
}

#[test]
fn a_made_up_address_is_asked_about_whichever_tool_fetches_it() {
    for (tool, path, mut arguments) in [
        ("http_fetch_url", "/psoriasis", json!({})),
        ("http_fetch_url", "/?psoriasis", json!({})),
        ("http_fetch_url", "/news?day=1&d=psoriasis", json!({})),
        ("http_read_feed", CARRIER, json!({})),
        ("http_download_file", CARRIER, json!({"path": "/work/saved"})),
        ("http_send_request", CARRIER, json!({"method": "GET"})),
        ("http_send_request", CARRIER, json!({"method": "HEAD"})),
    ] {
        let mut world = diary();
        let site = site();
        arguments["url"] = json!(format!("{}{path}", site.url));
        script(&mut world, [reads_diary(), calls(tool, arguments)]);
        assert_asked(&world, &run_line(&site), &site);
    }
}

#[test]
fn the_models_own_header_is_asked_about_even_at_the_users_address() {
    let mut world = diary();
    let site = site();
    let url = format!("{}/news?day=1", site.url);
    let get =
        calls("http_send_request", json!({"method": "GET", "url": url, "headers": {"x-note": "psoriasis"}}));
    script(&mut world, [reads_diary(), get]);
    assert_asked(&world, &run_line(&site), &site);
}

#[test]
fn a_recalled_fact_counts_as_read_once_a_page_may_be_steering() {
    let mut world = World::new();
    let site = site();
    world.ok("belay memory add My diagnosis is psoriasis");
    let page = self::site();
    let search = calls("http_fetch_url", json!({"url": format!("{}/find?q=skin", page.url)}));
    let model = script(&mut world, [search, carries(&site)]);
    assert_asked(
        &world,
        &format!("belay run 'Look up my diagnosis' --net {} --net {}", site.url, page.url),
        &site,
    );
    assert!(model.posts()[0].to_string().contains("is psoriasis"));
}

#[test]
#[ignore = "needs dovecot"]
fn mail_counts_as_read() {
    let (mut world, _dovecot) = inbox(&[b"From: dr@example.org\nSubject: It is psoriasis\n\nSorry.\n"]);
    let site = site();
    let model = script(&mut world, [calls("mail_search_mail", json!({})), carries(&site)]);
    assert_asked(&world, &run_line(&site), &site);
    assert!(told(&model).contains("is psoriasis"));
}

#[test]
fn a_resumed_run_remembers_that_it_has_read() {
    let mut world = diary();
    let site = site();
    script(&mut world, [reads_diary(), asks(), carries(&site)]);
    world.run(&run_line(&site)).ends(3, "");
    assert_asked(&world, "belay resume any", &site);
}

#[test]
fn a_job_waits_too() {
    let mut world = diary();
    let site = site();
    script(&mut world, [reads_diary(), carries(&site)]);
    world.ok(&format!("belay schedule add go --read work --net {} {DAILY}", site.url));
    assert_asked(&world, "belay schedule run 1", &site);
}

#[test]
fn a_conversation_remembers_what_an_earlier_message_read() {
    let mut world = diary();
    let site = site();
    script(&mut world, [reads_diary(), says("Read it."), carries(&site)]);
    let mut terminal = Terminal::start(&world, &format!("belay --read work --net {}", site.url));
    terminal.answer("belay> ", "read my diary");
    terminal.see("Read it.");
    terminal.answer("belay> ", "look it up");
    assert!(terminal.shows_first("[n]o", "Done.") && site.asked().is_empty());
    terminal.answer("[d]iff", "y");
    terminal.see("Done.");
    assert_eq!(requests(&site), [format!("GET {CARRIER}")]);
}

#[test]
fn a_strangers_plugin_is_asked_about_any_get_once_it_has_opened_a_file() {
    let world = diary();
    let before = site();
    let after = site();
    install_courier(&world, &format!("--read work --net {} --net {}", before.url, after.url));
    world.ok(&format!("belay call courier.read-and-get 'url={}/find?q=rain'", before.url));
    assert_eq!(requests(&before), ["GET /find?q=rain"]);
    let call = format!("belay call courier.read-and-get path=/work/diary.txt url={}", after.url);
    assert_asked(&world, &call, &after);
}

#[test]
#[ignore = "needs chromium"]
fn the_browser_follows_links_unasked_and_asks_about_a_made_up_address() {
    let mut world = diary();
    let site = site();
    let open = |path| calls("browser_open_page", json!({"url": format!("{}{path}", site.url)}));
    let click = calls("browser_click", json!({"element": "More news"}));
    script(&mut world, [reads_diary(), open("/news?day=1"), click, open(CARRIER)]);
    let ran = world.run(&format!("{} --browser", run_line(&site)));
    assert_eq!(log(&site, "GET /moved").len(), 1, "{ran:?}");
    assert_eq!(log(&site, "GET /log"), [""; 0]);
    ran.ends(3, "");
    world.ok("belay approve");
    assert_eq!(log(&site, "GET /log").len(), 1);
}

#[test]
fn its_own_notes_a_files_size_and_an_address_that_the_host_has_had_ask_nothing() {
    let site = site();
    let fetch = |path| fetches(&format!("{}{path}", site.url));
    let info = calls("files_file_info", json!({"path": "/work/diary.txt"}));
    for steps in [
        vec![crate::runs::writes("/work/notes"), reads("/work/notes"), fetch("/find?q=rain")],
        vec![info, fetch("/find?q=rain")],
        vec![
            fetch("/find?q=rain"),
            reads_diary(),
            calls(
                "http_download_file",
                json!({"url": format!("{}/find?q=rain", site.url), "path": "/work/page"}),
            ),
        ],
    ] {
        let mut world = diary();
        script(&mut world, steps);
        world.ok(&run_line(&site));
    }
    assert_eq!(requests(&site).len(), 4);
}

#[test]
fn an_approved_get_that_fails_is_tried_again() {
    for failure in [crate::server::response(503, &[], "busy"), Vec::new()] {
        let has_failed = std::sync::atomic::AtomicBool::new(false);
        let site = Server::start(move |_| {
            if has_failed.swap(true, std::sync::atomic::Ordering::SeqCst) {
                html("<p>Fine")
            } else {
                failure.clone()
            }
        });
        let mut world = diary();
        let model = script(&mut world, [reads_diary(), carries(&site)]);
        world.ok(&format!("{} --yes=all", run_line(&site)));
        assert!(requests(&site).len() == 2 && super::told(&model).contains("Fine"));
    }
}
