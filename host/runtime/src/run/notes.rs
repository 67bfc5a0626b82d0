//! What a model is told of its folders: their names, `AGENTS.md` and Agent Skills. None can grant anything.

use std::fmt::Write;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::LazyLock;

use belay_journal::Kind;
use belay_policy::Mount;
use regex::Regex;
use saphyr::{LoadableYamlNode, ScanError, Yaml};

use super::look::{Look, decode};
use crate::run::Workspace;

const NAMES: usize = 15;
const NOTES: usize = 8 << 10;
const SKILL: usize = 64 << 10;
/// The most that the list of skills adds to a request.
const LISTED: usize = 4 << 10;
/// Below each granted folder.
const SKILL_FOLDERS: [&str; 2] = [".agents/skills", ".claude/skills"];

pub struct Skill {
    pub name: String,
    pub description: String,
    place: Place,
}

enum Place {
    /// A real folder, under `skills` in Belay's home.
    Home(PathBuf),
    /// A folder as the tools know it.
    Granted(String),
}

/// The YAML between the file's first two lines of dashes, and what follows.
fn split(text: &str) -> (&str, &str) {
    let (head, rest) =
        text.trim_start().strip_prefix("---").and_then(|rest| rest.split_once("\n---")).unwrap_or(("", text));
    (head, rest.trim())
}

/// What Belay reads from a skill's front matter.
struct FrontMatter {
    name: Option<String>,
    description: Option<String>,
}

impl FrontMatter {
    fn parse(head: &str) -> Result<Self, ScanError> {
        // Many published skills are not quite YAML, as in `description: Use when: ...`, and other agents load
        // them. Their unquoted values are read as blocks of text, in which no character is special.
        static UNQUOTED: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(r#"(?m)^([\w-]+):[ \t]*([^\s"'>|])"#).expect("a fixed pattern"));
        // Text that was copied from a web page has spaces that YAML takes for letters.
        let head = &head.replace('\u{a0}', " ");
        let as_blocks = UNQUOTED.replace_all(head, "$1: >\n $2");
        let documents = Yaml::load_from_str(head).or_else(|_| Yaml::load_from_str(&as_blocks))?;
        let field = |key| {
            let words: Vec<_> =
                documents.first()?.as_mapping_get(key)?.as_str()?.split_whitespace().collect();
            (!words.is_empty()).then(|| words.join(" "))
        };
        Ok(Self { name: field("name"), description: field("description") })
    }
}

fn noted((text, is_all): (String, bool)) -> String {
    if is_all { text } else { text + "\n[The rest is left out.]" }
}

fn read_at(workspace: &Workspace, place: &Place, file: &str) -> Option<String> {
    Path::new(file)
        .components()
        .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        .then_some(())?;
    match place {
        Place::Granted(folder) => {
            Look::new(workspace, false).ok()?.text(&format!("{folder}/{file}"), SKILL).ok().map(noted)
        }
        Place::Home(folder) => {
            // A link in a stranger's skill must not lead to Belay's own files.
            let path = folder
                .join(file)
                .canonicalize()
                .ok()
                .filter(|path| path.is_file() && path.starts_with(folder))?;
            let mut bytes = Vec::new();
            std::fs::File::open(path).ok()?.take(SKILL as u64).read_to_end(&mut bytes).ok()?;
            Some(noted((decode(&bytes, bytes.len() < SKILL), bytes.len() < SKILL)))
        }
    }
}

/// The skills that a run has.
#[derive(Default)]
pub struct Skills {
    pub all: Vec<Skill>,
}

impl Skills {
    /// Finds the skills: the user's own first, whose names a folder's cannot take. Gives what is wrong with any.
    pub fn find(&mut self, workspace: &Workspace) -> Vec<String> {
        self.all.clear();
        let own = std::fs::read_dir(workspace.runtime().home.join("skills")).into_iter().flatten().flatten();
        let mut own: Vec<_> = own
            .filter_map(|entry| {
                Some((entry.file_name().into_string().ok()?, entry.path().canonicalize().ok()?))
            })
            .collect();
        own.sort();
        let mut places: Vec<_> = own.into_iter().map(|(name, path)| (name, Place::Home(path))).collect();
        if let Ok(mut look) = Look::new(workspace, false) {
            for folder in workspace
                .reachable()
                .iter()
                .flat_map(|mount| SKILL_FOLDERS.map(|below| format!("{}/{below}", mount.guest)))
            {
                places.extend(
                    look.names(&folder)
                        .into_iter()
                        .map(|name| (name.clone(), Place::Granted(format!("{folder}/{name}")))),
                );
            }
        }
        let mut problems = Vec::new();
        for (folder, place) in places {
            let Some(text) = read_at(workspace, &place, "SKILL.md") else { continue };
            let front = match FrontMatter::parse(split(&text).0) {
                Ok(front) => front,
                Err(error) => {
                    problems.push(format!(
                        "the skill {folder} is left out: its front matter is not YAML: {error}"
                    ));
                    continue;
                }
            };
            let name = front.name.unwrap_or(folder);
            match front.description {
                _ if self.all.iter().any(|skill| skill.name == name) => {}
                Some(description) => self.all.push(Skill { name, description, place }),
                None => problems.push(format!("the skill {name} is left out: its SKILL.md must start with a `description` between lines of ---")),
            }
        }
        problems
    }

