//! Belay as an MCP server. Each call takes the one path that every call takes, on a thread of its own.

mod approval;
mod own_tools;
mod results;
mod transport;

use std::collections::{BTreeSet, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard};

use belay_runtime::{
    Failure, FailureKind, Home, Machine, Nobody, Options, PolicyFile, Receipt, Runtime, Session,
};
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, RoleServer};
use rmcp::{ErrorData, ServerHandler};
use serde_json::Value;
use tokio::sync::Semaphore;

use results::Called;
pub use transport::{http, stdio};

use crate::show::Printer;

/// More calls than this wait their turn, since each may take its whole limit of memory.
const AT_ONCE: usize = 32;
/// How many runtimes are kept open between requests.
const KEPT: usize = 4;
const RETRIES: usize = 3;

#[derive(Clone)]
pub struct Server(Arc<Shared>);

struct Shared {
    home: Home,
    policy: PathBuf,
    machine: Arc<Machine>,
    options: Options,
    instructions: String,
    out: Printer,
    turns: Semaphore,
    memory: Mutex<Memory>,
}

#[derive(Default)]
struct Memory {
    /// The entries that calls through this server made, which are all that its client can see or undo.
    own: BTreeSet<u64>,
    /// Calls that the client is asking its user about, by the token that it was given.
    asked: HashMap<String, Called>,
    unanswered: belay_runtime::net::Unanswered,
    idle: Vec<Runtime>,
}

impl Server {
    pub fn new(runtime: &Runtime, options: Options, out: Printer) -> Result<Self, Failure> {
        let mut session = Session::new(runtime, &Nobody, options.clone())?;
        session.offer()?.iter().for_each(|problem| out.warning(&problem.message));
        let instructions = format!(
            "These tools run in Belay's sandbox, and their changes to files can be undone. {}",
            session.whereabouts()
        );
        runtime.machine.sandbox.expect_many_calls();
        let first = Runtime::open_on(&runtime.machine, runtime.home.clone(), Ok(runtime.policy.clone()))?;
        let (home, policy, machine) =
            (runtime.home.clone(), runtime.policy.path.clone(), runtime.machine.clone());
        Ok(Self(Arc::new(Shared {
            home,
            policy,
            machine,
            options,
            instructions,
            out,
            turns: Semaphore::new(AT_ONCE),
            memory: Mutex::new(Memory { idle: vec![first], ..Memory::default() }),
        })))
    }

    fn memory(&self) -> MutexGuard<'_, Memory> {
        belay_runtime::locked(&self.0.memory)
    }

    fn runtime(&self) -> Result<Runtime, Failure> {
        let idle = self.memory().idle.pop();
        if let Some(runtime) = idle.filter(Runtime::renew) {
            return Ok(runtime);
        }
        Runtime::open_on(&self.0.machine, self.0.home.clone(), PolicyFile::read(self.0.policy.clone()))
    }

    /// Runs `job` on a thread of its own, with the policy and the plugins as they are now.
    async fn work<T: Send + 'static>(
        &self,
        job: impl AsyncFnOnce(&Runtime, Options) -> Result<T, Failure> + Send + 'static,
    ) -> Result<T, Failure> {
        let (server, tasks) = (self.clone(), tokio::runtime::Handle::current());
        let thread = tokio::task::spawn_blocking(move || {
            let runtime = server.runtime()?;
            let result = tasks.block_on(job(&runtime, server.0.options.clone()));
            crate::commands::show_notices(&runtime, server.0.out);
            let idle = &mut server.memory().idle;
            if idle.len() < KEPT {
                idle.push(runtime);
            }
            result
        });
        thread.await.map_err(|error| Failure::new(FailureKind::Io, error))?
    }

    /// `None` if there is no such tool.
    async fn call(
        &self,
        name: String,
        arguments: Value,
        context: &RequestContext<RoleServer>,
    ) -> Option<Called> {
        let (cancel, server) = (context.ct.clone(), self.clone());
        // The server's own tools run no guest, and must answer however many are stuck.
        if own_tools::has(&name) {
            let called = self.work(async move |runtime, _| {
                let own = server.memory().own.clone();
                own_tools::call(runtime, &name, &arguments, &own)
            });
            return Some(called.await.unwrap_or_else(Called::from));
        }
        let _turn = self.0.turns.acquire().await;
        let called = self.work(async move |runtime, options| {
            let Some((plugin, tool)) = runtime.tool_known_as(&name)? else { return Ok(None) };
            let mut session = Session::new(runtime, &Nobody, options)?;
            server.memory().unanswered.remind(&mut session);
            let mut receipt = session.call(&plugin, &tool, &arguments, &cancel).await;
            for _ in 0..RETRIES {
                if has_collided(&receipt) {
                    receipt = session.call(&plugin, &tool, &arguments, &cancel).await;
                }
            }
            server.memory().unanswered.learn_from(&session);
            Ok(Some(server.note(runtime, &session, &receipt)))
        });
        called.await.unwrap_or_else(|failure| Some(failure.into()))
    }

    /// Noted on the call's own thread, so that a change is the client's even if it has stopped waiting.
    fn note(&self, runtime: &Runtime, session: &Session, receipt: &Receipt) -> Called {
        let change = receipt.change.as_ref().and_then(|change| change.id);
        self.memory().own.extend(receipt.sends.iter().map(|send| send.id).chain(change));
        Called::of(runtime, session, receipt)
    }
}

/// Calls side by side may collide, as when each makes the same folder. The loser changed nothing, so if
/// it sent nothing either, it can be made again as if it had come second.
fn has_collided(receipt: &Receipt) -> bool {
    receipt.sends.is_empty()
        && receipt.error.as_ref().is_some_and(|failure| failure.kind == FailureKind::Conflict)
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("belay", env!("CARGO_PKG_VERSION")))
            .with_instructions(&self.0.instructions)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let listed = self.work(async |runtime, options| {
            let (session, mut tools) = (Session::new(runtime, &Nobody, options)?, Vec::new());
            let mut outputs = results::Outputs::default();
            for plugin in runtime.plugins().into_iter().flatten() {
                let powers = match session.grant(&plugin) {
                    Ok(grant) if !session.is_of_use(&plugin, &grant) => continue,
                    Ok(grant) => (grant.can_change(), grant.can_reach_out()),
                    // Its call will say what is wrong with its grant.
                    Err(_) => (true, true),
                };
                tools.extend(
                    plugin.description.tools.iter().map(|tool| outputs.listing(&plugin.name, tool, powers)),
                );
            }
            Ok(tools)
        });
        let mut tools = listed.await.map_err(|failure| ErrorData::internal_error(failure.message, None))?;
        tools.extend(results::typed::<Vec<_>>(own_tools::listings().into())?);
        Ok(ListToolsResult::with_all_items(tools))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let called = match &request.request_state {
            Some(token) => self.resume(token, request.input_responses.as_ref(), &context).await?,
            None => {
                let called = self
                    .call(request.name.to_string(), request.arguments.unwrap_or_default().into(), &context)
                    .await;
                called.ok_or_else(|| {
                    ErrorData::invalid_params(format!("there is no tool `{}`", request.name), None)
                })?
            }
        };
        self.conclude(called, &context).await
    }
}
