//! The requests of a page in the browser, which has no network but this.

use belay_policy::{Deed, NetRule};
use bytes::Bytes;
use http::{HeaderMap, Request, Response};
use url::Url;

use super::{Traffic, Unmet};
use crate::SendPreview;
use crate::browser::Form;
use crate::net::{Route, Trouble, web_source};

impl Traffic<'_> {
    /// Only where the window itself goes is worth a question to the user, and not each picture's host.
    pub(crate) async fn route_for_page(
        &mut self,
        request: &Request<Bytes>,
        may_ask: bool,
    ) -> Result<(Route, Url), Unmet> {
        let (url, known) = (self.check_form(request)?, self.declined.len());
        if may_ask {
            return Ok((self.route(request.method(), &url).await?, url));
        }
        self.declined.push(NetRule::site(request.method().as_str(), &url));
        let route = self.route(request.method(), &url).await;
        self.declined.truncate(known);
        Ok((route?, url))
    }

    /// Judged by its address alone, since every later request names that page as its referrer.
    pub(crate) fn is_personal_for_page(&self, url: &Url) -> bool {
        self.is_personal(&Request::default(), url)
    }

    pub(crate) fn has_read_page(&mut self, url: &Url) {
        self.sources.insert(web_source(&NetRule::site("GET", url)));
    }

    /// Gives the request to be made, so that a page's many parts can be fetched at once.
    pub(crate) async fn read_for_page(
        &mut self,
        route: Route,
        headers: HeaderMap,
        (what, url): (&str, &Url),
    ) -> impl Future<Output = Result<Response<Bytes>, Trouble>> + use<> {
        self.wait_for_turn().await;
        self.has_read_page(url);
        self.trace.contacted.extend(self.session.options.trace.then(|| what.into()));
        let client = self.client.clone().expect("a route comes from it");
        async move { Ok(client.send(route, headers, Bytes::new()).await?.map(Bytes::from)) }
    }

    pub(crate) async fn send_for_page(
        &mut self,
        (route, url): (Route, &Url),
        request: Request<Bytes>,
        form: Form,
    ) -> Result<Response<Bytes>, Unmet> {
        let method = request.method().as_str();
        let party = web_source(&NetRule::site(method, url));
        self.sources.insert(party.clone());
        let lasting = format!("{:?}", (&self.plugin.name, &form.lasting));
        let (what, fingerprint) = (form.what, blake3::hash(lasting.as_bytes()).to_string());
        if let Some(replayed) = self.replay(&fingerprint, &what) {
            return replayed;
        }
        let is_personal = self.is_personal(&Request::new(request.body().clone()), url);
        let preview = |_: &Self| SendPreview { body: form.shown, is_personal, ..SendPreview::default() };
        let approves =
            self.confirm_send((&what, &fingerprint), (Deed::Request(method, url), party), preview)?;
        self.wait_for_turn().await;
        self.trace.contacted.extend(self.session.options.trace.then(|| what.clone()));
        let (head, body) = request.into_parts();
        self.send(route, head.headers, body, (what, fingerprint), approves).await
    }

    pub(crate) fn explain_for_page(&self, what: &str, trouble: Trouble) -> Unmet {
        self.explain(what, trouble)
    }
}
