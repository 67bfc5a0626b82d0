//! What goes back to a model in later requests, and what does not.

use belay_agent::{Api, Message, Reply, Settings};
use serde_json::{Value, json};

use crate::mock::{Mock, answer, call, called, events, message, output, result, user, words};
use crate::server::{response, says, stream};
use crate::strict::{list, require};

fn replies(body: &Value) -> Vec<&Value> {
    list(&body["messages"]).iter().filter(|message| message["role"] == "assistant").collect()
}

/// A history with a call from a model that left no reasoning.
fn foreign() -> Vec<Message> {
    vec![user("Go"), called(&["x", "y"]), result("x", "1"), result("y", "2")]
}

#[tokio::test]
async fn any_provider_goes_on_from_any_other_and_gets_only_its_own_reasoning() {
    let long_id = "i".repeat(70);
    for (first, second) in Api::ALL.into_iter().flat_map(|first| Api::ALL.map(|second| (first, second))) {
        let calls =
            [("functions.now:0", "now", "{}"), (&*long_id, "no such.tool", "{}"), ("c", "write", "{\"a")];
        let mut history = vec![user("Go")];
        Mock::new(first, [answer(first, "Looking.", &calls, false)]).step(&mut history).await;
        history.push(user("hurry"));
        for model in ["m", "other"] {
            let mut mock = Mock::new(second, [words(second, "ok")]).set(model, Settings::default());
            mock.ask(&history).await.unwrap();
            let sent = mock.last().to_string();
            assert_eq!(sent.contains("thought-of"), first == second && model == "m", "{first:?} {second:?}");
            assert!(
                ["Looking.", "now ran", "write ran", "hurry"]
                    .iter()
                    .all(|words| sent.matches(words).count() == 1)
            );
            assert_eq!(mock.requests(), 1);
        }
    }
}

#[tokio::test]
async fn an_id_is_rewritten_only_if_it_is_taken_or_would_be_refused() {
    let again = answer(Api::Chat, "", &[("functions.now:0", "now", "{}")], false);
    let (mut kimi, mut history) = (Mock::new(Api::Chat, [again]), vec![user("Go")]);
    let (first, second) = (kimi.step(&mut history).await, kimi.step(&mut history).await);
    assert_ne!(first.calls[0].id, second.calls[0].id);
    assert_eq!(kimi.last()["messages"][2]["tool_calls"][0]["id"], "functions.now:0");

    let mut claude = Mock::new(Api::Anthropic, [words(Api::Anthropic, "ok")]);
    claude.ask(&history).await.unwrap();
    claude.ask(&history).await.unwrap();
    assert_eq!(claude.server.posts()[0], claude.last());
    assert_eq!(claude.last()["messages"][3]["content"][0]["id"], second.calls[0].id);
}

#[tokio::test]
async fn a_server_that_wants_short_ids_and_strict_turns_gets_them() {
    let mut mock = Mock::picky(Api::Chat, [says("ok")], |body| {
        list(&body["messages"]).windows(2).filter(|pair| pair[0]["role"] == "tool").try_for_each(|pair| {
            require(
                pair[0]["tool_call_id"].as_str().unwrap().len() == 9,
                "Tool call id must have a length of 9",
            )?;
            require(pair[1]["role"] != "user", "Unexpected role 'user' after role 'tool'")
        })
    });
    assert_eq!(mock.ask(&[foreign(), vec![user("hurry")]].concat()).await.unwrap().usage.retries, 1);
}

#[tokio::test]
async fn reasoning_goes_on_every_turn_for_a_server_that_needs_it() {
    // By its name it is known; otherwise one refusal teaches it.
    for (model, requests) in [("deepseek-chat", 2), ("m", 3)] {
        let mock = Mock::picky(Api::Chat, [call(Api::Chat, "now", "{}")], |body| {
            let has_it = replies(body).iter().all(|reply| reply["reasoning_content"].is_string());
            require(has_it, "The `reasoning_content` in the thinking mode must be passed back to the API.")
        });
        let (mut mock, mut history) = (mock.set(model, Settings::default()), foreign());
        mock.step(&mut history).await;
        mock.step(&mut history).await;
        let sent: Value =
            replies(&mock.last()).iter().map(|reply| reply["reasoning_content"].clone()).collect();
        assert_eq!((sent, mock.requests()), (json!(["", "thought-of-chat"]), requests));
    }
}

