//! The two ways in: stdio, and streamable HTTP on loopback behind a token.

use std::sync::Arc;

use axum::extract::Request;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use belay_runtime::{Failure, FailureKind, Runtime};
use rmcp::ServiceExt;
use rmcp::service::ServerInitializeError;
use rmcp::transport::streamable_http_server::session::local::LocalSessionManager;
use rmcp::transport::{StreamableHttpServerConfig, StreamableHttpService};
use serde_json::json;

use super::Server;
use crate::show::Printer;

pub async fn stdio(server: Server) -> Result<(), Failure> {
    match server.serve(rmcp::transport::stdio()).await {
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

pub async fn http(server: Server, runtime: &Runtime, port: u16, out: Printer) -> Result<(), Failure> {
    let failed =
        |error| Failure::usage(format!("port {port} cannot be used: {error}"), "choose another with --port");
    let listener = tokio::net::TcpListener::bind(("127.0.0.1", port)).await.map_err(failed)?;
    let (address, token) = (listener.local_addr().map_err(failed)?, runtime.home.token("mcp-token")?);
    out.note(
        "Give the token as a bearer token. It stays the same until you delete mcp-token in Belay's home.",
    );
    out.line(&format!("http://{address}/mcp\nAuthorization: Bearer {token}"));
    out.value(&json!({"url": format!("http://{address}/mcp"), "token": token}));

    // The service itself refuses any Host but loopback, which a rebound name would have.
    let service = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::<LocalSessionManager>::default(),
        StreamableHttpServerConfig::default(),
    );
    let token = blake3::hash(format!("Bearer {token}").as_bytes());
    let handle = async move |request: Request| match refusal(request.headers(), &token, address.port()) {
        Some(refusal) => refusal.into_response(),
        None => service.handle(request).await.into_response(),
    };
    axum::serve(listener, axum::Router::new().route("/mcp", axum::routing::any(handle))).await.map_err(failed)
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
