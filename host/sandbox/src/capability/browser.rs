//! `belay:host/browser`. The sandbox hands each request to whoever made the call.

use wasmtime::StoreContextMut;
use wasmtime::component::{ComponentType, Lift, Linker, Lower};

use super::Interface;
use super::ask::{Refusal, Reply, ask};

use crate::host::Host;

pub(super) const INTERFACE: Interface = Interface {
    name: "belay:host/browser@0.1.0",
    ability: Some("drive a browser, if you grant that, on the hosts that you grant"),
    link,
};

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct Page {
    pub url: String,
    pub title: String,
    pub outline: String,
    pub notes: Vec<String>,
}

#[derive(ComponentType, Lower)]
#[component(record)]
pub struct File {
    pub name: String,
    pub bytes: Vec<u8>,
}

#[derive(Clone, ComponentType, Lift, serde::Serialize, serde::Deserialize)]
#[component(variant)]
pub enum Entry {
    #[component(name = "text")]
    Text(String),
    #[component(name = "secret")]
    Secret(String),
}

#[derive(ComponentType, Lift)]
#[component(variant)]
pub enum Source {
    #[component(name = "element")]
    Element(String),
    #[component(name = "url")]
    Url(String),
    #[component(name = "begun")]
    Begun,
}

/// What gives the page as it is afterwards.
pub enum Action {
    Open(String),
    Read,
    Click(String),
    Fill { element: String, entry: Entry, submit: bool },
    Wait { text: Option<String>, seconds: u32 },
}

pub enum Request {
    Act(Action, Reply<Page>),
    Screenshot(Reply<File>),
    Download(Source, Reply<File>),
}

type Asked<T> = Box<dyn Future<Output = wasmtime::Result<(Result<T, Refusal>,)>> + Send>;

fn hand_over<T: Send + 'static>(
    host: &StoreContextMut<Host>,
    request: impl FnOnce(Reply<T>) -> Request + Send + 'static,
) -> Asked<T> {
    Box::new(ask(host.data().events.clone(), request))
}

fn act(host: &StoreContextMut<Host>, action: Action) -> Asked<Page> {
    hand_over(host, |reply| Request::Act(action, reply))
}

fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut instance = linker.instance(INTERFACE.name)?;
    instance.func_wrap_async("open", |host, (url,): (String,)| act(&host, Action::Open(url)))?;
    instance.func_wrap_async("read", |host, (): ()| act(&host, Action::Read))?;
    instance.func_wrap_async("click", |host, (element,): (String,)| act(&host, Action::Click(element)))?;
    instance.func_wrap_async("fill", |host, (element, entry, submit): (String, Entry, bool)| {
        act(&host, Action::Fill { element, entry, submit })
    })?;
    instance.func_wrap_async("wait", |host, (text, seconds): (Option<String>, u32)| {
        act(&host, Action::Wait { text, seconds })
    })?;
    instance.func_wrap_async("screenshot", |host, (): ()| hand_over(&host, Request::Screenshot))?;
    instance.func_wrap_async("download", |host, (source,): (Source,)| {
        hand_over(&host, |reply| Request::Download(source, reply))
    })
}
