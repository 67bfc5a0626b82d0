//! HTTP over `wasi:http`. The host checks each request, and each hop of a redirect, against the grant.

use std::io::{Read, Write};

use percent_encoding::{AsciiSet, CONTROLS, utf8_percent_encode};
use wasip2::http::outgoing_handler::handle;
use wasip2::http::types::{Fields, Method, OutgoingBody, OutgoingRequest, Scheme};

use crate::{Error, Result, text};

const MAX_REDIRECTS: usize = 10;
/// What a URL's path and query may not hold.
const UNSAFE: &AsciiSet = &CONTROLS
    .add(b' ')
    .add(b'"')
    .add(b'<')
    .add(b'>')
    .add(b'`')
    .add(b'\\')
    .add(b'^')
    .add(b'{')
    .add(b'|')
    .add(b'}');

#[derive(Clone, Debug)]
pub struct Request {
    method: String,
    url: String,
    /// By lower-case name.
    headers: Vec<(String, String)>,
    body: Vec<u8>,
}

#[derive(Clone, Debug)]
pub struct Response {
    /// Where the last redirect led.
    pub url: String,
    pub status: u16,
    /// By lower-case name.
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

/// Fetches a URL, and fails unless the status is below 400.
pub fn get(url: &str) -> Result<Response> {
    Request::new("GET", url).send()?.check()
}

/// A URL's scheme with its `://` and its authority, and the rest without any fragment.
fn split(url: &str) -> (&str, &str) {
    let url = url.split('#').next().unwrap_or_default();
    let start = url.find("://").map_or(0, |at| at + 3);
    url.split_at(url[start..].find(['/', '?']).map_or(url.len(), |at| start + at))
}

/// Where `location` leads from `url`. The host resolves any `..`.
fn join(url: &str, location: &str) -> String {
    let (origin, rest) = split(url);
    let path = rest.split('?').next().unwrap_or_default();
    match location.as_bytes() {
        _ if location.split(['/', '?', '#']).next().is_some_and(|start| start.ends_with(':')) => {
            location.into()
        }
        [b'/', b'/', ..] => format!("{}{location}", &origin[..origin.find("//").unwrap_or(0)]),
        [b'/', ..] => format!("{origin}{location}"),
        [b'?', ..] => format!("{origin}{path}{location}"),
        _ => format!("{origin}{}/{location}", &path[..path.rfind('/').unwrap_or(0)]),
    }
}

impl Request {
    pub fn new(method: &str, url: &str) -> Self {
        Self { method: method.to_uppercase(), url: url.into(), headers: Vec::new(), body: Vec::new() }
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_lowercase(), value.into()));
        self
    }

    pub fn body(self, body: impl Into<Vec<u8>>) -> Self {
        Self { body: body.into(), ..self }
    }

    /// Follows redirects. Any status is a response: see [`Response::check`].
    pub fn send(mut self) -> Result<Response> {
        for _ in 0..=MAX_REDIRECTS {
            let response = self.exchange()?;
            let (Some(location), 301..=303 | 307 | 308) = (response.header("location"), response.status)
            else {
                return Ok(response);
            };
            self.url = join(&self.url, location);
            if split(&self.url).0 != split(&response.url).0 {
                self.headers.retain(|(name, _)| name != "authorization" && name != "cookie");
            }
            if response.status < 307 && !matches!(&*self.method, "HEAD" | "PROPFIND" | "REPORT") {
                (self.method, self.body) = ("GET".into(), Vec::new());
                self.headers.retain(|(name, _)| name != "content-type");
            }
        }
        Err(Error::new(format!("{} redirects more than {MAX_REDIRECTS} times", self.url)))
    }

    fn outgoing(&self) -> Result<OutgoingRequest> {
        let bad_url = || Error::new(format!("`{}` is not a URL", self.url)).suggest("start it with https://");
        let (origin, rest) = split(&self.url);
        let (scheme, authority) = match origin.split_once("://") {
            Some((scheme, authority)) if scheme.eq_ignore_ascii_case("https") => (Scheme::Https, authority),
            Some((scheme, authority)) if scheme.eq_ignore_ascii_case("http") => (Scheme::Http, authority),
            _ => return Err(bad_url()),
        };
        let path = format!("/{}", utf8_percent_encode(rest.strip_prefix('/').unwrap_or(rest), UNSAFE));
        let fields = Fields::new();
        for (name, value) in &self.headers {
            fields
                .append(name, value.as_bytes())
                .map_err(|_| Error::new(format!("the header `{name}` cannot be sent like that")))?;
        }
        let request = OutgoingRequest::new(fields);
        request
            .set_method(&Method::Other(self.method.clone()))
            .map_err(|()| Error::new(format!("`{}` is not a method", self.method)))?;
        let placed = request
            .set_scheme(Some(&scheme))
            .and(request.set_authority(Some(authority)))
            .and(request.set_path_with_query(Some(&path)));
        placed.map(|()| request).map_err(|()| bad_url())
    }

    fn exchange(&self) -> Result<Response> {
        let failed = |cause: &dyn std::fmt::Debug| {
            Error::new(format!("{} {} failed: {cause:?}", self.method, self.url))
        };
        let request = self.outgoing()?;
        let sink = request.body().expect("it is taken once");
        let pending = handle(request, None).map_err(|code| failed(&code))?;
        sink.write().expect("it is taken once").write_all(&self.body).map_err(|error| failed(&error))?;
        OutgoingBody::finish(sink, None).map_err(|code| failed(&code))?;
        pending.subscribe().block();
        let incoming =
            pending.get().and_then(|once| once.ok()).expect("it is ready").map_err(|code| failed(&code))?;

        let headers = incoming.headers().entries().into_iter();
        let headers = headers
            .map(|(name, value)| (name.to_lowercase(), String::from_utf8_lossy(&value).into()))
            .collect();
        let (source, mut body) = (incoming.consume().expect("it is taken once"), Vec::new());
        source.stream().expect("it is taken once").read_to_end(&mut body).map_err(|error| failed(&error))?;
        Ok(Response { url: self.url.clone(), status: incoming.status(), headers, body })
    }
}

impl Response {
    /// `name` is in lower case.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    /// Where a link in this response leads.
    pub fn resolve(&self, link: &str) -> String {
        join(&self.url, link)
    }

    /// The charset that its `Content-Type` declares.
    pub fn charset(&self) -> Option<String> {
        let media_type: mime::Mime = self.header("content-type")?.parse().ok()?;
        Some(media_type.get_param(mime::CHARSET)?.to_string())
    }

    /// The body as text.
    pub fn text(&self) -> String {
        text::decode(&self.body, self.charset().as_deref()).into()
    }

    /// Fails unless the status is below 400.
    pub fn check(self) -> Result<Self> {
        if self.status < 400 {
            return Ok(self);
        }
        let start = text::shorten(self.text().trim(), 300);
        let error = Error::new(format!("{} answered {}: {start}", self.url, self.status));
        Err(if matches!(self.status, 408 | 429 | 502..=504) { error.retryable() } else { error })
    }
}
