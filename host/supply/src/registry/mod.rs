//! The part of the OCI distribution protocol that pulls and pushes one Wasm artifact.
//!
//! It is written on the host's own client, so that every read has a cap, and proxies and CAs apply.

mod login;
mod pull;
mod push;
mod reference;

use std::cell::RefCell;

use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde_json::Value;
use url::Url;

use login::Login;
pub use login::{Credentials, docker_credentials};
pub use reference::Reference;
pub(crate) use reference::sha256;

use crate::{Error, ErrorKind, Web};

/// The media type of the layer that holds the plugin.
const LAYER: &str = "application/wasm";

/// What is asked of a registry's token server.
#[derive(Clone, Copy)]
pub enum Access {
    Pull,
    /// Pulling too.
    Push,
}

/// A connection to the repository that one reference names.
pub struct Registry<'a> {
    web: Web<'a>,
    pub(crate) reference: Reference,
    /// The repository's own URL, with a final slash.
    base: Url,
    access: Access,
    credentials: Credentials,
    /// What the registry's last challenge was answered with.
    login: RefCell<Option<Login>>,
}

impl<'a> Registry<'a> {
    /// Finds whether the registry speaks plain HTTP, where that is allowed. Logging in waits until it is asked for.
    pub async fn open(
        web: Web<'a>,
        reference: &Reference,
        access: Access,
        credentials: Credentials,
    ) -> Result<Self, Error> {
        let host =
            if reference.registry == "docker.io" { "registry-1.docker.io" } else { &reference.registry };
        let url = |scheme| {
            Url::parse(&format!("{scheme}://{host}/v2/{}/", reference.repository))
                .map_err(|error| Error::plugin(error, "check the address"))
        };
        let mut base = url("https")?;
        // Plain HTTP is tried first, since a server that lacks TLS may wait for ever on its greeting.
        if web.allows_plain(&base) {
            match web.send(web.client.get(format!("http://{host}/v2/"))).await {
                Ok(answer) if answer.status() != StatusCode::BAD_REQUEST => base = url("http")?,
                Err(stalled) if stalled.kind == ErrorKind::CutOff => return Err(stalled),
                _ => {}
            }
        }
        Ok(Self { web, reference: reference.clone(), base, access, credentials, login: None.into() })
    }

    /// Makes a request, and logs in if the registry asks for that. `path` may be a whole URL that the registry gave.
    async fn request(
        &self,
        method: Method,
        path: &str,
        complete: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Error> {
        let url = self.base.join(path).map_err(|error| {
            Error::plugin(format!("the registry gave a bad address: {error}"), "try again later")
        })?;
        let attempt = || {
            let mut request = complete(self.web.client.request(method.clone(), url.clone()));
            if url.origin() == self.base.origin()
                && let Some(login) = &*self.login.borrow()
            {
                request = login.add_to(request);
            }
            self.web.send(request)
        };
        let mut response = attempt().await?;
        if response.status() == StatusCode::UNAUTHORIZED && response.url().origin() == self.base.origin() {
            let login = self.log_in(header(&response, "www-authenticate")).await?;
            self.login.replace(Some(login));
            response = attempt().await?;
        }
        if matches!(response.status(), StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN) {
            return Err(self.not_let_in());
        }
        Ok(response)
    }
}

/// A header's text, which is empty if the response lacks it.
fn header<'a>(response: &'a Response, name: &str) -> &'a str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// The items of a JSON array. Any other value has none.
pub(crate) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
