//! Text, URLs, requests, tools and the process. A value with fields crosses as JSON.

use std::time::Duration;

use belay_sdk::http::Request;
use belay_sdk::tools;
use encoding_rs::Encoding;
use rquickjs::function::Func;
use rquickjs::{Ctx, Exception, Object, Result, TypedArray};
use serde_json::json;
use url::{Url, quirks};

pub fn bytes_of(array: &TypedArray<u8>) -> Vec<u8> {
    // SAFETY: no JavaScript runs, which could detach or resize the buffer, before the bytes are copied.
    unsafe { array.as_bytes() }.unwrap_or_default().to_vec()
}

fn encoding_name(label: String) -> Option<String> {
    Encoding::for_label_no_replacement(label.as_bytes()).map(|encoding| encoding.name().to_lowercase())
}

/// `None` if the bytes are malformed, and that `is_fatal`. Unless it `is_last`, a character that is cut short is left out.
fn decode(label: String, bytes: TypedArray<u8>, is_fatal: bool, is_last: bool) -> Option<String> {
    let bytes = bytes_of(&bytes);
    let mut decoder = Encoding::for_label(label.as_bytes())?.new_decoder_without_bom_handling();
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len())?);
    let (_, _, is_malformed) = decoder.decode_to_string(&bytes, &mut text, is_last);
    (!(is_fatal && is_malformed)).then_some(text)
}

fn encode<'js>(ctx: Ctx<'js>, text: String) -> Result<TypedArray<'js, u8>> {
    TypedArray::new(ctx, text.into_bytes())
}

fn parts(url: &Url) -> String {
    let parts = json!({
        "href": quirks::href(url), "origin": quirks::origin(url), "protocol": quirks::protocol(url),
        "username": quirks::username(url), "password": quirks::password(url), "host": quirks::host(url),
        "hostname": quirks::hostname(url), "port": quirks::port(url), "pathname": quirks::pathname(url),
        "search": quirks::search(url), "hash": quirks::hash(url),
    });
    parts.to_string()
}

fn parse_url(text: String, base: Option<String>) -> Option<String> {
    let base = base.map(|base| Url::parse(&base)).transpose().ok()?;
    Some(parts(&Url::options().base_url(base.as_ref()).parse(&text).ok()?))
}

/// As the standard has it, a value that does not fit changes nothing.
fn change_url(href: String, part: String, value: String) -> Option<String> {
    let mut url = Url::parse(&href).ok()?;
    match part.as_str() {
        "protocol" => drop(quirks::set_protocol(&mut url, &value)),
        "username" => drop(quirks::set_username(&mut url, &value)),
        "password" => drop(quirks::set_password(&mut url, &value)),
        "host" => drop(quirks::set_host(&mut url, &value)),
        "hostname" => drop(quirks::set_hostname(&mut url, &value)),
        "port" => drop(quirks::set_port(&mut url, &value)),
        "pathname" => quirks::set_pathname(&mut url, &value),
        "search" => quirks::set_search(&mut url, &value),
        "hash" => quirks::set_hash(&mut url, &value),
        _ => quirks::set_href(&mut url, &value).ok()?,
    }
    Some(parts(&url))
}

fn parse_query(query: String) -> Vec<Vec<String>> {
    url::form_urlencoded::parse(query.as_bytes())
        .map(|(name, value)| vec![name.into(), value.into()])
        .collect()
}

fn encode_query(text: String) -> String {
    url::form_urlencoded::byte_serialize(text.as_bytes()).collect()
}

/// Follows redirects.
fn request<'js>(
    ctx: Ctx<'js>,
    method: String,
    url: String,
    headers: Vec<Vec<String>>,
    body: TypedArray<u8>,
) -> Result<Object<'js>> {
    let mut request = Request::new(&method, &url).body(bytes_of(&body));
    for header in &headers {
        request = request.header(&header[0], &header[1]);
    }
    let response = request.send().map_err(|error| Exception::throw_type(&ctx, &error.message))?;
    let answer = Object::new(ctx.clone())?;
    answer.set("url", response.url)?;
    answer.set("status", response.status)?;
    answer.set(
        "headers",
        Vec::from_iter(response.headers.into_iter().map(|(name, value)| vec![name, value])),
    )?;
    answer.set("body", TypedArray::new(ctx, response.body)?)?;
    Ok(answer)
}

fn call_tool(tool: String, arguments: String) -> String {
    match tools::call(&tool, &arguments) {
        Ok(data) => format!(r#"{{"data":{data}}}"#),
        Err(error) => json!({"error": {"message": error.message, "suggestion": error.suggestion, "retryable": error.retryable}}).to_string(),
    }
}

fn available_tools() -> String {
    let info = |tool: tools::ToolInfo| json!({"name": tool.name, "description": tool.description, "signature": tool.signature});
    serde_json::Value::from_iter(tools::available().into_iter().map(info)).to_string()
}

fn sleep(milliseconds: f64) {
    std::thread::sleep(Duration::try_from_secs_f64(milliseconds / 1000.0).unwrap_or_default());
}

pub fn add(native: &Object) -> Result<()> {
    native.set("encodingName", Func::from(encoding_name))?;
    native.set("decode", Func::from(decode))?;
    native.set("encode", Func::from(encode))?;
    native.set("parseUrl", Func::from(parse_url))?;
    native.set("changeUrl", Func::from(change_url))?;
    native.set("parseQuery", Func::from(parse_query))?;
    native.set("encodeQuery", Func::from(encode_query))?;
    native.set("request", Func::from(request))?;
    native.set("callTool", Func::from(call_tool))?;
    native.set("availableTools", Func::from(available_tools))?;
    native.set("sleep", Func::from(sleep))?;
    native.set("exit", Func::from(|code: u8| wasip2::cli::exit::exit_with_code(code)))?;
    native.set("cwd", belay_sdk::path("").display().to_string())?;
    native.set("variables", Vec::from_iter(std::env::vars().map(|(name, value)| vec![name, value])))
}
