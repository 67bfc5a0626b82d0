//! The default models, and models that have shut down or soon will.

use belay_agent::discover::{Places, SERVICES, find};
use belay_agent::{Api, Model, Settings};
use serde_json::{Value, json};

use crate::mock::{Mock, call, made};
use crate::server::{Server, response};

/// A server that lists `models`, and answers every request for a reply with `refusal`.
fn listing(api: Api, models: Value, refusal: Vec<u8>) -> Mock {
    let server = Server::start(move |asked| match asked.method.as_str() {
        "GET" => response(200, &[], json!({"data": models}).to_string()),
        _ => refusal.clone(),
    });
    Mock { server, ..Mock::new(api, []) }
}

fn openai_models() -> Value {
    json!([
        {"id": "gone", "shutdown_date": "2020-01-14"},
        {"id": "going", "shutdown_date": "2999-01-14"},
        {"id": "text-embedding-3-small", "shutdown_date": null},
        {"id": "staying", "shutdown_date": null},
    ])
}

#[tokio::test]
async fn the_default_models_take_what_they_are_sent() {
    let [openai, anthropic, ..] = SERVICES;
    // BELAY_BASE_URL always starts in Chat Completions, where OpenAI's default takes no tools.
    for (model, first, last) in [
        (openai.model, Api::Responses, Api::Responses),
        (openai.model, Api::Chat, Api::Responses),
        (anthropic.model, Api::Anthropic, Api::Anthropic),
    ] {
        let mut mock = Mock::new(first, [call(last, "now", "{}")]).set(model, Settings::default());
        let reply = mock.reply().await.unwrap();
        assert_eq!((made(&reply), mock.provider.api()), (json!([["now", {}]]), last));
        assert_eq!(reply.usage.retries == 0, first == last);
    }
}

#[tokio::test]
async fn a_model_with_a_shutdown_date_is_not_chosen_and_is_warned_of() {
    let mock = listing(Api::Chat, openai_models(), Vec::new());
    let settings = Settings { base_url: Some(mock.server.url.clone()), ..Settings::default() };
    let (chosen, _) = find(settings, &Places { local: &[], variable: &|_| None }).await.unwrap();
    assert_eq!((chosen.name(), chosen.shutdown_warning().await), ("staying", None));

    let warning = mock.set("going", Settings::default()).provider.shutdown_warning().await.unwrap();
    assert!(warning.starts_with("going shuts down on 2999-01-14; a current model there is staying"));
}

#[tokio::test]
async fn a_model_that_is_gone_gets_the_name_of_a_current_one() {
    let not_found = |status| response(status, &[], r#"{"error":{"code":"model_not_found"}}"#);
    let anthropic = json!([
        {"id": "gone", "lifecycle": "retired", "retires_at": "2020-01-14T00:00:00Z"},
        {"id": "staying", "lifecycle": "deprecated", "retires_at": "2020-01-14T00:00:00Z"},
    ]);
    for (api, models, refusal, model, start) in [
        (Api::Responses, openai_models(), not_found(400), "gone", "gone shut down on 2020-01-14"),
        (Api::Chat, openai_models(), not_found(404), "unlisted", "a current model"),
        (Api::Anthropic, anthropic, response(404, &[], "{}"), "gone", "gone shut down on 2020-01-14"),
    ] {
        let mut mock = listing(api, models, refusal).set(model, Settings::default());
        let hint = mock.reply().await.unwrap_err().hint;
        assert!(hint.starts_with(start) && hint.contains("is staying: run `belay init`"), "{hint}");
        assert_eq!(mock.requests(), 1);
    }
    let mut listed = listing(Api::Chat, openai_models(), not_found(404)).set("staying", Settings::default());
    assert!(listed.reply().await.unwrap_err().hint.contains("BELAY_BASE_URL"));
}