#[tokio::test]
async fn reasoning_is_kept_from_a_server_that_refuses_it() {
    let mut mock = Mock::picky(Api::Chat, [call(Api::Chat, "now", "{}")], |body| {
        require(!body.to_string().contains("reasoning"), "property 'reasoning_content' is unsupported")
    });
    let mut history = vec![user("Go")];
    for retries in [0, 1, 0] {
        assert_eq!(mock.step(&mut history).await.usage.retries, retries);
    }
}

#[tokio::test]
async fn a_thought_signature_stays_on_its_call() {
    let lines = r#"T {"id":"a","function":{"name":"now","arguments":"{}"},"extra_content":{"google":{"thought_signature":"c2ln"}}}
                   T {"id":"b","function":{"name":"read","arguments":"{\"path\":\"x\"}"}}
                   [DONE]"#;
    let signatures = |body: &Value| -> Value {
        let calls = replies(body).into_iter().flat_map(|reply| list(&reply["tool_calls"]));
        calls.map(|call| call["extra_content"]["google"]["thought_signature"].clone()).collect()
    };
    for model in ["gemini-3", "m"] {
        let mock = Mock::picky(Api::Chat, [stream(lines)], |body| {
            let is_signed =
                replies(body).iter().all(|reply| reply["tool_calls"][0]["extra_content"].is_object());
            require(is_signed, "Function call is missing a thought_signature")
        });
        let (mut mock, mut history) = (mock.set(model, Settings::default()), foreign());
        mock.step(&mut history).await;
        mock.ask(&history).await.unwrap();
        assert_eq!(signatures(&mock.last()), json!(["skip_thought_signature_validator", null, "c2ln", null]));

        let mut other = Mock::new(Api::Chat, [says("ok")]).set("other", Settings::default());
        other.ask(&history).await.unwrap();
        assert!(!other.last().to_string().contains("extra_content"));
    }
}

#[tokio::test]
async fn reasoning_details_go_back_merged() {
    let sealed = json!({"type": "reasoning.encrypted", "index": 0, "data": "d"});
    let part = |key: &str, text| json!({"type": "reasoning.text", "index": 0, key: text});
    let details =
        [part("text", "o"), part("text", "k"), part("signature", "c2ln"), sealed.clone(), sealed.clone()];
    let lines = details
        .map(|detail| format!("{}\n", json!({"choices": [{"delta": {"reasoning_details": [detail]}}]})));
    let mut mock = Mock::new(Api::Chat, [stream(&format!("{}C \"Hi\"\n[DONE]", lines.concat()))]);
    let mut history = vec![user("Go")];
    mock.step(&mut history).await;
    mock.step(&mut history).await;
    let merged = json!({"type": "reasoning.text", "index": 0, "text": "ok", "signature": "c2ln"});
    assert_eq!(mock.last()["messages"][2]["reasoning_details"], json!([merged, sealed, sealed]));
}

#[tokio::test]
async fn signed_thinking_goes_back_as_it_came() {
    let thinking = |text, signature| json!({"type": "thinking", "thinking": text, "signature": signature});
    let uses = |id, input: Value| json!({"type": "tool_use", "id": id, "name": "now", "input": input});
    let blocks = |input: Value| {
        let redacted = json!({"type": "redacted_thinking", "data": "d"});
        vec![thinking("", "s1"), uses("a", input.clone()), redacted, thinking("hm", "s2"), uses("b", input)]
    };
    let sent = [blocks(json!("{}")), vec![thinking("unsigned", "")]].concat();
    let (mut mock, mut history) =
        (Mock::new(Api::Anthropic, [events(&message(&sent, "tool_use"))]), vec![user("Go")]);
    mock.step(&mut history).await;
    let mut restarted = mock.set("m", Settings::default());
    restarted.ask(&history).await.unwrap();
    assert_eq!(restarted.last()["messages"][1]["content"], json!(blocks(json!({}))));
}

