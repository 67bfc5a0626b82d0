//! A session as a model sees it: tools by safe names, and guest paths in place of real ones.

use std::path::Path;
use std::sync::Arc;

use belay_agent::render;
use belay_policy::{Extras, Grant, Mode, Mount, RunRule};

use crate::folders::translate;
use crate::plugins::BUNDLED_SOURCE;
use crate::{Failure, FailureKind, Plugin, Receipt, Runtime, Session, Status};

/// `files_read_file` for `files.read-file`: at most 64 letters, digits and underscores.
pub fn model_name(plugin: &str, tool: &str) -> String {
    let letters = plugin.chars().chain(['_']).chain(tool.chars());
    let mut name = String::with_capacity(64);
    name.extend(letters.map(|letter| if letter.is_ascii_alphanumeric() { letter } else { '_' }));
    if name.len() <= 64 {
        name
    } else {
        format!("{}_{}", &name[..55], &blake3::hash(name.as_bytes()).to_hex()[..8])
    }
}

impl Runtime {
    /// The plugin and the tool that a model knows as `name`. Only plugins that it could begin with are read.
    pub fn tool_known_as(&self, name: &str) -> Result<Option<(Arc<Plugin>, String)>, Failure> {
        let find = |plugin: &str| {
            let plugin = name.starts_with(&model_name(plugin, "")).then(|| self.plugin(plugin).ok())??;
            let tool =
                plugin.description.tools.iter().find(|tool| model_name(&plugin.name, &tool.name) == name)?;
            Some((plugin.clone(), tool.name.clone()))
        };
        match Plugin::bundled_names().find_map(find) {
            None => Ok(self.pins()?.plugins.keys().find_map(|plugin| find(plugin))),
            found => Ok(found),
        }
    }
}

