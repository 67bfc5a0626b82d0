//! `wasi:http`. Toolchains import it whether or not a guest uses it, so it links and then refuses.

use wasmtime::component::Linker;
use wasmtime_wasi_http::{
    Error, RequestOptions, WasiBody, WasiHttpCtx, WasiHttpCtxView, WasiHttpHooks, WasiHttpView,
};

use crate::Denied;
use crate::host::{Denials, Host};

pub struct Network {
    context: WasiHttpCtx,
    hooks: Hooks,
}

struct Hooks(Denials);

type Work = Box<dyn Future<Output = Result<(), Error>> + Send>;

pub fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    wasmtime_wasi_http::p2::add_only_http_to_linker_async(linker)
}

impl Network {
    pub fn new(denials: Denials) -> Self {
        Self { context: WasiHttpCtx::new(), hooks: Hooks(denials) }
    }
}

impl WasiHttpView for Host {
    fn http(&mut self) -> WasiHttpCtxView<'_> {
        WasiHttpCtxView {
            ctx: &mut self.network.context,
            hooks: &mut self.network.hooks,
            table: &mut self.table,
        }
    }
}

impl WasiHttpHooks for Hooks {
    fn send_request(
        &mut self,
        request: http::Request<WasiBody>,
        _: Option<RequestOptions>,
        _: Work,
    ) -> Box<dyn Future<Output = Result<(http::Response<WasiBody>, Work), Error>> + Send> {
        self.0.note(Denied::Network(request.uri().to_string()));
        Box::new(async { Err(Error::HttpRequestDenied) })
    }
}
