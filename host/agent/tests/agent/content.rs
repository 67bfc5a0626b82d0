//! What is in a reply: calls that were cut off, quoted values, calls written as text, and thinking.

use belay_agent::{Api, Settings};
use serde_json::{Value, json};

use crate::mock::{Mock, answer, call, chat, events, made, message, output, tool, user, words};
use crate::server::stream;

/// A reply whose text comes a character at a time.
fn spelled(text: &str) -> Mock {
    let lines: String = text.chars().map(|piece| format!("C {}\n", json!(piece))).collect();
    Mock::new(Api::Chat, [stream(&format!("{lines}F stop\n[DONE]"))])
}

#[tokio::test]
async fn arguments_that_are_cut_off_anywhere_are_never_completed() {
    let whole = r#"{"path":"todo","text":"milk, eggs"}"#;
    for api in Api::ALL {
        // Some servers give the wrong reason. With the right one, even what parses is not trusted.
        let cuts = (1..whole.len()).map(|at| (at, false)).chain([0, 20, whole.len()].map(|at| (at, true)));
        for (at, says_so) in cuts {
            let cut = answer(api, "", &[("a", "write", &whole[..at])], says_so);
            let (mut mock, mut history) = (Mock::new(api, [cut, words(api, "ok")]), vec![user("Go")]);
            let call = mock.step(&mut history).await.calls.remove(0);
            assert_eq!(call.arguments, json!({}), "{api:?} {at}");
            assert!(call.fault.unwrap().contains("cut off"));
            mock.step(&mut history).await;
            assert!(!mock.last().to_string().contains("todo"));
        }
    }
}

#[tokio::test]
async fn a_call_that_its_server_never_closed_is_not_made() {
    let mut unclosed =
        message(&[json!({"type": "tool_use", "id": "a", "name": "write", "input": ""})], "tool_use");
    unclosed.retain(|event| event["type"] != "content_block_stop");
    let mut undone = output(&[json!({"type": "function_call", "name": "write"})], "completed");
    undone.retain(|event| event["type"] != "response.output_item.done");
    undone.last_mut().unwrap()["response"]["output"] = json!([]);
    for (api, all) in [(Api::Anthropic, unclosed), (Api::Responses, undone)] {
        assert!(Mock::new(api, [events(&all)]).reply().await.unwrap().calls[0].fault.is_some(), "{api:?}");
    }
}

#[tokio::test]
async fn quoted_values_are_unquoted_only_where_text_is_ruled_out() {
    let sent = json!({"limit": "3", "deep": "false", "tags": "[\"a\"]", "zip": "01234"}).to_string();
    for api in Api::ALL {
        let reply = Mock::new(api, [call(api, "find", &sent)]).reply().await.unwrap();
        assert_eq!(
            made(&reply),
            json!([["find", {"limit": 3, "deep": false, "tags": ["a"], "zip": "01234"}]])
        );
    }
    let (number, list) =
        (json!({"type": "integer"}), json!({"type": "array", "items": {"$ref": "#/$defs/n"}}));
    for (schema, sent, expected) in [
        (number.clone(), json!("18446744073709551615"), json!(u64::MAX)),
        (number.clone(), json!("3.5"), json!("3.5")),
        (number.clone(), json!("03"), json!("03")),
        (number.clone(), json!("true"), json!("true")),
        (json!({"type": "number"}), json!("0.25"), json!(0.25)),
        (
            json!({"type": "number"}),
            json!("123456789012345678901234567890"),
            json!("123456789012345678901234567890"),
        ),
        (json!({"type": ["integer", "string"]}), json!("3"), json!("3")),
        (json!({"anyOf": [number, {"type": "null"}]}), json!("3"), json!(3)),
        (json!({"enum": [1, 2]}), json!("2"), json!(2)),
        (json!({}), json!("3"), json!("3")),
        (list.clone(), json!("[\"1\", 2]"), json!([1, 2])),
        (list, json!("[1, 2"), json!("[1, 2")),
        (json!({"type": "object", "additionalProperties": number}), json!({"k": "1"}), json!({"k": 1})),
    ] {
        let mut mock = Mock::new(Api::Chat, [call(Api::Chat, "f", &json!({"x": sent}).to_string())]);
        mock.tools = vec![tool("f", json!({"properties": {"x": schema}, "$defs": {"n": number}}))];
        assert_eq!(made(&mock.reply().await.unwrap()), json!([["f", {"x": expected}]]), "{schema}");
    }
}

