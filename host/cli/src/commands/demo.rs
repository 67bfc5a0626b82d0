//! `belay demo`: the whole story on a sample folder, with a home and a journal of its own.

use std::collections::BTreeMap;
use std::fs;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use belay_agent::Budget;
use belay_journal::Selection;
use belay_policy::Mode;
use belay_runtime::{
    Belay, Conversation, Failure, FailureKind, Folder, Home, Options, PolicyFile, Runtime, Target, Terms,
    User, Wish,
};
use serde_json::{Value, json};

use super::Outcome;
use crate::Exit;
use crate::interrupt::Interrupt;
use crate::report::Report;
use crate::show::{self, BOLD, GREEN, Printer, paint};
use crate::terminal::Terminal;

const GOAL: &str = "Sort this folder by file type and write a report";

/// Names, how many of each, and the bytes that such a file starts with.
const SAMPLES: [(&str, u32, &[u8]); 9] = [
    ("IMG_20#.jpg", 7, b"\xff\xd8\xff\xe0\0\x10JFIF\0"),
    ("Screenshot #.png", 4, b"\x89PNG\r\n\x1a\n\0"),
    ("invoice-10#.pdf", 5, b"%PDF-1.7\n\0"),
    ("notes (#).txt", 3, b"Call the bank.\n"),
    ("budget v#.csv", 3, b"item,cost\nrope,120\n"),
    ("track 0#.mp3", 4, b"ID3\x04\0\0"),
    ("backup-#.zip", 3, b"PK\x03\x04\0"),
    ("scan#", 1, b"%PDF-1.4\n\0"),
    ("film#.mkv.part", 1, b"\x1a\x45\xdf\xa3\0"),
];

fn make_mess(folder: &Path) -> io::Result<()> {
    fs::create_dir(folder)?;
    for (pattern, copies, start) in SAMPLES {
        for number in 1..=copies {
            let path = folder.join(pattern.replace('#', &number.to_string()));
            fs::write(&path, start.repeat(40 * number as usize))?;
            fs::File::open(&path)?
                .set_modified(SystemTime::now() - Duration::from_secs(86_400 * 9) * number)?;
        }
    }
    Ok(())
}

/// Every name with its bytes, mode and modification time.
type Snapshot = BTreeMap<PathBuf, (Vec<u8>, u32, SystemTime)>;

fn snapshot(folder: &Path) -> io::Result<Snapshot> {
    let mut all = Snapshot::new();
    for entry in fs::read_dir(folder)? {
        let (path, meta) = entry.and_then(|entry| Ok((entry.path(), entry.metadata()?)))?;
        all.extend(if meta.is_dir() { snapshot(&path)? } else { Snapshot::new() });
        all.insert(
            path.clone(),
            (if meta.is_file() { fs::read(path)? } else { Vec::new() }, meta.mode(), meta.modified()?),
        );
    }
    Ok(all)
}

pub async fn demo(users: &Runtime, profile: Option<String>, out: Printer) -> Outcome {
    let temporary = std::env::temp_dir();
    let step = |text: &str| out.line(&format!("\n{}", paint(BOLD, text)));
    let place = tempfile::Builder::new()
        .prefix("belay-demo-")
        .tempdir()
        .map_err(|error| Failure::io(&temporary, &error))?;
    let folder = place.path().join("Downloads");
    let failed = |error| Failure::io(&folder, &error);
    make_mess(&folder).map_err(failed)?;
    let before = snapshot(&folder).map_err(failed)?;
    step(&format!("1. A messy folder of {} files: {}", before.len(), show::path(&folder)));
    let names: Vec<_> = before.keys().step_by(4).filter_map(|path| path.file_name()?.to_str()).collect();
    out.line(&format!("{}, …", names.join(", ")));

    // The user's own policy stays out of it: the demo may reach its sample folder and nothing else.
    let home = Home::at(&place.path().join("home"))?;
    let policy = PolicyFile::read(home.path().join("policy.toml"));
    let belay = Belay::open(home, policy)?;
    let runtime = belay.runtime()?;
    let terminal = Terminal::new(out);
    let interrupt = Interrupt::watch();
    let options = Options {
        folders: vec![Folder { path: folder.clone(), guest: None, mode: Mode::Write }],
        yes: true,
        ..Options::default()
    };
    let files = runtime.plugin("files")?;
    let call = async |tool: &str, arguments: Value| {
        terminal.calling(&format!("files.{tool}"), &arguments);
        let target = Target::Plugin(files.clone(), tool.into());
        let called = belay.call(&target, &arguments, options.clone(), &terminal, &interrupt.next()).await;
        let receipt = called.unwrap_or_else(Into::into);
        terminal.called(&receipt);
        receipt
    };

    step(&format!("2. \"{GOAL}\""));
    let model = users.model(profile.as_deref()).await;
    let first = if model.is_ok() { "Now try" } else { "Set up a model with `belay init`, then try" };
    match model {
        Ok(model) => {
            let terms = Terms {
                options: options.clone(),
                profile: None,
                budget: Budget { steps: 8, ..Budget::default() },
            };
            let mut conversation = Conversation::open_with(&runtime, terms, model, &terminal).await?;
            let end =
                conversation.work(&Wish { text: GOAL.into(), ..Wish::default() }, interrupt.next()).await?;
            if Report::of(&runtime, &end, out)?.exit == Exit::STOPPED {
                return Ok(Exit::STOPPED);
            }
        }
        Err(failure) => out.line(&format!("({})", show::inline(&failure.message))),
    }
    let by_model = runtime.journal.latest()?.is_some();
    if !by_model {
        out.line("No model did this step: the demo calls the tool directly.");
        let receipt =
            call("organise-files", json!({"path": "/Downloads", "by": "type", "report": "report.md"})).await;
        let change = receipt.change.ok_or_else(|| {
            receipt.error.unwrap_or(Failure::new(FailureKind::Tool, "the tool changed nothing"))
        })?;
        out.line(&show::overview(&change.diff.edits.iter().collect::<Vec<_>>()));
    }

    step("3. The same plugin tries to write outside the folder");
    let outside = place.path().join("outside.txt");
    let refusal =
        call("write-file", json!({"path": "/Downloads/../outside.txt", "text": "escaped"})).await.error;
    let refused = refusal.is_some_and(|failure| failure.kind == FailureKind::Denied) && !outside.exists();
    out.line(if refused { "The sandbox refused it." } else { "It was NOT refused." });

    step("4. belay undo");
    out.line(&format!("Undone: {}.", runtime.journal.undo(None, &Selection::default())?.change.summary));
    let restored = snapshot(&folder).map_err(failed)? == before;
    out.line(&match restored {
        true => paint(
            GREEN,
            &format!("The folder is as it was: all {} names, bytes, modes and dates match.", before.len()),
        ),
        false => "The folder is NOT as it was.".into(),
    });
    out.line(&format!("\n{first} your own: belay run --write ~/Downloads \"Sort this folder by file type\""));
    out.value(&json!({"status": if refused && restored { "ok" } else { "error" }, "by_model": by_model, "refused": refused, "restored": restored}));
    Ok(if refused && restored { Exit::DONE } else { Exit::FAILED })
}
