//! An editor, made of the protocol's own client library, with `belay acp` as its child.

use std::process::Stdio;
use std::sync::mpsc::{Receiver, channel};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use agent_client_protocol::schema::ProtocolVersion;
use agent_client_protocol::v1::schema::{
    CancelNotification, InitializeRequest, NewSessionRequest, PromptRequest, RequestPermissionRequest,
    RequestPermissionResponse, SessionNotification,
};
use agent_client_protocol::v1::{ConnectionTo, Responder};
use agent_client_protocol::{
    Agent, ByteStreams, Client, JsonRpcRequest, on_receive_notification, on_receive_request,
};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::task::JoinHandle;
use tokio_util::compat::{TokioAsyncReadCompatExt, TokioAsyncWriteCompatExt};

use crate::world::World;

/// Only so that a hang fails.
const PATIENCE: Duration = Duration::from_secs(120);

/// The response, or the error's message.
pub type Reply = JoinHandle<Result<Value, String>>;

pub fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

pub struct Question {
    pub request: Value,
    pub responder: Responder<RequestPermissionResponse>,
}

impl Question {
    pub fn answer(self, outcome: Value) -> Value {
        self.responder.respond(typed(json!({"outcome": outcome}))).unwrap();
        self.request["toolCall"].clone()
    }

    /// Gives the call that was asked about.
    pub fn choose(self, kind: &str) -> Value {
        let option = self.request["options"].as_array().unwrap().iter().find(|option| option["kind"] == kind);
        let id = option.unwrap()["optionId"].clone();
        self.answer(json!({"outcome": "selected", "optionId": id}))
    }
}

pub struct Editor {
    pub introduction: Value,
    agent: ConnectionTo<Agent>,
    updates: Arc<Mutex<Vec<Value>>>,
    questions: Receiver<Question>,
    child: tokio::process::Child,
    connection: JoinHandle<()>,
    /// Fails if stdout carries anything but the protocol.
    tap: JoinHandle<()>,
    tasks: tokio::runtime::Runtime,
}

impl Editor {
    pub fn start(world: &World, options: &str) -> Self {
        let tasks =
            tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build().unwrap();
        let inside = tasks.enter();
        let mut command = tokio::process::Command::from(world.command(&format!("exec belay acp {options}")));
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
        let mut child = command.spawn().unwrap();
        let (mut lines, (heard, mut pass)) =
            (BufReader::new(child.stdout.take().unwrap()).lines(), tokio::io::duplex(1 << 16));
        let tap = tokio::spawn(async move {
            while let Some(line) = lines.next_line().await.unwrap() {
                assert_eq!(serde_json::from_str::<Value>(&line).expect(&line)["jsonrpc"], "2.0");
                let _ = pass.write_all(format!("{line}\n").as_bytes()).await;
            }
        });
        let streams = ByteStreams::new(child.stdin.take().unwrap().compat_write(), heard.compat());
        let (updates, (ask, questions), (connected, agent)) =
            (Arc::<Mutex<Vec<_>>>::default(), channel(), channel());
        let seen = updates.clone();
        let client = Client
            .v1()
            .on_receive_notification(
                async move |notice: SessionNotification, _| {
                    seen.lock().unwrap().push(json!(notice));
                    Ok(())
                },
                on_receive_notification!(),
            )
            .on_receive_request(
                async move |request: RequestPermissionRequest, responder, _| {
                    let _ = ask.send(Question { request: json!(request), responder });
                    Ok(())
                },
                on_receive_request!(),
            )
            .connect_with(streams, async move |agent: ConnectionTo<Agent>| {
                connected.send(agent.clone()).unwrap();
                agent.incoming_closed().await;
                Ok(())
            });
        let connection = tokio::spawn(async { client.await.unwrap() });
        drop(inside);
        let (agent, introduction) = (agent.recv().unwrap(), Value::Null);
        let mut editor = Self { introduction, agent, updates, questions, child, connection, tap, tasks };
        editor.introduction = editor.wait(editor.send(InitializeRequest::new(ProtocolVersion::V1))).unwrap();
        editor
    }

    /// With one session, in `work`.
    pub fn in_work(world: &World, options: &str) -> (Self, String) {
        let editor = Self::start(world, options);
        let session = editor.open(json!({"cwd": world.path("work"), "mcpServers": []})).unwrap();
        (editor, session)
    }

    pub fn send<R: JsonRpcRequest<Response: Serialize>>(&self, request: R) -> Reply {
        let sent = self.agent.send_request(request);
        self.tasks.spawn(async { sent.block_task().await.map(|it| json!(it)).map_err(|error| error.message) })
    }

    pub fn wait<T>(&self, task: JoinHandle<T>) -> T {
        self.tasks.block_on(async { tokio::time::timeout(PATIENCE, task).await.unwrap().unwrap() })
    }

    pub fn open(&self, request: Value) -> Result<String, String> {
        Ok(typed(self.wait(self.send(typed::<NewSessionRequest>(request)))?["sessionId"].take()))
    }

    /// The prompt is words, or blocks.
    pub fn begin(&self, session: &str, prompt: impl Into<Value>) -> Reply {
        let blocks = match prompt.into() {
            Value::String(text) => json!([{"type": "text", "text": text}]),
            blocks => blocks,
        };
        self.send(typed::<PromptRequest>(json!({"sessionId": session, "prompt": blocks})))
    }

    /// The stop reason, or the error's message.
    pub fn end(&self, reply: Reply) -> String {
        self.wait(reply).map_or_else(|message| message, |mut response| typed(response["stopReason"].take()))
    }

    pub fn prompt(&self, session: &str, prompt: impl Into<Value>) -> String {
        self.end(self.begin(session, prompt))
    }

    pub fn cancel(&self, session: &str) {
        self.agent.send_notification(CancelNotification::new(session.to_owned())).unwrap();
    }

    pub fn question(&self) -> Question {
        self.questions.recv_timeout(PATIENCE).unwrap()
    }

    pub fn updates(&self, session: &str, kind: &str) -> Vec<Value> {
        let all = self.updates.lock().unwrap();
        let own = all.iter().filter(|notice| notice["sessionId"] == session).map(|notice| &notice["update"]);
        own.filter(|update| update["sessionUpdate"] == kind).cloned().collect()
    }

    pub fn said(&self, session: &str) -> String {
        let chunks = self.updates(session, "agent_message_chunk");
        chunks.iter().map(|chunk| chunk["content"]["text"].as_str().unwrap()).collect()
    }

    /// Each call, with its updates applied.
    pub fn calls(&self, session: &str) -> Vec<Value> {
        let mut calls = self.updates(session, "tool_call");
        for update in self.updates(session, "tool_call_update") {
            let call = calls.iter_mut().find(|call| call["toolCallId"] == update["toolCallId"]).unwrap();
            call.as_object_mut().unwrap().extend(update.as_object().unwrap().clone());
        }
        calls
    }

    /// Closes the agent's stdin, on which it must end well.
    pub fn quit(mut self) {
        self.connection.abort();
        let ended = self.tasks.block_on(async { tokio::time::timeout(PATIENCE, self.child.wait()).await });
        assert!(ended.unwrap().unwrap().success());
        self.tasks.block_on(self.tap).unwrap();
    }
}