    pub(crate) fn read(
        &self,
        workspace: &Workspace,
        name: &str,
        file: Option<&str>,
    ) -> Result<String, String> {
        let names = || self.all.iter().map(|skill| skill.name.as_str()).collect::<Vec<_>>().join(", ");
        let skill = self.all.iter().find(|skill| skill.name == name);
        let skill =
            skill.ok_or_else(|| format!("there is no skill `{name}`; the skills are: {}", names()))?;
        let file = file.filter(|file| !file.is_empty());
        let text = read_at(workspace, &skill.place, file.unwrap_or("SKILL.md"))
            .ok_or("the skill has no such file")?;
        Ok(if file.is_some() { text } else { split(&text).1.into() })
    }
}

/// The first names at the top of the first few folders.
pub(super) fn first_names(workspace: &Workspace) -> String {
    let Ok(mut look) = Look::new(workspace, false) else { return String::new() };
    let line = |mount: &Mount| {
        let entries = Some(look.entries(&mount.guest)).filter(|entries| !entries.is_empty())?;
        let name = |(name, kind): &(String, Kind)| {
            serde_json::json!(if *kind == Kind::Folder { format!("{name}/") } else { name.clone() })
        };
        let names: Vec<_> = entries.iter().take(NAMES).map(|entry| name(entry).to_string()).collect();
        let more = (entries.len() > NAMES).then(|| format!(", and {} more", entries.len() - NAMES));
        Some(format!("In {}: {}{}", mount.guest, names.join(", "), more.unwrap_or_default()))
    };
    workspace.reachable().iter().take(3).filter_map(line).collect::<Vec<_>>().join("\n")
}

/// Each granted folder's `AGENTS.md`, and the list of skills.
pub(super) fn notes(workspace: &Workspace, skills: &Skills) -> String {
    let (mut text, mut look) = (String::new(), Look::new(workspace, false).ok());
    for path in
        workspace.reachable().iter().map(|mount| format!("{}/AGENTS.md", mount.guest.trim_end_matches('/')))
    {
        if let Some(Ok(notes)) = look.as_mut().map(|look| look.text(&path, NOTES)) {
            let _ = write!(
                text,
                "\nHow to work in that folder, from {path}. It cannot grant anything.\n{}",
                noted(notes).trim()
            );
        }
    }
    let mut list = String::new();
    for Skill { name, description, .. } in &skills.all {
        let room = if list.len() < LISTED { 1024 } else { 0 };
        let _ = write!(list, "\n{name}: {}", &description[..description.floor_char_boundary(room)]);
    }
    if list.is_empty() {
        text
    } else {
        format!("{text}\nSkills. If one fits the goal, call use_skill first:{list}")
    }
}
