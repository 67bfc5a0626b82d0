//! Requests that some server would refuse: their schemas, names and keys.

use std::collections::HashSet;

use belay_agent::{Api, Model, Settings};
use serde_json::{Value, json};

use crate::mock::{Mock, call, made, tool, user, words};
use crate::server::says;
use crate::strict::{Verdict, every_node, list, require};

fn awkward() -> Value {
    json!({
        "anyOf": [{"required": ["q"]}, {"required": ["l"]}],
        "properties": {
            "q": {"type": ["string", "null"], "pattern": "\\d", "maxLength": 90000},
            "l": {"type": "array"},
            "pattern": {"$ref": "#/$defs/s"},
            "any": true,
            "maybe": {"oneOf": [{"const": "x"}, {"type": "null"}]},
            "tree": {"$ref": "#/$defs/tree"},
        },
        "additionalProperties": false,
        "$defs": {
            "s": {"type": "string"},
            "tree": {"type": "object", "properties": {"next": {"$ref": "#/$defs/tree"}}},
        },
    })
}

fn offered(body: &Value) -> impl Iterator<Item = &Value> {
    list(&body["tools"]).iter().map(|tool| tool.get("function").unwrap_or(tool))
}

fn llama_cpp(node: &Value) -> Verdict {
    let is_short = node["maxLength"].as_u64() < Some(2000);
    require(node["pattern"].is_null() && node["$ref"].is_null() && is_short, "no grammar")
}

fn gemini(node: &Value) -> Verdict {
    let is_known = ["additionalProperties", "const", "$ref"].iter().all(|key| node[key].is_null());
    require(
        is_known && node["type"].is_string(),
        "Invalid JSON payload at 'tools[0].function_declarations[0]'",
    )
}

#[tokio::test]
async fn each_server_gets_a_copy_of_a_schema_that_it_accepts() {
    let servers = Api::ALL.map(|api| (api, "m", llama_cpp as fn(&Value) -> Verdict, 1));
    for (api, model, rule, requests) in
        servers.into_iter().chain([(Api::Chat, "gemini-3", gemini as _, 1), (Api::Chat, "m", gemini as _, 2)])
    {
        let schema = |tool: &Value| tool.get("parameters").unwrap_or(&tool["input_schema"]).clone();
        let rule = move |body: &Value| offered(body).try_for_each(|tool| every_node(&schema(tool), &rule));
        let mut mock = Mock::picky(api, [words(api, "ok")], rule).set(model, Settings::default());
        mock.tools = vec![tool("f", awkward())];
        mock.reply().await.unwrap();
        let sent = schema(offered(&mock.last()).next().unwrap());
        assert_eq!((&sent["properties"]["pattern"], mock.requests()), (&json!({"type": "string"}), requests));
        assert_eq!(sent["properties"]["q"]["description"], "(pattern: \\d) (maxLength: 90000)");
    }
}

#[tokio::test]
async fn rules_that_were_not_sent_still_hold() {
    for (arguments, fault) in [
        (json!({"q": "1"}), None),
        (json!({"pattern": "1"}), Some("the call needs `q`, or `l`")),
        (json!({"q": "1".repeat(90_001)}), Some("`q` may have at most 90000 characters")),
    ] {
        let mut mock = Mock::new(Api::Chat, [call(Api::Chat, "f", &arguments.to_string())]);
        mock.tools = vec![tool("f", awkward())];
        assert_eq!(mock.reply().await.unwrap().calls[0].fault.as_deref(), fault);
    }
}

#[tokio::test]
async fn a_tool_whose_schema_cannot_be_sent_is_left_out_with_one_warning() {
    let doubling = |level: u32| {
        let next = json!({"$ref": format!("#/$defs/{}", level + 1)});
        (
            level.to_string(),
            if level < 14 { json!({"properties": {"a": next, "b": next}}) } else { json!({}) },
        )
    };
    let mut mock = Mock::new(Api::Chat, [says("ok")]);
    mock.tools.extend([
        tool("bomb", json!({"$ref": "#/$defs/0", "$defs": Value::from_iter((0..15).map(doubling))})),
        tool("remote", json!({"properties": {"a": {"$ref": "other.json"}}})),
        tool("text", json!({"type": "string"})),
    ]);
    for expected in [&["bomb", "remote", "text"][..], &[]] {
        mock.reply().await.unwrap();
        let warnings = mock.provider.take_warnings();
        assert_eq!(warnings.iter().filter_map(|text| text.split(' ').next()).collect::<Vec<_>>(), expected);
        assert_eq!(offered(&mock.last()).count(), 4);
    }
}

