//! Puts a streamed reply together. Servers differ in how they number, name and split tool calls,
//! and get `finish_reason` wrong, so a reply is judged by its content once the stream has ended.

use serde_json::{Value, json};

use super::refusal::Failure;
use super::{ToolMode, thinking};
use crate::{Message, Reply, Request, ToolCall};

#[derive(Default)]
struct Partial {
    index: Option<u64>,
    id: String,
    name: String,
    arguments: Vec<String>,
    extra: Option<Value>,
}

pub struct Assembler {
    mode: ToolMode,
    thinking: thinking::Filter,
    text: String,
    calls: Vec<Partial>,
    reason: Option<String>,
    /// Whether the latest content came with, or was followed by, a sign of the end.
    finished: bool,
    pub started: bool,
}

impl Partial {
    fn parse(&self) -> Option<Value> {
        let joined = self.arguments.concat();
        let parse = |text: &str| serde_json::from_str::<Value>(text).ok();
        // Some servers send all the arguments so far in each piece.
        let cumulative = || {
            self.arguments
                .last()
                .filter(|_| self.arguments.windows(2).all(|pair| pair[1].starts_with(&pair[0])))
        };
        match parse(if joined.trim().is_empty() { "null" } else { &joined })
            .or_else(|| parse(cumulative()?))?
        {
            Value::Null => Some(json!({})),
            Value::String(twice) => parse(&twice).filter(Value::is_object),
            value => Some(value).filter(Value::is_object),
        }
    }
}

impl Assembler {
    pub fn new(mode: ToolMode) -> Self {
        Self {
            mode,
            thinking: Default::default(),
            text: String::new(),
            calls: Vec::new(),
            reason: None,
            finished: false,
            started: false,
        }
    }

    /// Whether the reply is whole as it stands. Some servers give a reason in the middle of a call.
    pub fn has_finished(&self) -> bool {
        self.finished && self.calls.iter().all(|call| call.parse().is_some())
    }

    pub fn mark_done(&mut self) {
        self.finished = true;
    }

    /// Takes one event's data, or a whole reply from a server that does not stream.
    pub fn add(&mut self, data: &[u8], on_text: &mut dyn FnMut(&str)) -> Result<(), Failure> {
        if data.trim_ascii().is_empty() {
            return Ok(());
        }
        let chunk: Value =
            serde_json::from_slice(data).map_err(|_| Failure::NotChat(super::refusal::excerpt(data)))?;
        if !chunk["error"].is_null() {
            return Err(Failure::refused(
                chunk["error"]["code"].as_u64().map_or(500, |code| code as u16),
                &Default::default(),
                data,
            ));
        }
        let choice = &chunk["choices"][0];
        let delta = if choice["message"].is_object() { &choice["message"] } else { &choice["delta"] };
        let (content, calls) =
            (delta["content"].as_str().unwrap_or_default(), delta["tool_calls"].as_array());
        if !content.is_empty() || calls.is_some_and(|calls| !calls.is_empty()) {
            (self.started, self.finished) = (true, false);
        }
        let answer = self.thinking.push(content);
        self.add_text(&answer, on_text);
        calls.into_iter().flatten().for_each(|call| self.add_call(call));
        if let Some(reason) = choice["finish_reason"].as_str().filter(|reason| !reason.is_empty()) {
            self.reason = Some(reason.into());
            self.finished = true;
        }
        self.finished |= choice["message"].is_object();
        Ok(())
    }

    fn add_text(&mut self, text: &str, on_text: &mut dyn FnMut(&str)) {
        self.text.push_str(text);
        if self.mode == ToolMode::Native && !text.is_empty() {
            on_text(text);
        }
    }

    fn add_call(&mut self, delta: &Value) {
        let (index, function) = (delta["index"].as_u64(), &delta["function"]);
        let (id, name) =
            (delta["id"].as_str().unwrap_or_default(), function["name"].as_str().unwrap_or_default());
        let arguments = match &function["arguments"] {
            Value::Null => String::new(),
            Value::String(text) => text.clone(),
            object => object.to_string(),
        };
        let open = self.calls.iter().rposition(|call| index.is_none() || call.index == index).filter(|at| {
            let call = &self.calls[*at];
            let is_other_id = !id.is_empty() && !call.id.is_empty() && id != call.id;
            let is_whole = || !call.arguments.is_empty() && call.parse().is_some();
            let restarts = !name.is_empty()
                && (index.is_none() && id.is_empty() || name != call.name || !arguments.is_empty())
                && is_whole();
            let is_resent = !id.is_empty()
                && id == call.id
                && call.arguments.last() == Some(&arguments)
                && name == call.name;
            let opens_another = is_other_id && !name.is_empty() || restarts && !is_resent;
            !opens_another
        });
        let at = open.unwrap_or_else(|| {
            self.calls.push(Partial { index, ..Partial::default() });
            self.calls.len() - 1
        });
        let call = &mut self.calls[at];
        if call.id.is_empty() {
            call.id = id.into();
        }
        if call.name != name {
            call.name.push_str(name);
        }
        call.arguments.extend(Some(arguments).filter(|piece| !piece.is_empty()));
        call.extra = call.extra.take().or(delta.get("extra_content").cloned());
    }

    pub fn finish(mut self, request: &Request, on_text: &mut dyn FnMut(&str)) -> Result<Reply, Failure> {
        if !self.finished {
            return Err(Failure::passing("the reply broke off before its end"));
        }
        let rest = self.thinking.flush();
        self.add_text(&rest, on_text);
        let reason = self.reason.take().unwrap_or_default();
        let is_cut = reason == "length";
        if reason == "content_filter" {
            return Err(Failure::Final("its content filter stopped the reply".into()));
        } else if self.calls.is_empty() && self.mode == ToolMode::Native && is_cut {
            return Err(Failure::Final("the reply reached its token limit before it was done".into()));
        } else if self.calls.is_empty() && self.text.trim().is_empty() {
            return Err(Failure::passing("the reply was empty"));
        }

        let mut text = self.text;
        if self.mode == ToolMode::Schema && self.calls.is_empty() {
            let json = text.trim().trim_start_matches("```json").trim_matches('`');
            let step: Value = serde_json::from_str(json).unwrap_or_default();
            let name = step["tool"].as_str().map(String::from);
            // With no name, the whole reply stands for arguments that do not parse.
            let arguments = vec![if name.is_some() { step["arguments"].to_string() } else { "?".into() }];
            self.calls.push(Partial {
                name: name.unwrap_or("unknown".into()),
                arguments,
                ..Partial::default()
            });
            text.clear();
        }

        let earlier = request.messages.iter().filter_map(|message| {
            if let Message::Model(reply) = message { Some(&reply.calls) } else { None }
        });
        let mut ids: Vec<String> = earlier.flatten().map(|call| call.id.clone()).collect();
        let calls = self.calls.into_iter().map(|call| {
            let arguments = call.parse().filter(|_| !is_cut);
            let fault = arguments.is_none().then(|| {
                "the call was cut off or was not valid JSON, so it was not made. Send it again, with less in it.".into()
            });
            // Nine letters and digits suit every server.
            let is_usable = !call.id.is_empty() && !ids.contains(&call.id);
            ids.push(if is_usable { call.id } else { (0..9).map(|_| fastrand::alphanumeric()).collect() });
            ToolCall { id: ids[ids.len() - 1].clone(), name: call.name, arguments: arguments.unwrap_or(json!({})), fault, extra: call.extra }
        });
        Ok(Reply { text, calls: calls.collect() })
    }
}
