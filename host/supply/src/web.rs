//! Downloads on the user's own behalf: over TLS unless told otherwise, capped, and never taken in part.

use std::time::{Duration, Instant};

use belay_policy::root_cause;
use belay_policy::units::size;
use belay_sandbox::Progress;
use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{Client, ClientBuilder, RequestBuilder, Response, StatusCode};
use url::{Host, Url};

use crate::{Error, ErrorKind};

/// The cap for a manifest, a token or a signature.
pub(crate) const SMALL: u64 = 4 << 20;
const PLAIN: &str = "it is plain HTTP, which anyone on the way could change";

/// An HTTP client for plugins, their manifests and their signatures.
pub struct Web<'a> {
    pub(crate) client: Client,
    plain_http: bool,
    progress: &'a dyn Fn(Option<&Progress>),
}

fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// The URL without its query, where a storage server's redirect holds a token.
fn shown(url: &Url) -> &str {
    &url[..url::Position::AfterPath]
}

/// Follows a redirect, unless it leads to plain HTTP that the user has not allowed.
fn redirect(hop: Attempt, plain_http: bool) -> Action {
    let stays_here = is_loopback(hop.url()) && hop.previous().iter().all(is_loopback);
    if hop.previous().len() > 10 {
        hop.error("it redirects more than 10 times")
    } else if hop.url().scheme() == "http" && !plain_http && !stays_here {
        hop.error(PLAIN)
    } else {
        hop.follow()
    }
}

fn unreachable(url: &Url, cause: &str) -> Error {
    let message = format!("{} cannot be reached: {cause}", shown(url));
    if cause == PLAIN {
        Error::usage(message, "use HTTPS, or if you trust the network, add --plain-http")
    } else if cause.contains("certificate") {
        Error::network(message, "if your own CA signs it, name that as `ca_file` in config.toml")
    } else {
        Error::network(
            message,
            "check the address and the connection; a registry with no TLS needs --plain-http",
        )
    }
}

fn too_large(url: &str, cap: u64) -> Error {
    let hint = if cap == SMALL {
        "check the address"
    } else {
        "if you trust it, raise `plugin_size` under [defaults] in the policy"
    };
    Error::plugin(format!("{url} is larger than the limit of {}", size(cap)), hint)
}

impl<'a> Web<'a> {
    /// How long a server may keep silent.
    pub const PATIENCE: Duration = Duration::from_secs(30);

    /// Makes the client with `build`, which has the user's proxy and CAs, and applies the function that it is given.
    ///
    /// `plain_http` allows HTTP without TLS to more than this machine. `progress` gets `None` when a download ends.
    pub fn new<E>(
        build: impl FnOnce(&dyn Fn(ClientBuilder) -> ClientBuilder) -> Result<Client, E>,
        plain_http: bool,
        patience: Duration,
        progress: &'a dyn Fn(Option<&Progress>),
    ) -> Result<Self, E> {
        let client = build(&|builder| {
            builder
                .redirect(Policy::custom(move |hop| redirect(hop, plain_http)))
                .connect_timeout(Duration::from_secs(15))
                .read_timeout(patience)
        })?;
        Ok(Self { client, plain_http, progress })
    }

    pub(crate) fn allows_plain(&self, url: &Url) -> bool {
        self.plain_http || is_loopback(url)
    }

    pub(crate) async fn send(&self, request: RequestBuilder) -> Result<Response, Error> {
        let request =
            request.build().map_err(|error| Error::plugin(root_cause(&error), "check the address"))?;
        let url = request.url().clone();
        if url.scheme() == "http" && !self.allows_plain(&url) {
            return Err(unreachable(&url, PLAIN));
        }
        self.client.execute(request).await.map_err(|error| match error.is_timeout() && !error.is_connect() {
            true => {
                let message = format!("{} took the request, and has not answered in time", shown(&url));
                Error::new(ErrorKind::CutOff, message, "nothing was changed; try again later")
            }
            false => unreachable(&url, &root_cause(&error)),
        })
    }

    /// The bytes at `url`, or `None` if nothing is there.
    pub(crate) async fn download(&self, url: &Url, cap: u64) -> Result<Option<Vec<u8>>, Error> {
        self.body(self.send(self.client.get(url.clone())).await?, cap).await
    }

    /// The whole body of a successful response, or `None` for a 404.
    pub(crate) async fn body(&self, mut response: Response, cap: u64) -> Result<Option<Vec<u8>>, Error> {
        let url = shown(response.url()).to_owned();
        let status = response.status();
        if status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        if !status.is_success() {
            let words = response.chunk().await.ok().flatten().unwrap_or_default();
            let words = String::from_utf8_lossy(&words[..words.len().min(200)]);
            let message = format!("{url} answered {status}: {}", words.trim());
            return Err(Error::network(message, "check the address, or try again later"));
        }
        if response.content_length().is_some_and(|total| total > cap) {
            return Err(too_large(&url, cap));
        }
        let bytes = self.receive(response, &url, cap).await;
        (self.progress)(None);
        bytes.map(Some)
    }

    /// Reads a body to its end, and reports the progress of one that may be large.
    async fn receive(&self, mut response: Response, url: &str, cap: u64) -> Result<Vec<u8>, Error> {
        let of_total =
            response.content_length().map(|total| format!(" of {}", size(total))).unwrap_or_default();
        let mut bytes = Vec::new();
        let mut due = Instant::now();
        loop {
            match response.chunk().await {
                Ok(Some(chunk)) if (bytes.len() + chunk.len()) as u64 > cap => {
                    return Err(too_large(url, cap));
                }
                Ok(Some(chunk)) => bytes.extend(chunk),
                Ok(None) => return Ok(bytes),
                Err(_) => {
                    let message =
                        format!("the download of {url} was cut off after {}", size(bytes.len() as u64));
                    return Err(Error::new(ErrorKind::CutOff, message, "nothing was changed; try again"));
                }
            }
            if cap != SMALL && Instant::now() >= due {
                due = Instant::now() + Duration::from_millis(100);
                let message = format!("Downloading: {}{of_total}", size(bytes.len() as u64));
                (self.progress)(Some(&Progress { done: 0, total: None, message }));
            }
        }
    }
}
