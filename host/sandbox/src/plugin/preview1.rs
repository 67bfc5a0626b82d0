//! WASI preview 1 commands, which become components through the official adapter.

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{ImportSection, Module, RawSection};
use wasmparser::{Parser, Payload};
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use super::LoadError;
use super::binary::invalid;

/// The adapter turns every exit code but 0 into 1, so `proc_exit` goes straight to the host by this name.
pub(crate) const EXIT: &str = "preview1-exit";

pub(super) fn check(module: &[u8]) -> Result<(), LoadError> {
    let (mut starts, mut unmet) = (false, Vec::new());
    for payload in Parser::new(0).parse_all(module) {
        match payload.map_err(invalid)? {
            Payload::ExportSection(exports) => {
                starts = exports.into_iter().flatten().any(|export| export.name == "_start")
            }
            Payload::ImportSection(imports) => {
                let foreign = imports
                    .into_imports()
                    .flatten()
                    .filter(|import| import.module != WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME);
                unmet.extend(foreign.map(|import| format!("{}.{}", import.module, import.name)));
            }
            _ => {}
        }
    }
    match (starts, unmet.is_empty()) {
        (false, _) => Err(LoadError::CoreModule),
        (true, false) => Err(LoadError::Imports(unmet)),
        (true, true) => Ok(()),
    }
}

/// A component as it is, or a preview 1 command joined to the adapter.
pub(crate) fn into_component(wasm: Vec<u8>) -> wasmtime::Result<Vec<u8>> {
    if Parser::is_component(&wasm) {
        return Ok(wasm);
    }
    let mut module = with_direct_exit(&wasm)?;
    let mut resolve = wit_parser::Resolve::new();
    let wit = format!("package belay:preview1; world command {{ import {EXIT}: func(code: s32); }}");
    let encoded = resolve.push_str("preview1.wit", &wit).and_then(|package| {
        let world = resolve.select_world(&[package], None)?;
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
        let encoder = ComponentEncoder::default().validate(true).module(&module)?;
        encoder.adapter(WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)?.encode()
    });
    encoded.map_err(|error| wasmtime::format_err!("{error:#}"))
}

fn with_direct_exit(wasm: &[u8]) -> wasmtime::Result<Vec<u8>> {
    let mut module = Module::new();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        if let Payload::ImportSection(imports) = payload {
            let mut section = ImportSection::new();
            for import in imports.into_imports() {
                let import = import?;
                let (from, name) =
                    if import.name == "proc_exit" { ("$root", EXIT) } else { (import.module, import.name) };
                section.import(from, name, RoundtripReencoder.entity_type(import.ty)?);
            }
            module.section(&section);
        } else if let Some((id, range)) = payload.as_section() {
            module.section(&RawSection { id, data: &wasm[range] });
        }
    }
    Ok(module.finish())
}
