//! A team's ceiling: a policy that a user's own can narrow, and never widen.

use crate::{Confirm, Extras, Limits, PluginPolicy, Policy, Recipients};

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

impl Extras {
    /// Drops each secret for a host that `most` has none for, and each of the user's own variables that it
    /// does not name. Hosts and commands are judged one by one.
    pub fn narrow(&mut self, most: &Self) {
        self.secrets
            .retain(|rule| most.secrets.iter().any(|allowed| allowed.host.covers_site_of(&rule.host)));
        self.run_net &= most.run_net;
        self.browser &= most.browser;
        // A team cannot know what each member calls an account.
        let is_among = |names: &[String], name: &String| names.iter().any(|own| own == name || own == "*");
        self.mail.retain(|name| is_among(&most.mail, name));
        self.webhooks.retain(|name| is_among(&most.webhooks, name));
        let shared = |one: &Recipients, other: &Recipients| {
            if other.cover(one) { Some(one.clone()) } else { one.cover(other).then(|| other.clone()) }
        };
        let own = std::mem::take(&mut self.mail_to);
        for rule in own.iter().flat_map(|own| most.mail_to.iter().filter_map(|most| shared(own, most))) {
            self.mail_to.extend((!self.mail_to.contains(&rule)).then_some(rule));
        }
        self.env.retain(|entry| entry.contains('=') || most.env.contains(entry));
    }
}
