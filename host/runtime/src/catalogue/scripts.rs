//! Makes source ready for its interpreter: a snippet, a script's file or a Python project.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use belay_policy::{Access, Grant, PluginPolicy, Policy};
use belay_sandbox::{
    Call, CallError, Compiled, Deadline, Entry, Footing, Language, Script, Source, Temporary, Tool,
};
use belay_supply::Needs;
use belay_supply::author::{self, SourceProject};
use serde_json::{Map, Value};
use tokio_util::sync::CancellationToken;

use super::interpreters::Interpreter;
use super::machine;
use super::packages::Agreed;
use super::plugin::{Origin, load_failure};
use crate::catalogue::{Attendant, Plugin};
use crate::failure::{Failure, FailureKind, Remedy};
use crate::home::{Runtime, replace};

/// What messages call a snippet.
const SNIPPET: &str = "the script";

impl Runtime {
    /// What the interpreter is to run for this call. `None` for a plugin that is compiled.
    pub(crate) async fn script(
        &self,
        plugin: &Plugin,
        arguments: &Value,
        grant: &Grant,
        attendant: &dyn Attendant,
    ) -> Result<Option<Script>, Failure> {
        let Some(language) = plugin.description.interpreter else { return Ok(None) };
        let inline = async |who: &str, code: &str| {
            let needs =
                if language == Language::Python { Needs::inline(who, code)? } else { Needs::default() };
            self.wheel_folders(who, &self.wheels_for(who, &needs, attendant).await?, attendant).await
        };
        let (entry, packages) = if plugin.runs_snippets() {
            (Entry::Snippet, inline(SNIPPET, arguments["code"].as_str().unwrap_or_default()).await?)
        } else if let Some(path) = plugin.script_file() {
            let name = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
            let code = belay_text::decode(&plugin.wasm, None).into_owned();
            let folder = path.parent().filter(|folder| grant.access(folder, true) > Access::Hidden);
            let packages = inline(&name, &code).await?;
            (Entry::File { name, code, folder: folder.and_then(|folder| grant.guest_path(folder)) }, packages)
        } else {
            let attendant = if plugin.is_by_path() { attendant } else { &Agreed };
            let packages = self.wheel_folders(&plugin.name, &plugin.description.wheels, attendant).await?;
            (Entry::Tool(plugin.code(&grant.limits)?), packages)
        };
        Ok(Some(Script { glue: self.glue(language).await?, entry, packages }))
    }

    /// The source of a plugin that is no more than that.
    pub fn source_of(&self, plugin: &Plugin) -> Result<Arc<Source>, Failure> {
        plugin.code(&self.policy().policy.defaults.limits)
    }

    /// The interpreter compiles it once for each version of Belay's modules.
    async fn glue(&self, language: Language) -> Result<Arc<str>, Failure> {
        let interpreter = Interpreter::of(language);
        if let Some(glue) = machine::glue(interpreter, None) {
            return Ok(glue);
        }
        let mut hasher = blake3::Hasher::new_keyed(interpreter.hash().as_bytes());
        for (name, text) in interpreter.glue {
            hasher.update(name.as_bytes()).update(text.as_bytes());
        }
        let file = self.cache.join(format!("{}.glue", hasher.finalize()));
        // It is saved after its hash, since an interpreter would trap on glue that is damaged.
        let saved = std::fs::read_to_string(&file).unwrap_or_default();
        let glue = match saved
            .split_once(' ')
            .filter(|(hash, glue)| blake3::hash(glue.as_bytes()).to_hex() == **hash)
        {
            Some((_, glue)) => glue.into(),
            None => {
                let sources: Map<_, _> =
                    interpreter.glue.iter().map(|(name, text)| (name.to_string(), (*text).into())).collect();
                let script = Script { glue: "".into(), entry: Entry::Glue, packages: Vec::new() };
                let compiled = self.load_interpreter(interpreter, &Agreed).await?;
                let glue = self
                    .enter(&compiled, script, &sources.into())
                    .await?
                    .as_str()
                    .unwrap_or_default()
                    .to_owned();
                // Without it, the next command is only slower.
                let _ = replace(&file, format!("{} {glue}", blake3::hash(glue.as_bytes())).as_bytes());
                glue
            }
        };
        Ok(machine::glue(interpreter, Some(glue)).unwrap_or_default())
    }

