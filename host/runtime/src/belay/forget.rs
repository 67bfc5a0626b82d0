//! Forgetting and editing memories, so that their old words are left in none of Belay's records.

use std::collections::{BTreeMap, HashSet};
use std::io::ErrorKind;
use std::path::Path;

use belay_agent::Erasure;
use belay_agent::memory::{Added, Eraser, Kind, Memories, Memory};
use belay_agent::privacy::SentLog;

use crate::failure::Failure;
use crate::home::Runtime;
use crate::schedule::Schedules;

/// What forgetting leaves, for the user to be told.
pub const NOT_FORGOTTEN: &str = "Belay cannot take back what a model's server was sent, or what a run sent or \
    wrote to your files (undo keeps copies of those). Saved runs keep what you or a tool said of it in other words.";

fn ignoring_absence(path: &Path, result: std::io::Result<()>) -> Result<(), Failure> {
    match result {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Failure::io(path, &error)),
        _ => Ok(()),
    }
}

fn erase_in_file(path: &Path, eraser: &Eraser) -> std::io::Result<()> {
    let mut text = String::from_utf8_lossy(&std::fs::read(path)?).into_owned();
    if eraser.erase(&mut text) { std::fs::write(path, text) } else { Ok(()) }
}

/// The memories, with the older ones that they replaced and the events that hold any of them.
fn with_traces(store: &Memories, mut memories: Vec<Memory>) -> Result<Vec<Memory>, Failure> {
    let mut all = BTreeMap::new();
    let is_everything = memories.iter().map(|memory| memory.id).collect::<HashSet<_>>() == store.ids()?;
    while let Some(memory) = memories.pop() {
        if !is_everything && memory.kind != Kind::Event && !all.contains_key(&memory.id) {
            memories.extend(store.replaced_by(memory.id)?);
            memories.extend(store.events_with(&memory)?);
        }
        all.insert(memory.id, memory);
    }
    Ok(all.into_values().collect())
}

/// Forgets the memories, and gives all that went with them.
pub fn forget_memories(
    runtime: &Runtime,
    store: &Memories,
    memories: Vec<Memory>,
) -> Result<Vec<Memory>, Failure> {
    let memories = with_traces(store, memories)?;
    // The memories go last, so that a command that was cut short can be given again.
    erase_from_records(runtime, store, &memories, "")?;
    store.forget(&memories.iter().map(|memory| memory.id).collect::<Vec<_>>())?;
    Ok(memories)
}

/// Saves an edit, and forgets the old wording. The events that hold the memory are as private as it is.
pub fn edit_memory(runtime: &Runtime, store: &Memories, memory: Memory) -> Result<Added, Failure> {
    for event in store.events_with(&memory)? {
        if memory.local_only && !event.local_only {
            store.edit(Memory { local_only: true, ..event })?;
        }
    }
    if let Some(old) = store.get(memory.id)?.filter(|old| old.text != memory.text) {
        let erasure = erase_from_records(runtime, store, std::slice::from_ref(&old), &memory.text)?;
        for mut event in store.events_with(&old)? {
            if event.id != old.id && erasure.eraser(event.run).erase(&mut event.text) {
                store.edit(event)?;
            }
        }
    }
    Ok(store.edit(memory)?)
}

fn erase_from_records(
    runtime: &Runtime,
    store: &Memories,
    memories: &[Memory],
    kept: &str,
) -> Result<Erasure, Failure> {
    let mut staying = store.ids()?;
    for memory in memories {
        staying.remove(&memory.id);
    }
    let transcript = runtime.transcript()?;
    let erasure = transcript.plan_erasure(memories, |id| !staying.contains(&id), kept)?;
    for run in transcript.all_ids()? {
        let path = runtime.sent_path(run);
        let eraser = erasure.eraser(Some(run));
        // Any run may have had a memory's vector made.
        let rewritten = SentLog::rewrite(&path, |request| {
            (erasure.concerns(run) || request.url.contains("embed"))
                && eraser.erase_request(&mut request.body)
        });
        ignoring_absence(&path, rewritten)?;
    }
    let history = runtime.home.join("history");
    ignoring_absence(&history, erase_in_file(&history, erasure.eraser(None)))?;
    if runtime.home.join("schedules.db").exists() {
        Schedules::open(&runtime.home)?.erase_from_history(&erasure)?;
    }
    transcript.erase(&erasure)?;
    Ok(erasure)
}
