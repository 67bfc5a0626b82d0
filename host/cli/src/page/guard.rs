//! Who may use the page: whoever has its link, from the page itself or from no browser at all.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

const HEADERS: [(&str, &str); 6] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("x-content-type-options", "nosniff"),
    ("referrer-policy", "no-referrer"),
    ("cache-control", "no-store"),
    ("cross-origin-resource-policy", "same-origin"),
    ("cross-origin-opener-policy", "same-origin"),
];

/// There is no cookie, since a browser would send it to every other port of this machine too.
pub struct Guard {
    /// Hashes compare in constant time.
    token: blake3::Hash,
    port: u16,
}

impl Guard {
    pub fn new(token: &str, port: u16) -> Self {
        Self { token: blake3::hash(token.as_bytes()), port }
    }

    fn refusal(&self, request: &Request) -> Option<(StatusCode, &'static str)> {
        let header = |name| request.headers().get(name).map(|value| value.to_str().unwrap_or_default());
        let is_own = |site: &str| {
            ["127.0.0.1", "localhost"].iter().any(|host| site == format!("{host}:{}", self.port))
        };
        let in_link = request
            .uri()
            .query()
            .and_then(|query| query.split('&').find_map(|pair| pair.strip_prefix("token=")));
        let token = header("authorization").and_then(|value| value.strip_prefix("Bearer ")).or(in_link);
        // The scripts and styles are no secret, and a browser asks for them with no token.
        let is_public = request.uri().path().starts_with("/files/");
        if !header("host").is_some_and(is_own) {
            Some((StatusCode::FORBIDDEN, "This page answers only to 127.0.0.1 and localhost.\n"))
        } else if !header("origin").is_none_or(|origin| origin.strip_prefix("http://").is_some_and(is_own)) {
            Some((StatusCode::FORBIDDEN, "Other web pages may not use this one.\n"))
        } else if header(belay_runtime::FROM_PLUGIN).is_some() {
            Some((StatusCode::FORBIDDEN, "No plugin may reach Belay's own page.\n"))
        } else if !is_public && token.is_none_or(|token| blake3::hash(token.as_bytes()) != self.token) {
            Some((
                StatusCode::UNAUTHORIZED,
                "This needs the token in Belay's link. `belay serve --link` prints that.\n",
            ))
        } else {
            None
        }
    }
}

pub async fn admit(State(guard): State<Arc<Guard>>, request: Request, next: Next) -> Response {
    let mut response = match guard.refusal(&request) {
        Some(refusal) => refusal.into_response(),
        None => next.run(request).await,
    };
    for (name, value) in HEADERS {
        response.headers_mut().insert(name, HeaderValue::from_static(value));
    }
    response
}