#[tokio::test]
async fn tool_names_are_made_safe_and_come_back_as_they_were() {
    let names = [
        "cal.add",
        "cal_add",
        "2do/list",
        "größe",
        &format!("{}1", "n".repeat(69)),
        &format!("{}2", "n".repeat(69)),
    ];
    let tools = names.map(|name| tool(name, json!({})));
    for api in Api::ALL {
        let mut mock = Mock::new(api, [words(api, "ok")]);
        mock.tools = tools.to_vec();
        mock.reply().await.unwrap();
        let sent: Vec<String> =
            offered(&mock.last()).map(|tool| tool["name"].as_str().unwrap().into()).collect();
        assert!(sent[1] == "cal_add" && sent.iter().all(|name| !name.starts_with(char::is_numeric)));

        // Alone, each has the name that it had among the others.
        for (tool, sent) in tools.iter().zip(sent) {
            let (mut mock, mut history) = (Mock::new(api, [call(api, &sent, "{}")]), vec![user("Go")]);
            mock.tools = vec![tool.clone()];
            assert_eq!(made(&mock.step(&mut history).await), json!([[tool.name, {}]]));
            mock.step(&mut history).await;
            assert!(mock.last().to_string().matches(&format!("\"name\":\"{sent}\"")).count() == 2);
        }
    }
}

#[tokio::test]
async fn the_limit_on_output_has_the_name_that_the_server_knows() {
    let settings = || Settings { max_output: Some(77), ..Settings::default() };
    let mut old = Mock::new(Api::Chat, [says("ok")]).set("m", settings());
    old.reply().await.unwrap();
    assert_eq!(old.last()["max_tokens"], 77);

    let refusal = r#"{"error":{"param":"max_tokens","code":"unsupported_parameter"}}"#;
    let new = Mock::picky(Api::Chat, [says("ok")], |body| require(body["max_tokens"].is_null(), refusal));
    let mut new = new.set("m", settings());
    for requests in [2, 3] {
        new.reply().await.unwrap();
        assert_eq!((new.requests(), &new.last()["max_completion_tokens"]), (requests, &json!(77)));
    }
}

#[tokio::test]
async fn what_a_request_can_do_without_is_dropped_when_refused() {
    for (api, key, refusal) in [
        (Api::Chat, "stream_options", "Extra inputs are not permitted: stream_options"),
        (
            Api::Chat,
            "max_tokens",
            "'max_tokens' is too large. This model's maximum context length is 8192 tokens",
        ),
        (
            Api::Responses,
            "include",
            r#"{"error":{"message":"Encrypted content is not supported","param":"include"}}"#,
        ),
    ] {
        let mut mock =
            Mock::picky(api, [words(api, "ok")], move |body| require(body[key].is_null(), refusal));
        for retries in [1, 0] {
            assert_eq!(mock.reply().await.unwrap().usage.retries, retries, "{key}");
        }
    }
}

#[tokio::test]
async fn a_refused_request_is_never_sent_again_unchanged() {
    for refusal in
        ["no", "bad reasoning_content", "bad signature", "unsupported max_tokens max_completion_tokens"]
    {
        let mut mock = Mock::picky(Api::Chat, [says("ok")], move |_| Err(refusal.into()));
        assert!(mock.reply().await.unwrap_err().message.contains(refusal));
        let distinct: HashSet<_> = mock.server.asked().into_iter().map(|asked| asked.body).collect();
        assert!(distinct.len() == mock.requests() && distinct.len() <= 2);
    }
}

#[tokio::test]
async fn a_model_that_has_tools_only_in_responses_is_asked_there() {
    let refusal =
        r#"{"error":{"message":"Function tools are not supported here","param":"reasoning_effort"}}"#;
    let rule = |body: &Value| require(body["messages"].is_null(), refusal);
    let mut mock = Mock::picky(Api::Chat, [call(Api::Responses, "now", "{}")], rule);
    let mut history = vec![user("Go")];
    for requests in [2, 3] {
        assert_eq!(made(&mock.step(&mut history).await), json!([["now", {}]]));
        assert_eq!((mock.requests(), mock.provider.api()), (requests, Api::Responses));
    }
}
