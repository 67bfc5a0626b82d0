//! A send that awaits approval: its call is saved, and made again once the user says yes.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use belay_journal::os_bytes::StoredPath;
use belay_journal::{Author, ChangeKind, Id};
use belay_policy::Mode;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio_util::sync::CancellationToken;

use crate::given::Given;
use crate::mail::Approved;
use crate::net::Sent;
use crate::outside::SavedCall;
use crate::plugins::Origin;
use crate::{Failure, FailureKind, Held, Options, Plugin, Receipt, Runtime, SendPreview, Session, User};

/// The journal stores this as JSON.
#[derive(Serialize, Deserialize)]
struct Saved {
    plugin: String,
    /// For a plugin that was called by its path.
    file: Option<PathBuf>,
    hash: String,
    tool: String,
    arguments: Value,
    #[serde(flatten)]
    given: Given,
    yes: bool,
    preview: SendPreview,
    fingerprint: String,
    /// Their answers are replayed.
    earlier: Vec<Sent>,
    /// As in the ledger.
    #[serde(default)]
    approved_mail: Vec<String>,
    /// As in its session.
    #[serde(default)]
    remote: bool,
    #[serde(default)]
    restored: BTreeSet<String>,
    /// With whether each path is writable.
    #[serde(default)]
    parts: Vec<Vec<(StoredPath, bool)>>,
    /// For a job's call: what it holds, and of which policy.
    #[serde(default)]
    job: Option<(Arc<Held>, StoredPath)>,
}

impl Saved {
    /// Whether `plugin` is the one that asked. A bundled one still is after Belay was upgraded.
    fn is_from(&self, plugin: &Plugin) -> bool {
        self.file.is_none() && plugin.is_bundled(&self.plugin) || plugin.hash.to_string() == self.hash
    }
}

impl Session<'_> {
    pub(crate) fn save_request(
        &self,
        plugin: &Plugin,
        (tool, arguments): (&str, &Value),
        preview: SendPreview,
        fingerprint: String,
        (sent, mails): (&[Sent], &[Approved]),
    ) -> Result<Receipt, Failure> {
        if self.runtime.secrets.blank_json(arguments.clone()) != *arguments {
            let message = format!(
                "{} was not sent, and cannot wait in the journal: its arguments hold a secret's value",
                preview.what
            );
            return Err(Failure::usage(
                message,
                "let the host add the secret, with `belay grant --secret`, or make the call at a terminal",
            ));
        }
        let (mounts, extras) = self.given(plugin);
        let store = |(path, mode): &(PathBuf, Mode)| (StoredPath(path.clone()), *mode == Mode::Write);
        let saved = Saved {
            plugin: plugin.name.clone(),
            file: if let Origin::Path(path) = &plugin.origin { Some(path.clone()) } else { None },
            hash: plugin.hash.to_string(),
            tool: tool.into(),
            arguments: arguments.clone(),
            given: Given::new(mounts, extras),
            yes: self.options.yes,
            job: self.options.held.clone().map(|held| (held, StoredPath(self.runtime.policy.path.clone()))),
            preview: preview.clone(),
            fingerprint,
            earlier: [sent, &self.ledger.unsettled].concat(),
            approved_mail: mails.iter().map(Approved::fingerprint).collect(),
            remote: self.options.remote,
            restored: self.restored.clone(),
            parts: self.options.parts.iter().map(|part| part.iter().map(store).collect()).collect(),
        };
        if let Some((id, twin)) = self.pending_twin(plugin, &saved)? {
            return Ok(Receipt::waiting(id, twin.preview));
        }
        let json = serde_json::to_string(&saved).map_err(belay_journal::Error::from)?;
        let id = self.runtime.journal.request(
            Author { run: self.run, source: preview.tool.clone() },
            &preview.what,
            &json,
        )?;
        Ok(Receipt::waiting(id, preview))
    }

    /// The request that already waits to send this mail, since approving both would send it twice.
    /// A run waits for a request of its own, and so shares none.
    fn pending_twin(&self, plugin: &Plugin, new: &Saved) -> Result<Option<(u64, Saved)>, Failure> {
        if self.run.is_some() || !new.preview.is_mail() {
            return Ok(None);
        }
        // Another plugin's call may have more to do than this mail.
        let is_twin = |old: &Saved| {
            (&old.fingerprint, &old.plugin) == (&new.fingerprint, &new.plugin)
                && old.is_from(plugin)
                && (plugin.is_bundled("mail") || (&old.tool, &old.arguments) == (&new.tool, &new.arguments))
        };
        for change in self.runtime.journal.all_pending()? {
            if change.kind == ChangeKind::Request
                && change.author.run.is_none()
                && let Ok(old) = self.runtime.saved::<Saved>(change.id)
                && is_twin(&old)
            {
                return Ok(Some((change.id, old)));
            }
        }
        Ok(None)
    }
}

