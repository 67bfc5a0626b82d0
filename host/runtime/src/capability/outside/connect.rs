//! Starts an outside server, or connects to one.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use belay_policy::root_cause;
use rmcp::model::ProtocolVersion;
use rmcp::service::{ClientLifecycleMode, ClientServiceExt};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};

use super::Outside;
use crate::call::last_words;
use crate::failure::{Failure, FailureKind, Remedy};
use crate::home::{Config, OutsideServer, Runtime};

/// A program gets these of the user's variables, and those that its settings name.
const PASSED_ON: [&str; 6] = ["HOME", "LANG", "PATH", "TMPDIR", "TZ", "USER"];
/// `npx` may first have to download it.
const START: Duration = Duration::from_secs(120);

impl Outside {
    pub async fn connect(runtime: &Runtime, name: &str) -> Result<Arc<Outside>, Failure> {
        let failed = |why: String| {
            let message = runtime.secrets.blank(&format!("the outside server {name} cannot be used: {why}"));
            Failure::new(FailureKind::Network, message)
                .hint(format!("check [mcp.{name}] in config.toml, and try its command or URL yourself"))
        };
        let mut config = Config::load(&runtime.home)?;
        let OutsideServer { command, env, url, secret } =
            config.servers.remove(name).ok_or_else(|| failed("it is not configured".into()))?;
        if runtime.plugin_names()?.iter().any(|plugin| plugin == name) {
            return Err(failed("a plugin has the same name".into()));
        }
        let is_named = |allowed: &String| allowed.split('.').next() == Some(name);
        if !runtime.policy().ceilings.iter().all(|ceiling| ceiling.policy.outside.iter().any(is_named)) {
            return Err(Failure::new(
                FailureKind::Denied,
                format!("the outside server {name} is beyond the ceiling"),
            )
            .with(Remedy::AskTeam));
        }
        let said = tempfile::NamedTempFile::new_in(runtime.home.path())
            .map_err(|error| Failure::io(runtime.home.path(), &error))?;
        let token = secret.map(|secret| runtime.secrets.value(&secret)).transpose()?;
        let client = config.net()?.client(|builder| builder.redirect(reqwest::redirect::Policy::none()))?;
        let lifecycle = ClientLifecycleMode::Auto {
            preferred_versions: vec![ProtocolVersion::V_2026_07_28],
            legacy_version: None,
        };
        let start = async {
            let service = if let Some(url) = url {
                let settings = token
                    .into_iter()
                    .fold(StreamableHttpClientTransportConfig::with_uri(url), |settings, token| {
                        settings.auth_header(token)
                    });
                ().serve_with_lifecycle(
                    StreamableHttpClientTransport::with_client(client, settings),
                    lifecycle,
                )
                .await
            } else {
                let mut program = tokio::process::Command::new(&command[0]);
                let own = PASSED_ON.iter().filter_map(|name| Some((name, std::env::var_os(name)?)));
                program.args(&command[1..]).env_clear().envs(own).envs(env).kill_on_drop(true);
                let child = TokioChildProcess::builder(program)
                    .stderr(said.reopen().map_or(Stdio::null(), Stdio::from))
                    .spawn();
                ().serve_with_lifecycle(
                    child.map_err(|error| format!("{}: {}", command[0], root_cause(&error)))?.0,
                    lifecycle,
                )
                .await
            };
            let service = service.map_err(|error| root_cause(&error))?;
            let tools = service.list_all_tools().await.map_err(|error| root_cause(&error))?;
            Ok(Arc::new(Outside { name: name.into(), tools, service }))
        };
        tokio::time::timeout(START, start).await.unwrap_or(Err("it did not answer".into())).map_err(
            |why: String| {
                // What the program said is the better cause, and the library's begins with the names of its types.
                let said =
                    last_words(&String::from_utf8_lossy(&std::fs::read(said.path()).unwrap_or_default()));
                failed(if said.is_empty() {
                    why.rsplit("] error: ").next().unwrap_or_default().into()
                } else {
                    said
                })
            },
        )
    }
}