    /// Has Python do a job of Belay's own.
    pub(crate) async fn ask_python(
        &self,
        entry: Entry,
        arguments: &Value,
        packages: Vec<PathBuf>,
        attendant: &dyn Attendant,
    ) -> Result<Value, Failure> {
        let compiled = self.load_interpreter(Interpreter::of(Language::Python), attendant).await?;
        self.enter(&compiled, Script { glue: self.glue(Language::Python).await?, entry, packages }, arguments)
            .await
    }

    /// A call with no grant, whose requests nobody answers, and whose stage is dropped.
    async fn enter(&self, compiled: &Compiled, script: Script, arguments: &Value) -> Result<Value, Failure> {
        // The user's limits are for their plugins, and may be too tight for compiling the glue.
        let limits = match script.entry {
            Entry::Glue => Policy::parse(&[]).expect("the default policy").defaults.limits,
            _ => self.policy().policy.defaults.limits,
        };
        let grant = Grant::new(&PluginPolicy { limits, ..PluginPolicy::default() }, Vec::new(), &[]);
        let call = Call {
            plugin: "plugin",
            tool: &Tool::untyped(),
            arguments,
            grant: Arc::new(grant.expect("no folders, so none clash")),
            script: Some(script),
            temporary: Temporary::Own,
            variables: Vec::new(),
            streams: None,
            cancel: &CancellationToken::new(),
            seen: Arc::default(),
            deadline: Deadline::after(limits.timeout),
            events: tokio::sync::mpsc::channel(1).0,
        };
        let failed = |why: &dyn std::fmt::Display| Failure::new(FailureKind::Plugin, why);
        match compiled.call(call, Footing::Stage(self.journal.stage()?.into())).await.result {
            Ok((data, _)) => Ok(data),
            Err(CallError::Tool(error)) => {
                Err(Failure { remedy: error.suggestion.map(Remedy::Advice), ..failed(&error.message) })
            }
            Err(CallError::Limit(limit)) => Err(failed(&limit)),
            Err(CallError::Trap { cause, .. }) => Err(failed(&cause)),
            Err(_) => Err(failed(&"it ended with no answer")),
        }
    }

    /// The plugin that a Python project is. To find its tools, plugin.py is imported in the sandbox, with no grant.
    pub(super) async fn pack(
        &self,
        folder: &Path,
        origin: Origin,
        attendant: &dyn Attendant,
    ) -> Result<Arc<Plugin>, Failure> {
        let SourceProject { manifest, mut source, needs } = SourceProject::read(folder)?;
        let name = manifest.name.clone();
        source.wheels = self.wheels_for(&name, &needs, attendant).await?;
        let packages = self.wheel_folders(&name, &source.wheels, attendant).await?;
        let shown = folder.display().to_string();
        let wit =
            self.ask_python(Entry::Describe(source.clone().into()), &Value::Null, packages, attendant).await;
        let wit = wit.map_err(|failure| Failure {
            message: format!("{shown} cannot be loaded: {}", failure.message),
            remedy: failure
                .remedy
                .or(Some(Remedy::Advice("mend plugin.py; while it is imported, it has no grant".into()))),
            ..failure
        })?;
        let wasm = source
            .pack(manifest, wit.as_str().unwrap_or_default())
            .map_err(|error| load_failure(&shown, error))?;
        let plugin = Plugin::new(&name, &shown, origin, wasm.into())?;
        author::check_manifest(&plugin.description)?;
        Ok(plugin)
    }
}