impl Runtime {
    fn saved<T: DeserializeOwned>(&self, id: u64) -> Result<T, Failure> {
        Ok(serde_json::from_str(&self.journal.saved_request(id)?).map_err(belay_journal::Error::from)?)
    }

    /// What the pending request `id` would send.
    pub fn request(&self, id: u64) -> Result<SendPreview, Failure> {
        #[derive(Deserialize)]
        struct Either {
            preview: SendPreview,
        }
        Ok(self.saved::<Either>(id)?.preview)
    }

    /// Makes the call again, and lets exactly that request through, once. Gives its tool's receipt.
    pub async fn approve_request(
        &self,
        id: u64,
        user: &dyn User,
        options: Options,
        cancel: &CancellationToken,
    ) -> Result<Receipt, Failure> {
        if let Ok(SavedCall { server, tool, arguments, .. }) = self.saved(id) {
            let mut session = Session::new(self, user, options)?;
            (session.run, session.ledger.approved) =
                (self.journal.change(id)?.author.run, Some((id, String::new())));
            let receipt =
                session.call_outside(&*self.connect(&server).await?, &tool, &arguments, cancel).await;
            return Ok(session.keep_for_run(receipt));
        }
        let saved: Saved = self.saved(id)?;
        let plugin =
            saved.file.as_ref().map_or_else(|| self.plugin(&saved.plugin), |file| self.plugin_at(file))?;
        if !saved.is_from(&plugin) {
            let message =
                format!("{} has changed since it asked to send {}", saved.plugin, saved.preview.what);
            return Err(Failure::new(FailureKind::Conflict, message)
                .hint(format!("`belay reject {id}`, and make the call again")));
        }
        let (held, policy) = saved.job.unzip();
        if let Some(StoredPath(policy)) = policy.filter(|policy| policy.0 != self.policy.path) {
            let message = format!("{id} is from a job that has another policy");
            return Err(Failure::usage(message, format!("add --policy {}", policy.display())));
        }
        let load =
            |(StoredPath(path), is_writable)| (path, if is_writable { Mode::Write } else { Mode::Read });
        let parts = saved.parts.into_iter().map(|part| part.into_iter().map(load).collect()).collect();
        let options = saved.given.options(Options {
            yes: options.yes || saved.yes,
            remote: saved.remote,
            parts,
            held,
            ..options
        });
        let mut session = Session::new(self, user, options)?;
        (session.run, session.restored) = (self.journal.change(id)?.author.run, saved.restored);
        (session.ledger.unsettled, session.ledger.approved) = (saved.earlier, Some((id, saved.fingerprint)));
        session.ledger.approved_mail = saved.approved_mail;
        let receipt = session.call(&plugin, &saved.tool, &saved.arguments, cancel).await;
        // This time the call wanted something else, and whatever that was takes the request's place.
        let is_pending = self.journal.pending(Some(Id::Change(id))).is_ok();
        if is_pending && (receipt.error.is_none() || !receipt.sends.is_empty()) {
            self.journal.reject(Some(Id::Change(id)))?;
        }
        Ok(session.keep_for_run(receipt))
    }
}
