//! Makes the requests of a page, which has no network but this, through the gate.

use belay_journal::SendKind;
use belay_policy::Deed;
use bytes::Bytes;
use http::{Request, Response};
use url::Url;

use super::Form;
use super::visit::Visit;
use crate::call::{Admission, Outbound, Party, SendPreview, Unmet};
use crate::capability::http::{Route, Trouble, is_personal, web_source};

impl Visit<'_, '_> {
    /// Gives the request to be made, so that a page's many parts can be fetched at once.
    pub async fn read(
        &mut self,
        found: Option<Route>,
        url: &Url,
        request: Request<Bytes>,
        what: &str,
    ) -> Result<impl Future<Output = Result<Response<Bytes>, Trouble>> + use<>, Unmet> {
        if let Admission::Admitted(permit) = self.guest.gate.admit(Outbound::read(what.into()))? {
            let _unlogged = self.guest.gate.open(permit)?;
        }
        let route = self.web.route(self.guest, found, request.method(), url).await?;
        self.guest.wait_for_turn().await;
        self.guest.gate.sources.insert(web_source("GET", url));
        let client = self.web.client(self.guest)?.clone();
        let headers = request.into_parts().0.headers;
        Ok(async move { Ok(client.send(route, headers, Bytes::new()).await?.map(Bytes::from)) })
    }

    pub async fn send(
        &mut self,
        found: Option<Route>,
        url: &Url,
        request: Request<Bytes>,
        form: Form,
        may_carry: bool,
    ) -> Result<Response<Bytes>, Unmet> {
        let (head, body) = request.into_parts();
        let method = head.method.as_str();
        let plugin = self.guest.plugin;
        let source = web_source(method, url);
        self.guest.gate.sources.insert(source.clone());
        let fingerprint = blake3::hash(format!("{:?}", (&plugin.name, &form.lasting)).as_bytes()).to_string();
        let is_personal = is_personal(&Request::new(body.clone()), url, self.guest);
        let outbound = Outbound {
            deed: Deed::Request(method, url),
            preview: SendPreview { body: form.shown, is_personal, may_carry, ..SendPreview::default() },
            ..Outbound::new(SendKind::Request, form.what, fingerprint, Party::of(plugin, source))
        };
        match self.guest.gate.admit(outbound)? {
            Admission::Replayed(answer) => Ok(answer.response()?),
            Admission::Admitted(permit) => {
                let route = self.web.route(self.guest, found, &head.method, url).await?;
                self.web.send(self.guest, permit, route, head.headers, body).await
            }
        }
    }
}
