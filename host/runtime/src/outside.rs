//! Outside MCP servers. Neither the sandbox nor undo covers them, so each call is treated as a send.

use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;

use belay_agent::ToolSpec;
use belay_journal::Author;
use belay_policy::{Rule, nearest};
use rmcp::model::{CallToolRequestParams, ProtocolVersion, Tool};
use rmcp::service::{ClientLifecycleMode, ClientServiceExt, RoleClient, RunningService};
use rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig;
use rmcp::transport::{StreamableHttpClientTransport, TokioChildProcess};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::consent::{Act, Consent};
use crate::net::{are_all_from, root_cause, server_source};
use crate::runtime::ASK_THE_TEAM;
use crate::settings::{Config, Server};
use crate::{Failure, FailureKind, Receipt, Runtime, SendPreview, SendReceipt, Session, Status, model_name};

/// Said wherever such a server or its tool is shown.
pub const OUTSIDE: &str = "outside the sandbox and outside undo";
/// A program gets these of the user's variables, and those that its settings name.
const PASSED_ON: [&str; 6] = ["HOME", "LANG", "PATH", "TMPDIR", "TZ", "USER"];
/// `npx` may first have to download it.
const START: Duration = Duration::from_secs(120);

pub struct Outside {
    pub name: String,
    tools: Vec<Tool>,
    service: RunningService<RoleClient, ()>,
}

/// A call that awaits approval, as the journal stores it.
#[derive(Serialize, Deserialize)]
pub(crate) struct SavedCall {
    pub server: String,
    pub tool: String,
    pub arguments: Value,
    preview: SendPreview,
}

impl Outside {
    /// Each tool by the server's own name for it, and as a model is offered it.
    pub fn tools(&self) -> impl Iterator<Item = (&str, ToolSpec)> {
        self.tools.iter().map(|tool| {
            let description =
                format!("{} (This tool is {OUTSIDE}.)", tool.description.as_deref().unwrap_or_default());
            (
                &*tool.name,
                ToolSpec {
                    name: model_name(&self.name, &tool.name),
                    description,
                    schema: json!(tool.input_schema),
                },
            )
        })
    }
}

impl Runtime {
    /// The servers in `config.toml`. None is started.
    pub fn outside_names(&self) -> Result<Vec<String>, Failure> {
        Ok(Config::load(&self.home)?.servers.into_keys().collect())
    }

    pub async fn connect(&self, name: &str) -> Result<Arc<Outside>, Failure> {
        let failed = |why: String| {
            let message = self.secrets.blank(&format!("the outside server {name} cannot be used: {why}"));
            Failure::new(FailureKind::Network, message)
                .hint(format!("check [mcp.{name}] in config.toml, and try its command or URL yourself"))
        };
        let mut config = Config::load(&self.home)?;
        let Server { command, env, url, secret } =
            config.servers.remove(name).ok_or_else(|| failed("it is not configured".into()))?;
        if self.plugin_names()?.iter().any(|plugin| plugin == name) {
            return Err(failed("a plugin has the same name".into()));
        }
        let is_named = |allowed: &String| allowed.split('.').next() == Some(name);
        if !self.policy.ceilings.iter().all(|ceiling| ceiling.policy.outside.iter().any(is_named)) {
            return Err(Failure::new(
                FailureKind::Denied,
                format!("the outside server {name} is beyond the ceiling"),
            )
            .hint(ASK_THE_TEAM));
        }
        let said = tempfile::NamedTempFile::new_in(self.home.path())
            .map_err(|error| Failure::io(self.home.path(), &error))?;
        let token = secret.map(|secret| self.secrets.value(&secret)).transpose()?;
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
                let said = crate::explain::last_words(&String::from_utf8_lossy(
                    &std::fs::read(said.path()).unwrap_or_default(),
                ));
                failed(if said.is_empty() {
                    why.rsplit("] error: ").next().unwrap_or_default().into()
                } else {
                    said
                })
            },
        )
    }
}

