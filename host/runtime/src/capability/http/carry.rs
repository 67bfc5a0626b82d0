//! Whether a request that only reads could carry the user's text to a host.
//!
//! Text can be encoded in any way, so nothing here looks for it. Once whoever makes the request has had such text, the
//! request is free only if they had no say in it: its address came from the user, a page or a file, as it is.

use bytes::Bytes;
use http::{HeaderName, Request};
use url::Url;

use super::web::is_named;
use crate::call::Guest;

pub(super) fn may_carry(request: &Request<Bytes>, url: &Url, guest: &Guest) -> bool {
    let is_chosen =
        |name: &HeaderName| guest.arguments.to_string().to_lowercase().contains(&format!("\"{name}\""));
    // A stranger's code could spell a text out in how often it asks for even a given address.
    guest.could_carry()
        && (!guest.is_transparent()
            || !request.body().is_empty()
            || request.headers().keys().any(is_chosen)
            || is_composed(url, guest))
}

/// The same for an address that a browser is to open.
pub(crate) fn may_carry_address(url: &Url, guest: &Guest) -> bool {
    guest.could_carry() && (!guest.is_transparent() || is_composed(url, guest))
}

fn is_composed(url: &Url, guest: &Guest) -> bool {
    let is_front_page = url.path() == "/" && url.query().is_none() && is_named(url, guest);
    !is_front_page && !guest.gate.ledger.knowledge.knows_address(url)
}
