//! `belay memory`.

mod transfer;

use std::path::{Path, PathBuf};

use belay_agent::memory::{Added, Kind, Memories, Memory, Scope, Source, filter, no_memory_has, now};
use belay_runtime::{Failure, NOT_FORGOTTEN, Runtime, announcement};
use serde_json::json;

use super::Outcome;
use crate::Exit;
use crate::show::{self, BOLD, DIM, Printer, block, inline, paint};
use crate::terminal::Terminal;

#[derive(clap::Subcommand)]
#[command(defer = true)]
pub enum Command {
    /// List the memories, oldest first
    List(Among),
    /// Find memories by their words
    Search {
        /// The words to look for
        #[arg(required = true)]
        text: Vec<String>,
        /// How many to show
        #[arg(long, short = 'n', value_name = "N", default_value_t = 10)]
        limit: usize,
        #[command(flatten)]
        among: Among,
    },
    /// Remember a fact or a preference
    Add {
        /// A sentence or two
        #[arg(required = true)]
        text: Vec<String>,
        #[command(flatten)]
        marks: Marks,
    },
    /// Change a memory's text, or anything else about it
    Edit {
        /// Such as m12
        #[arg(value_parser = id)]
        id: u64,
        /// Its new text
        text: Vec<String>,
        #[command(flatten)]
        marks: Marks,
        /// Take it out of its project
        #[arg(long, conflicts_with = "project")]
        personal: bool,
    },
    /// Say that a memory still holds. That also brings it back from the archive
    Confirm {
        /// Such as m12
        #[arg(value_parser = id)]
        id: u64,
    },
    /// Delete memories for good, from the saved runs too
    Forget {
        /// Such as m12
        #[arg(value_parser = id, required_unless_present = "all")]
        ids: Vec<u64>,
        /// Every memory, with the archive
        #[arg(long, conflicts_with = "ids")]
        all: bool,
    },
    /// Write all memories as JSON, to a file or to stdout
    Export {
        /// Where to write [default: stdout]
        file: Option<PathBuf>,
    },
    /// Add the memories of an exported file. With -, of stdin
    Import {
        /// A file that `export` wrote, or -
        file: PathBuf,
    },
}

#[derive(clap::Args)]
pub struct Among {
    /// Only this project's, and the personal ones
    #[arg(long, value_name = "FOLDER")]
    project: Option<PathBuf>,
    /// Those that were replaced, or went unused for long
    #[arg(long)]
    archived: bool,
}

#[derive(clap::Args)]
pub struct Marks {
    /// fact or preference [default: by its wording]
    #[arg(long, value_parser = kind)]
    kind: Option<Kind>,
    /// Its topic. It replaces an older memory that has the same
    #[arg(long, value_name = "TOPIC")]
    about: Option<String>,
    /// Only for runs that work in this folder
    #[arg(long, value_name = "FOLDER")]
    project: Option<PathBuf>,
    /// Recall it whatever the goal
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    always: Option<bool>,
    /// Keep it from remote models
    #[arg(long, value_name = "BOOL", num_args = 0..=1, require_equals = true, default_missing_value = "true")]
    local_only: Option<bool>,
}

fn id(text: &str) -> Result<u64, &'static str> {
    text.trim_start_matches(['m', 'M'])
        .parse()
        .map_err(|_| "write a number such as m12, from `belay memory list` or `search`")
}

fn kind(text: &str) -> Result<Kind, &'static str> {
    [Kind::Fact, Kind::Preference]
        .into_iter()
        .find(|kind| kind.name() == text)
        .ok_or("write fact or preference")
}

fn project(folder: &Path) -> Result<String, Failure> {
    let real = belay_runtime::real_path(folder)?.canonicalize().ok().filter(|real| real.is_dir());
    let missing = || {
        Failure::usage(
            format!("{} is not a folder", folder.display()),
            "a project is a folder, such as --project .",
        )
    };
    Ok(real.ok_or_else(missing)?.display().to_string())
}

impl Among {
    fn scope(&self) -> Result<Scope, Failure> {
        let projects = self
            .project
            .as_deref()
            .map(project)
            .transpose()?
            .map(|one| Path::new(&one).ancestors().map(|above| above.display().to_string()).collect());
        Ok(Scope { projects, archived: self.archived, ..Scope::default() })
    }
}

impl Marks {
    fn on(self, memory: Memory) -> Result<Memory, Failure> {
        Ok(Memory {
            kind: self.kind.unwrap_or(memory.kind),
            about: self.about.or(memory.about).filter(|about| !about.trim().is_empty()),
            project: self.project.as_deref().map(project).transpose()?.or(memory.project),
            always: self.always.unwrap_or(memory.always),
            local_only: self.local_only.unwrap_or(memory.local_only),
            ..memory
        })
    }
}

