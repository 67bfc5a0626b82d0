//! One call: check the arguments, make a fresh instance under the grant, and run it to its end.

use std::any::Any;
use std::sync::{Arc, Mutex};

use belay_journal::{Denial, Stage};
use belay_policy::{Grant, Limits};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use wasmtime::component::{ResourceTable, ResourceTableError, Val};
use wasmtime::{Store, Trap, WasmBacktrace};
use wasmtime_wasi::p2::bindings::Command;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{I32Exit, WasiCtx};

use crate::capability::environment::Environment;
use crate::capability::files::{Files, Seen};
use crate::capability::network::Network;

use crate::capability::progress::{Progress, Reporter};
use crate::capability::stdio::{Output, Streams, TypedInput};
use crate::host::{Denials, Host};
use crate::limits::{Deadline, Memory};
use crate::mapping::{BadValue, from_json, to_json};
use crate::plugin::Export;
use crate::{Compiled, Limit, Tool};

pub struct Call<'a> {
    /// The plugin's name, which a command sees as its own.
    pub plugin: &'a str,
    pub tool: &'a Tool,
    pub arguments: &'a Value,
    pub grant: Arc<Grant>,
    pub stage: Stage,
    pub variables: Vec<(String, String)>,
    /// Passes a command's streams through, where they would be captured.
    pub streams: Option<Streams>,
    pub cancel: &'a CancellationToken,
    /// Where it notes what it reads, as it goes.
    pub seen: Arc<Mutex<Seen>>,
    pub deadline: Deadline,
    pub events: mpsc::Sender<Event>,
}

/// What a running call needs of whoever made it.
pub enum Event {
    /// The guest waits for a capability's answer. The type says which capability.
    Request(Box<dyn Any + Send>),
    Progress(Progress),
    /// The caller must end the call.
    Limit(Limit),
}

/// The `err` that a tool returned.
#[derive(Debug)]
pub struct ToolError {
    pub message: String,
    pub retryable: bool,
    pub suggestion: Option<String>,
}

#[derive(Debug)]
pub enum CallError {
    Arguments(BadValue),
    Tool(ToolError),
    /// A command's exit code, other than 0.
    Exit(i32),
    Limit(Limit),
    Trap {
        cause: String,
        backtrace: Option<String>,
    },
    /// It returned, but left a stage that its grant does not allow. The last denial says why.
    Refused,
    Cancelled,
    Stage(belay_journal::Error),
}

pub struct Finished {
    /// The tool's data and its stage. A call that fails has no stage, so nothing of it can be applied.
    pub result: Result<(Value, Stage), CallError>,
    pub denials: Vec<Denial>,

    pub stdout: String,
    pub stderr: String,
}

impl Tool {
    /// Lets a caller refuse bad arguments before anything is compiled.
    pub fn check(&self, arguments: &Value) -> Result<(), BadValue> {
        self.parse(arguments).map(drop)
    }

    fn parse(&self, arguments: &Value) -> Result<Vec<Val>, BadValue> {
        let mut arguments = std::borrow::Cow::Borrowed(arguments);
        if self.is_command() && arguments.is_object() && arguments["args"].is_null() {
            arguments.to_mut()["args"] = json!([]);
        }
        let Val::Record(fields) = from_json(&self.arguments(), &arguments)? else { return Ok(Vec::new()) };
        Ok(fields.into_iter().map(|(_, value)| value).collect())
    }
}

impl Compiled {
    pub async fn call(&self, mut call: Call<'_>) -> Finished {
        let (limits, denials) = (call.grant.limits, Denials::default());
        let deadline = call.deadline;
        let typed_input = call.streams.as_ref().map(|streams| streams.typed_input);
        let (stdout, stderr) = match call.streams.take() {
            Some(streams) => (
                streams.stdout.map_or_else(|| Output::whole(limits.output), Output::through),
                Output::through(streams.stderr),
            ),
            None if call.tool.is_command() => (Output::whole(limits.output), Output::tail(limits.output)),
            None => (Output::tail(limits.output), Output::tail(limits.output)),
        };

        let result = async {
            let params = call.tool.parse(call.arguments).map_err(CallError::Arguments)?;
            let mut wasi = WasiCtx::builder();
            wasi.stdout(stdout.clone())
                .stderr(stderr.clone())
                .allow_tcp(false)
                .allow_udp(false)
                .max_random_size(1 << 24);
            let input = json!([call.arguments, call.variables, call.grant.extras.config]);
            let mut files = Files::new(call.stage, &call.grant, denials.clone(), call.seen, input)
                .map_err(CallError::Stage)?;
            let mut arguments = vec![call.plugin.to_owned()];
            if let (true, [Val::List(words), stdin]) = (call.tool.is_command(), &params[..]) {
                arguments.extend(words.iter().map(text_of));
                files.has_root = !call.grant.mounts().is_empty() || call.grant.state().is_some();
                match typed_input {
                    Some(true) => wasi.stdin(TypedInput(deadline.clone())),
                    Some(false) => wasi.inherit_stdin(),
                    None => wasi.stdin(MemoryInputPipe::new(text_of(stdin))),
                };
            }
            let working_folder = files.working_folder();
            let host = Host {
                table: ResourceTable::new(),
                wasi: wasi.build(),
                memory: Memory::new(limits.memory),
                environment: Environment {
                    variables: call.variables,
                    arguments,
                    config: call.grant.extras.config.clone().into_iter().collect(),
                    working_folder,
                },
                files: files.clone(),
                network: Network::new(call.events.clone(), limits.body),
                events: call.events.clone(),
                grant: call.grant.clone(),
                progress: Reporter::new(call.events),
            };

            if call.cancel.is_cancelled() {
                return Err(CallError::Cancelled);
            }
            // The guest comes first: one that ends without giving way then needs no timer.
            let returned = tokio::select! {
                biased;
                returned = self.run(host, &limits, &call.tool.export, &params) => returned,
                () = call.cancel.cancelled() => return Err(CallError::Cancelled),
                () = deadline.passed() => return Err(CallError::Limit(Limit::Timeout(limits.timeout))),
            };
            if call.cancel.is_cancelled() {
                return Err(CallError::Cancelled);
            } else if deadline.left().is_zero() && returned.is_ok() {
                return Err(CallError::Limit(Limit::Timeout(limits.timeout)));
            }
            let data = match returned {
                Err(error) if call.tool.is_command() && matches!(error.downcast_ref(), Some(I32Exit(0))) => {
                    Value::Null
                }
                Err(error) => return Err(classify(&error, &limits)),
                Ok(value) => data_of(call.tool, value, limits.output)?,
            };
            Ok((data, files.finish().ok_or(CallError::Refused)?))
        };
        let (mut result, stdout, stderr) = (result.await, stdout.text(), stderr.text());
        if let (Ok((data, _)), true) = (&mut result, call.tool.is_command()) {
            *data = json!({"stdout": stdout, "stderr": stderr});
        }

        Finished { result, denials: denials.take(), stdout, stderr }
    }

