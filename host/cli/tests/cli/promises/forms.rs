//! What an MCP client's form approves, and what the server keeps to between calls.

use serde_json::{Value, json};

use super::{delete_and_mail, mailing_world, requests};
use crate::mail::relay::Relay;
use crate::mcp::Process;
use crate::net::hello;
use crate::schedules::chat;
use crate::server::Server;
use crate::world::World;

/// A client that can show forms.
pub fn client(world: &World, options: &str) -> Process {
    Process::greeted(world, options, json!({"elicitation": {}}))
}

pub fn yes() -> Value {
    json!({"action": "accept", "content": {"approve": true}})
}

/// Makes a call, gives `answer` to each form, and returns the receipt.
pub fn call_answering(client: &mut Process, tool: &str, arguments: Value, answer: Value) -> Value {
    client.begin(1, tool, arguments);
    loop {
        let mut message = client.next();
        if message["method"] != "elicitation/create" {
            return message["result"]["structuredContent"].take();
        }
        client.send(json!({"id": message["id"], "result": answer}));
    }
}

#[test]
fn the_form_has_one_required_boolean_that_does_not_start_as_yes() {
    let world = World::with(&[("work/a", "1")]);
    let mut client = client(&world, "--write work");
    client.begin(1, "files_delete_files", json!({"paths": ["a"]}));
    let schema = client.next()["params"]["requestedSchema"].take();
    assert_eq!(schema["required"], json!(["approve"]));
    assert_eq!(schema["properties"].as_object().unwrap().len(), 1);
    assert_eq!(schema["properties"]["approve"]["type"], "boolean");
    assert_ne!(schema["properties"]["approve"]["default"], true);
}

#[test]
fn only_true_is_a_yes() {
    for approve in [json!(true), json!(false), json!("true"), json!(1), json!(null)] {
        let world = World::with(&[("work/a", "1")]);
        let site = hello();
        let mut client = client(&world, &format!("--write work --net {}", site.url));
        let answer = json!({"action": "accept", "content": {"approve": approve}});
        call_answering(&mut client, "files_delete_files", json!({"paths": ["a"]}), answer.clone());
        call_answering(&mut client, "http_send_request", json!({"method": "POST", "url": site.url}), answer);
        assert_eq!(world.has("work/a"), approve != true, "{approve}");
        assert_eq!(site.asked().len(), usize::from(approve == true), "{approve}");
    }
}

#[test]
fn an_empty_form_leaves_it_pending() {
    for empty in [json!({"action": "accept"}), json!({"action": "accept", "content": {}})] {
        let world = World::with(&[("work/a", "1")]);
        let site = hello();
        let mut client = client(&world, &format!("--write work --net {}", site.url));
        let post = json!({"method": "POST", "url": site.url});
        let receipts = [("files_delete_files", json!({"paths": ["a"]})), ("http_send_request", post)]
            .map(|(tool, arguments)| call_answering(&mut client, tool, arguments, empty.clone()));
        assert!(world.has("work/a") && site.asked().is_empty());
        for receipt in receipts {
            assert_eq!(receipt["status"], "pending");
            world.ok(&format!("belay approve {}", receipt["change"]["id"]));
        }
        assert!(!world.has("work/a") && site.asked().len() == 1);
    }
}

#[test]
fn an_approved_request_is_repeated_only_if_it_was_answered() {
    for (site, count) in [(hello(), 2), (Server::start(|_| Vec::new()), 1)] {
        let world = World::new();
        let mut client = client(&world, &format!("--net {}", site.url));
        let pay = json!({"method": "POST", "url": format!("{}/pay", site.url), "body": "1"});
        for _ in 0..2 {
            call_answering(&mut client, "http_send_request", pay.clone(), yes());
        }
        assert_eq!(requests(&site), vec!["POST /pay"; count]);
    }
}

#[test]
fn an_approved_chat_post_with_no_answer_is_not_repeated() {
    let world = World::new();
    let answering = chat(&world, "/hook");
    let silent = Server::start(|_| Vec::new());
    world.ok(&format!("echo {}/hook | belay secret set silent", silent.url));
    let mut client = client(&world, "--webhook chat --webhook silent");
    for webhook in ["chat", "chat", "silent", "silent"] {
        call_answering(&mut client, "notify_notify", json!({"text": "Paid", "webhook": webhook}), yes());
    }
    assert_eq!([answering.asked().len(), silent.asked().len()], [2, 1]);
}

#[test]
fn the_mail_of_a_call_leaves_with_a_yes_to_its_change_and_never_after_a_no() {
    for (answer, is_yes) in [(json!({"action": "decline"}), false), (yes(), true)] {
        let relay = Relay::start(|_| None);
        let world = mailing_world(&relay);
        call_answering(&mut client(&world, ""), "courier_delete_and_mail", delete_and_mail(), answer);
        assert_eq!(world.has("work/a.txt"), !is_yes);
        assert_eq!(relay.mails().len(), usize::from(is_yes));
        world.run("belay mail outbox --send");
        assert_eq!(relay.mails().len(), usize::from(is_yes));
    }
}

#[test]
fn a_named_policy_that_goes_missing_is_not_taken_for_an_empty_one() {
    for is_variable in [false, true] {
        let mut world = World::with(&[("work/medical/a", "psoriasis"), ("work/b", "groceries")]);
        world.write("own.toml", "[privacy]\nlocal_only = ['~/work/medical']");
        if is_variable {
            world.variables.push(("BELAY_POLICY", "own.toml".into()));
        }
        let mut client =
            client(&world, if is_variable { "--read work" } else { "--read work --policy own.toml" });
        let mut read = |path| {
            client.begin(1, "files_read_file", json!({"path": path}));
            client.next().to_string()
        };
        assert!(read("/work/b").contains("groceries") && !read("/work/medical/a").contains("psoriasis"));
        world.ok("mv own.toml gone.toml");
        assert!(!read("/work/medical/a").contains("psoriasis"));
        world.ok("mv gone.toml own.toml");
        assert!(read("/work/b").contains("groceries"));
    }
}
