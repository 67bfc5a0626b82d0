//! A team's ceiling: a policy that a user's own can narrow, and never widen.

use crate::{Confirm, Limits, PluginPolicy, Policy};

impl Policy {
    /// As a ceiling, the most that `plugin` may have. The table `"*"` is for those without their own.
    pub fn most_for(&self, plugin: &str, identity: &str) -> &PluginPolicy {
        self.table(plugin, identity).unwrap_or_else(|| self.plugin("*"))
    }

    /// Takes the stricter of each question and each limit. Folders and hosts are narrowed in each grant.
    pub fn narrow(&mut self, ceiling: &Self) {
        self.confirm.narrow(&ceiling.confirm);
        self.programs.narrow(&ceiling.programs);
        self.privacy.redact |= ceiling.privacy.redact;
        self.privacy.terms.extend(ceiling.privacy.terms.iter().cloned());
        self.defaults.limits.narrow(&ceiling.defaults.limits);
    }
}

impl Confirm {
    fn narrow(&mut self, most: &Self) {
        *self = Self {
            create: self.create.max(most.create),
            modify: self.modify.max(most.modify),
            r#move: self.r#move.max(most.r#move),
            delete: self.delete.max(most.delete),
            send: self.send.max(most.send),
            run: self.run.max(most.run),
            bulk: self.bulk.min(most.bulk),
        };
    }
}

impl Limits {
    pub(crate) fn narrow(&mut self, most: &Self) {
        *self = Self {
            fuel: self.fuel.min(most.fuel),
            memory: self.memory.min(most.memory),
            timeout: self.timeout.min(most.timeout),
            run_timeout: self.run_timeout.min(most.run_timeout),
            run_disk: self.run_disk.min(most.run_disk),
            run_memory: self.run_memory.min(most.run_memory),
            run_processes: self.run_processes.min(most.run_processes),
            disk: self.disk.min(most.disk),
            handles: self.handles.min(most.handles),
            output: self.output.min(most.output),
            state: self.state.min(most.state),
            body: self.body.min(most.body),
            request_timeout: self.request_timeout.min(most.request_timeout),
            request_rate: self.request_rate.min(most.request_rate),
            plugin_size: self.plugin_size.min(most.plugin_size),
            compile_timeout: self.compile_timeout.min(most.compile_timeout),
        };
    }
}
