//! The user's memories, to see and to change.

use axum::Json;
use axum::extract::{Path, Query, State};
use belay_agent::memory::{Memory, Scope};
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Shared};
use crate::commands::memory;

const LISTED: usize = 200;

#[derive(Deserialize)]
pub struct Search {
    #[serde(default)]
    q: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Wording {
    text: Option<String>,
    always: Option<bool>,
    local_only: Option<bool>,
}

impl Wording {
    fn mark(&self, memory: Memory) -> Memory {
        Memory {
            always: self.always.unwrap_or(memory.always),
            local_only: self.local_only.unwrap_or(memory.local_only),
            ..memory
        }
    }
}

pub async fn list(State(page): Shared, Query(search): Query<Search>) -> Answer {
    page.work(async move |runtime, _| {
        let (store, scope) = (belay_runtime::Mind::open(runtime, None)?.store, Scope::default());
        let mut found = match search.q.trim() {
            "" => {
                let mut all: Vec<_> =
                    store.all()?.into_iter().rev().filter(|memory| scope.holds(memory)).collect();
                // What the user has said comes before the many accounts of runs.
                all.sort_by_key(|memory| memory.kind == belay_agent::memory::Kind::Event);
                all
            }
            words => store.search(words, None, &scope, LISTED)?,
        };
        let more = found.drain(found.len().min(LISTED)..).count();
        Ok(Json(json!({"memories": found, "more": more})))
    })
    .await
}

pub async fn add(State(page): Shared, Json(wording): Json<Wording>) -> Answer {
    page.work(async move |runtime, _| {
        let stated = belay_runtime::admit(
            runtime,
            wording.mark(memory::stated(wording.text.clone().unwrap_or_default())),
        )?;
        let added = belay_runtime::Mind::open(runtime, None)?.store.add(stated)?;
        Ok(Json(json!({"status": "ok", "memory": added.memory, "news": belay_runtime::announcement(&added)})))
    })
    .await
}

pub async fn edit(State(page): Shared, Path(id): Path<u64>, Json(wording): Json<Wording>) -> Answer {
    page.work(async move |runtime, _| {
        let store = belay_runtime::Mind::open(runtime, None)?.store;
        let mut changed = wording.mark(memory::find(&store, id)?);
        if let Some(text) = wording.text.filter(|text| *text != changed.text) {
            changed = memory::reworded(changed, text);
        }
        let edited = belay_runtime::edit_memory(runtime, &store, belay_runtime::admit(runtime, changed)?)?;
        Ok(Json(json!({"status": "ok", "memory": edited.memory})))
    })
    .await
}

pub async fn forget(State(page): Shared, Path(id): Path<u64>) -> Answer {
    page.work(async move |runtime, _| {
        let store = belay_runtime::Mind::open(runtime, None)?.store;
        let gone = belay_runtime::forget_memories(runtime, &store, vec![memory::find(&store, id)?])?;
        let ids: Vec<_> = gone.iter().map(|memory| memory.id).collect();
        Ok(Json(json!({"status": "ok", "forgot": ids, "note": belay_runtime::NOT_FORGOTTEN})))
    })
    .await
}
