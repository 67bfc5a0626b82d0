//! Delegation. A team is a folder of roles, and a worker is the same loop with fewer tools and folders.

mod delegate;
mod desk;
mod role;

use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;

use belay_agent::{Budget, Provider};
pub(super) use delegate::{DELEGATE, delegate};
use role::Role;

use crate::call::FileReceipt;
use crate::capability::Outside;
use crate::failure::Failure;
use crate::home::real_path;
use crate::run::Workspace;

/// A run's place in its team. With no team, it is empty.
#[derive(Default)]
pub(crate) struct Crew {
    /// Whom it can delegate to.
    workers: Vec<Rc<Role>>,
    /// The lead's role, and then a worker's own. Each narrows what it has.
    roles: Vec<Rc<Role>>,
    pub(crate) model: Option<Provider>,
    /// The lead's.
    pub budget: Budget,
    /// A worker's number, and what it shares with those that work beside it.
    seat: Option<(usize, Rc<desk::Desk>)>,
    /// A worker's run, where its role alone does not tell it from the others.
    known_by_run: Option<u64>,
    /// How many replies its model has given.
    pub(crate) step: u32,
    /// A worker's changes, by their numbers in the journal.
    changes: Vec<(Option<u64>, Vec<FileReceipt>)>,
}

impl Crew {
    pub(crate) fn is_worker(&self) -> bool {
        self.seat.is_some()
    }

    /// By the name that a model knows it by.
    pub(crate) fn allows(&self, tool: &str) -> bool {
        self.roles.iter().all(|role| role.allows(tool))
    }

    pub(crate) fn label(&self) -> String {
        let run = self.known_by_run.map(|run| format!(" (r{run})")).unwrap_or_default();
        let role = self.roles.last().filter(|_| self.is_worker());
        role.map(|role| format!("{}{run}: ", role.name)).unwrap_or_default()
    }

    pub(crate) fn instructions(&self) -> String {
        self.roles
            .last()
            .map(|role| format!("\nYour role is {}. {}", role.name, role.instructions.trim()))
            .unwrap_or_default()
    }
}

impl Crew {
    /// Takes the lead of the team that the options name. Gives the profile of the lead's model, if it has one.
    pub fn lead(
        &mut self,
        workspace: &mut Workspace,
        outside: &[Arc<Outside>],
    ) -> Result<Option<String>, Failure> {
        let runtime = workspace.runtime();
        let Some(name) = &mut workspace.caller.scope.options.team else { return Ok(None) };
        if name.contains('/') {
            *name = real_path(Path::new(name))?.display().to_string();
        }
        let (leads, workers): (Vec<_>, Vec<_>) =
            role::roles(runtime, name)?.into_iter().map(Rc::new).partition(|role| role.name == role::LEAD);
        if workers.is_empty() {
            return Err(Failure::usage(
                format!("the team {name} has no workers"),
                "give its folder a file for each role, such as coder.toml",
            ));
        }
        let mut names = workspace.tool_names();
        names.extend(outside.iter().flat_map(|server| server.tools()).map(|(_, spec)| spec.name));
        let tools: Vec<_> = names.iter().map(String::as_str).collect();
        for role in leads.iter().chain(&workers) {
            for pattern in role.unknown_tools(&tools) {
                workspace
                    .user()
                    .warn(&format!("the role {} names {pattern}, and there is no such tool", role.name));
            }
        }
        self.workers = workers;
        for lead in &leads {
            self.take_role(workspace, lead.clone());
        }
        Ok(leads.first().and_then(|lead| lead.model.clone()))
    }

    /// Drops all that the role does not name. Nothing is ever added.
    fn take_role(&mut self, workspace: &mut Workspace, role: Rc<Role>) {
        let part = role.part(&workspace.reachable());
        workspace.caller.scope.options.parts.extend(part);
        workspace.caller.scope.options.tools.extend(role.tools.clone());
        workspace.keep_plugins(|tool| role.allows(tool));
        self.roles.push(role);
    }
}
