//! One call: check the arguments, make a fresh instance under the grant, and run it to its end.

use std::any::Any;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use belay_journal::{Denial, Stage};
use belay_policy::{Grant, Limits};
use serde_json::{Value, json};
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;
use wasmtime::component::{ResourceTable, ResourceTableError, Val};
use wasmtime::{GcHeapOutOfMemory, Store, Trap, WasmBacktrace};
use wasmtime_wasi::p2::bindings::Command;
use wasmtime_wasi::p2::pipe::MemoryInputPipe;
use wasmtime_wasi::{I32Exit, WasiCtx};

use crate::capability::environment::Environment;
use crate::capability::files::{Files, Footing, Seen, Temporary};
use crate::capability::network::Network;
use crate::capability::progress::{Progress, Reporter};
use crate::capability::stdio::{Output, Streams, TypedInput};
use crate::capability::tools::Outer;
use crate::host::{Denials, Host};
use crate::limits::{Deadline, Memory};
use crate::mapping::{BadValue, from_json, to_json};
use crate::plugin::Export;
use crate::{Compiled, Entry, Limit, Script, Tool, script};

pub struct Call<'a> {
    /// The plugin's name, which a command sees as its own.
    pub plugin: &'a str,
    pub tool: &'a Tool,
    pub arguments: &'a Value,
    pub grant: Arc<Grant>,
    /// What to run, if the component is an interpreter.
    pub script: Option<Script>,
    pub temporary: Temporary,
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
    /// That of a script which ran as a command.
    pub exit_code: Option<i32>,
}

impl ToolError {
    pub(crate) fn of(error: &Value) -> Self {
        let message = match error.as_str().or(error["message"].as_str()) {
            Some(message) => message.into(),
            None if error.is_null() => "it failed, and gave no reason".into(),
            None => error.to_string(),
        };
        let suggestion = error["suggestion"].as_str().map(String::from);
        Self { message, retryable: error["retryable"] == true, suggestion, exit_code: None }
    }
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
    /// The tool's data, and unless it is an inner call, its stage. Nothing of a call that fails can be applied.
    pub result: Result<(Value, Option<Stage>), CallError>,
    pub denials: Vec<Denial>,
    pub stdout: String,
    pub stderr: String,
}

impl Tool {
    /// Lets a caller refuse bad arguments before anything is compiled.
    pub fn check(&self, arguments: &Value) -> Result<(), BadValue> {
        self.parse(arguments).map(drop)
    }

    fn parse(&self, arguments: &Value) -> Result<Vec<(String, Val)>, BadValue> {
        let mut arguments = std::borrow::Cow::Borrowed(arguments);
        if self.is_command() && arguments.is_object() && arguments["args"].is_null() {
            arguments.to_mut()["args"] = json!([]);
        }
        let Val::Record(fields) = from_json(&self.arguments(), &arguments)? else { return Ok(Vec::new()) };
        Ok(fields)
    }
}

impl Call<'_> {
    fn is_snippet(&self) -> bool {
        self.script.as_ref().is_some_and(|script| matches!(script.entry, Entry::Snippet))
    }

    /// Its stdout and its stderr.
    fn outputs(&mut self) -> (Output, Output) {
        let limit = self.grant.limits.output;
        match self.streams.take() {
            Some(streams) => (
                streams.stdout.map_or_else(|| Output::whole(limit), Output::through),
                Output::through(streams.stderr),
            ),
            None if self.is_snippet() => {
                let both = Output::whole(limit);
                (both.clone(), both)
            }
            None if self.tool.is_command() => (Output::whole(limit), Output::tail(limit)),
            None => (Output::tail(limit), Output::tail(limit)),
        }
    }

    /// The function to call, and its values.
    fn entry(&self, fields: Vec<(String, Val)>) -> (Export, Vec<Val>) {
        let Some(script) = &self.script else {
            return (self.tool.export.clone(), fields.into_iter().map(|(_, value)| value).collect());
        };
        let arguments = if script.is_typed() {
            to_json(&self.tool.arguments(), Val::Record(fields))
        } else {
            self.arguments.clone()
        };
        (script::enter(), script.request(self.tool, arguments))
    }

    fn data(&self, returned: wasmtime::Result<Option<Val>>, limits: &Limits) -> Result<Value, CallError> {
        let may_exit = self.tool.is_command() || self.is_snippet();
        match (returned, &self.script) {
            (Err(error), _) if may_exit && matches!(error.downcast_ref(), Some(I32Exit(0))) => {
                Ok(Value::Null)
            }
            (Err(error), _) => Err(classify(&error, limits)),
            (Ok(value), Some(script)) => script.data(self.tool, value, limits.output),
            (Ok(value), None) => data_of(self.tool, value, limits.output),
        }
    }
}

