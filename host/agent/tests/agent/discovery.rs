//! Choosing a model. Every place that is looked at is a server of the test's own.

use belay_agent::ToolMode;
use belay_agent::discover::{Places, Settings, find};
use serde_json::json;

use crate::server::{Server, response};

fn local(supports_tools: bool) -> Server {
    Server::start(move |asked| match asked.path.as_str() {
        "/v1/models" => {
            response(200, &[], json!({"data": [{"id": "nomic-embed"}, {"id": "chat"}]}).to_string())
        }
        _ => {
            response(200, &[], json!({"chat_template_caps": {"supports_tools": supports_tools}}).to_string())
        }
    })
}

#[tokio::test]
async fn a_local_server_comes_before_a_key_and_says_which_mode_it_needs() {
    for (supports_tools, mode) in [(true, ToolMode::Native), (false, ToolMode::Schema)] {
        let (other, server) = (Server::start(|_| response(404, &[], "")), local(supports_tools));
        let url = format!("{}/v1", server.url);
        let places =
            Places { local: &[("Other", &other.url), ("Ours", &url)], variable: &|_| Some("key".into()) };
        let (model, why) = find(Settings::default(), &places).await.unwrap();
        assert_eq!(
            (model.server.model.as_str(), model.mode(), why.as_str()),
            ("chat", mode, "found Ours running")
        );

        let settings = Settings { tool_mode: Some(ToolMode::Native), ..Settings::default() };
        assert_eq!(find(settings, &places).await.unwrap().0.mode(), ToolMode::Native);
    }
}

#[tokio::test]
async fn a_key_is_used_when_no_server_is_there() {
    // Choosing a hosted service sends nothing to it.
    let variable = |name: &str| (name == "OPENROUTER_API_KEY").then(|| "key".to_owned());
    let (_, why) = find(Settings::default(), &Places { local: &[], variable: &variable }).await.unwrap();
    assert!(why.contains("OPENROUTER_API_KEY"));
    let error = find(Settings::default(), &Places { local: &[], variable: &|_| None }).await.err().unwrap();
    assert!(error.hint.contains("BELAY_BASE_URL"));
}

#[tokio::test]
async fn none_looks_nowhere() {
    let server = local(true);
    let settings = Settings { model: Some("none".into()), ..Settings::default() };
    assert!(find(settings, &Places { local: &[("Ours", &server.url)], variable: &|_| None }).await.is_err());
    assert!(server.asked().is_empty());
}