fn line(memory: &Memory) -> String {
    let source = match memory.source {
        Source::User => "you said it",
        Source::Confirmed => "you agreed to it",
        Source::Run => "from a run",
        Source::Import => "imported",
    };
    let marks = [
        Some(format!("{}, {}, {source}", memory.kind.name(), memory.age())),
        memory.about.as_ref().map(|about| format!("about {about}")),
        memory.project.as_ref().map(|project| format!("in {}", show::path(project.as_ref()))),
        memory.always.then(|| "always".into()),
        memory.local_only.then(|| "local-only".into()),
        memory.archived.as_ref().map(|why| format!("archived: {why}")),
    ];
    let marks = inline(&marks.into_iter().flatten().collect::<Vec<_>>().join(", "));
    format!(
        "{}  {}  {}",
        paint(BOLD, &format!("m{}", memory.id)),
        inline(&memory.text),
        paint(DIM, &format!("({marks})"))
    )
}

fn list(memories: &[Memory], if_none: &str, out: Printer) {
    memories.iter().for_each(|memory| out.line(&line(memory)));
    out.line(if memories.is_empty() { if_none } else { "" });
    out.value(&memories);
}

fn announce(added: &Added, out: Printer) {
    out.line(&block(&announcement(added)));
    let replaced: Vec<_> = added.replaced.iter().map(|older| older.id).collect();
    out.value(&json!({"status": "ok", "id": added.memory.id, "memory": added.memory, "replaced": replaced}));
}

pub fn find(store: &Memories, id: u64) -> Result<Memory, Failure> {
    let missing = || {
        Failure::usage(
            format!("there is no memory m{id}"),
            "`belay memory list` lists them, and with --archived the rest",
        )
    };
    store.get(id)?.ok_or_else(missing)
}

/// The user's own words, as a new memory.
pub fn stated(text: String) -> Memory {
    let (kind, always) = (filter::kind_of(&text), filter::is_for_every_run(&text));
    Memory { kind, text, always, source: Source::User, ..Memory::default() }
}

pub fn reworded(memory: Memory, text: String) -> Memory {
    let time = if memory.kind == Kind::Event { memory.time } else { now() };
    Memory { text, source: Source::User, time, confidence: 1.0, ..memory }
}

fn forget(runtime: &Runtime, store: &Memories, memories: Vec<Memory>, out: Printer) -> Result<(), Failure> {
    let memories = belay_runtime::forget_memories(runtime, store, memories)?;
    let ids: Vec<_> = memories.iter().map(|memory| memory.id).collect();
    memories
        .iter()
        .take(20)
        .for_each(|memory| out.line(&format!("Forgot m{}: {}", memory.id, show::first_line(&memory.text))));
    if !(1..=20).contains(&ids.len()) {
        out.line(&format!("Forgot {} in all.", ids.len()));
    }
    out.note(NOT_FORGOTTEN);
    out.value(&json!({"status": "ok", "forgot": ids, "note": NOT_FORGOTTEN}));
    Ok(())
}

pub async fn memory(runtime: &Runtime, command: Command, profile: Option<String>, out: Printer) -> Outcome {
    let is_search = matches!(command, Command::Search { .. });
    let mut mind = belay_runtime::Mind::open(
        runtime,
        if is_search { runtime.embedder(profile.as_deref())? } else { None },
    )?;
    let store = &mind.store;
    match command {
        Command::List(among) => {
            let (scope, mut all) = (among.scope()?, store.all()?);
            all.retain(|memory| scope.holds(memory));
            list(
                &all,
                if among.archived {
                    "The archive is empty."
                } else {
                    "No memories. `belay memory add TEXT` keeps one."
                },
                out,
            );
        }
        Command::Search { text, limit, among } => {
            let (text, scope) = (text.join(" "), among.scope()?);
            let sense =
                mind.sense(&runtime.secrets.blank(&text), &scope, usize::MAX, &Terminal::new(out)).await?;
            list(
                &mind.store.search(&text, sense.as_ref(), &scope, limit)?,
                &inline(&no_memory_has(&text)),
                out,
            );
            let archive = Scope { archived: true, ..scope };
            if !among.archived && !mind.store.search(&text, None, &archive, 1)?.is_empty() {
                out.hint("the archive was not searched, and has a match; add --archived");
            }
        }
        Command::Add { text, marks } => {
            announce(&store.add(belay_runtime::admit(runtime, marks.on(stated(text.join(" ")))?)?)?, out);
        }
        Command::Edit { id, text, marks, personal } => {
            let mut memory = marks.on(find(store, id)?)?;
            memory.project.take_if(|_| personal);
            if !text.is_empty() {
                memory = reworded(memory, text.join(" "));
            }
            announce(
                &belay_runtime::edit_memory(runtime, store, belay_runtime::admit(runtime, memory)?)?,
                out,
            );
        }
        Command::Confirm { id } => announce(&store.confirm(find(store, id)?)?, out),
        Command::Forget { all: true, .. } => forget(runtime, store, store.all()?, out)?,
        Command::Forget { ids, .. } => {
            forget(runtime, store, ids.iter().map(|id| find(store, *id)).collect::<Result<_, _>>()?, out)?
        }
        Command::Export { file } => transfer::export(store, file.as_deref(), out)?,
        Command::Import { file } => transfer::import(runtime, store, &file, out)?,
    }
    Ok(Exit::DONE)
}
