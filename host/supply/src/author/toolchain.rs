//! Each language's own compiler: finding it, and running it on a project.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use belay_sandbox::World;
use serde_json::Value;

use super::build::bad_wit;
use super::scaffold::{self, BELAY_WIT, Files, PYTHON_SDK, WASI_WIT, files};
use super::{Language, go, javascript};
use crate::{Error, ErrorKind};

/// Where a compiler puts its output, inside the project. The compilers run in the project's folder.
const OUTPUT: &str = ".build/plugin.wasm";
/// Python's WIT, which is made for it, or the copy that jco has.
pub(super) const BUILT_WIT: &str = ".build/wit";
const RUST_TARGET: &str = "wasm32-wasip2";

const PYTHON_BUILD: Files = files![
    "belay_build/__init__.py" <- "sdk/python/belay_build/__init__.py",
    "belay_build/archive.py" <- "sdk/python/belay_build/archive.py",
    "belay_build/clock.py" <- "sdk/python/belay_build/clock.py",
    "belay_build/docstrings.py" <- "sdk/python/belay_build/docstrings.py",
    "belay_build/entry.py" <- "sdk/python/belay_build/entry.py",
    "belay_build/failures.py" <- "sdk/python/belay_build/failures.py",
    "belay_build/forms.py" <- "sdk/python/belay_build/forms.py",
    "belay_build/native.py" <- "sdk/python/belay_build/native.py",
    "belay_build/shapes.py" <- "sdk/python/belay_build/shapes.py",
    "belay_build/system.py" <- "sdk/python/belay_build/system.py",
    "belay_build/tools.py" <- "sdk/python/belay_build/tools.py",
    "belay_build/web.py" <- "sdk/python/belay_build/web.py",
    "belay_build/wit.py" <- "sdk/python/belay_build/wit.py",
];

const JS_BUILD: Files = &[
    (".build/bundle.mjs", "export default { external: [/^belay:/] };\n"),
    (".build/checked.js", include_str!("../../../../sdk/js/checked.js")),
];

/// Compiles the project, and gives the path of what the compiler made.
pub(super) fn compile(folder: &Path, language: Language) -> Result<PathBuf, Error> {
    let project = Project(std::path::absolute(folder).map_err(|error| Error::io(folder, &error))?);
    match language {
        Language::Rust => return project.rust(),
        Language::Python => project.python(),
        Language::JavaScript => project.javascript("plugin.js"),
        Language::TypeScript => project.javascript("plugin.ts"),
        Language::Go => project.go("-ldflags=-s"),
        Language::GoWit => project.go_with_wit(),
        Language::C => project.c(),
    }?;
    Ok(folder.join(OUTPUT))
}

/// The absolute path of a project's folder.
struct Project(PathBuf);

fn missing(what: &str, install: &str) -> Error {
    Error::plugin(
        format!("building this needs {what}, which was not found"),
        format!("to install it, run: {install}"),
    )
}

fn failed(what: &str) -> Error {
    Error::new(ErrorKind::Toolchain, format!("{what} failed"), "mend what it reports above, then build again")
}

impl Project {
    fn command(&self, line: &str) -> Command {
        let mut words = line.split(' ');
        let program = words.next().unwrap_or_default();
        let mut command =
            Command::new(if program.contains('/') { self.0.join(program) } else { program.into() });
        command.args(words).current_dir(&self.0).stdin(Stdio::null()).env("PYTHONDONTWRITEBYTECODE", "1");
        command
    }

