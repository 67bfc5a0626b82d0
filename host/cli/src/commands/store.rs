//! `belay gc` and `belay verify`.

use std::time::Duration;

use belay_policy::units::{count, parse_duration, size};
use belay_runtime::Runtime;
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::show::{self, Printer};

#[derive(clap::Args)]
pub struct GcArgs {
    /// Such as "7 days". Older changes can then no longer be undone [default: `keep` in the policy]
    #[arg(long, value_name = "AGE", value_parser = age)]
    older_than: Option<Duration>,
    /// Also drop what is kept out of doubt: after a leap of the clock, or with a journal.db that was replaced
    #[arg(long)]
    force: bool,
}

fn age(text: &str) -> Result<Duration, &'static str> {
    let has_unit = text.trim() == "0" || text.contains(char::is_alphabetic);
    parse_duration(text).filter(|_| has_unit).ok_or("give a length of time with its unit, such as 7d")
}

pub fn gc(runtime: &Runtime, args: GcArgs, out: Printer) -> Outcome {
    let collected = runtime.journal.gc(args.older_than, args.force)?;
    let limit = runtime.policy().policy.store.max_size;
    let (freed, expired) = (size(collected.freed), count(collected.expired as usize, "change"));
    out.line(&format!(
        "Freed {freed}; {expired} expired. The store holds {} of {}.",
        size(collected.size),
        size(limit)
    ));
    let compiled = runtime.collect_compiled(Duration::ZERO);
    if compiled > 0 {
        out.line(&format!("Freed {} of compiled code that no installed plugin uses.", size(compiled)));
    }
    for doubt in &collected.doubts {
        out.warning(doubt);
    }
    if !collected.doubts.is_empty() {
        out.hint("put that right first; if all is as it should be, add --force");
    }
    out.value(&json!({"status": "ok", "doubts": collected.doubts, "freed": collected.freed, "freed_compiled": compiled, "expired": collected.expired, "size": collected.size, "max_size": limit}));
    Ok(Exit::DONE)
}

pub fn verify(runtime: &Runtime, out: Printer) -> Outcome {
    let (verified, stored) = (runtime.journal.verify()?, runtime.journal.store_size()?);
    let is_sound = verified.damage.is_empty() && verified.database.is_empty();
    verified.database.iter().for_each(|fault| out.line(&format!("database: {}", show::inline(fault))));
    for damage in &verified.damage {
        out.line(&format!(
            "change {}: the saved content of {} is missing or damaged",
            damage.change,
            show::path(&damage.path)
        ));
    }
    let (changes, blobs) = (count(verified.changes, "change"), count(verified.blobs, "saved content"));
    out.line(&format!(
        "Checked {changes} and {blobs} ({}): {}.",
        size(stored),
        if is_sound { "all intact" } else { "some are damaged" }
    ));
    if !is_sound {
        out.hint("restore the journal folder in Belay's home from a backup; `belay undo --only PATH` still works for the other files");
    }
    let damage: Vec<_> = verified
        .damage
        .iter()
        .map(|damage| json!({"change": damage.change, "path": damage.path.to_string_lossy()}))
        .collect();
    let status = if is_sound { "ok" } else { "error" };
    out.value(&json!({"status": status, "changes": verified.changes, "blobs": verified.blobs, "size": stored, "damage": damage, "database": verified.database}));
    Ok(if is_sound { Exit::DONE } else { Exit::FAILED })
}
