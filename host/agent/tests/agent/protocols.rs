//! What every protocol does alike: text, usage, caching, and the two tool modes.

use belay_agent::{Api, Model, Prices, Request, Settings, ToolMode, Usage};
use serde_json::{Value, json};

use crate::mock::{Mock, answer, call, called, events, made, message, result, user, words};
use crate::server::{says, stream};
use crate::strict::{list, require};

const PRICES: Prices = Prices { input: 1e6, cached: 1e5, output: 2e6 };

fn in_mode(mode: ToolMode) -> Settings {
    Settings { tool_mode: Some(mode), ..Settings::default() }
}

#[tokio::test]
async fn words_calls_and_cost_come_the_same_from_each() {
    for api in Api::ALL {
        let reply = answer(api, "Looking.", &[("a", "read", r#"{"path":"x"}"#), ("b", "now", "{}")], false);
        let mut mock =
            Mock::new(api, [reply]).set("m", Settings { prices: Some(PRICES), ..Settings::default() });
        let reply = mock.reply().await.unwrap();
        assert_eq!((&*reply.text, &*mock.heard), ("Looking.", "Looking."));
        assert_eq!(made(&reply), json!([["read", {"path": "x"}], ["now", {}]]));
        assert_eq!(
            reply.usage,
            Usage { input: 100, cached: 90, output: 5, cost: Some(29.0), ..Usage::default() }
        );
    }
}

#[tokio::test]
async fn usage_is_estimated_or_taken_from_the_server_and_adds_up() {
    let billed = json!({"usage": {"prompt_tokens": 7, "completion_tokens": 1, "cost": 0.5}});
    let mut mock = Mock::new(Api::Chat, [says("12345678"), stream(&format!("C \"a\"\nF stop\n{billed}"))]);
    mock.tools.clear();
    let mut usage = mock.reply().await.unwrap().usage;
    assert_eq!(usage, Usage { input: 3, output: 2, estimated: true, ..Usage::default() });
    usage += mock.reply().await.unwrap().usage;
    assert_eq!(usage, Usage { input: 10, output: 3, estimated: true, cost: Some(0.5), ..Usage::default() });
}

#[tokio::test]
async fn anthropic_is_asked_to_cache_a_prefix_that_does_not_change() {
    let mut writes = message(&[json!({"type": "text", "text": "ok"})], "end_turn");
    writes[0]["message"]["usage"] = json!({"input_tokens": 2, "cache_creation_input_tokens": 100});
    let mock = Mock::new(Api::Anthropic, [events(&writes), call(Api::Anthropic, "now", "{}")]);
    let mut mock = mock.set("m", Settings { prices: Some(PRICES), ..Settings::default() });
    let usage = mock.reply().await.unwrap().usage;
    assert_eq!((usage.input, usage.cost), (102, Some(137.0)));

    let mut history = vec![user("Go")];
    for _ in 0..4 {
        mock.step(&mut history).await;
    }
    let [.., before, last] = &mock.server.posts()[..] else { panic!("too few requests") };
    let marked = |blocks: &Value| list(blocks).last().unwrap()["cache_control"]["type"] == "ephemeral";
    assert!(
        [&last["tools"], &last["system"], &last["messages"][4]["content"], &last["messages"][6]["content"]]
            .into_iter()
            .all(marked)
    );
    let plain =
        |body: &Value| body["messages"].to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
    assert!(plain(last).starts_with(plain(before).trim_end_matches(']')));
}

#[tokio::test]
async fn with_no_tools_the_reply_is_plain_text_in_any_mode() {
    let history = [user("Go"), called(&["a"]), result("a", "noon"), user("Sum it up.")];
    for (api, mode) in Api::ALL.into_iter().flat_map(|api| [(api, ToolMode::Native), (api, ToolMode::Schema)])
    {
        let mut mock =
            Mock::new(api, [words(api, "Done."), answer(api, "Do", &[], true)]).set("m", in_mode(mode));
        mock.tools.clear();
        assert_eq!(mock.ask(&history).await.unwrap().text, "Done.");
        let body = mock.last();
        assert!(["tools", "format", "response_format"].iter().all(|key| body[key].is_null()));
        assert!(body.to_string().contains(r"Result:\nnoon\n\nSum it up."));
        assert_eq!(
            (&*mock.ask(&history).await.unwrap().text, mock.provider.take_warnings().len()),
            ("Do", 1)
        );
    }
}

#[tokio::test]
async fn in_schema_mode_a_reply_is_one_call() {
    let (whole, cut) =
        (r#"{"tool":"find","arguments":{"limit":"3"}}"#, r#"{"tool":"write","arguments":{"text":"mi"#);
    for api in Api::ALL {
        let mut mock =
            Mock::new(api, [words(api, whole), words(api, cut)]).set("m", in_mode(ToolMode::Schema));
        let mut history = vec![user("Go")];
        assert_eq!(made(&mock.step(&mut history).await), json!([["find", {"limit": 3}]]));
        let call = mock.step(&mut history).await.calls.remove(0);
        assert!(call.name == "write" && call.fault.is_some() && mock.heard.is_empty());
        assert!(
            mock.last()["tools"].is_null()
                && mock.last().to_string().contains("write(path?, text?): Does it.")
        );
    }
}

#[tokio::test]
async fn a_withheld_tool_leaves_the_schema_and_stays_in_the_prompt() {
    for (api, schema) in
        [(Api::Chat, "/response_format/json_schema/schema/anyOf"), (Api::Ollama, "/format/anyOf")]
    {
        let mut mock = Mock::new(api, [words(api, r#"{"tool":"now"}"#)]).set("m", in_mode(ToolMode::Schema));
        mock.reply().await.unwrap();
        let (withheld, messages) = (&["read".into(), "write".into()], &[user("Go")]);
        let request = Request { instructions: "Be brief.", tools: &mock.tools, withheld, messages };
        mock.provider.reply(&request, &mut |_| {}).await.unwrap();
        let open = |body: &Value| list(body.pointer(schema).unwrap()).len();
        let posts = mock.server.posts();
        assert_eq!((open(&posts[0]), open(&posts[1]), &posts[0]["messages"]), (4, 2, &posts[1]["messages"]));
    }
}

#[tokio::test]
async fn a_server_that_refuses_tools_gets_a_schema_unless_the_mode_is_set() {
    for api in [Api::Chat, Api::Ollama] {
        let rule = |body: &Value| require(body["tools"].is_null(), "m does not support tools");
        let mut mock = Mock::picky(api, [words(api, r#"{"tool":"now","arguments":{}}"#)], rule);
        assert_eq!(made(&mock.reply().await.unwrap()), json!([["now", {}]]));
        assert_eq!(mock.provider.mode(), ToolMode::Schema);
        assert!(mock.set("m", in_mode(ToolMode::Native)).reply().await.unwrap_err().hint.contains("schema"));
    }
}