    /// The first of these command lines that succeeds with `probe` after it.
    fn find<'a>(&self, lines: &[&'a str], probe: &str) -> Option<&'a str> {
        let works =
            |line: &&str| self.command(line).arg(probe).output().is_ok_and(|output| output.status.success());
        lines.iter().copied().find(works)
    }

    /// Runs one step of a build. Its stdout goes to stderr, since the build's own last line is the path of the plugin.
    fn run(&self, what: &str, command: &mut Command) -> Result<(), Error> {
        let build = self.0.join(".build");
        fs::create_dir_all(&build).map_err(|error| Error::io(&build, &error))?;
        match command.stdout(std::io::stderr()).status() {
            Ok(status) if status.success() => Ok(()),
            _ => Err(failed(what)),
        }
    }

    fn rust(&self) -> Result<PathBuf, Error> {
        let library = self.command(&format!("rustc --print target-libdir --target {RUST_TARGET}")).output();
        let library =
            library.map_err(|_| missing("Rust", "curl --proto '=https' -sSf https://sh.rustup.rs | sh"))?;
        if !Path::new(String::from_utf8_lossy(&library.stdout).trim()).is_dir() {
            return Err(missing(
                &format!("Rust's target {RUST_TARGET}"),
                &format!("rustup target add {RUST_TARGET}"),
            ));
        }
        let mut cargo = self.command(&format!(
            "cargo build --release --target {RUST_TARGET} --message-format json-render-diagnostics"
        ));
        let output = cargo
            .stderr(Stdio::inherit())
            .output()
            .ok()
            .filter(|output| output.status.success())
            .ok_or_else(|| failed("cargo"))?;
        let messages = output
            .stdout
            .split(|byte| *byte == b'\n')
            .filter_map(|line| serde_json::from_slice::<Value>(line).ok());
        let files = messages.filter_map(|message| message["filenames"].as_array().cloned()).flatten();
        let built = files
            .filter_map(|file| file.as_str().filter(|name| name.ends_with(".wasm")).map(PathBuf::from))
            .next_back();
        built.ok_or_else(|| {
            Error::plugin(
                "cargo made no .wasm file",
                "in Cargo.toml, set crate-type = [\"cdylib\"] under [lib]",
            )
        })
    }

    fn python(&self) -> Result<(), Error> {
        let compiler = self.find(&[".venv/bin/componentize-py", "componentize-py"], "--version");
        let compiler = compiler.ok_or_else(|| missing("componentize-py", "pip install componentize-py"))?;
        let python = self
            .find(&[".venv/bin/python", "python3"], "--version")
            .ok_or_else(|| missing("Python", "sudo apt install python3"))?;
        scaffold::write(&self.0.join(".build/tools"), &[PYTHON_BUILD, PYTHON_SDK], "")?;
        scaffold::write(&self.0.join(".build"), &[BELAY_WIT, WASI_WIT], "")?;
        self.install_requirements(python)?;
        let mut describe = self.command(&format!("{python} -m belay_build.wit {BUILT_WIT}/world.wit"));
        self.run("reading the tools of plugin.py", describe.env("PYTHONPATH", ".:.build/deps:.build/tools"))?;
        // `belay_build.entry` relies on the order of these paths.
        let arguments = "-w plugin componentize -p .build/tools -p . -p .build/deps belay_build.entry";
        self.run(
            "componentize-py",
            &mut self.command(&format!("{compiler} --quiet -d {BUILT_WIT} {arguments} -o {OUTPUT}")),
        )
    }

    /// Installs `requirements.txt` into `.build/deps`, unless it is as it was at the last build.
    fn install_requirements(&self, python: &str) -> Result<(), Error> {
        let wanted = fs::read(self.0.join("requirements.txt")).unwrap_or_default();
        let dependencies = self.0.join(".build/deps");
        let record = self.0.join(".build/installed.txt");
        if dependencies.is_dir() && fs::read(&record).is_ok_and(|installed| installed == wanted) {
            return Ok(());
        }
        let _ = fs::remove_file(&record);
        let _ = fs::remove_dir_all(&dependencies);
        if !wanted.is_empty() {
            let pip = "-m pip install --quiet --disable-pip-version-check --no-compile --target .build/deps -r requirements.txt";
            self.run("installing requirements.txt", &mut self.command(&format!("{python} {pip}")))?;
            let mut check = self.command(&format!("{python} -m belay_build.native .build/deps"));
            self.run("checking requirements.txt", check.env("PYTHONPATH", ".build/tools"))?;
        }
        fs::create_dir_all(&dependencies)
            .and_then(|()| fs::write(&record, wanted))
            .map_err(|error| Error::io(&record, &error))
    }

    fn javascript(&self, source: &str) -> Result<(), Error> {
        let jco = self.find(&["node_modules/.bin/jco", "jco"], "--version");
        let jco = jco.ok_or_else(|| missing("jco", "npm install --global @bytecodealliance/jco"))?;
        scaffold::write(&self.0, &[JS_BUILD], "")?;
        let description =
            self.world()?.describe().map_err(|error| Error::unloadable("wit/world.wit", error))?;
        self.put(".build/entry.js", javascript::entry(source, &description).as_bytes())?;
        // jco edits the WIT that it is given.
        let _ = fs::remove_dir_all(self.0.join(BUILT_WIT));
        self.run("copying the WIT", &mut self.command(&format!("cp -RL wit {BUILT_WIT}")))?;
        let arguments =
            format!("--bundle --bundle-config .build/bundle.mjs --wit {BUILT_WIT} --disable fetch-event");
        self.run(
            "jco",
            &mut self.command(&format!("{jco} componentize .build/entry.js {arguments} -o {OUTPUT}")),
        )
    }

    fn world(&self) -> Result<World, Error> {
        World::read(&self.0.join("wit")).map_err(bad_wit)
    }

    fn put(&self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        fs::write(self.0.join(name), bytes).map_err(|error| Error::io(&self.0.join(name), &error))
    }

    fn go_with_wit(&self) -> Result<(), Error> {
        let world = self.world()?;
        go::write_bindings(&self.0, &world)?;
        self.go("-mod=mod -buildmode=c-shared -ldflags=-checklinkname=0")?;
        let module =
            fs::read(self.0.join(OUTPUT)).map_err(|error| Error::io(&self.0.join(OUTPUT), &error))?;
        self.put(OUTPUT, &world.component(module).map_err(|error| Error::unloadable(OUTPUT, error))?)
    }

    fn go(&self, flags: &str) -> Result<(), Error> {
        self.find(&["go"], "version").ok_or_else(|| {
            missing("Go 1.21 or later", "conda install -c conda-forge go   (or see https://go.dev/dl)")
        })?;
        let mut go = self.command(&format!("go build -trimpath -buildvcs=false {flags} -o {OUTPUT} ."));
        self.run("go build", go.envs([("GOOS", "wasip1"), ("GOARCH", "wasm"), ("CGO_ENABLED", "0")]))
    }

    fn c(&self) -> Result<(), Error> {
        let zig = self
            .find(&["zig", "python-zig", "python3 -m ziglang"], "version")
            .ok_or_else(|| missing("Zig's C compiler", "pip install ziglang"))?;
        let names = fs::read_dir(&self.0)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| Path::new(".").join(entry.file_name()));
        let mut sources: Vec<_> =
            names.filter(|name| name.extension().is_some_and(|ending| ending == "c")).collect();
        sources.sort();
        self.run(
            "zig cc",
            self.command(&format!("{zig} cc --target=wasm32-wasi -O2 -s -Wall -o {OUTPUT}")).args(sources),
        )
    }
}