#[tokio::test]
async fn reasoning_that_is_refused_is_stripped_once_and_for_good() {
    for (api, complaint) in [
        (Api::Anthropic, "Invalid `signature` in `thinking` block"),
        (Api::Responses, "The encrypted content for item rs_1 could not be verified."),
    ] {
        let rule = move |body: &Value| require(!body.to_string().contains("thought-of"), complaint);
        let (mut mock, mut history) = (Mock::picky(api, [call(api, "now", "{}")], rule), vec![user("Go")]);
        for retries in [0, 1, 0] {
            assert_eq!(mock.step(&mut history).await.usage.retries, retries, "{api:?}");
        }
    }
}

#[tokio::test]
async fn reasoning_that_was_not_stored_is_not_referred_to() {
    let items = [
        json!({"type": "reasoning", "id": "rs_1", "summary": []}),
        json!({"type": "function_call", "id": "fc_1", "call_id": "a", "name": "now", "arguments": "{}"}),
    ];
    let (mut mock, mut history) =
        (Mock::new(Api::Responses, [events(&output(&items, "completed"))]), vec![user("Go")]);
    mock.step(&mut history).await;
    mock.step(&mut history).await;
    assert_eq!(
        mock.last()["input"][1],
        json!({"type": "function_call", "call_id": "a", "name": "now", "arguments": "{}"})
    );
}

#[tokio::test]
async fn results_come_first_in_one_message_and_in_the_order_of_their_calls() {
    let mut mock = Mock::new(Api::Anthropic, [words(Api::Anthropic, "ok")]);
    mock.ask(&[user("Go"), called(&["a", "b"]), result("b", "B"), user("hurry"), result("a", "A")])
        .await
        .unwrap();
    let body = mock.last();
    let said = |block: &Value| block.get("content").unwrap_or(&block["text"]).clone();
    assert_eq!(list(&body["messages"]).len(), 3);
    assert_eq!(
        list(&body["messages"][2]["content"]).iter().map(said).collect::<Value>(),
        json!(["A", "B", "hurry"])
    );
}

#[tokio::test]
async fn a_history_that_is_cut_anywhere_is_still_accepted() {
    let said = |text: &str| Message::Model(Reply { text: text.into(), ..Reply::default() });
    let history = [
        foreign(),
        vec![user("and"), user("then"), said(" "), called(&["x"]), result("x", ""), said("Done."), user("")],
    ]
    .concat();
    for api in Api::ALL {
        let mut mock = Mock::new(api, [words(api, "ok")]);
        for (start, end) in (0..=history.len()).flat_map(|end| (0..=end).map(move |start| (start, end))) {
            let reply = mock.ask(&history[start..end]).await;
            assert_eq!(reply.map(|reply| reply.usage.retries).map_err(|error| error.message), Ok(0));
        }
    }
}

#[tokio::test]
async fn a_call_with_no_result_is_not_said_to_have_done_nothing() {
    for api in Api::ALL {
        let mut mock = Mock::new(api, [words(api, "ok")]);
        mock.ask(&[user("Go"), called(&["a"]), user("hello")]).await.unwrap();
        assert!(mock.last().to_string().contains("may have had effects"));
    }
}

#[tokio::test]
async fn null_content_is_read_and_never_sent() {
    let call = json!({"id": "a", "function": {"name": "now", "arguments": "{}"}});
    let body =
        json!({"choices": [{"message": {"role": "assistant", "content": null, "tool_calls": [call]}}]});
    let (mut mock, mut history) =
        (Mock::new(Api::Chat, [response(200, &[], body.to_string())]), vec![user("Go")]);
    mock.step(&mut history).await;
    mock.ask(&history).await.unwrap();
    assert_eq!(mock.last()["messages"][2]["content"], "");

    let mut claude = Mock::new(Api::Anthropic, [words(Api::Anthropic, "ok")]);
    claude.ask(&history).await.unwrap();
    assert_eq!(
        claude.last()["messages"][1]["content"],
        json!([{"type": "tool_use", "id": "a", "name": "now", "input": {}}])
    );
}
