//! Asks the person through their client. What needs a yes is already saved as pending, so if the
//! client cannot ask, or goes away, it waits for `belay approve`.

use belay_journal::{ChangeKind, Id};
use belay_runtime::{Failure, FailureKind, Nobody, Session, random_token};
use rmcp::ErrorData;
use rmcp::model::{CallToolResponse, InputRequiredResult, InputResponses, ProtocolVersion};
use rmcp::service::{RequestContext, RoleServer};
use serde_json::{Value, json};

use super::Server;
use super::results::{Called, typed};

const QUESTION: &str = "approval";
/// A client may never come back for its questions.
const MOST_ASKED: usize = 256;

impl Server {
    /// Turns a call's end into the response, by way of the user if it is pending.
    pub(super) async fn conclude(
        &self,
        mut called: Called,
        context: &RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let forms = context
            .client_capabilities()
            .and_then(|can| can.elicitation)
            .is_some_and(|can| can.form.is_some() || can.url.is_none());
        while let Some((_, question)) = called.pending.as_ref().filter(|_| forms && !self.0.options.dry_run) {
            let form = json!({"mode": "form", "message": question, "requestedSchema": {"type": "object", "properties": {}}});
            // From this revision on a server makes no requests: the client calls again, with the answer.
            if context.protocol_version().is_some_and(|version| version >= ProtocolVersion::V_2026_07_28) {
                let (token, requests) = (
                    random_token(),
                    typed(json!({QUESTION: {"method": "elicitation/create", "params": form}}))?,
                );
                let asked = &mut self.memory().asked;
                if asked.len() >= MOST_ASKED {
                    asked.clear();
                }
                asked.insert(token.clone(), called);
                return Ok(InputRequiredResult::new(Some(requests), Some(token)).into());
            }
            let answer = context.ct.run_until_cancelled(context.peer.create_elicitation(typed(form)?)).await;
            called = self.decide(called, &json!(answer.and_then(Result::ok)), context).await;
        }
        Ok(called.into())
    }

    pub(super) async fn resume(
        &self,
        token: &str,
        answers: Option<&InputResponses>,
        context: &RequestContext<RoleServer>,
    ) -> Result<Called, ErrorData> {
        let unknown = || {
            ErrorData::invalid_params(
                "that question is no longer open; `belay log` shows what became of its change",
                None,
            )
        };
        let called = self.memory().asked.remove(token).ok_or_else(unknown)?;
        Ok(self
            .decide(
                called,
                answers.and_then(|answers| answers.get(QUESTION)).unwrap_or(&Value::Null),
                context,
            )
            .await)
    }

    async fn decide(
        &self,
        mut called: Called,
        answer: &Value,
        context: &RequestContext<RoleServer>,
    ) -> Called {
        let (Some((id, _)), Some(action @ ("accept" | "decline"))) =
            (called.pending.take(), answer["action"].as_str())
        else {
            return called;
        };
        let (is_yes, cancel, server) = (action == "accept", context.ct.clone(), self.clone());
        let decided = self.work(async move |runtime, options| {
            let (journal, entry) = (&runtime.journal, Some(Id::Change(id)));
            if !is_yes {
                journal.reject(entry)?;
                return Err(Failure::new(
                    FailureKind::Declined,
                    "the user declined this, so it was not done",
                ));
            } else if journal.change(id)?.kind == ChangeKind::Request {
                let receipt = runtime.approve_request(id, &Nobody, options.clone(), &cancel).await?;
                return Ok(server.note(runtime, &Session::new(runtime, &Nobody, options)?, &receipt));
            }
            runtime.check_not_denied(&journal.diff(id)?)?;
            let change = journal.approve(entry, Vec::new())?.change;
            (called.receipt["status"], called.receipt["change"]["id"]) = (json!("ok"), json!(change.id));
            Ok(Called {
                text: format!(
                    "{}\nChanged: {}",
                    belay_agent::render(&called.receipt["data"]).trim_end(),
                    change.summary
                ),
                ..called
            })
        });
        decided.await.unwrap_or_else(Called::from)
    }
}
