//! An MCP client that makes a failed call again repeats none of its sends.

use serde_json::{Value, json};

use super::{install_courier, requests};
use crate::mcp::Process;
use crate::server::{Server, response};
use crate::world::World;

#[test]
fn a_send_that_was_answered_is_replayed_until_its_call_succeeds() {
    let first = Server::start(|_| response(200, &[], "done"));
    let second = Server::start(|_| response(200, &[], "done"));
    let world = World::new();
    world.policy("[confirm]\nsend = 'allow'\n");
    install_courier(&world, &format!("--net {}", first.url));
    let mut server = Process::greeted(&world, "", json!({}));
    let mut post = |urls: &[&str]| server.call("courier_post_each", json!({"urls": urls}))["status"].take();
    for _ in 0..2 {
        assert_eq!(post(&[&first.url, &second.url]), "error");
    }
    assert_eq!(post(&[&first.url]), "ok");
    assert_eq!(requests(&first), ["POST /"]);
    assert_eq!(post(&[&first.url]), "ok");
    assert_eq!(requests(&first), ["POST /"; 2]);
}

/// Makes the call, says yes to each question, and gives the questions and the call's status.
fn call_saying_yes(server: &mut Process, tool: &str, arguments: Value) -> (Vec<String>, Value) {
    server.begin(1, tool, arguments);
    let mut questions = Vec::new();
    loop {
        let mut next = server.next();
        let Some(question) = next["params"]["message"].as_str() else {
            return (questions, next["result"]["structuredContent"]["status"].take());
        };
        questions.push(question.into());
        server.send(json!({"id": next["id"], "result": {"action": "accept", "content": {"approve": true}}}));
    }
}

#[test]
fn so_is_one_that_the_user_approved() {
    let first = Server::start(|_| response(200, &[], "done"));
    let second = Server::start(|_| response(200, &[], "done"));
    let world = World::new();
    install_courier(&world, &format!("--net {}", first.url));
    let mut server = Process::greeted(&world, "", json!({"elicitation": {}}));
    let mut post = |urls: &[&str]| call_saying_yes(&mut server, "courier_post_each", json!({"urls": urls}));
    assert_eq!(post(&[&first.url, &second.url]).1, "error");
    assert_eq!(post(&[&first.url, &second.url]), (Vec::new(), json!("error")));
    world.ok(&format!("belay grant courier --net {}", second.url));
    assert_eq!(post(&[&first.url, &second.url]).1, "ok");
    assert_eq!([requests(&first), requests(&second)], [["POST /"]; 2]);
    assert_eq!(post(&[&first.url]).0.len(), 1);
    assert_eq!(requests(&first), ["POST /"; 2]);
}

#[test]
fn one_that_got_a_servers_error_goes_again_only_with_a_yes() {
    let site = Server::start(|_| response(503, &[], "busy"));
    let world = World::new();
    world.policy("[confirm]\nsend = 'allow'\n");
    let mut server = Process::greeted(&world, &format!("--net {}", site.url), json!({"elicitation": {}}));
    let mut post =
        || call_saying_yes(&mut server, "http_send_request", json!({"method": "POST", "url": site.url})).0;
    assert_eq!(post(), [""; 0]);
    assert!(matches!(&post()[..], [question] if question.contains("already sent")));
    assert_eq!(requests(&site), ["POST /"; 2]);
}
