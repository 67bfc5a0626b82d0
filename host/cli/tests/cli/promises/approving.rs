//! An approval does the same from every front end, and covers only what was shown.

use serde_json::{Value, json};

use super::forms::{call_answering, client, yes};
use super::{delete_and_mail, fetches, install_courier, mailing_world, requests, script};
use crate::acp::client::Editor;
use crate::mail::relay::Relay;
use crate::net::hello;
use crate::page::Served;
use crate::server::{Server, calls};
use crate::terminal::Terminal;
use crate::world::World;

#[derive(Clone, Copy, Debug)]
enum Front {
    Shell,
    Conversation,
    Page,
    Mcp,
    Editor,
}

fn latest_pending(world: &World) -> Value {
    let log = world.json("belay log");
    log.as_array().unwrap().iter().find(|entry| entry["status"] == "pending").unwrap()["id"].clone()
}

/// Approves the latest pending entry, from a front end that can list such entries.
fn approve_latest(front: Front, world: &World) {
    let id = latest_pending(world);
    match front {
        Front::Shell => drop(world.run(&format!("belay approve {id}"))),
        Front::Page => drop(Served::start(world, "").post(&format!("changes/{id}/approve"), json!({}), 200)),
        Front::Conversation => {
            let mut terminal = Terminal::start(world, "belay");
            terminal.answer("belay> ", &format!("/approve {id}"));
            if terminal.shows_first("[n]o", "belay> ") {
                terminal.answer("[d]iff", "n not that one");
            }
            terminal.answer("belay> ", "/quit");
            assert_eq!(terminal.exit_code(), 0);
        }
        Front::Mcp | Front::Editor => panic!("{front:?} asks only about its own calls"),
    }
}

/// Calls a tool of `courier` that needs a yes, and gives the yes through `front`.
fn call_and_approve(front: Front, world: &mut World, tool: &str, arguments: Value) {
    let name = format!("courier_{}", tool.replace('-', "_"));
    script(world, [calls(&name, arguments.clone())]);
    let call = format!("belay call courier.{tool} '{arguments}'");
    match front {
        Front::Mcp => drop(call_answering(&mut client(world, ""), &name, arguments, yes())),
        Front::Editor => {
            let (editor, session) = Editor::in_work(world, "");
            let turn = editor.begin(&session, "go");
            editor.question().choose("allow_once");
            assert_eq!(editor.end(turn), "end_turn");
            editor.quit();
        }
        Front::Page => {
            // Started first, so that its own look at the outbox does not race with the approval's.
            let page = Served::start(world, "");
            world.run(&call).ends(3, "");
            page.post(&format!("changes/{}/approve", latest_pending(world)), json!({}), 200);
        }
        Front::Shell | Front::Conversation => {
            world.run(&call).ends(3, "");
            approve_latest(front, world);
        }
    }
}

/// What the journal says was done or still waits, without numbers, times and this world's own names.
fn journal(world: &World, url: &str) -> Vec<String> {
    let mut entries = Vec::new();
    for entry in world.json("belay log").as_array().unwrap() {
        // An editor is asked at once, so it leaves no approved proposal behind.
        if entry["status"] != "approved" {
            let kept = json!(["kind", "status", "tool", "summary", "files", "send"].map(|key| &entry[key]));
            entries.push(kept.to_string().replace(world.root.to_str().unwrap(), "~").replace(url, "SITE"));
        }
    }
    entries.sort();
    entries
}

#[test]
fn every_front_end_leaves_the_same_journal_disk_and_deliveries() {
    let mut journals = Vec::new();
    for front in [Front::Shell, Front::Conversation, Front::Page, Front::Editor, Front::Mcp] {
        let relay = Relay::start(|_| None);
        let site = hello();
        let mut world = mailing_world(&relay);
        call_and_approve(front, &mut world, "delete-and-mail", delete_and_mail());
        assert!(!world.has("work/a.txt"), "{front:?}");
        assert_eq!(relay.mails().len(), 1, "{front:?}");

        world.policy(&format!("[plugins.courier]\nnet = ['{}']", site.url));
        call_and_approve(front, &mut world, "post-each", json!({"urls": [format!("{}/pay", site.url)]}));
        assert_eq!(requests(&site), ["POST /pay"], "{front:?}");

        journals.push(journal(&world, &site.url));
        assert_eq!(journals.last(), journals.first(), "{front:?}");
        assert_eq!(journals[0].len(), 3, "a change, a mail and a request: {journals:?}");
        world.ok("belay mail outbox --send");
        assert_eq!(relay.mails().len(), 1, "{front:?}");
    }
}

/// Makes a run that posts twice in one call, having first read a page if `reads_a_page`.
fn post_twice(send_rule: &str, reads_a_page: bool) -> (World, Server) {
    let page = hello();
    let site = hello();
    let mut world = World::new();
    world.policy(&format!("[confirm]\nsend = '{send_rule}'\n"));
    install_courier(&world, &format!("--net {}", site.url));
    let urls = ["one", "two"].map(|path| format!("{}/{path}", site.url));
    let mut steps = vec![calls("courier_post_each", json!({"urls": urls}))];
    if reads_a_page {
        steps.insert(0, fetches(&page.url));
    }
    script(&mut world, steps);
    world.run(&format!("belay run 'post each' --net {}", page.url));
    (world, site)
}

#[test]
fn sends_that_the_policy_allows_all_leave() {
    assert_eq!(requests(&post_twice("allow", false).1), ["POST /one", "POST /two"]);
}

#[test]
fn approving_one_send_approves_only_that() {
    // The page makes "allow" lapse.
    for send_rule in ["ask", "allow"] {
        for front in [Front::Shell, Front::Page, Front::Conversation] {
            let (world, site) = post_twice(send_rule, true);
            assert!(site.asked().is_empty());
            approve_latest(front, &world);
            assert_eq!(requests(&site), ["POST /one"], "{front:?}, {send_rule}");
            // The conversation asked about the second at once, and got a no.
            if !matches!(front, Front::Conversation) {
                approve_latest(front, &world);
                assert_eq!(requests(&site), ["POST /one", "POST /two"], "{front:?}, {send_rule}");
            }
        }
    }
}
