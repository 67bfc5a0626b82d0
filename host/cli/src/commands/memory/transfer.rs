//! `belay memory export` and `import`.

use std::fs::File;
use std::io::{Read, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use belay_agent::memory::{Memories, Memory, filter, now};
use belay_runtime::{Failure, Runtime, decode, real_path};
use serde::Deserialize;
use serde_json::{Value, json};

use crate::show::{self, Printer};

const LARGEST: u64 = 256 << 20;

pub fn export(store: &Memories, file: Option<&Path>, out: Printer) -> Result<(), Failure> {
    let lines: Vec<_> = store.all()?.iter().map(|memory| format!("\n{}", json!(memory))).collect();
    let text = format!("[{}\n]\n", lines.join(","));
    let Some(path) = file.filter(|path| *path != "-") else {
        return std::io::stdout()
            .write_all(text.as_bytes())
            .map_err(|error| Failure::io("stdout".as_ref(), &error));
    };
    let written = File::options()
        .write(true)
        .create_new(true)
        .mode(0o600)
        .open(path)
        .and_then(|mut file| file.write_all(text.as_bytes()));
    written.map_err(|error| match Failure::io(path, &error) {
        failure if path.exists() => failure.hint("name a new file, or leave the name out and use >"),
        failure => failure,
    })?;
    out.line(&format!("Exported {} to {}.", lines.len(), show::path(path)));
    out.value(&json!({"status": "ok", "exported": lines.len()}));
    Ok(())
}

/// Takes a JSON list, or one record after another. Either all are added or none.
pub fn import(runtime: &Runtime, store: &Memories, path: &Path, out: Printer) -> Result<(), Failure> {
    let mut bytes = Vec::new();
    let source = if path == "-" {
        Ok(Box::new(std::io::stdin()) as Box<dyn Read>)
    } else {
        File::open(path).map(|file| Box::new(file) as _)
    };
    let bad = |why: String| {
        let hint = r#"it must be JSON as `belay memory export` writes it; the least is [{"text": "…"}]"#;
        Failure::usage(format!("nothing was imported from {}: {why}", path.display()), hint)
    };
    source
        .and_then(|source| source.take(LARGEST + 1).read_to_end(&mut bytes))
        .map_err(|error| bad(error.to_string()))?;
    if bytes.len() as u64 > LARGEST {
        return Err(bad("it is larger than 256 MiB".into()));
    }
    let (text, mut records) = (decode(&bytes, true), Vec::new());
    for value in serde_json::Deserializer::from_str(text.trim_end_matches(['\u{1a}', '\0'])).into_iter() {
        match value.map_err(|error| bad(error.to_string()))? {
            Value::Array(list) => records.extend(list),
            record => records.push(record),
        }
    }
    let admit = |(record, number): (&Value, usize)| {
        let bad = |why: String| bad(format!("record {number}: {why}"));
        let memory = Memory::deserialize(record).map_err(|error| bad(error.to_string()))?;
        let kind = if record.get("kind").is_some() { memory.kind } else { filter::kind_of(&memory.text) };
        let time = if memory.time == 0 { now() } else { memory.time.min(now()) };
        let project = memory.project.as_ref().map(|path| real_path(path.as_ref())).transpose()?;
        let (project, uses) = (project.map(|path| path.display().to_string()), memory.uses.min(1_000_000));
        // Runs are numbered anew in each home.
        belay_runtime::admit(runtime, Memory { kind, time, project, uses, run: None, ..memory })
            .map_err(|failure| bad(failure.message))
    };
    let added = store.add_all(records.iter().zip(1..).map(admit).collect::<Result<Vec<_>, _>>()?)?;
    let (known, archived) = (added.iter().filter(|added| added.was_known).count(), store.decay()?);
    let unused = if archived > 0 { format!(" Archived as long unused: {archived}.") } else { String::new() };
    out.line(&format!("Imported {}. Known already: {known}.{unused}", added.len() - known));
    out.value(
        &json!({"status": "ok", "imported": added.len() - known, "known": known, "archived": archived}),
    );
    Ok(())
}
