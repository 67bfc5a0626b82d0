//! `belay:host/webhook`. The guest names a webhook, and never learns its URL.

use wasmtime::component::Linker;

use super::Interface;
use super::ask::{Reply, ask};

use crate::host::Host;

pub(super) const INTERFACE: Interface = Interface {
    name: "belay:host/webhook@0.1.0",
    ability: Some("post to the webhooks that you grant"),
    link,
};

pub struct Post {
    pub name: String,
    pub text: String,
    pub reply: Reply<()>,
}

fn link(linker: &mut Linker<Host>) -> wasmtime::Result<()> {
    let mut instance = linker.instance(INTERFACE.name)?;
    instance.func_wrap("names", |host, (): ()| Ok((host.data().grant.extras.webhooks.clone(),)))?;
    instance.func_wrap_async("post", |host, (name, text): (String, String)| {
        Box::new(ask(host.data().events.clone(), |reply| Post { name, text, reply }))
    })
}
