//! The `.wasm` file as bytes: which kind it is, and its custom sections.

use serde::{Deserialize, Serialize};
use wasm_encoder::{CustomSection, Section};
use wasmparser::{BinaryReader, Parser};

use super::{Docs, LoadError, Manifest, Source};

const OUR_SECTION: &str = "belay-plugin";
const DOCS_SECTION: &str = "package-docs";
const HEADER: usize = 8;

/// The JSON in our section.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Embedded {
    manifest: Manifest,
    docs: Docs,
    #[serde(skip_serializing_if = "Option::is_none")]
    source: Option<Source>,
}

pub(super) struct Parts {
    /// The component without its docs, on which the WIT decoder can fail. `None` for a preview 1 command.
    pub component: Option<Vec<u8>>,
    pub manifest: Manifest,
    pub docs: Docs,
    pub source: Option<Source>,
}

pub(super) fn invalid(error: impl std::fmt::Display) -> LoadError {
    LoadError::Invalid(error.to_string())
}

/// The file without its top-level custom sections called `names`, each of which goes to `found`.
fn without_sections(
    wasm: &[u8],
    names: &[&str],
    mut found: impl FnMut(&str, &[u8]),
) -> Result<Vec<u8>, LoadError> {
    let mut reader = BinaryReader::new(wasm, 0);
    let mut kept = reader.read_bytes(HEADER).map_err(invalid)?.to_vec();
    while !reader.eof() {
        let start = reader.current_position();
        let id = reader.read_u8().map_err(invalid)?;
        let mut body = reader.read_reader().map_err(|_| invalid("the file is cut short"))?;
        match if id == 0 { body.read_string().ok() } else { None }.filter(|name| names.contains(name)) {
            Some(name) => found(name, body.read_bytes(body.bytes_remaining()).map_err(invalid)?),
            None => kept.extend(&wasm[start..reader.current_position()]),
        }
    }
    Ok(kept)
}

pub(super) fn split(wasm: &[u8]) -> Result<Parts, LoadError> {
    if !wasm.starts_with(b"\0asm") {
        let start = String::from_utf8_lossy(&wasm[..wasm.len().min(512)]).to_lowercase();
        return Err(LoadError::NotWasm(match start.trim_start_matches(['\u{feff}', ' ', '\r', '\n']) {
            "" => "empty",
            text if text.starts_with('<') => "a web page",
            text if text.starts_with("version https://git-lfs") => "a Git LFS pointer",
            text if text.starts_with("(module") || text.starts_with("(component") => "source text (WAT)",
            _ => "some other kind of file",
        }));
    }
    let (mut ours, mut theirs) = (Ok(Embedded::default()), Docs::default());
    let rest = without_sections(wasm, &[OUR_SECTION, DOCS_SECTION], |name, data| match name {
        OUR_SECTION => ours = serde_json::from_slice(data),
        _ => theirs = Docs::from_package_docs(data),
    })?;
    let Embedded { manifest, docs, source } =
        ours.map_err(|error| invalid(format!("its {OUR_SECTION} section is damaged: {error}")))?;
    let component = Parser::is_component(wasm).then_some(rest);
    if component.is_none() {
        super::preview1::check(wasm)?;
    }
    Ok(Parts { component, manifest, docs: theirs.overlaid(docs), source })
}

/// The file with `manifest` and `docs` in it, so that it is the whole plugin.
pub fn embed(wasm: &[u8], manifest: Manifest, docs: Docs) -> Result<Vec<u8>, LoadError> {
    let Parts { docs: own, source, .. } = split(wasm)?;
    embed_with(wasm, manifest, own.overlaid(docs), source)
}

pub(super) fn embed_with(
    wasm: &[u8],
    manifest: Manifest,
    docs: Docs,
    source: Option<Source>,
) -> Result<Vec<u8>, LoadError> {
    let mut wasm = without_sections(wasm, &[OUR_SECTION], |_, _| {})?;
    let data = serde_json::to_vec(&Embedded { manifest, docs, source }).map_err(invalid)?;
    CustomSection { name: OUR_SECTION.into(), data: data.into() }.append_to(&mut wasm);
    Ok(wasm)
}
