//! WebAssembly that is sound, and that Belay cannot run.

use wasmparser::{Parser, Validator, WasmFeatures};

use super::LoadError;
use super::binary::invalid;
use super::preview1::legacy::standardise;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Unsupported {
    #[error("it is built for WASI 0.3, and Belay runs WASI 0.2")]
    Wasi03,
    #[error("it uses threads, which the sandbox does not have")]
    Threads,
    #[error("it uses legacy exceptions, the form from before the standard")]
    LegacyExceptions,
    #[error("it is an Extism plugin, which calls Extism's host and not WASI")]
    Extism,
    #[error("it is built for wasi_unstable, the WASI from before preview 1")]
    Preview0,
    #[error("it is built for a browser or Node, and needs the JavaScript that came with it")]
    JavaScriptHost,
    #[error("it has 64-bit memory, which WASI preview 1 does not cover")]
    Memory64,
}

impl Unsupported {
    /// What its author can do.
    pub fn remedy(self) -> &'static str {
        match self {
            Self::Wasi03 => "build it for WASI 0.2, with no async functions, streams or futures",
            Self::Threads => "build it without threads, as for wasm32-wasip1 and not wasm32-wasip1-threads",
            Self::LegacyExceptions => {
                "convert it with: wasm-opt --all-features --translate-to-exnref IN -o OUT"
            }
            Self::Extism => "its author can build the same code as a component, or as a WASI command",
            Self::Preview0 | Self::JavaScriptHost | Self::Memory64 => {
                "look for a build of it for WASI (wasm32-wasip1 or wasm32-wasip2)"
            }
        }
    }
}

const LACKING: [(WasmFeatures, Unsupported); 3] = [
    (WasmFeatures::CM_ASYNC.union(WasmFeatures::CM_ERROR_CONTEXT), Unsupported::Wasi03),
    (WasmFeatures::THREADS.union(WasmFeatures::SHARED_EVERYTHING_THREADS), Unsupported::Threads),
    (WasmFeatures::LEGACY_EXCEPTIONS, Unsupported::LegacyExceptions),
];

/// Validates all of its code, so that the compiler is not the first to refuse it.
pub(super) fn check(wasm: &[u8]) -> Result<(), LoadError> {
    let without = |features| Validator::new_with_features(WasmFeatures::all() - features).validate_all(wasm);
    let Err(error) = without(LACKING.iter().map(|(features, _)| *features).collect()) else { return Ok(()) };
    without(WasmFeatures::empty()).map_err(invalid)?;
    match LACKING.iter().find(|(features, _)| without(*features).is_err()) {
        Some((_, Unsupported::LegacyExceptions))
            if Parser::is_core_wasm(wasm) && standardise(wasm).is_some() =>
        {
            Ok(())
        }
        Some((_, kind)) => Err((*kind).into()),
        None => Err(invalid(error)),
    }
}
