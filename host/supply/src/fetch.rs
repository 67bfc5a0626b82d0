//! Fetches a plugin from another machine, and finds who signed it.

use std::path::Path;

use url::Url;

use crate::web::SMALL;
use crate::{Error, Known, Registry, Signer, Web, signature};

/// A plugin's bytes, whole and with their digests checked. Nothing has parsed them yet.
pub struct Fetched {
    /// The last part of its address.
    pub name: String,
    pub wasm: Vec<u8>,
    /// The digest of its manifest in a registry.
    pub artifact: Option<String>,
    pub signer: Signer,
}

/// Downloads a plugin of up to `cap` bytes, and checks the signatures beside it.
pub async fn download(web: &Web<'_>, url: &Url, cap: u64, known: &Known) -> Result<Fetched, Error> {
    let Some(wasm) = web.download(url, cap).await? else {
        return Err(Error::plugin(format!("there is nothing at {url}"), "check the address"));
    };
    let mut signatures = Vec::new();
    for ending in signature::ENDINGS {
        let mut beside = url.clone();
        beside.set_path(&format!("{}.{ending}", url.path()));
        if let Ok(Some(file)) = web.download(&beside, SMALL).await {
            signatures.extend(signature::detached(&file));
        }
    }
    let name = Path::new(url.path()).file_stem().unwrap_or_default().to_string_lossy().into();
    Ok(Fetched { name, signer: Signer::of(&signatures, &wasm, known), wasm, artifact: None })
}

/// Pulls a plugin of up to `cap` bytes, and checks its signatures in the registry.
pub async fn pull(registry: &Registry<'_>, cap: u64, known: &Known) -> Result<Fetched, Error> {
    let (wasm, digest) = registry.pull(cap).await?;
    let signatures = match signature::in_registry(registry, &digest).await {
        // With no signer to look for, signatures that cannot be listed decide nothing.
        Err(_) if known.is_empty() => Vec::new(),
        found => found?,
    };
    let name = registry.reference.repository.rsplit('/').next().unwrap_or_default().into();
    Ok(Fetched { name, signer: Signer::of(&signatures, &wasm, known), wasm, artifact: Some(digest) })
}
