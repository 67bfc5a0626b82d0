//! Downloads on the user's own behalf: over TLS unless told otherwise, capped, and never taken in part.

use std::time::{Duration, Instant};

use belay_policy::units::size;
use belay_sandbox::Progress;
use reqwest::redirect::Policy;
use reqwest::{Client, RequestBuilder, Response, StatusCode};
use url::{Host, Url};

use super::{Fetching, refusal};
use crate::net::root_cause;
use crate::settings::Config;
use crate::{Failure, FailureKind, Runtime};

/// The cap for a manifest, a token or a signature.
pub(super) const SMALL: u64 = 4 << 20;
const PLAIN: &str = "it is plain HTTP, which anyone on the way could change";

pub(super) struct Web<'a> {
    pub client: Client,
    fetching: &'a Fetching<'a>,
}

pub(super) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        host => host == Some(Host::Domain("localhost")),
    }
}

/// Without its query, where a storage server's redirect holds a token.
fn shown(url: &Url) -> &str {
    &url[..url::Position::AfterPath]
}

impl<'a> Web<'a> {
    pub fn new(runtime: &Runtime, fetching: &'a Fetching<'a>) -> Result<Self, Failure> {
        let plain_http = fetching.plain_http;
        let client = Config::load(&runtime.home)?.net()?.client(|builder| {
            let redirects = Policy::custom(move |hop| match hop.url().scheme() {
                _ if hop.previous().len() > 10 => hop.error("it redirects more than 10 times"),
                "http"
                    if !(plain_http || is_loopback(hop.url()) && hop.previous().iter().all(is_loopback)) =>
                {
                    hop.error(PLAIN)
                }
                _ => hop.follow(),
            });
            builder
                .redirect(redirects)
                .connect_timeout(Duration::from_secs(15))
                .read_timeout(Duration::from_secs(120))
        })?;
        Ok(Self { client, fetching })
    }

    pub fn allows_plain(&self, url: &Url) -> bool {
        self.fetching.plain_http || is_loopback(url)
    }

    pub async fn send(&self, request: RequestBuilder) -> Result<Response, Failure> {
        let request = request.build().map_err(|error| refusal(root_cause(&error), "check the address"))?;
        let url = request.url().clone();
        let cause = match url.scheme() {
            "http" if !self.allows_plain(&url) => PLAIN.into(),
            _ => match self.client.execute(request).await {
                Ok(response) => return Ok(response),
                Err(error) => root_cause(&error),
            },
        };
        let (kind, hint) = match &*cause {
            PLAIN => (FailureKind::Usage, "use HTTPS, or if you trust the network, add --plain-http"),
            cause if cause.contains("certificate") => {
                (FailureKind::Network, "if your own CA signs it, name that as `ca_file` in config.toml")
            }
            _ => (
                FailureKind::Network,
                "check the address and the connection; a registry with no TLS needs --plain-http",
            ),
        };
        Err(Failure::new(kind, format!("{} cannot be reached: {cause}", shown(&url))).hint(hint))
    }

    /// `None` if nothing is there.
    pub async fn download(&self, url: &Url, cap: u64) -> Result<Option<Vec<u8>>, Failure> {
        self.body(self.send(self.client.get(url.clone())).await?, cap).await
    }

    /// `None` for a 404.
    pub async fn body(&self, mut response: Response, cap: u64) -> Result<Option<Vec<u8>>, Failure> {
        let (url, total) = (shown(response.url()).to_owned(), response.content_length());
        let too_large = || {
            let hint = if cap == SMALL {
                "check the address"
            } else {
                "if you trust it, raise `plugin_size` under [defaults] in the policy"
            };
            refusal(format!("{url} is larger than the limit of {}", size(cap)), hint)
        };
        match response.status() {
            StatusCode::NOT_FOUND => return Ok(None),
            status if !status.is_success() => {
                let words = response.chunk().await.ok().flatten().unwrap_or_default();
                let words = String::from_utf8_lossy(&words[..words.len().min(200)]).trim().to_owned();
                return Err(Failure::new(FailureKind::Network, format!("{url} answered {status}: {words}"))
                    .hint("check the address, or try again later"));
            }
            _ if total.is_some_and(|total| total > cap) => return Err(too_large()),
            _ => {}
        }
        let (mut bytes, mut due) = (Vec::new(), Instant::now());
        let read = loop {
            match response.chunk().await {
                Ok(Some(chunk)) if (bytes.len() + chunk.len()) as u64 > cap => break Err(too_large()),
                Ok(Some(chunk)) => bytes.extend(chunk),
                Ok(None) => break Ok(Some(bytes)),
                Err(_) => {
                    let message =
                        format!("the download of {url} was cut off after {}", size(bytes.len() as u64));
                    break Err(Failure { retryable: true, ..Failure::new(FailureKind::Network, message) }
                        .hint("nothing was changed; try again"));
                }
            }
            if cap != SMALL && Instant::now() >= due {
                due = Instant::now() + Duration::from_millis(100);
                let of = total.map(|total| format!(" of {}", size(total))).unwrap_or_default();
                (self.fetching.progress)(Some(&Progress {
                    done: 0,
                    total: None,
                    message: format!("Downloading: {}{of}", size(bytes.len() as u64)),
                }));
            }
        };
        (self.fetching.progress)(None);
        read
    }
}
