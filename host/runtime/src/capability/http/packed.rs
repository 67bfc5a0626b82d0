//! Undoes a response's compression, which would hide an echoed secret, unless the file itself is meant to be packed.

use std::io::Read;

use belay_sandbox::Fault;
use flate2::read::MultiGzDecoder;
use http::Response;
use url::Url;

use super::Trouble;

const GZIP: [u8; 2] = [0x1f, 0x8b];

/// What a response that was left packed holds, for finding a secret in it.
#[derive(Clone)]
pub(super) struct Contents(pub Vec<u8>);

/// Many servers label a `.gz` file as compressed for the journey, and then it must be saved as it is.
fn is_archive(response: &Response<Vec<u8>>, url: &Url) -> bool {
    let header =
        |name| response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default();
    let has_ending = |name: &str| {
        let name = name.trim_end_matches(['"', ';', ' ']).to_lowercase();
        [".gz", ".tgz", ".svgz"].iter().any(|ending| name.ends_with(ending))
    };
    header("content-type").contains("gzip")
        || has_ending(url.path())
        || has_ending(header("content-disposition"))
}

/// `has_secret` is whether one went with the request. `limit` is in bytes, after unpacking.
pub(super) fn unpack(
    response: &mut Response<Vec<u8>>,
    url: &Url,
    has_secret: bool,
    limit: u64,
) -> Result<(), Trouble> {
    let is_gzip = |name: &http::HeaderValue| {
        ["gzip", "x-gzip"].iter().any(|it| name.as_bytes().eq_ignore_ascii_case(it.as_bytes()))
    };
    if !response.headers().get("content-encoding").is_some_and(is_gzip) || response.body().is_empty() {
        return Ok(());
    }
    let start = |most: u64| {
        let mut bytes = Vec::new();
        let read = MultiGzDecoder::new(&response.body()[..]).take(most).read_to_end(&mut bytes);
        read.map(|_| bytes).map_err(|error| Trouble::Failed {
            fault: Fault::Broken,
            cause: format!("its answer cannot be unpacked: {error}"),
            may_have_arrived: true,
        })
    };
    let whole = || {
        start(limit + 1)
            .and_then(|bytes| if bytes.len() as u64 > limit { Err(Trouble::TooLarge) } else { Ok(bytes) })
    };
    // An archive that was really packed again for the journey has a second gzip header inside.
    if !is_archive(response, url) || start(2)? == GZIP {
        *response.body_mut() = whole()?;
    } else if has_secret {
        let contents = Contents(whole()?);
        response.extensions_mut().insert(contents);
    }
    let length = response.body().len();
    response.headers_mut().remove("content-encoding");
    response.headers_mut().insert("content-length", length.into());
    Ok(())
}
