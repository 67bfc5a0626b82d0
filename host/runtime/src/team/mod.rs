//! Delegation. A team is a folder of roles, and a worker is the same loop in a narrower session.

mod delegate;
mod desk;
mod role;

use std::path::Path;
use std::rc::Rc;

use belay_agent::{Budget, Provider};
pub(crate) use delegate::DELEGATE;
use role::Role;

use crate::{Failure, FileReceipt, Session, real_path};

/// A session's place in its team. With no team, it is empty.
#[derive(Default)]
pub struct Crew {
    /// Whom it can delegate to.
    workers: Vec<Rc<Role>>,
    /// The lead's role, and then a worker's own. Each narrows what it has.
    roles: Vec<Rc<Role>>,
    pub(crate) model: Option<Provider>,
    /// The lead's.
    pub budget: Budget,
    /// A worker's number, and what it shares with those that work beside it.
    seat: Option<(usize, Rc<desk::Desk>)>,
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
        self.roles
            .last()
            .filter(|_| self.is_worker())
            .map(|role| format!("{}: ", role.name))
            .unwrap_or_default()
    }

    pub(crate) fn instructions(&self) -> String {
        self.roles
            .last()
            .map(|role| format!("\nYour role is {}. {}", role.name, role.instructions.trim()))
            .unwrap_or_default()
    }
}

impl Session<'_> {
    /// Takes the lead of the team that the options name. Gives the profile of the lead's model, if it has one.
    pub fn lead_team(&mut self) -> Result<Option<String>, Failure> {
        let Some(name) = &mut self.options.team else { return Ok(None) };
        if name.contains('/') {
            *name = real_path(Path::new(name))?.display().to_string();
        }
        let (leads, workers): (Vec<_>, Vec<_>) =
            self.runtime.roles(name)?.into_iter().map(Rc::new).partition(|role| role.name == role::LEAD);
        if workers.is_empty() {
            return Err(Failure::usage(
                format!("the team {name} has no workers"),
                "give its folder a file for each role, such as coder.toml",
            ));
        }
        let outside: Vec<_> =
            self.outside.iter().flat_map(|server| server.tools()).map(|(_, spec)| spec.name).collect();
        let tools: Vec<_> =
            self.offered.iter().map(|(name, ..)| name).chain(&outside).map(String::as_str).collect();
        for role in leads.iter().chain(&workers) {
            for pattern in role.unknown_tools(&tools) {
                self.user.warn(&format!("the role {} names {pattern}, and there is no such tool", role.name));
            }
        }
        self.crew.workers = workers;
        leads.iter().for_each(|lead| self.take_role(lead.clone()));
        Ok(leads.first().and_then(|lead| lead.model.clone()))
    }

    /// Drops all that the role does not name. Nothing is ever added.
    fn take_role(&mut self, role: Rc<Role>) {
        self.options.parts.extend(role.part(&self.reachable()));
        self.offered.retain(|(name, ..)| role.allows(name));
        self.crew.roles.push(role);
    }
}