impl Compiled {
    pub async fn call(&self, mut call: Call<'_>, footing: Footing) -> Finished {
        let denials = Denials::default();
        let mut limits = call.grant.limits;
        let outer = if let Footing::Inside(outer) = &footing { Some(outer.clone()) } else { None };
        if let Some(outer) = &outer {
            limits.fuel = limits.fuel.min(outer.fuel.load(Ordering::Relaxed));
            limits.memory = limits.memory.min(outer.memory);
        }
        let typed_input = call.streams.as_ref().map(|streams| streams.typed_input);
        let (stdout, stderr) = call.outputs();

        let result = async {
            let fields = match &call.script {
                Some(script) if !script.is_typed() => Vec::new(),
                _ => call.tool.parse(call.arguments).map_err(CallError::Arguments)?,
            };
            let mut wasi = WasiCtx::builder();
            wasi.stdout(stdout.clone())
                .stderr(stderr.clone())
                .allow_tcp(false)
                .allow_udp(false)
                .max_random_size(1 << 24);
            let files = Files::new(&call, footing, denials.clone()).map_err(CallError::Stage)?;
            let mut arguments = vec![call.plugin.to_owned()];
            if let (true, [(_, Val::List(words)), (_, stdin)]) = (call.tool.is_command(), &fields[..]) {
                arguments.extend(words.iter().map(text_of));
                match typed_input {
                    Some(true) => wasi.stdin(TypedInput(call.deadline.clone())),
                    Some(false) => wasi.inherit_stdin(),
                    None => wasi.stdin(MemoryInputPipe::new(text_of(stdin))),
                };
            }
            let host = Host {
                table: ResourceTable::new(),
                wasi: wasi.build(),
                memory: Memory::new(limits.memory),
                environment: Environment {
                    variables: std::mem::take(&mut call.variables),
                    arguments,
                    config: call.grant.extras.config.clone().into_iter().collect(),
                    working_folder: files.working_folder(),
                },
                files: files.clone(),
                network: Network::new(call.events.clone(), limits.body),
                events: call.events.clone(),
                grant: call.grant.clone(),
                progress: Reporter::new(call.events.clone()),
            };

            if call.cancel.is_cancelled() {
                return Err(CallError::Cancelled);
            }
            let (export, params) = call.entry(fields);
            // The guest comes first: one that ends without giving way then needs no timer.
            let returned = tokio::select! {
                biased;
                returned = self.run(host, &limits, outer.as_ref(), &export, &params) => returned,
                () = call.cancel.cancelled() => return Err(CallError::Cancelled),
                () = call.deadline.passed() => return Err(CallError::Limit(Limit::Timeout(limits.timeout))),
            };
            if call.cancel.is_cancelled() {
                return Err(CallError::Cancelled);
            } else if call.deadline.has_passed() && returned.is_ok() {
                return Err(CallError::Limit(Limit::Timeout(limits.timeout)));
            }
            Ok((call.data(returned, &limits)?, files.finish()?))
        };
        let mut result = result.await;
        let stderr = stderr.text();
        let stdout = if call.is_snippet() { String::new() } else { stdout.text() };
        match &mut result {
            Ok((data, _)) if call.tool.is_command() => *data = json!({"stdout": stdout, "stderr": stderr}),
            Ok((data, _)) if call.is_snippet() => *data = stderr.as_str().into(),
            _ => {}
        }
        Finished { result, denials: denials.take(), stdout, stderr }
    }

    async fn run(
        &self,
        mut host: Host,
        limits: &Limits,
        outer: Option<&Outer>,
        export: &Export,
        params: &[Val],
    ) -> wasmtime::Result<Option<Val>> {
        host.table.set_max_capacity(limits.handles as usize);
        let _turn = self.runner.turns[outer.map_or(0, |outer| outer.depth + 1)].acquire().await;
        let _running = self.runner.ticker.running();
        let mut store = Store::new(self.ready.engine(), host);
        store.limiter(|host| &mut host.memory);
        store.set_fuel(limits.fuel)?;
        store.epoch_deadline_async_yield_and_update(1);
        store.set_epoch_deadline(1);
        // Each byte of a `list<u8>` is lifted as a whole `Val`, and one write may be a large file.
        store.set_hostcall_fuel((limits.output as usize).saturating_mul(size_of::<Val>()).max(128 << 20));

        let returned = self.invoke(&mut store, export, params).await;
        if let Some(outer) = outer {
            outer.fuel.fetch_sub(limits.fuel - store.get_fuel()?, Ordering::Relaxed);
        }
        returned
    }

    async fn invoke(
        &self,
        mut store: &mut Store<Host>,
        export: &Export,
        params: &[Val],
    ) -> wasmtime::Result<Option<Val>> {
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
        Val::Map(pairs) => pairs.iter().map(|(key, value)| weight(key) + weight(value)).sum::<u64>().max(1),
        Val::List(items) | Val::FixedLengthList(items) | Val::Tuple(items) => {
            items.iter().map(weight).sum::<u64>().max(1)
        }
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
        _ => Err(CallError::Tool(ToolError::of(&json["val"]))),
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
    } else if let Some(Trap::StackOverflow) = error.downcast_ref() {
        Limit::Stack
    } else if error.is::<GcHeapOutOfMemory<()>>() {
        Limit::Memory(limits.memory)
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
