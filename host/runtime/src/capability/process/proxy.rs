//! An HTTP proxy, which is a program's only way out of its own loopback. It holds each request to the `net` rules.
//!
//! Of a tunnel it sees the host and the port, and neither methods nor paths. So only a rule for a whole site opens one.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io;

use belay_policy::NetRule;
use belay_policy::net::normalise;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use http::{HeaderMap, HeaderName, HeaderValue, Method, Response, StatusCode};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use url::Url;

use crate::call::Guest;
use crate::capability::http::{Client, Refused, Route, Trouble};
use crate::failure::Failure;
use crate::home::Config;

const LONGEST_HEAD: u64 = 64 << 10;
const MOST_CONNECTIONS: usize = 256;
const MOST_REFUSALS: usize = 5;
/// These are about one connection, and end at the proxy.
const OF_CONNECTION: [&str; 7] = [
    "connection",
    "proxy-connection",
    "proxy-authorization",
    "keep-alive",
    "transfer-encoding",
    "upgrade",
    "expect",
];

pub(super) struct Proxy<'a> {
    guest: &'a Guest<'a>,
    client: Client,
    /// Why requests were refused, in words.
    pub refusals: RefCell<BTreeSet<String>>,
}

struct Head {
    method: Method,
    target: String,
    headers: HeaderMap,
}

type Connection = BufReader<TcpStream>;

async fn read_head(connection: &mut Connection) -> io::Result<Head> {
    let mut bytes = Vec::new();
    let mut limited = connection.take(LONGEST_HEAD);
    while limited.read_until(b'\n', &mut bytes).await? > 2 {}
    let mut headers = [httparse::EMPTY_HEADER; 100];
    let mut request = httparse::Request::new(&mut headers);
    request.parse(&bytes).ok().filter(httparse::Status::is_complete).ok_or(io::ErrorKind::InvalidData)?;
    let header = |header: &httparse::Header| {
        HeaderName::from_bytes(header.name.as_bytes()).ok().zip(HeaderValue::from_bytes(header.value).ok())
    };
    Ok(Head {
        method: request.method.unwrap_or_default().parse().map_err(io::Error::other)?,
        target: request.path.unwrap_or_default().into(),
        headers: request.headers.iter().filter_map(header).collect(),
    })
}

fn plain(status: StatusCode, text: &str) -> Response<Vec<u8>> {
    let mut response = Response::new(format!("belay: {text}\n").into_bytes());
    *response.status_mut() = status;
    response
}

async fn answer(
    connection: &mut Connection,
    mut response: Response<Vec<u8>>,
    is_head: bool,
) -> io::Result<()> {
    if !is_head {
        let length = response.body().len();
        response.headers_mut().insert("content-length", length.into());
    }
    let mut head = format!("HTTP/1.1 {}\r\nconnection: close\r\n", response.status()).into_bytes();
    for (name, value) in response.headers().iter().filter(|(name, _)| !OF_CONNECTION.contains(&name.as_str()))
    {
        head.extend([name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"].concat());
    }
    connection.write_all(&[&head[..], b"\r\n"].concat()).await?;
    connection.write_all(response.body()).await
}

impl<'a> Proxy<'a> {
    pub fn new(guest: &'a Guest<'a>) -> Result<Self, Failure> {
        let settings = Config::load(&guest.runtime.home)?.net()?;
        let client = Client::new(&settings, guest.grant.limits, Client::SYSTEM_RESOLVER)?;
        Ok(Self { guest, client, refusals: RefCell::default() })
    }

    /// Never returns.
    pub async fn serve(&self, listener: TcpListener) {
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                Ok((stream, _)) = listener.accept(), if open.len() < MOST_CONNECTIONS => open.push(self.serve_one(stream)),
                Some(_) = open.next() => {}
                else => tokio::task::yield_now().await,
            }
        }
    }

    async fn route(&self, method: &Method, url: &Url) -> Result<Route, String> {
        let grant = &*self.guest.grant;
        let lists = grant.net_rules();
        let site = url.origin().ascii_serialization();
        let names_it = |rule: &NetRule| rule.covers_site_of(&NetRule::site("GET", url));
        match self.client.route(&lists, method, url).await {
            Ok(route)
                if route.local_port().is_some_and(|port| self.guest.runtime.home.serves_page_at(port)) =>
            {
                Err("no program may reach Belay's own page".into())
            }
            Ok(route) => Ok(route),
            Err(Refused::Private(address)) => {
                Err(format!("it may not reach {site}: {address} is not a public address"))
            }
            Err(Refused::NoRule) if method == Method::CONNECT && grant.extras.net.iter().any(names_it) => {
                Err(format!(
                    "it may not reach {site}: methods and paths cannot be seen inside TLS, so that takes --net {site}"
                ))
            }
            Err(Refused::NoRule) => {
                Err(format!("no rule allows that request to {site}; --net {site} gives the whole site"))
            }
        }
    }

    async fn route_of(&self, Head { method, target, .. }: &Head) -> Result<Route, String> {
        if method != Method::CONNECT {
            return self.route(method, &normalise(target)?).await;
        }
        let site = |scheme: &str| {
            normalise(&format!("{scheme}://{target}"))
                .ok()
                .filter(|url| url.path() == "/")
                .ok_or("that is no host")
        };
        // Some clients ask for a tunnel even to a plain site.
        match self.route(method, &site("https")?).await {
            Err(refusal) => self.route(method, &site("http")?).await.map_err(|_| refusal),
            route => route,
        }
    }

    async fn serve_one(&self, stream: TcpStream) -> io::Result<()> {
        let mut connection = BufReader::new(stream);
        let head = read_head(&mut connection).await?;
        let is_head = head.method == Method::HEAD;
        let response = match self.route_of(&head).await {
            Err(refusal) => {
                let response = plain(StatusCode::FORBIDDEN, &refusal);
                if self.refusals.borrow().len() < MOST_REFUSALS {
                    self.refusals.borrow_mut().insert(refusal);
                }
                response
            }
            Ok(route) if head.method == Method::CONNECT => match self.client.connect(&route).await {
                Ok(mut server) => {
                    connection.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
                    return tokio::io::copy_bidirectional(&mut connection, &mut server).await.map(drop);
                }
                Err(error) => plain(StatusCode::BAD_GATEWAY, &error.to_string()),
            },
            Ok(route) => self.forward(route, head, &mut connection).await?,
        };
        answer(&mut connection, response, is_head).await
    }

    /// Makes the request anew, so that nothing else can ride along with it.
    async fn forward(
        &self,
        route: Route,
        head: Head,
        connection: &mut Connection,
    ) -> io::Result<Response<Vec<u8>>> {
        let mut headers = head.headers;
        let length =
            headers.get("content-length").and_then(|length| length.to_str().ok()?.parse().ok()).unwrap_or(0);
        if headers.contains_key("transfer-encoding") || length > self.guest.grant.limits.body {
            return Ok(plain(
                StatusCode::LENGTH_REQUIRED,
                "a body must state its length, and fit the `body` limit",
            ));
        }
        let mut body = Vec::new();
        connection.take(length).read_to_end(&mut body).await?;
        for name in OF_CONNECTION {
            headers.remove(name);
        }
        Ok(match self.client.send(route, headers, body.into()).await {
            Ok(response) => response,
            Err(Trouble::TooLarge) => {
                plain(StatusCode::BAD_GATEWAY, "the answer is larger than the `body` limit")
            }
            Err(Trouble::Failed { cause, .. }) => plain(StatusCode::BAD_GATEWAY, &cause),
        })
    }
}
