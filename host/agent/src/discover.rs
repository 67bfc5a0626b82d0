//! Chooses a model: the configured one, else a local server, else a key in the environment.

use std::time::Duration;

use serde_json::Value;

use crate::openai::client;
use crate::{ModelError, OpenAi, Server, ToolMode};

/// What the user set. Anything may be left out.
#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub base_url: Option<String>,
    pub model: Option<String>,
    pub api_key: Option<String>,
    pub tool_mode: Option<ToolMode>,
}

/// Where to look when no server is configured.
pub struct Places<'a> {
    /// Names and base URLs.
    pub local: &'a [(&'a str, &'a str)],
    pub variable: &'a dyn Fn(&str) -> Option<String>,
}

pub const LOCAL_SERVERS: [(&str, &str); 3] = [
    ("Ollama", "http://127.0.0.1:11434/v1"),
    ("llama.cpp", "http://127.0.0.1:8080/v1"),
    ("LM Studio", "http://127.0.0.1:1234/v1"),
];

/// The variable that holds a key, its service's OpenAI-compatible address, and a model to start with.
const SERVICES: [(&str, &str, &str); 4] = [
    ("OPENAI_API_KEY", "https://api.openai.com/v1", "gpt-4.1"),
    ("ANTHROPIC_API_KEY", "https://api.anthropic.com/v1", "claude-sonnet-4-5"),
    ("GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai", "gemini-flash-latest"),
    ("OPENROUTER_API_KEY", "https://openrouter.ai/api/v1", "openrouter/auto"),
];

const HOW_TO: &str = "start Ollama, llama.cpp or LM Studio, or set BELAY_BASE_URL and BELAY_MODEL (and BELAY_API_KEY if it needs one)";

/// The model, and in words, why it was chosen.
pub async fn find(settings: Settings, places: &Places<'_>) -> Result<(OpenAi, String), ModelError> {
    if settings.model.as_deref() == Some("none") {
        return Err(ModelError::new("no model is in use, because the model is set to `none`", HOW_TO));
    }
    let (server, why) = server(&settings, places).await?;
    let mode = match settings.tool_mode {
        None if lacks_tools(&server).await => Some(ToolMode::Schema),
        mode => mode,
    };
    Ok((OpenAi::new(server, mode)?, why))
}

async fn server(settings: &Settings, places: &Places<'_>) -> Result<(Server, String), ModelError> {
    if let Some(url) = &settings.base_url {
        let mut server =
            Server::new(url, settings.model.as_deref().unwrap_or_default(), settings.api_key.clone())?;
        if server.model.is_empty() {
            let unlisted = || {
                ModelError::new(
                    format!("no list of models came from {}", server.base_url),
                    "check that it is running, or set BELAY_MODEL",
                )
            };
            server.model =
                models(&server, Duration::from_secs(10)).await.into_iter().next().ok_or_else(unlisted)?;
        }
        return Ok((server, "as configured".into()));
    } else if settings.api_key.is_some() {
        return Err(ModelError::new(
            "an API key is set, but not the server that it is for",
            "set BELAY_BASE_URL too",
        ));
    }

    let is_wanted = |name: &String| {
        settings.model.as_ref().is_none_or(|model| name == model || *name == format!("{model}:latest"))
    };
    for (name, url) in places.local {
        let server = Server::new(url, "", None)?;
        if let Some(model) = models(&server, Duration::from_secs(1)).await.into_iter().find(is_wanted) {
            return Ok((Server { model, ..server }, format!("found {name} running")));
        }
    }
    for (variable, url, model) in SERVICES {
        if let Some(key) = (places.variable)(variable) {
            let why = format!("found {variable}, so what the tools read is sent there");
            return Ok((Server::new(url, settings.model.as_deref().unwrap_or(model), Some(key))?, why));
        }
    }
    let wanted = settings.model.as_ref().map_or("a model".into(), |model| format!("the model `{model}`"));
    Err(ModelError::new(format!("found neither a local server with {wanted} nor an API key"), HOW_TO))
}

async fn get(server: &Server, url: &str, timeout: Duration) -> Option<Value> {
    let request = server.authorise(client(server).ok()?.get(url).timeout(timeout));
    request.send().await.ok()?.error_for_status().ok()?.json().await.ok()
}

/// The server's chat models.
async fn models(server: &Server, timeout: Duration) -> Vec<String> {
    let list = get(server, &format!("{}/models", server.base_url), timeout).await.unwrap_or_default();
    let names = list["data"].as_array().into_iter().flatten().filter_map(|model| model["id"].as_str());
    names
        .filter(|name| {
            !["embed", "minilm", "bge-", "rerank"].iter().any(|word| name.to_lowercase().contains(word))
        })
        .map(String::from)
        .collect()
}

/// llama.cpp accepts `tools` for any model and then ignores them, but tells the truth here.
/// Other servers refuse the request, which the provider then makes the other way.
async fn lacks_tools(server: &Server) -> bool {
    let url = format!("{}/props", server.base_url.trim_end_matches("/v1"));
    !SERVICES.iter().any(|(_, service, _)| *service == server.base_url)
        && get(server, &url, Duration::from_secs(3))
            .await
            .is_some_and(|props| props["chat_template_caps"]["supports_tools"] == false)
}
