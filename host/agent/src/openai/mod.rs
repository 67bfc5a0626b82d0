//! OpenAI's Chat Completions, streamed, as that service and most local servers speak it.

mod assemble;
mod refusal;
mod request;
mod thinking;

use std::time::Duration;

use assemble::Assembler;
use refusal::Failure;
use reqwest::{Client, RequestBuilder, Url};
use sse_core::{SseDecoder, SseEvent};
use tokio::time::{Instant, timeout_at};

use crate::{Model, ModelError, Reply, Request};

const TRIES: u32 = 3;
const MAX_REPLY: usize = 64 << 20;
/// A local model may take minutes over a long prompt.
const FIRST_TOKEN: Duration = Duration::from_secs(600);
const NEXT_TOKEN: Duration = Duration::from_secs(180);
/// Some servers leave the stream open after the reply has ended.
const AFTER_FINISH: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ToolMode {
    Native,
    /// The reply is held to a JSON schema, for a model that has no tool calls.
    Schema,
}

#[derive(Clone)]
pub struct Server {
    /// With no final slash.
    pub base_url: String,
    pub model: String,
    pub(crate) api_key: Option<String>,
}

impl Server {
    pub fn new(base_url: &str, model: &str, api_key: Option<String>) -> Result<Self, ModelError> {
        let url = Url::parse(base_url.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let hint = "write it like http://127.0.0.1:11434/v1";
        let url = url.ok_or_else(|| {
            ModelError::new(format!("the model's base URL, `{base_url}`, is not an HTTP address"), hint)
        })?;
        let base_url = url.as_str().trim_end_matches('/').trim_end_matches("/chat/completions").into();
        Ok(Self { base_url, model: model.into(), api_key: api_key.map(|key| key.trim().into()) })
    }

    pub(crate) fn authorise(&self, request: RequestBuilder) -> RequestBuilder {
        match &self.api_key {
            Some(key) => request.bearer_auth(key),
            None => request,
        }
    }
}

pub(crate) fn client(server: &Server) -> Result<Client, ModelError> {
    let mut builder = Client::builder().connect_timeout(Duration::from_secs(10));
    let url = Url::parse(&server.base_url).ok();
    if url
        .as_ref()
        .and_then(Url::host_str)
        .is_some_and(|host| matches!(host, "localhost" | "[::1]") || host.starts_with("127."))
    {
        builder = builder.no_proxy();
    }
    if server.base_url.starts_with("http:") {
        // Loading the system's certificates takes time, and fails where there are none.
        builder = builder.tls_certs_only([]);
    }
    builder.build().map_err(|error| {
        ModelError::new(
            format!("HTTPS cannot be set up: {}", refusal::cause(&error)),
            "install the system's CA certificates",
        )
    })
}

pub struct OpenAi {
    pub server: Server,
    client: Client,
    mode: ToolMode,
    /// Whether the mode is only a guess, to be changed if the server refuses it.
    may_switch: bool,
}

impl OpenAi {
    /// With no `mode`, native tool calls are tried first.
    pub fn new(server: Server, mode: Option<ToolMode>) -> Result<Self, ModelError> {
        Ok(Self {
            client: client(&server)?,
            server,
            mode: mode.unwrap_or(ToolMode::Native),
            may_switch: mode.is_none(),
        })
    }

    pub fn mode(&self) -> ToolMode {
        self.mode
    }

    async fn attempt(&self, request: &Request<'_>, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Failure> {
        let post = self.client.post(format!("{}/chat/completions", self.server.base_url));
        let post = self.server.authorise(post).json(&request::body(request, &self.server.model, self.mode));
        let mut deadline = Instant::now() + FIRST_TOKEN;
        let mut response = timeout_at(deadline, post.send()).await.map_err(|_| Failure::Silent)??;
        let (status, headers) = (response.status(), response.headers().clone());

        let (mut assembler, mut decoder) =
            (Assembler::new(self.mode), SseDecoder::with_limit(MAX_REPLY.try_into().expect("not zero")));
        // Kept until an event shows that this is a stream, and not an error or a whole reply.
        let (mut plain, mut received) = (Some(Vec::new()), 0);
        'stream: loop {
            let mut chunk = match timeout_at(deadline, response.chunk()).await {
                Ok(Ok(Some(chunk))) => chunk,
                Ok(Ok(None)) => break,
                _ if assembler.has_finished() => break,
                Ok(Err(error)) => return Err(error.into()),
                Err(_) => return Err(Failure::Silent),
            };
            received += chunk.len();
            if received > MAX_REPLY {
                return Err(Failure::Final("the reply passed 64 MiB without ending".into()));
            }
            plain.iter_mut().for_each(|plain| plain.extend(&chunk));
            while let Some(event) = decoder.next(&mut chunk).filter(|_| status.is_success()) {
                // A comment keeps the connection alive, but is no progress.
                let Ok(SseEvent::Message(message)) = event else { continue };
                plain = None;
                if message.data.trim() == "[DONE]" {
                    assembler.mark_done();
                    break 'stream;
                }
                assembler.add(message.data.as_bytes(), on_text)?;
                deadline = Instant::now()
                    + if assembler.has_finished() {
                        AFTER_FINISH
                    } else if assembler.started {
                        NEXT_TOKEN
                    } else {
                        FIRST_TOKEN
                    };
            }
        }
        match plain {
            Some(body) if !status.is_success() => {
                return Err(Failure::refused(status.as_u16(), &headers, &body));
            }
            Some(body) if !body.is_empty() => assembler.add(&body, on_text)?,
            _ => {}
        }
        assembler.finish(request, on_text)
    }
}

impl Model for OpenAi {
    async fn reply(
        &mut self,
        request: &Request<'_>,
        on_text: &mut dyn FnMut(&str),
    ) -> Result<Reply, ModelError> {
        let mut tries = 0;
        loop {
            let failure = match self.attempt(request, on_text).await {
                Ok(reply) => return Ok(reply),
                Err(failure) => failure,
            };
            tries += 1;
            match failure {
                Failure::NoTools(_) if self.may_switch => {
                    (self.mode, self.may_switch) = (ToolMode::Schema, false)
                }
                Failure::Passing { wait, .. }
                    if tries < TRIES && wait.is_none_or(|wait| wait <= Duration::from_secs(60)) =>
                {
                    tokio::time::sleep(
                        wait.unwrap_or(Duration::from_millis(fastrand::u64(200..400) << tries)),
                    )
                    .await;
                }
                failure => return Err(failure.explain(&self.server)),
            }
        }
    }
}