impl Session<'_> {
    /// Finds the tools to offer. Returns what kept any plugin out, since one must not stop the rest.
    pub fn offer(&mut self) -> Result<Vec<Failure>, Failure> {
        let mut problems = Vec::new();
        self.options.bundled_only = true;
        for plugin in self.runtime.plugins() {
            match plugin.map(|plugin| (self.grant(&plugin).map(drop), plugin)) {
                // A bundled plugin's grant is the one that the user has just asked for.
                Ok((Err(problem), plugin)) if plugin.source() == BUNDLED_SOURCE => return Err(problem),
                Ok((Err(problem), _)) | Err(problem) => problems.push(problem),
                Ok((Ok(()), plugin)) => self.offer_plugin(plugin),
            }
        }
        Ok(problems)
    }

    /// Offers its tools, in place of those of any plugin that has its name.
    pub(crate) fn offer_plugin(&mut self, plugin: Arc<Plugin>) {
        self.offered.retain(|(_, other, _)| other.name != plugin.name);
        let tools = plugin.description.tools.iter().enumerate();
        self.offered
            .extend(tools.map(|(index, tool)| (model_name(&plugin.name, &tool.name), plugin.clone(), index)));
    }

    /// Today's date, and the folders that the tools can reach.
    pub fn whereabouts(&self) -> String {
        let (today, mounts) = (crate::zone::today(), self.reachable());
        let show = |mount: &Mount| {
            format!("{}{}", mount.guest, if mount.mode == Mode::Read { " (read-only)" } else { "" })
        };
        let folders = match mounts.first() {
            Some(first) => {
                let all: Vec<_> = mounts.iter().map(show).collect();
                format!("You can reach only {}. \"This folder\" means {}.", all.join(", "), first.guest)
            }
            None => "You can reach no folders. The user can grant one with --read or --write.".into(),
        };
        let shell = self.offered.iter().find(|(_, plugin, _)| plugin.is_bundled("shell"));
        let granted = shell.and_then(|(_, shell, _)| self.grant(shell).ok()).map(|grant| grant.extras.run);
        let checks = self.checks.iter().filter(|_| shell.is_some()).map(|argv| RunRule::exactly(argv));
        let commands: Vec<_> =
            granted.into_iter().flatten().chain(checks).map(|rule| format!("`{rule}`")).collect();
        let commands = (!commands.is_empty()).then(|| format!(" You can run only {}.", commands.join(", ")));
        format!("Today is {}. {folders}{}", today.strftime("%A %F"), commands.unwrap_or_default())
    }

    /// A model is spared the tools that could do nothing with what they are granted.
    pub fn is_of_use(&self, plugin: &Plugin, grant: &Grant) -> bool {
        let holds = |mount: &Mount, is_wanted: &dyn Fn(&Path) -> bool| {
            let below = std::fs::read_dir(&mount.real).into_iter().flatten().flatten().take(100);
            is_wanted(&mount.real) || below.into_iter().any(|entry| is_wanted(&entry.path()))
        };
        let holds_repository = |mount: &Mount| holds(mount, &|folder| folder.join(".git").exists());
        let holds_calendar = |mount: &Mount| {
            holds(mount, &|file| file.extension().is_some_and(|end| end.eq_ignore_ascii_case("ics")))
        };
        let Extras { run, mail, mail_to, webhooks, browser, config, .. } = &grant.extras;
        match plugin.name.as_str() {
            name if !plugin.is_bundled(name) => true,
            "shell" => !self.checks.is_empty() || !run.is_empty(),
            "git" => grant.mounts().iter().any(holds_repository),
            "mail" => !mail.is_empty() || !mail_to.is_empty(),
            "notify" => !webhooks.is_empty(),
            "browser" => *browser,
            "calendar" => {
                config.keys().any(|key| key.starts_with("calendar"))
                    || grant.mounts().iter().any(holds_calendar)
            }
            _ => true,
        }
    }

    /// Whether `--read` or `--write` is worth suggesting: none was given, and this is not a job's run.
    pub fn could_use_a_folder(&self) -> bool {
        self.options.folders.is_empty() && self.options.held.is_none()
    }

    /// The folders from the command line of which a ceiling lets no tool reach any part.
    pub fn left_out(&self) -> Vec<&Path> {
        if self.runtime.policy.ceilings.is_empty() {
            return Vec::new();
        }
        let (reachable, given) = (self.reachable(), self.mounts.iter().map(|mount| mount.real.as_path()));
        given.filter(|folder| !reachable.iter().any(|mount| mount.real.starts_with(folder))).collect()
    }

    /// Every folder that an offered tool can reach.
    pub fn reachable(&self) -> Vec<Mount> {
        let mut mounts: Vec<Mount> = Vec::new();
        let plugins = self.offered.chunk_by(|one, next| Arc::ptr_eq(&one.1, &next.1)).map(|tools| &tools[0]);
        for mount in plugins
            .filter_map(|(_, plugin, _)| self.grant(plugin).ok())
            .flat_map(|grant| grant.mounts().to_vec())
        {
            match mounts.iter_mut().find(|known| known.guest == mount.guest) {
                Some(known) => known.mode = known.mode.max(mount.mode),
                None => mounts.push(mount),
            }
        }
        mounts
    }

    /// The text with each real path that lies in a grant as the tools know it.
    pub fn translate(&self, text: &str) -> String {
        let is_path = |typed: &Path| typed.is_absolute() || typed.components().count() > 1;
        let typed = self.options.folders.iter().zip(&self.mounts).filter(|(folder, _)| is_path(&folder.path));
        let typed = typed.map(|(folder, mount)| {
            (folder.path.display().to_string().trim_end_matches('/').into(), mount.guest.clone())
        });
        translate(text, &self.reachable(), &typed.collect::<Vec<_>>())
    }

    /// What a model is told of a call.
    pub fn tell(&self, receipt: &Receipt) -> String {
        let sends = receipt.sends.iter().filter(|send| !send.request.starts_with(crate::RUN));
        let sends = sends.map(|send| format!("\nSend: {} ({})", send.request, send.outcome));
        let left = receipt
            .change
            .iter()
            .filter(|_| receipt.error.is_some())
            .map(|change| format!("\nChanged: {}", change.summary));
        [self.tell_result(receipt)].into_iter().chain(left).chain(sends).collect()
    }

    fn tell_result(&self, receipt: &Receipt) -> String {
        if let Some(request) = &receipt.request {
            return format!(
                "Not {} yet, since the user must approve it: {}",
                if request.is_program() { "run" } else { "sent" },
                request.what
            );
        }
        if let Some(failure) = &receipt.error {
            let suggestion = failure
                .suggestion
                .as_ref()
                .filter(|_| !failure.for_user)
                .map(|text| format!("\nsuggestion: {text}"));
            // What the host wrote may name real paths. What the plugin wrote cannot.
            let is_hosts = matches!(
                failure.kind,
                FailureKind::Conflict | FailureKind::Io | FailureKind::Limit | FailureKind::Declined
            );
            let message = if is_hosts { self.translate(&failure.message) } else { failure.message.clone() };
            let is_users_to_allow = failure.kind == FailureKind::Denied && failure.for_user;
            let suggestion =
                suggestion.or(is_users_to_allow.then(|| "\nOnly the user can allow that.".into()));
            return format!("error: {message}{}", suggestion.unwrap_or_default());
        }
        let data =
            Some(render(&receipt.data)).filter(|text| !text.is_empty()).unwrap_or("(no output)".into());
        match (&receipt.change, receipt.status) {
            (Some(change), Status::Pending) => {
                format!("Not applied yet, since the user must approve it: {}", change.summary)
            }
            (Some(change), _) if change.summary != Default::default() => {
                format!("{}\nChanged: {}", data.trim_end(), change.summary)
            }
            _ => data,
        }
    }
}
