//! The bundled interpreters. Each is a plugin that runs snippets, and it also runs scripts' files and source plugins.

use belay_sandbox::{Description, Language, Source};
use belay_supply::author::parse_manifest;

use super::plugin::load_failure;
use crate::failure::{Failure, FailureKind};

pub(super) struct Interpreter {
    pub name: &'static str,
    pub language: Language,
    /// How the names of its scripts end.
    endings: &'static [&'static str],
    manifest: &'static str,
    wit: &'static str,
    /// Its component, compressed, and the hash of that.
    packed: &'static [u8],
    hash: &'static str,
    /// Belay's own modules in its language, by name. They are apart, so that a change of one needs no new component.
    pub glue: &'static [(&'static str, &'static str)],
}

macro_rules! interpreter {
    ($name:literal, $language:ident, $endings:expr, $($module:literal <- $path:literal),*) => {
        Interpreter {
            name: $name,
            language: Language::$language,
            endings: &$endings,
            manifest: include_str!(concat!("../../../../plugins/", $name, "/plugin.toml")),
            wit: include_str!(concat!("../../../../plugins/", $name, "/tools.wit")),
            packed: include_bytes!(concat!("../../../../plugins/", $name, "/", $name, ".wasm.zst")),
            hash: env!(concat!("HASH_OF_", $name)),
            glue: &[$(($module, include_str!(concat!("../../../../", $path)))),*],
        }
    };
}

pub(super) static INTERPRETERS: [Interpreter; 2] = [
    interpreter!(
        "python", Python, ["py"],
        "belay" <- "sdk/python/belay.py",
        "belay_build.clock" <- "sdk/python/belay_build/clock.py",
        "belay_build.docstrings" <- "sdk/python/belay_build/docstrings.py",
        "belay_build.failures" <- "sdk/python/belay_build/failures.py",
        "belay_build.forms" <- "sdk/python/belay_build/forms.py",
        "belay_build.shapes" <- "sdk/python/belay_build/shapes.py",
        "belay_build.tools" <- "sdk/python/belay_build/tools.py",
        "belay_build.web" <- "sdk/python/belay_build/web.py",
        "belay_build.wit" <- "sdk/python/belay_build/wit.py",
        "belay_glue" <- "plugins/python/glue/belay_glue.py",
        "belay_keep" <- "plugins/python/glue/belay_keep.py",
        "belay_source" <- "plugins/python/glue/belay_source.py"
    ),
    interpreter!(
        "js", JavaScript, ["js", "mjs", "cjs"],
        "belay" <- "plugins/js/glue/belay.js",
        "buffer" <- "plugins/js/glue/buffer.js",
        "fetch" <- "plugins/js/glue/fetch.js",
        "format" <- "plugins/js/glue/format.js",
        "fs" <- "plugins/js/glue/fs.js",
        "globals" <- "plugins/js/glue/globals.js",
        "locale" <- "plugins/js/glue/locale.js",
        "main" <- "plugins/js/glue/main.js",
        "modules" <- "plugins/js/glue/modules.js",
        "path" <- "plugins/js/glue/path.js",
        "text" <- "plugins/js/glue/text.js",
        "timers" <- "plugins/js/glue/timers.js",
        "url" <- "plugins/js/glue/url.js"
    ),
];

impl Interpreter {
    pub fn of(language: Language) -> &'static Self {
        INTERPRETERS.iter().find(|it| it.language == language).expect("each language has an interpreter")
    }

    /// The one that runs a file of this name.
    pub fn for_file(path: &std::path::Path) -> Option<&'static Self> {
        let ending = path.extension()?;
        INTERPRETERS.iter().find(|it| it.endings.iter().any(|own| ending.eq_ignore_ascii_case(own)))
    }

    pub fn hash(&self) -> blake3::Hash {
        self.hash.parse().expect("the build script's hash")
    }

    pub fn component(&self) -> Result<Vec<u8>, Failure> {
        zstd::decode_all(self.packed).map_err(|error| Failure::new(FailureKind::Io, error))
    }

    /// That of its own plugin.
    pub fn describe(&self) -> Result<Description, Failure> {
        let manifest = parse_manifest(self.name.as_ref(), self.manifest.as_bytes())?;
        let read = Source::default().pack(manifest, self.wit).and_then(|wasm| Description::read(&wasm));
        Ok(read.map_err(|error| load_failure(self.name, error))?.run_by(self.language))
    }
}