impl Session<'_> {
    /// Starts each server, to offer its tools. Returns what kept any out.
    pub async fn offer_outside(&mut self) -> Result<Vec<Failure>, Failure> {
        let mut problems = Vec::new();
        for name in self.runtime.outside_names()? {
            match self.runtime.connect(&name).await {
                Ok(server) => self.outside.push(server),
                Err(problem) => problems.push(problem),
            }
        }
        Ok(problems)
    }

    pub async fn call_outside(
        &mut self,
        server: &Outside,
        tool: &str,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Receipt {
        let receipt = self.make_outside(server, tool, arguments, cancel).await.unwrap_or_else(Receipt::from);
        self.note_answer(&receipt);
        self.runtime.blanked(receipt)
    }

    async fn make_outside(
        &mut self,
        server: &Outside,
        tool: &str,
        arguments: &Value,
        cancel: &CancellationToken,
    ) -> Result<Receipt, Failure> {
        let names = || server.tools.iter().map(|own| &*own.name);
        if !names().any(|own| own == tool) {
            let hint = nearest(tool, names())
                .map_or(format!("`belay tools {}` lists them", server.name), |near| {
                    format!("did you mean {near}?")
                });
            return Err(Failure::usage(format!("{} has no tool `{tool}`", server.name), hint));
        }
        let object = arguments
            .as_object()
            .ok_or_else(|| Failure::new(FailureKind::Arguments, "the arguments must be an object"))?;
        let (Runtime { journal, policy, secrets, .. }, source) =
            (self.runtime, format!("{}.{tool}", server.name));
        let (what, author) =
            (format!("call {source}, {OUTSIDE}"), Author { run: self.run, source: source.clone() });
        let fingerprint = blake3::hash(format!("{source} {arguments}").as_bytes()).to_string();
        if self.ledger.unanswered.contains(&fingerprint) {
            return Err(unknown(&source, "it got no answer before, and is not called again"));
        }

        let approves = self.ledger.approved.take().map(|(id, _)| id);
        // `[outside] allow` is for tools that are no sends, and a personal value makes this one.
        let is_personal = self.holds_restored([arguments.to_string().as_bytes()].into_iter());
        let is_allowed = policy.policy.allows_outside(&server.name, tool) && !is_personal;
        if !policy.ceilings.iter().all(|ceiling| ceiling.policy.allows_outside(&server.name, tool)) {
            let message = format!("{source} was not called: it is beyond the ceiling");
            return Err(Failure::new(FailureKind::Denied, message).hint(ASK_THE_TEAM));
        } else if policy.policy.confirm.send == Rule::Deny && !is_allowed {
            let hint = format!(
                "to allow it, add \"{source}\" to `allow` under [outside] in {}",
                policy.path.display()
            );
            return Err(Failure::new(
                FailureKind::Denied,
                format!("{source} was not called: the policy denies all sends"),
            )
            .hint(hint));
        } else if approves.is_none() {
            let is_allowed = is_allowed
                && are_all_from(&self.ledger.read_from, &[server_source(&server.name)])
                || self.ledger.standing_tools.contains(&source);
            let preview = || SendPreview {
                tool: source.clone(),
                what: what.clone(),
                body: secrets.blank(&format!("{arguments:#}")),
                read_from: self.ledger.read_from.clone(),
                is_personal,
                ..SendPreview::default()
            };
            match self.consent(
                Act { what: &source, done: "called", is_allowed, deed: belay_policy::Deed::Other },
                preview,
            )? {
                Consent::Given => {}
                Consent::Standing => self.ledger.standing_tools.push(source.clone()),
                Consent::Pending(preview) => {
                    let (server, tool) = (server.name.clone(), tool.into());
                    let saved = SavedCall { server, tool, arguments: arguments.clone(), preview: *preview };
                    let id = journal.request(author, &what, &json!(saved).to_string())?;
                    return Ok(Receipt::waiting(id, saved.preview));
                }
            }
        }

        let id = journal.begin_send(author, (&what, &fingerprint), approves)?;
        let call = server
            .service
            .call_tool(CallToolRequestParams::new(tool.to_owned()).with_arguments(object.clone()));
        let answer = cancel
            .run_until_cancelled(tokio::time::timeout(policy.policy.defaults.limits.timeout, call))
            .await;
        let (receipt, outcome) = match answer {
            Some(Ok(Ok(result))) => (receipt_of(&json!(result)), "answered"),
            Some(Ok(Err(rmcp::ServiceError::McpError(error)))) => {
                (Failure::new(FailureKind::Tool, error.message).into(), "answered")
            }
            Some(Ok(Err(error))) => (unknown(&source, &root_cause(&error)).into(), "unknown"),
            Some(Err(_)) => (unknown(&source, "it did not answer within `timeout`").into(), "unknown"),
            None => (
                Failure { kind: FailureKind::Cancelled, ..unknown(&source, "it was stopped") }.into(),
                "unknown",
            ),
        };
        if outcome == "unknown" {
            self.ledger.unanswered.push(fingerprint)
        } else {
            journal.end_send(id, outcome)?
        }
        Ok(Receipt {
            sends: vec![SendReceipt { id, request: what, outcome: outcome.into() }],
            sources: vec![server_source(&server.name)],
            ..receipt
        })
    }
}

fn unknown(tool: &str, cause: &str) -> Failure {
    Failure::new(FailureKind::Network, format!("it is unknown what {tool} did: {cause}"))
        .suggest("find out before calling it again")
}

fn receipt_of(result: &Value) -> Receipt {
    let part = |part: &Value| {
        part["text"]
            .as_str()
            .or(part["resource"]["text"].as_str())
            .map_or_else(|| format!("({} left out)", part["type"].as_str().unwrap_or("a part")), String::from)
    };
    let text = result["content"].as_array().into_iter().flatten().map(part).collect::<Vec<_>>().join("\n");
    match result["isError"] == true {
        true => Failure::new(FailureKind::Tool, text).into(),
        false => Receipt::new(
            Status::Ok,
            if text.is_empty() { result["structuredContent"].clone() } else { text.into() },
            None,
        ),
    }
}
