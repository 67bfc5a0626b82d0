//! The two ways in: stdio, and streamable HTTP on loopback behind a token.

use std::os::fd::{AsFd, OwnedFd};
use std::sync::Arc;

use axum::Json;
use axum::body::Body;
use axum::extract::Request;
use axum::http::{HeaderMap, Method, StatusCode};
use axum::response::{IntoResponse, Response};
use belay_runtime::{Failure, FailureKind, Home};
use futures_util::StreamExt;
use rmcp::ServiceExt;
use rmcp::model::{CallToolRequest, ClientJsonRpcMessage, JsonRpcRequest, ServerJsonRpcMessage};
use rmcp::service::{RoleServer, ServerInitializeError};
use rmcp::transport::async_rw::AsyncRwTransport;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService, Transport};
use rustix::fs::{FileType, OFlags, Stat, fcntl_getfl, fcntl_setfl, fstat};
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, Empty};
use tokio::net::unix::pipe::{Receiver, Sender};
use tokio::task::JoinHandle;

use super::Server;
use crate::json_rpc::{Incoming, Reader};
use crate::show::Printer;

/// One of the process's own streams, which gets its flags back for whoever shares it.
struct Unblocked(OwnedFd, OFlags);

impl Unblocked {
    /// Only a pipe or a socket, as a client gives, and not one that stderr also blocks on.
    fn new(stream: impl AsFd) -> Option<Self> {
        let is_apart = |own: &Stat| fstat(std::io::stderr()).is_ok_and(|errors| errors.st_ino != own.st_ino);
        let kind = FileType::from_raw_mode(fstat(&stream).ok().filter(is_apart)?.st_mode);
        let own = stream.as_fd().try_clone_to_owned().ok().filter(|_| kind.is_fifo() || kind.is_socket())?;
        let flags = fcntl_getfl(&own).ok()?;
        fcntl_setfl(&own, flags | OFlags::NONBLOCK).ok().map(|()| Self(own, flags))
    }
}

impl Drop for Unblocked {
    fn drop(&mut self) {
        let _ = fcntl_setfl(&self.0, self.1);
    }
}

/// Tokio's own stdio hands each read and each write to another thread, which costs as much as a call.
fn pipes() -> Option<((Receiver, Sender), impl Sized)> {
    let (input, output) = (Unblocked::new(std::io::stdin())?, Unblocked::new(std::io::stdout())?);
    let reader = Receiver::from_owned_fd_unchecked(input.0.try_clone().ok()?).ok()?;
    let writer = Sender::from_owned_fd_unchecked(output.0.try_clone().ok()?).ok()?;
    // The two may be one socket, so they are put back in reverse.
    Some(((reader, writer), (output, input)))
}

/// Messages on a pair of streams, read within the limits of [`crate::json_rpc`].
struct Streams<R, W: AsyncWrite> {
    input: Reader<R>,
    output: AsyncRwTransport<RoleServer, Empty, W>,
    /// The answer to a refused request. It is a task, since a `receive` can be cancelled.
    answering: Option<JoinHandle<std::io::Result<()>>>,
}

impl<R: AsyncRead + Unpin, W: AsyncWrite + Send + Unpin + 'static> Streams<R, W> {
    fn new((input, output): (R, W)) -> Self {
        let output = AsyncRwTransport::new(tokio::io::empty(), output);
        Self { input: Reader::new(input), output, answering: None }
    }
}

impl<R: AsyncRead + Send + Unpin, W: AsyncWrite + Send + Unpin + 'static> Transport<RoleServer>
    for Streams<R, W>
{
    type Error = std::io::Error;

    fn send(
        &mut self,
        message: ServerJsonRpcMessage,
    ) -> impl Future<Output = std::io::Result<()>> + Send + 'static {
        self.output.send(message)
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        loop {
            if let Some(answering) = &mut self.answering {
                let written = answering.await;
                self.answering = None;
                written.ok()?.ok()?;
            }
            let mut incoming = self.input.next().await?;
            // Most messages are calls, and the general type tries a dozen other kinds first.
            if let Ok(call) = incoming.parse::<JsonRpcRequest<CallToolRequest>>() {
                return Some(ClientJsonRpcMessage::request(call.request.into(), call.id));
            }
            let refusal = match incoming.parse() {
                Ok(message) => return Some(message),
                Err(refusal) => refusal,
            };
            if let Some(Ok(error)) = refusal.in_place_of_response().map(serde_json::from_value) {
                return Some(error);
            }
            // MCP's SDKs pass over a line that is not JSON, such as a wrapper script's own output.
            let is_answered = refusal.is_request() || refusal.is_stray() && !refusal.is_not_json();
            if is_answered && let Ok(error) = serde_json::from_value(refusal.error()) {
                self.answering = Some(tokio::spawn(self.output.send(error)));
            }
        }
    }

    async fn close(&mut self) -> std::io::Result<()> {
        self.output.close().await
    }
}