#[tokio::test]
async fn a_call_written_as_text_is_a_call_and_is_not_shown() {
    let (now, read) = (json!(["now", {}]), json!(["read", {"path": "x"}]));
    let object = r#"{"name":"now","arguments":{}}"#;
    for (text, prose, expected) in [
        (format!("<tool_call>{object}</tool_call>"), "", json!([now])),
        (format!("```json\n{object}\n```"), "", json!([now])),
        (r#"{"name": "read", "parameters": {"path": "x"}}"#.into(), "", json!([read])),
        (
            "<tool_call><function=read><parameter=path>x</parameter></function></tool_call>".into(),
            "",
            json!([read]),
        ),
        (
            "<function=find>\n<parameter=limit>\n3\n</parameter>\n</function>".into(),
            "",
            json!([["find", {"limit": 3}]]),
        ),
        (
            format!("1 < 2.\n<tool_call>\n{object}\n</tool_call>\n<tool_call>{object}"),
            "1 < 2.\n",
            json!([now, now]),
        ),
    ] {
        let mut mock = spelled(&text);
        let reply = mock.reply().await.unwrap();
        assert_eq!((made(&reply), &*reply.text, &*mock.heard), (expected, prose, prose), "{text}");
    }
    for cut in [
        r#"<tool_call>{"name":"write","arguments":{"text":"milk, eg"#,
        r#"{"name":"write","arguments":{"text":"milk"}"#,
        "<tool_call><function=write><parameter=path>a</parameter><parameter=text>milk, eg",
        "<tool_call><function=write><parameter=path>a</parameter>",
    ] {
        let call = spelled(cut).reply().await.unwrap().calls.remove(0);
        assert!(call.name == "write" && call.fault.is_some() && call.arguments == json!({}), "{cut}");
    }
}

#[tokio::test]
async fn text_that_only_looks_like_a_call_is_text() {
    let markup = r#"<tool_call>{"name":"now","arguments":{}}</tool_call>"#;
    for text in [
        markup.replace("now", "other"),
        format!("The file says:\n```\n{markup}"),
        format!("It says {markup}, which I ignored."),
        r#"{"name": "now", "size": 3}"#.into(),
        "a <tool".into(),
    ] {
        let mut mock = spelled(&text);
        let reply = mock.reply().await.unwrap();
        assert_eq!((made(&reply), &reply.text, &mock.heard), (json!([]), &text, &text));
    }
    let beside_a_call = answer(Api::Chat, markup, &[("a", "find", "{}")], false);
    assert_eq!(made(&Mock::new(Api::Chat, [beside_a_call]).reply().await.unwrap()), json!([["find", {}]]));
    let switched_off = spelled(markup).set("m", Settings { text_calls: Some(false), ..Settings::default() });
    for mut mock in [switched_off, Mock::new(Api::Anthropic, [words(Api::Anthropic, markup)])] {
        assert_eq!(made(&mock.reply().await.unwrap()), Value::Array(Vec::new()));
    }
}

#[tokio::test]
async fn thinking_is_not_the_answer() {
    for (text, expected) in [
        ("<think>hm, € < 2</think>\nNoon.", "Noon."),
        ("</think>Noon.", "Noon."),
        ("Use <think> tags", "Use <think> tags"),
        ("<thi", "<thi"),
    ] {
        let mut mock = spelled(text);
        assert_eq!((&*mock.reply().await.unwrap().text, &*mock.heard), (expected, expected));
    }
    assert_eq!(chat("C \"<think>hm</t\"\nC \"hink>Noon.\"\n[DONE]").await.unwrap().text, "Noon.");
    assert!(chat("C \"<think>hm\"\nF length\n[DONE]").await.unwrap_err().message.contains("token limit"));
    for api in Api::ALL {
        let error = Mock::new(api, [answer(api, "", &[], true)]).reply().await.unwrap_err();
        assert!(error.message.contains("token limit") && error.hint.contains("max_output"), "{error}");
    }
}
