//! Saves a response as a file.

use std::fs;

use belay_sdk::http::Response;
use belay_sdk::{Context, Error, Result};
use percent_encoding::percent_decode_str;
use url::Url;

/// The name that the server suggests, or else the URL's. It chooses no folder, and no hidden file.
fn name(response: &Response) -> String {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let disposition = response.header("content-disposition").unwrap_or_default();
    let value = |key: &str| {
        let rest = disposition.split_once(key)?.1;
        rest.strip_prefix('"').map_or(rest.split(';').next(), |quoted| quoted.split('"').next())
    };
    let suggested = value("filename*=")
        .and_then(|text| text.rsplit('\'').next())
        .map(decoded)
        .or(value("filename=").map(String::from));
    let name = suggested.unwrap_or_else(|| decoded(Url::parse(&response.url).as_ref().map_or("", Url::path)));
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default().replace(char::is_control, "");
    Some(name.trim().trim_start_matches('.')).filter(|name| !name.is_empty()).unwrap_or("download").into()
}

pub fn download(url: &Url, typed: &str, overwrite: bool) -> Result<String> {
    let response = crate::get(url, "*/*")?;
    let mut path = belay_sdk::path(typed);
    if typed.ends_with('/') || path.is_dir() {
        path.push(name(&response));
    }
    if path.symlink_metadata().is_ok() && !overwrite {
        return Err(Error::new(format!("{} already exists", path.display()))
            .suggest("choose another name, or set `overwrite` to replace it"));
    }
    if let Some(folder) = path.parent().filter(|folder| !folder.is_dir()) {
        fs::create_dir_all(folder).context(folder.display())?;
    }
    fs::write(&path, &response.body).context(path.display())?;
    Ok(format!("saved {} bytes as {}", response.body.len(), path.display()))
}