pub async fn stdio(server: Server) -> Result<(), Failure> {
    let (pipes, _flags) = pipes().unzip();
    let started = match pipes {
        Some(pipes) => server.serve(Streams::new(pipes)).await,
        None => server.serve(Streams::new(rmcp::transport::stdio())).await,
    };
    match started {
        Ok(running) => {
            running.waiting().await.map(drop).map_err(|error| Failure::new(FailureKind::Io, error))
        }
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(Failure::usage(
            format!("the client does not speak MCP: {error}"),
            "a client starts this command; `belay mcp --print-config CLIENT` shows how",
        )),
    }
}

pub async fn http(server: Server, home: &Home, port: u16, out: Printer) -> Result<(), Failure> {
    let failed =
        |error| Failure::usage(format!("port {port} cannot be used: {error}"), "choose another with --port");
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.map_err(failed)?;
    let (address, token) = (listener.local_addr().map_err(failed)?, home.token("mcp-token")?);
    out.note(
        "Give the token as a bearer token. It stays the same until you delete mcp-token in Belay's home.",
    );
    out.line(&format!("http://{address}/mcp\nAuthorization: Bearer {token}"));
    out.value(&json!({"url": format!("http://{address}/mcp"), "token": token}));

    // The service itself refuses any Host but loopback, which a rebound name would have.
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::<LocalSessionManager>::default(),
        // `within_limits` has the limit.
        StreamableHttpServerConfig::default().with_max_request_body_bytes(usize::MAX),
    );
    let token = blake3::hash(format!("Bearer {token}").as_bytes());
    let handle = async move |request: Request| match refusal(request.headers(), &token, address.port()) {
        Some(refusal) => refusal.into_response(),
        None => match within_limits(request).await {
            Ok(request) => service.handle(request).await.into_response(),
            Err(answer) => *answer,
        },
    };
    axum::serve(listener, axum::Router::new().route("/mcp", axum::routing::any(handle))).await.map_err(failed)
}

/// The request with its body read and checked, or else the answer to it.
async fn within_limits(request: Request) -> Result<Request, Box<Response>> {
    if request.method() != Method::POST {
        return Ok(request);
    }
    let (head, body) = request.into_parts();
    let mut pieces = body.into_data_stream();
    let mut message = Incoming::default();
    while let Some(piece) = pieces.next().await {
        message.push(&piece.map_err(|_| StatusCode::BAD_REQUEST.into_response())?);
    }
    let Some(refusal) = message.parse::<ClientJsonRpcMessage>().err() else {
        return Ok(Request::from_parts(head, Body::from(message.into_bytes())));
    };
    if let Some(error) = refusal.in_place_of_response() {
        return Ok(Request::from_parts(head, Body::from(error.to_string())));
    }
    // Not every client reads the body of an HTTP error, so a request's own error comes with 200.
    let status = if refusal.is_request() { StatusCode::OK } else { StatusCode::BAD_REQUEST };
    Err(Box::new((status, Json(refusal.error())).into_response()))
}

/// Hashes compare in constant time.
fn refusal(headers: &HeaderMap, token: &blake3::Hash, port: u16) -> Option<(StatusCode, &'static str)> {
    let is_own = |origin: &axum::http::HeaderValue| {
        ["127.0.0.1", "localhost"].iter().any(|host| *origin == format!("http://{host}:{port}"))
    };
    if !headers.get("origin").is_none_or(is_own) {
        Some((StatusCode::FORBIDDEN, "web pages may not use this server\n"))
    } else if headers.get("authorization").is_none_or(|given| blake3::hash(given.as_bytes()) != *token) {
        Some((
            StatusCode::UNAUTHORIZED,
            "give the token that `belay mcp --http` printed, as: Authorization: Bearer TOKEN\n",
        ))
    } else {
        None
    }
}