    async fn run(
        &self,
        mut host: Host,
        limits: &Limits,
        export: &Export,
        params: &[Val],
    ) -> wasmtime::Result<Option<Val>> {
        host.table.set_max_capacity(limits.handles as usize);
        let (_turn, _running) = (self.runner.turns.acquire().await, self.runner.ticker.running());
        let mut store = Store::new(self.ready.engine(), host);
        store.limiter(|host| &mut host.memory);
        store.set_fuel(limits.fuel)?;
        store.epoch_deadline_async_yield_and_update(1);
        store.set_epoch_deadline(1);
        // Each byte of a `list<u8>` is lifted as a whole `Val`, and one write may be a large file.
        store.set_hostcall_fuel((limits.output as usize).saturating_mul(size_of::<Val>()).max(128 << 20));

        let instance = self.ready.instantiate_async(&mut store).await?;
        let Export::Function { interface, name } = export else {
            let exited = Command::new(&mut store, &instance)?.wasi_cli_run().call_run(&mut store).await?;
            return exited.map(|()| None).map_err(|()| I32Exit(1).into());
        };
        let interface = interface.as_ref().and_then(|name| instance.get_export_index(&mut store, None, name));
        let index = instance.get_export_index(&mut store, interface.as_ref(), name);
        let function = index.and_then(|index| instance.get_func(&mut store, index));
        let function = function.ok_or_else(|| wasmtime::format_err!("it exports no function `{name}`"))?;
        let mut results = vec![Val::Bool(false); function.ty(&store).results().len()];
        function.call_async(&mut store, params, &mut results).await?;
        Ok(results.pop())
    }
}

fn text_of(value: &Val) -> String {
    match value {
        Val::String(text) => text.clone(),
        Val::Option(Some(inner)) => text_of(inner),
        _ => String::new(),
    }
}

/// About how many bytes a value took in the guest.
fn weight(value: &Val) -> u64 {
    match value {
        Val::String(text) => text.len().max(1) as u64,
        Val::List(items) | Val::Tuple(items) => items.iter().map(weight).sum::<u64>().max(1),
        Val::Record(fields) => fields.iter().map(|(_, field)| weight(field)).sum(),
        Val::Option(Some(inner))
        | Val::Variant(_, Some(inner))
        | Val::Result(Ok(Some(inner)) | Err(Some(inner))) => weight(inner),
        _ => 1,
    }
}

fn data_of(tool: &Tool, returned: Option<Val>, limit: u64) -> Result<Value, CallError> {
    let (Some(ty), Some(value)) = (&tool.result, returned) else { return Ok(Value::Null) };
    if weight(&value) > limit {
        return Err(CallError::Limit(Limit::Output(limit)));
    }
    let (is_result, mut json) = (matches!(value, Val::Result(_)), to_json(ty, value));
    match json {
        _ if !is_result => Ok(json),
        _ if json["tag"] == "ok" => Ok(json["val"].take()),
        _ => {
            let error = &json["val"];
            let message = match error.as_str().or(error["message"].as_str()) {
                Some(message) => message.into(),
                None if error.is_null() => "it failed, and gave no reason".into(),
                None => error.to_string(),
            };
            let suggestion = error["suggestion"].as_str().map(String::from);
            Err(CallError::Tool(ToolError { message, retryable: error["retryable"] == true, suggestion }))
        }
    }
}

fn classify(error: &wasmtime::Error, limits: &Limits) -> CallError {
    let cause = error.root_cause().to_string();
    CallError::Limit(if let Some(limit) = error.downcast_ref::<Limit>() {
        *limit
    } else if let Some(I32Exit(code)) = error.downcast_ref() {
        return CallError::Exit(*code);
    } else if let Some(Trap::OutOfFuel) = error.downcast_ref() {
        Limit::Fuel(limits.fuel)
    } else if let Some(ResourceTableError::Full) = error.downcast_ref() {
        Limit::Handles(limits.handles)
    // wasmtime has no public types for these two.
    } else if cause.contains("fuel allocated for hostcalls") {
        Limit::Output(limits.output)
    } else if cause.contains("count too high") {
        Limit::Instances
    } else {
        return CallError::Trap {
            cause,
            backtrace: error.downcast_ref::<WasmBacktrace>().map(ToString::to_string),
        };
    })
}
