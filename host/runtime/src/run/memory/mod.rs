//! The user's memories, with the server that makes their vectors.

mod event;

mod recall;
mod tools;

use belay_agent::Embedder;
use belay_agent::memory::{Added, Memories, Memory, Scope, Sense, filter};

use crate::call::{Options, User};
use crate::failure::Failure;
use crate::home::Runtime;

/// How many texts go in one request for embeddings.
pub(crate) const BATCH: usize = 32;

/// The user's memories as one run has them.
pub(crate) struct Recollection {
    /// `None` if memory is off.
    pub mind: Option<Mind>,
    /// Old memories that the call in hand may depend on.
    doubts: Vec<u64>,
    /// A worker knows only what its lead tells it.
    is_worker: bool,
    /// Whether its model is shown memories. A job's is only if the user has said so.
    recalls: bool,
}

impl Recollection {
    pub fn new(options: &Options) -> Self {
        let recalls = options.held.as_ref().is_none_or(|held| held.memory);
        Self { mind: None, doubts: Vec::new(), is_worker: false, recalls }
    }

    /// A worker's, which has the same doubts and no memories.
    pub fn for_worker(&self, runtime: &Runtime) -> Self {
        let mind = self.mind.as_ref().and_then(|_| Mind::open(runtime, None).ok());
        Self { mind, doubts: self.doubts.clone(), is_worker: true, recalls: false }
    }
}

pub struct Mind {
    pub store: Memories,
    /// Dropped when it fails or has no model, so that it is not asked at every step.
    embedder: Option<Embedder>,
}

/// The memory with its text on one line, unless it must not be stored.
pub fn admit(runtime: &Runtime, memory: Memory) -> Result<Memory, Failure> {
    let text = memory.text.split_whitespace().collect::<Vec<_>>().join(" ");
    let fault = |text: &str| filter::fault(&runtime.secrets.blank(text));
    let bad_number =
        || (!(0.0..=1.0).contains(&memory.confidence)).then(|| "its confidence is not from 0 to 1".into());
    match fault(&text).or_else(|| fault(memory.about.as_ref()?)).or_else(bad_number) {
        None => Ok(Memory { text, ..memory }),
        Some(why) => Err(Failure::usage(
            format!("that is not remembered: {why}"),
            "a memory is a sentence or two; `belay secret set NAME` keeps a secret",
        )),
    }
}

/// What the user is told when something is remembered.
pub fn announcement(Added { memory, was_known, replaced }: &Added) -> String {
    let verb = if *was_known { "Known already" } else { "Remembered" };
    let replaced = replaced.iter().map(|older| format!("\nIt replaces m{}: {}", older.id, older.text));
    let mark = if memory.local_only { " (local-only)" } else { "" };
    format!("{verb} as m{}{mark}: {}{}", memory.id, memory.text, replaced.collect::<String>())
}

impl Mind {
    pub fn open(runtime: &Runtime, embedder: Option<Embedder>) -> Result<Self, Failure> {
        Ok(Self { store: Memories::open(&runtime.home.join("memory.db"))?, embedder })
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.embedder.as_ref().is_some_and(|embedder| embedder.is_remote)
    }

    /// A vector for each text, or `None` where the search must do with keywords.
    pub(crate) async fn senses(&mut self, texts: &[&str], user: &dyn User) -> Option<Vec<Sense>> {
        let mut embedder = self.embedder.take()?;
        let model = embedder.model().await?;
        let vectors = embedder.embed(texts).await;
        let warn = |error: &belay_agent::ModelError| {
            user.warn(&format!("searching by keywords alone: {error}; {}", error.hint))
        };
        let vectors = vectors.inspect_err(warn).ok()?;
        self.embedder = Some(embedder);
        Some(vectors.into_iter().map(|vector| Sense { model: model.clone(), vector }).collect())
    }

    pub(crate) async fn embed(
        &mut self,
        entries: &[(u64, String)],
        user: &dyn User,
    ) -> Option<Vec<(u64, Sense)>> {
        let (ids, texts): (Vec<u64>, Vec<_>) = entries.iter().map(|(id, text)| (id, text.as_str())).unzip();
        Some(ids.into_iter().zip(self.senses(&texts, user).await?).collect())
    }

    /// The query's vector, once up to `most` memories that lack theirs have been given them.
    pub async fn sense(
        &mut self,
        query: &str,
        scope: &Scope,
        most: usize,
        user: &dyn User,
    ) -> Result<Option<Sense>, Failure> {
        if self.embedder.is_none() || !self.store.has_any(scope)? {
            return Ok(None);
        }
        let Some(sense) = self.senses(&[query], user).await.and_then(|mut senses| senses.pop()) else {
            return Ok(None);
        };
        let scope = Scope { for_remote: scope.for_remote || self.is_remote(), ..scope.clone() };
        for batch in self.store.unembedded(&sense.model, &scope, most)?.chunks(BATCH) {
            let Some(senses) = self.embed(batch, user).await else { break };
            self.store.set_vectors(&senses)?;
        }
        Ok(Some(sense))
    }
}
