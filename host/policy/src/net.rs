//! Network rules, `[METHOD] [scheme://]host[:port][/path]`, and which addresses are public.

use std::fmt;
use std::net::IpAddr;
use std::str::FromStr;

use percent_encoding::percent_decode_str;
use url::{Host, Url};

use crate::patterns::Starred;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NetRule {
    method: Option<String>,
    /// Its host may be `*` or start with `*.`, and its path may hold `*`.
    place: Url,
}

/// The URL in its one spelling, which is what rules judge and what is then requested.
pub fn normalise(url: &str) -> Result<Url, String> {
    let mut url = Url::parse(url).map_err(|error| error.to_string())?;
    if !matches!(url.scheme(), "http" | "https") {
        return Err("only http and https can be reached".into());
    } else if !url.username().is_empty() || url.password().is_some() {
        return Err("it holds a user name or password, which belongs in a secret".into());
    }
    if let Some(name) = url.domain().and_then(|name| name.strip_suffix('.')).map(String::from) {
        url.set_host(Some(&name)).map_err(|error| error.to_string())?;
    }
    url.set_fragment(None);
    Ok(url)
}

impl FromStr for NetRule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let bad = |why: &str| format!("`{text}` is not a network rule: {why}");
        let (method, place) = match text.split_whitespace().collect::<Vec<_>>()[..] {
            [place] => (None, place),
            [method, place] if method.chars().all(|letter| letter.is_ascii_alphabetic() || letter == '-') => {
                (Some(method.to_uppercase()), place)
            }
            _ => return Err(bad("it is one host, with at most a method before it")),
        };
        let scheme = if place.contains("://") { "" } else { "https://" };
        let place = normalise(&format!("{scheme}{place}")).map_err(|why| bad(&why))?;
        let host = place.host_str().unwrap_or_default();
        if host != "*" && host.strip_prefix("*.").unwrap_or(host).contains(['*', ',']) {
            Err(bad("a host is one name, and a * can only stand for its first part"))
        } else if place.query().is_some() {
            Err(bad("it cannot hold a query"))
        } else {
            Ok(Self { method, place })
        }
    }
}

impl fmt::Display for NetRule {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.method.iter().try_for_each(|method| write!(out, "{method} "))?;
        let place = self.place.as_str();
        out.write_str(if self.place.path() == "/" { place.trim_end_matches('/') } else { place })
    }
}

impl NetRule {
    /// The rule for this method on the whole of the URL's site.
    pub fn site(method: &str, url: &Url) -> Self {
        let mut place = url.clone();
        place.set_path("/");
        place.set_query(None);
        Self { method: Some(method.into()), place }
    }

    pub fn allows_sends(&self) -> bool {
        !matches!(self.method.as_deref(), Some("GET" | "HEAD")) && !self.is_dav_query()
    }

    /// WebDAV reads with these two methods. They are no sends only under a rule that names them, since
    /// a server that does not know them might act on one.
    pub fn is_dav_query(&self) -> bool {
        matches!(self.method.as_deref(), Some("PROPFIND" | "REPORT"))
    }

    pub fn has_wildcard_host(&self) -> bool {
        self.host().starts_with('*')
    }

    /// Its host, with its port unless that is the scheme's own.
    pub fn site_name(&self) -> String {
        self.place.port().map_or(self.host().into(), |port| format!("{}:{port}", self.host()))
    }

    fn host(&self) -> &str {
        self.place.host_str().unwrap_or_default()
    }

    pub fn covers_host(&self, url: &Url) -> bool {
        match self.host().strip_prefix('*') {
            Some(suffix) => url.host_str().is_some_and(|host| host.ends_with(suffix)),
            None => url.host() == self.place.host(),
        }
    }

    pub fn covers_site_of(&self, other: &Self) -> bool {
        (other.place.scheme(), other.place.port()) == (self.place.scheme(), self.place.port())
            && self.covers_host(&other.place)
    }

    /// `url` comes from [`normalise`]. Whoever may GET may also ask for the HEAD.
    pub fn allows(&self, method: &str, url: &Url) -> bool {
        self.method.as_deref().is_none_or(|own| own == method || (own, method) == ("GET", "HEAD"))
            && (url.scheme(), url.port()) == (self.place.scheme(), self.place.port())
            && self.covers_host(url)
            && (self.place.path() == "/" || path_matches(self.place.path(), url.path()))
    }

    /// Whether the rule lets this request go to `address`, which is not public. It must name the
    /// address itself, or a name that only the user's own network can answer for.
    pub fn allows_private(&self, method: &str, url: &Url, address: IpAddr) -> bool {
        let mut direct = url.clone();
        let by_address = direct.set_ip_host(address).is_ok() && self.allows(method, &direct);
        let by_name = matches!(self.place.host(), Some(Host::Domain(name)) if is_local_name(name));
        self.host() != "*" && (by_address || by_name && self.allows(method, url))
    }
}

fn is_local_name(name: &str) -> bool {
    let endings = [".localhost", ".local", ".internal", ".lan", ".home.arpa"];
    !name.contains('.') || endings.iter().any(|ending| name.ends_with(ending))
}

fn path_matches(pattern: &str, path: &str) -> bool {
    let [pattern, path] = [pattern, path].map(|text| percent_decode_str(text).decode_utf8_lossy());
    // Servers differ on `..%2f` and `..;`, and some would climb out of the path that is allowed.
    if path.split(['/', '\\']).any(|part| part.split(';').next() == Some("..")) {
        return false;
    }
    Starred::new(&pattern).matches(&path)
}

/// Whether the address is on the internet, and not on this machine or a network around it.
pub fn is_public(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(address) => {
            let is_reserved = matches!(
                address.octets(),
                [0 | 224.., ..] | [100, 64..=127, ..] | [192, 0, 0, _] | [198, 18..=19, ..]
            );
            !(is_reserved || address.is_loopback() || address.is_private() || address.is_link_local())
        }
        IpAddr::V6(address) => match address.segments() {
            // NAT64 and 6to4 carry an IPv4 address.
            [0x64, 0xff9b, 0, 0, 0, 0, high, low] | [0x2002, high, low, ..] => {
                is_public(IpAddr::V4((u32::from(high) << 16 | u32::from(low)).into()))
            }
            [first, ..] => (0x2000..0x4000).contains(&first),
        },
    }
}
