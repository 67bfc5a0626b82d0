//! Calls the other tools that the plugin's `call` grant allows. What they change joins this call's change.

pub use crate::bindings::belay::host::tools::{ToolInfo, available, call};

/// Whether another plugin or a script made this call. Nobody then reads the result, so it need not be short.
pub fn is_inner_call() -> bool {
    std::env::var_os("BELAY_CALLER").is_some()
}
