//! An MCP client that makes a failed call again repeats none of its sends.

use serde_json::json;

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
