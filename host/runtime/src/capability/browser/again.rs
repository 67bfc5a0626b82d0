//! Brings a page back in a new browser, without asking the site again for what a step asked of it.

use std::collections::BTreeMap;

use bytes::Bytes;
use http::Response;
use serde::{Deserialize, Serialize};
use url::Url;

use super::mistake;
use super::visit::Visit;
use crate::call::Unmet;

/// In bytes, of all the answers that are kept of one step.
const MOST_KEPT: usize = 1 << 20;
pub(super) const NOT_REPEATED: &str = "Not repeated";

/// By the hash of each address. `None` where the answer was not fit to keep.
pub(super) type Answers = BTreeMap<String, Option<Answer>>;

/// What a site said to a read that a step caused.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Answer {
    status: u16,
    headers: Vec<(String, String)>,
    body: String,
}

pub(super) fn key(url: &Url) -> String {
    blake3::hash(url.as_str().as_bytes()).to_string()
}

impl Answer {
    /// Without its cookies, which may have changed by the time that it is given again.
    pub fn of(response: &Response<Bytes>) -> Option<Self> {
        let body = Some(response.body()).filter(|body| body.len() <= MOST_KEPT)?;
        let headers = response.headers().iter().filter(|(name, _)| *name != "set-cookie");
        Some(Self {
            status: response.status().as_u16(),
            headers: headers
                .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.into())))
                .collect(),
            body: str::from_utf8(body).ok()?.into(),
        })
    }

    pub fn response(self) -> Option<Response<Bytes>> {
        let mut head = Response::builder().status(self.status);
        for (name, value) in self.headers {
            head = head.header(name, value);
        }
        head.body(self.body.into()).ok()
    }
}

impl Visit<'_, '_> {
    pub fn keep_answer(&mut self, url: &Url, answer: Option<Answer>) {
        let kept: usize = self.answers.values().flatten().map(|answer| answer.body.len()).sum();
        let answer = answer.filter(|Answer { headers, body, .. }| {
            kept + body.len() <= MOST_KEPT
                && !self.holds_password(body)
                && !headers.iter().any(|(_, value)| self.holds_password(value))
        });
        self.answers.insert(key(url), answer);
    }

    /// In a browser that was just started, loads the last page and fills it in as it was. That sends nothing.
    pub async fn come_back(&mut self) -> Result<(), Unmet> {
        let trail = &self.browser.trail;
        if self.browser.is_live {
            return Ok(());
        } else if !trail.url.starts_with("http") {
            return Err(mistake("no page is open", "open one first"));
        } else if trail.is_answer {
            let message =
                "the last page was the answer to a form, and cannot be loaded again without sending that";
            return Err(mistake(message, "open a page by its address"));
        }
        let (url, steps) = (trail.url.clone(), trail.steps.clone());
        self.go(&url).await?;
        (self.browser.is_live, self.has_arrived) = (true, false);
        for step in steps {
            let Some(element) =
                self.see().await?.elements.into_iter().find(|element| element.key == step.key)
            else {
                let message = "the page has changed since it was filled in";
                return Err(mistake(message, "read the page, and fill it in again"));
            };
            self.repeating = Some(step.answers.clone());
            self.perform(&element, step.entry.as_ref()).await?;
            if !step.answers.is_empty() {
                self.linger().await?;
            } else if step.entry.is_none() {
                self.settle().await?;
            }
            self.browser.trail.steps.push(step);
            self.browser.is_acting = true;
        }
        (self.repeating, self.has_arrived, self.refusal) = (None, false, None);
        self.notes.retain(|note| note.starts_with(NOT_REPEATED));
        Ok(())
    }
}
