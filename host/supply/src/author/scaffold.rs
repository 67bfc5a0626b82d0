//! `plugin new`: a template, with the SDK and the WIT that it needs, so that it builds anywhere.

use std::fs;
use std::path::Path;

use super::Language;
use crate::{Error, check_name};

/// Paths in a project, each with its text.
pub(super) type Files = &'static [(&'static str, &'static str)];

/// Pairs each path in a project with the file of this repository that goes there.
macro_rules! files {
    ($($to:literal <- $from:literal),* $(,)?) => {
        &[$(($to, include_str!(concat!("../../../../", $from)))),*]
    };
}
pub(super) use files;

/// What the templates call the plugin.
const PLACEHOLDER: &str = "my-plugin";

pub(super) const BELAY_WIT: Files = files![
    "wit/deps/host/host.wit" <- "wit/host.wit",
    "wit/deps/host/mail.wit" <- "wit/mail.wit",
    "wit/deps/host/browser.wit" <- "wit/browser.wit",
    "wit/deps/config.wit" <- "wit/deps/config.wit",
    "wit/deps/README.md" <- "wit/deps/README.md",
];
pub(super) const WASI_WIT: Files = files![
    "wit/deps/cli.wit" <- "wit/deps/cli.wit",
    "wit/deps/clocks.wit" <- "wit/deps/clocks.wit",
    "wit/deps/filesystem.wit" <- "wit/deps/filesystem.wit",
    "wit/deps/http.wit" <- "wit/deps/http.wit",
    "wit/deps/io.wit" <- "wit/deps/io.wit",
    "wit/deps/random.wit" <- "wit/deps/random.wit",
    "wit/deps/sockets.wit" <- "wit/deps/sockets.wit",
];
/// A project's copy is for its author's editor. What runs is always Belay's own.
pub(super) const PYTHON_SDK: Files = files!["belay.py" <- "sdk/python/belay.py"];
const COMPONENT: Files = files!["plugin.toml" <- "sdk/templates/component.toml"];
const COMMAND: Files = files!["plugin.toml" <- "sdk/templates/command.toml"];
const JS_SDK: Files = files![
    "belay.js" <- "sdk/js/belay.js",
    "wit/world.wit" <- "sdk/templates/js/world.wit",
];

fn parts(language: Language) -> Vec<Files> {
    match language {
        Language::Rust => vec![
            COMPONENT,
            BELAY_WIT,
            files![
                "Cargo.toml" <- "sdk/templates/rust/Cargo.toml.in",
                "src/lib.rs" <- "sdk/templates/rust/lib.rs",
                "wit/world.wit" <- "sdk/templates/rust/world.wit",
                "sdk/rust/Cargo.toml" <- "sdk/rust/Cargo.toml",
                "sdk/rust/src/error.rs" <- "sdk/rust/src/error.rs",
                "sdk/rust/src/http.rs" <- "sdk/rust/src/http.rs",
                "sdk/rust/src/lib.rs" <- "sdk/rust/src/lib.rs",
                "sdk/rust/src/tools.rs" <- "sdk/rust/src/tools.rs",
                "sdk/rust/text/Cargo.toml" <- "sdk/rust/text/Cargo.toml",
                "sdk/rust/text/src/cut.rs" <- "sdk/rust/text/src/cut.rs",
                "sdk/rust/text/src/encoding.rs" <- "sdk/rust/text/src/encoding.rs",
                "sdk/rust/text/src/lib.rs" <- "sdk/rust/text/src/lib.rs",
                "sdk/rust/text/src/markdown.rs" <- "sdk/rust/text/src/markdown.rs",
            ],
        ],
        Language::Python => {
            vec![COMPONENT, PYTHON_SDK, files!["plugin.py" <- "sdk/templates/python/plugin.py"]]
        }
        Language::JavaScript => {
            vec![COMPONENT, BELAY_WIT, WASI_WIT, JS_SDK, files!["plugin.js" <- "sdk/templates/js/plugin.js"]]
        }
        Language::TypeScript => {
            vec![COMPONENT, BELAY_WIT, WASI_WIT, JS_SDK, files!["plugin.ts" <- "sdk/templates/ts/plugin.ts"]]
        }
        Language::Go => vec![
            COMMAND,
            files!["go.mod" <- "sdk/templates/go/go.mod", "main.go" <- "sdk/templates/go/main.go"],
        ],
        Language::GoWit => vec![
            COMPONENT,
            BELAY_WIT,
            files![
                "go.mod" <- "sdk/templates/go-wit/go.mod",
                "main.go" <- "sdk/templates/go-wit/main.go",
                "export_wit_world/tools.go" <- "sdk/templates/go-wit/tools.go",
                "wit/world.wit" <- "sdk/templates/go-wit/world.wit",
            ],
        ],
        Language::C => vec![COMMAND, files!["main.c" <- "sdk/templates/c/main.c"]],
    }
}

/// Writes the files of `parts` under `folder`, for a plugin called `name`.
pub(super) fn write(folder: &Path, parts: &[Files], name: &str) -> Result<(), Error> {
    for (path, text) in parts.iter().copied().flatten() {
        let path = folder.join(path);
        fs::create_dir_all(path.parent().unwrap_or(folder))
            .and_then(|()| fs::write(&path, text.replace(PLACEHOLDER, name)))
            .map_err(|error| Error::io(&path, &error))?;
    }
    Ok(())
}

/// The name of a new plugin in `folder`, if a project can be made there.
pub fn check_new(folder: &Path) -> Result<String, Error> {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    check_name(&name)?;
    if folder.symlink_metadata().is_ok()
        && !fs::read_dir(folder).is_ok_and(|mut entries| entries.next().is_none())
    {
        return Err(Error::usage(format!("{} is there already", folder.display()), "choose another name"));
    }
    Ok(name.into())
}

/// Makes a project in `folder`, whose name becomes the plugin's.
pub fn scaffold(folder: &Path, language: Language) -> Result<String, Error> {
    let name = check_new(folder)?;
    let ignored: Files =
        &[(".gitignore", "/*.wasm\n/.build\n/bindings\n/target\nnode_modules\n__pycache__\n")];
    write(folder, &[parts(language), vec![ignored]].concat(), &name)?;
    Ok(name)
}
