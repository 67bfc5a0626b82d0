//! Writing a plugin: a new project, and its build.

mod build;
mod go;
mod javascript;
mod keep;
mod manifest;
mod record;
mod scaffold;
mod source;
mod toolchain;

use std::path::Path;
use std::str::FromStr;

pub use build::{Built, build, check_manifest, pack, warnings};
pub use keep::keep;
pub use manifest::parse as parse_manifest;
pub use record::BuildRecord;
pub use scaffold::{check_new, scaffold};
pub use source::{SourceProject, is_source};

use crate::Error;

/// A language that Belay has a template and a build for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Rust,
    Python,
    JavaScript,
    TypeScript,
    /// A command.
    Go,
    /// Typed tools.
    GoWit,
    C,
}

impl FromStr for Language {
    type Err = &'static str;

    fn from_str(name: &str) -> Result<Self, Self::Err> {
        Ok(match name.to_lowercase().as_str() {
            "rust" | "rs" => Self::Rust,
            "python" | "py" => Self::Python,
            "js" | "javascript" => Self::JavaScript,
            "ts" | "typescript" => Self::TypeScript,
            "go" | "golang" => Self::Go,
            "go-wit" => Self::GoWit,
            "c" => Self::C,
            _ => return Err("the languages are rust, python, js, ts, go, go-wit and c"),
        })
    }
}

impl Language {
    /// The file that marks a project in each language.
    const MARKS: [(Self, &str); 6] = [
        (Self::Rust, "Cargo.toml"),
        (Self::Python, "plugin.py"),
        (Self::TypeScript, "plugin.ts"),
        (Self::JavaScript, "plugin.js"),
        (Self::Go, "go.mod"),
        (Self::C, "main.c"),
    ];

    pub fn of(folder: &Path) -> Result<Self, Error> {
        let found = Self::MARKS.iter().find(|(_, mark)| folder.join(mark).is_file());
        let has_wit = folder.join("wit").is_dir();
        found.map(|(it, _)| if *it == Self::Go && has_wit { Self::GoWit } else { *it }).ok_or_else(|| {
            let marks = Self::MARKS.map(|(_, mark)| mark).join(", ");
            Error::plugin(
                format!("{} has none of {marks}", folder.display()),
                "`belay plugin new NAME --lang LANGUAGE` makes a project",
            )
        })
    }
}
