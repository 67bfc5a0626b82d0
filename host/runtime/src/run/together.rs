//! Read-only calls side by side, each on a thread and in a session of its own.

use belay_agent::{State, ToolCall, ToolResult, Tools};
use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{Failure, FailureKind, Nobody, Receipt, Runtime, Session};

impl Session<'_> {
    fn start_apart(
        &self,
        call: &ToolCall,
        cancel: &CancellationToken,
    ) -> Option<JoinHandle<Result<Receipt, Failure>>> {
        let ((plugin, tool), Runtime { home, policy, cache, machine, .. }) =
            (self.offered_as(&call.name)?, self.runtime);
        // Two threads would each compile it. Workers take turns, and note what each has read.
        (machine.is_loaded(&plugin) && !self.crew.is_worker()).then_some(())?;
        // Any request could then turn out to be a send, which only this session can ask about.
        (self.restored.is_empty() || self.grant(&plugin).is_ok_and(|grant| !grant.can_reach_out()))
            .then_some(())?;
        let (home, policy, cache, machine) = (home.clone(), policy.clone(), cache.clone(), machine.clone());
        let (options, run, stage, granted) =
            (self.options.clone(), self.run, self.dry_stage.clone(), self.ledger.granted.clone());
        let (arguments, cancel, tasks) =
            (call.arguments.clone(), cancel.clone(), tokio::runtime::Handle::current());
        Some(tokio::task::spawn_blocking(move || {
            let runtime = Runtime { cache, machine, ..Runtime::open(home, Ok(policy))? };
            let mut session = Session::new(&runtime, &Nobody, options)?;
            (session.run, session.dry_stage, session.ledger.granted) = (run, stage, granted);
            Ok(tasks.block_on(session.call(&plugin, &tool, &arguments, &cancel)))
        }))
    }

    pub(super) async fn call_together(
        &mut self,
        calls: &[ToolCall],
        state: &State,
        cancel: &CancellationToken,
    ) -> Vec<ToolResult> {
        for (plugin, _) in calls.iter().filter_map(|call| self.offered_as(&call.name)) {
            // If that fails, so does its call, which says why.
            if let Ok(grant) = self.grant(&plugin) {
                let _ = cancel.run_until_cancelled(self.runtime.load(&plugin, &grant.limits)).await;
            }
        }
        self.restored.extend(state.restored.iter().cloned());
        let (threads, mut results): (Vec<_>, _) =
            (calls.iter().map(|call| self.start_apart(call, cancel)).collect(), Vec::new());
        for (call, thread) in calls.iter().zip(threads) {
            let receipt =
                if let Some(thread) = thread { thread.await.ok().and_then(Result::ok) } else { None };
            // Only this session can ask the user for a host.
            let is_final = |receipt: &Receipt| {
                receipt.error.as_ref().is_none_or(|failure| failure.kind != FailureKind::Denied)
            };
            results.push(match receipt.filter(is_final).zip(self.offered_as(&call.name)) {
                Some((receipt, (plugin, tool))) => {
                    self.user.calling(&format!("{}.{tool}", plugin.name), &call.arguments);
                    self.hand_over(receipt)
                }
                None => Tools::call(self, call, state, cancel).await,
            });
        }
        results
    }
}
