//! What servers really send, and what the provider makes of it.

use belay_agent::{Message, Model, ModelError, OpenAi, Reply, Request, ToolMode, ToolSpec};
use serde_json::{Value, json};

use crate::server::{Server, calls, response, says, stream};

async fn ask(server: &Server, mode: Option<ToolMode>, messages: &[Message]) -> Result<Reply, ModelError> {
    let address = belay_agent::Server::new(&format!("{}/v1", server.url), "m", Some("key-12345678".into()))?;
    let tools =
        [ToolSpec { name: "now".into(), description: "The time.".into(), schema: json!({"type": "object"}) }];
    OpenAi::new(address, mode)?
        .reply(&Request { instructions: "Be brief.", tools: &tools, withheld: None, messages }, &mut |_| {})
        .await
}

async fn reply(lines: &str) -> Result<Reply, ModelError> {
    ask(&Server::model([stream(lines)]), None, &[]).await
}

async fn assembled(lines: &str) -> Value {
    let reply = reply(&format!("{lines}\nF tool_calls\n[DONE]")).await.unwrap();
    assert!(reply.calls.iter().all(|call| call.fault.is_none() && !call.id.is_empty()), "{reply:?}");
    reply.calls.iter().map(|call| json!([call.name, call.arguments])).collect()
}

#[tokio::test]
async fn calls_are_told_apart_without_an_index_or_an_id() {
    for (first, second) in [("a", "b"), ("", ""), ("a", "a")] {
        let lines = format!(
            r#"T {{"id":"{first}","function":{{"name":"read","arguments":"{{\"path\":\"x\"}}"}}}}
               T {{"id":"{second}","function":{{"name":"read","arguments":"{{\"path\":\"y\"}}"}}}}"#
        );
        assert_eq!(assembled(&lines).await, json!([["read", {"path": "x"}], ["read", {"path": "y"}]]));
        let calls = reply(&format!("{lines}\n[DONE]")).await.unwrap().calls;
        assert_ne!(calls[0].id, calls[1].id);
    }
}

#[tokio::test]
async fn names_may_be_repeated_or_split() {
    let lines = r#"T {"index":0,"id":"a","function":{"name":"read","arguments":"{\"path\":"}}
                   T {"index":0,"function":{"name":"read","arguments":"\"x\"}"}}
                   T {"index":1,"id":"b","function":{"name":"no"}}
                   T {"index":1,"function":{"name":"w","arguments":"{}"}}"#;
    assert_eq!(assembled(lines).await, json!([["read", {"path": "x"}], ["now", {}]]));
}

#[tokio::test]
async fn arguments_may_be_an_object_empty_cumulative_or_interrupted() {
    let piece = |text: Value| format!("T {}\n", json!({"index": 0, "function": {"arguments": text}}));
    let start = "T {\"index\":0,\"id\":\"a\",\"function\":{\"name\":\"f\"}}\n";
    for (pieces, expected) in [
        (piece(json!({"a": 1})), json!({"a": 1})),
        (piece(json!("")), json!({})),
        (piece(json!("{\"a\":")) + &piece(json!("{\"a\":1}")), json!({"a": 1})),
        (piece(json!("{\"a\":")) + &piece(json!("{\"a\":1}}")), json!({"a": {"a": 1}})),
        (piece(json!("{\"a\":")) + "F stop\n" + &piece(json!("1}")), json!({"a": 1})),
    ] {
        assert_eq!(assembled(&format!("{start}{pieces}")).await, json!([["f", expected]]));
    }
}

#[tokio::test]
async fn a_call_that_is_cut_off_is_never_completed() {
    for reason in ["length", "stop"] {
        let call = r#"T {"index":0,"id":"a","function":{"name":"write","arguments":"{\"text\":\"milk, eg"}}"#;
        let call = reply(&format!("{call}\nF {reason}\n[DONE]")).await.unwrap().calls.remove(0);
        assert_eq!(call.arguments, json!({}));
        assert!(call.fault.unwrap().contains("cut off"));
    }
}

#[tokio::test]
async fn thinking_is_not_the_answer() {
    for start in ["C \"<think>hm</t\"\nC \"hink>Noon.\"", "C \"</think>Noon.\"", "R \"hm\"\nC \"Noon.\""] {
        assert_eq!(reply(&format!("{start}\nF stop\n[DONE]")).await.unwrap().text, "Noon.");
    }
    assert_eq!(reply("C \"Use <think> tags\"\n[DONE]").await.unwrap().text, "Use <think> tags");
    assert!(reply("R \"hm\"\nF length\n[DONE]").await.unwrap_err().message.contains("token limit"));
}

#[tokio::test]
async fn a_replayed_call_keeps_its_signature_and_has_no_null_content() {
    let call = r#"T {"id":"a","function":{"name":"now","arguments":"{}"},"extra_content":{"google":"c2ln"}}"#;
    let earlier = [Message::Model(reply(&format!("{call}\n[DONE]")).await.unwrap())];
    let server = Server::model([says("ok")]);
    ask(&server, None, &earlier).await.unwrap();
    let replayed = &server.posts()[0]["messages"][1];
    assert_eq!(replayed["content"], "");
    assert_eq!(replayed["tool_calls"][0]["extra_content"], json!({"google": "c2ln"}));
}

#[tokio::test]
async fn a_passing_failure_is_retried_and_a_lasting_one_is_not() {
    let server =
        Server::model([response(429, &[("retry-after", "0")], "busy"), stream("C \"ha\""), says("whole")]);
    assert_eq!(ask(&server, None, &[]).await.unwrap().text, "whole");

    for (status, body, hint) in [
        (401, "bad key key-12345678", "BELAY_API_KEY"),
        (404, "no such model", "BELAY_MODEL"),
        (400, "context_length_exceeded", "larger context"),
        (429, "insufficient_quota", "account"),
        (200, "<html>Welcome</html>", "BELAY_BASE_URL"),
    ] {
        let server = Server::model([response(status, &[], body)]);
        let error = ask(&server, None, &[]).await.unwrap_err();
        assert!(error.hint.contains(hint) && !error.message.contains("key-12345678"), "{error:?}");
        assert_eq!(server.posts().len(), 1);
    }
}

#[tokio::test]
async fn a_server_that_refuses_tools_gets_a_schema_unless_the_mode_is_set() {
    let refusal = || response(400, &[], r#"{"error":{"message":"m does not support tools"}}"#);
    let server = Server::model([refusal(), says(r#"{"tool":"now","arguments":{}}"#)]);
    assert_eq!(ask(&server, None, &[]).await.unwrap().calls[0].name, "now");
    let second = &server.posts()[1];
    assert!(second["tools"].is_null() && second["response_format"]["type"] == "json_schema");

    let server = Server::model([refusal(), calls("now", json!({}))]);
    assert!(ask(&server, Some(ToolMode::Native), &[]).await.unwrap_err().hint.contains("schema"));
}
