//! A role's file: its instructions, its model, and which of its parent's tools and folders it keeps.

use std::path::{Component, Path, PathBuf};

use belay_agent::underscored;
use belay_policy::document::{Document, Setting};
use belay_policy::{Mode, Mount, Part, SettingsError};

use crate::failure::Failure;
use crate::home::Runtime;
use crate::run::fits;

/// The role of the agent that the user talks to.
pub(super) const LEAD: &str = "lead";
const KEYS: [&str; 8] =
    ["description", "instructions", "model", "tools", "read", "write", "max_steps", "checkpoint"];

macro_rules! shipped {
    ($($team:literal: $($role:literal),*;)*) => {
        &[$($(($team, $role, include_str!(concat!("../../../../../teams/", $team, "/", $role, ".toml")))),*),*]
    };
}

const SHIPPED: &[(&str, &str, &str)] = shipped! {
    "supervisor": "lead", "worker";
    "pipeline": "lead", "planner", "implementer", "tester", "reviewer";
    "arbiter": "lead", "cautious", "bold", "arbiter";
};

#[derive(Default)]
pub(super) struct Role {
    pub name: String,
    pub description: String,
    pub instructions: String,
    /// A profile.
    pub model: Option<String>,
    pub steps: Option<u32>,
    /// Whether the user is asked before the work goes on from its report.
    pub is_checkpoint: bool,
    /// Patterns for the names that a model knows. With `None`, it has all its parent's; so with folders.
    pub tools: Option<Vec<String>>,
    folders: Option<Vec<(PathBuf, Mode)>>,
}

impl Role {
    fn parse(name: &str, bytes: &[u8], profiles: &[String]) -> Result<Self, SettingsError> {
        let mut role = Self { name: name.into(), ..Self::default() };
        Document::parse(bytes)?.settings().iter().try_for_each(|setting| role.set(setting, profiles))?;
        let hint = "say what it is to do, as in: instructions = \"Review the change.\"".into();
        if role.instructions.trim().is_empty() {
            return Err(SettingsError { line: 1, message: "it has no `instructions`".into(), hint });
        }
        Ok(role)
    }

    fn set(&mut self, setting: &Setting, profiles: &[String]) -> Result<(), SettingsError> {
        match setting.name() {
            "description" => self.description = setting.text()?.into(),
            "instructions" => self.instructions = setting.text()?.into(),
            "model"
                if !profiles.iter().any(|profile| Ok(profile.as_str()) == setting.text().map_err(drop)) =>
            {
                return Err(setting.error(
                    "`model` is not a profile in config.toml",
                    "`belay init` adds one; leave it out for the lead's",
                ));
            }
            "model" => self.model = Some(setting.text()?.into()),
            "checkpoint" => self.is_checkpoint = setting.flag()?,
            "max_steps" => {
                let steps = u32::try_from(setting.count()?).ok().filter(|steps| *steps > 0);
                self.steps = Some(steps.ok_or_else(|| setting.expected("a number of steps", "20"))?);
            }
            "tools" => {
                let pattern = |tool: &String| {
                    underscored(tool) + if tool.contains(['.', '_', '*']) { "" } else { "_*" }
                };
                self.tools = Some(setting.texts()?.iter().map(pattern).collect());
            }
            key @ ("read" | "write") => {
                let paths: Vec<_> = setting.texts()?.into_iter().map(PathBuf::from).collect();
                if paths.iter().any(|path| {
                    path.starts_with("~") || path.components().any(|part| part == Component::ParentDir)
                }) {
                    return Err(setting.expected(
                        "folders as the tools know them, or \"*\" for all",
                        "[\"src\", \"/notes\"]",
                    ));
                }
                let mode = if key == "write" { Mode::Write } else { Mode::Read };
                self.folders.get_or_insert_default().extend(paths.into_iter().map(|path| (path, mode)));
            }
            _ => return Err(setting.unknown(&KEYS)),
        }
        Ok(())
    }

    /// Its patterns that none of `tools` fits, which may be slips.
    pub fn unknown_tools(&self, tools: &[&str]) -> Vec<&String> {
        self.tools.iter().flatten().filter(|pattern| !tools.iter().any(|tool| fits(pattern, tool))).collect()
    }

    pub fn allows(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|patterns| patterns.iter().any(|pattern| fits(pattern, tool)))
    }

    /// Its folders as real paths. One that is not among its parent's `mounts` is dropped.
    pub fn part(&self, mounts: &[Mount]) -> Option<Part> {
        let real = |(path, mode): &(PathBuf, Mode)| {
            let real = Mount::real_path(mounts, &Path::new(&mounts.first()?.guest).join(path))?;
            Some((if path == "*" { "/".into() } else { real }, *mode))
        };
        Some(self.folders.as_ref()?.iter().filter_map(real).collect())
    }
}

/// The roles in a folder, in `teams` in Belay's home, or of a team that comes with Belay.
pub(super) fn roles(runtime: &Runtime, team: &str) -> Result<Vec<Role>, Failure> {
    let (folder, profiles) = (runtime.home.join("teams").join(team), runtime.profiles()?);
    let parse = |path: &Path, bytes: &[u8]| {
        Role::parse(&path.file_stem().unwrap_or_default().to_string_lossy(), bytes, &profiles)
            .map_err(|error| Failure::settings(path, error))
    };
    let Ok(entries) = folder.read_dir() else {
        let own = SHIPPED.iter().filter(|(name, ..)| *name == team);
        let roles: Vec<_> =
            own.map(|(_, role, text)| parse(role.as_ref(), text.as_bytes())).collect::<Result<_, _>>()?;
        let hint =
            "Belay has supervisor, pipeline and arbiter; for your own, give its folder, as in ./my-team";
        return if roles.is_empty() {
            Err(Failure::usage(format!("there is no team `{team}`"), hint))
        } else {
            Ok(roles)
        };
    };
    let mut files: Vec<_> = entries.flatten().map(|entry| entry.path()).collect();
    files.retain(|path| path.extension().is_some_and(|ending| ending == "toml") && path.is_file());
    files.sort();
    files
        .iter()
        .map(|path| parse(path, &std::fs::read(path).map_err(|error| Failure::io(path, &error))?))
        .collect()
}
