//! A page's send as its fields: what the user is shown, and what tells it from another send.

use belay_policy::units::size;
use bytes::Bytes;
use http::Request;
use serde_json::Value;
use url::{Url, form_urlencoded};

pub(super) const PASSWORD: &str = "[password]";

/// Parts of the names of fields that differ each time a form is loaded.
const TOKENS: [&str; 6] = ["csrf", "xsrf", "token", "nonce", "__viewstate", "__eventvalidation"];

pub(super) struct Form {
    /// Its method and URL, without the query.
    pub what: String,
    /// A field a line.
    pub shown: String,
    /// All of it that is the same when the page is loaded and filled in again.
    pub lasting: String,
}

fn pairs(bytes: &[u8]) -> Vec<(String, String)> {
    form_urlencoded::parse(bytes).into_owned().collect()
}

fn body_fields(kind: &str, body: &[u8]) -> Vec<(String, String)> {
    let unnamed = |text: String| vec![(String::new(), text)];
    let Ok(text) = str::from_utf8(body) else {
        return unnamed(format!("({} that are not text, {})", size(body.len() as u64), blake3::hash(body)));
    };
    if text.is_empty() || kind.starts_with("application/x-www-form-urlencoded") {
        pairs(body)
    } else if let Some((_, boundary)) = kind.split_once("boundary=") {
        // What is no field is shown all the same.
        let field = |part: &str| {
            let named = part.split_once("\r\n\r\n").and_then(|(head, value)| {
                let name =
                    head.trim().lines().next()?.strip_prefix("Content-Disposition: form-data; name=\"")?;
                Some((name.replace('"', ""), value.strip_suffix("\r\n")?.into()))
            });
            named.unwrap_or_else(|| (String::new(), part.into()))
        };
        text.split(&format!("--{boundary}"))
            .filter(|part| !matches!(part.trim(), "" | "--"))
            .map(field)
            .collect()
    } else if let Ok(Value::Object(fields)) = serde_json::from_str(text) {
        let plain = |value: Value| value.as_str().map_or_else(|| value.to_string(), String::from);
        fields.into_iter().map(|(name, value)| (name, plain(value))).collect()
    } else {
        unnamed(text.into())
    }
}

impl Form {
    /// A field that holds something `typed` is never taken for a token.
    pub(super) fn of(
        request: &Request<Bytes>,
        url: &Url,
        typed: &[String],
        blank: impl Fn(&str) -> String,
    ) -> Self {
        let kind =
            request.headers().get("content-type").and_then(|kind| kind.to_str().ok()).unwrap_or_default();
        let what = blank(&format!("{} {}", request.method(), &url[..url::Position::AfterPath]));
        let mut form = Self { lasting: what.clone(), what, shown: String::new() };
        let query = pairs(url.query().unwrap_or_default().as_bytes());
        for (name, value) in query.into_iter().chain(body_fields(kind, request.body())) {
            let (lower, mut shown) = (name.to_lowercase(), blank(&value));
            if lower.contains("passw") && !value.is_empty() && !shown.contains("[secret:") {
                shown = PASSWORD.into();
            }
            let line =
                if name.is_empty() { format!("{shown}\n") } else { format!("{}: {shown}\n", blank(&name)) };
            let is_token = TOKENS.iter().any(|part| lower.contains(part)) && !typed.contains(&value);
            form.lasting += &format!("{:?}", if is_token { &name } else { &line });
            form.shown += &line;
        }
        form
    }
}
