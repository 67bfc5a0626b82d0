//! WASI preview 1 commands, which become components through the official adapter.

pub(super) mod legacy;
mod rewrite;

use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER,
};
use wasmparser::{Parser, Payload, TypeRef};
use wasmtime::component::Linker;
use wasmtime_wasi::I32Exit;
use wit_component::{ComponentEncoder, StringEncoding, embed_component_metadata};

use super::binary::invalid;
use super::{LoadError, Unsupported};
use crate::host::Host;

/// What a rewritten module imports straight from the host.
const WORLD: &str = "package belay:preview1; world command {
    import preview1-exit: func(code: s32);
    import preview1-room: func(sixteenths: u32) -> u32;
    import preview1-full: func();
}";
/// The adapter turns every exit code but 0 into 1.
const EXIT: &str = "preview1-exit";
/// How many more pages the program may have, as a share of the memory that its call has left.
const ROOM: &str = "preview1-room";
/// Ends the call at the memory limit.
const FULL: &str = "preview1-full";

const PAGE: u64 = 1 << 16;
/// What is held back, in pages, for the adapter and for tables.
const SPARE: u32 = 8;

pub(crate) fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut root = linker.root();
    root.func_wrap(EXIT, |_, (code,): (i32,)| Err::<(), _>(I32Exit(code).into()))?;
    root.func_wrap(ROOM, |host, (sixteenths,): (u32,)| {
        let pages = host.data().memory.left() / 16 * u64::from(sixteenths.min(16)) / PAGE;
        Ok((pages.saturating_sub(SPARE.into()).min(PAGE) as u32,))
    })?;
    root.func_wrap(FULL, |host, ()| Err::<(), _>(host.data().memory.limit().into()))
}

/// What an import says of the host that a module was built for.
fn foreign(module: &str, name: &str) -> Option<Unsupported> {
    Some(match module {
        "wasi_unstable" => Unsupported::Preview0,
        "wasi" if name == "thread-spawn" => Unsupported::Threads,
        "go" | "gojs" | "wbg" => Unsupported::JavaScriptHost,
        _ if module.starts_with("extism:") || name.starts_with("extism_") => Unsupported::Extism,
        _ if ["__wbindgen", "__wbg", "emscripten_", "_emscripten"].iter().any(|it| name.starts_with(it)) => {
            Unsupported::JavaScriptHost
        }
        _ => return None,
    })
}

pub(super) fn check(module: &[u8]) -> Result<(), LoadError> {
    let (mut starts, mut unmet) = (false, Vec::new());
    for payload in Parser::new(0).parse_all(module) {
        match payload.map_err(invalid)? {
            Payload::ExportSection(exports) => {
                starts = exports.into_iter().flatten().any(|export| export.name == "_start")
            }
            Payload::ImportSection(imports) => {
                for import in imports.into_imports().flatten() {
                    if let Some(kind) = foreign(import.module, import.name) {
                        return Err(kind.into());
                    } else if matches!(import.ty, TypeRef::Memory(memory) if memory.shared) {
                        return Err(Unsupported::Threads.into());
                    } else if import.module != PREVIEW1 || !matches!(import.ty, TypeRef::Func(_)) {
                        unmet.push(format!("{}.{}", import.module, import.name));
                    }
                }
            }
            Payload::MemorySection(all) if all.clone().into_iter().flatten().any(|it| it.memory64) => {
                return Err(Unsupported::Memory64.into());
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

pub(super) fn can_use_paths(module: &[u8]) -> bool {
    Parser::new(0).parse_all(module).flatten().any(|payload| match payload {
        Payload::ImportSection(all) => all.into_imports().flatten().any(|it| it.name.starts_with("path_")),
        _ => false,
    })
}

/// A component as it is, or a preview 1 command joined to the adapter.
pub(crate) fn into_component(wasm: Vec<u8>) -> wasmtime::Result<Vec<u8>> {
    if Parser::is_component(&wasm) {
        return Ok(wasm);
    }
    let mut module = rewrite::rewrite(&legacy::standardise(&wasm).ok_or(Unsupported::LegacyExceptions)?)?;
    let mut resolve = wit_parser::Resolve::new();
    let encoded = resolve.push_str("preview1.wit", WORLD).and_then(|package| {
        let world = resolve.select_world(&[package], None)?;
        embed_component_metadata(&mut module, &resolve, world, StringEncoding::UTF8)?;
        let encoder = ComponentEncoder::default().module(&module)?;
        encoder.adapter(PREVIEW1, WASI_SNAPSHOT_PREVIEW1_COMMAND_ADAPTER)?.encode()
    });
    encoded.map_err(|error| wasmtime::format_err!("{error:#}"))
}
