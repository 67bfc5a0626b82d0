//! The packages that a script or a project asks for.

use std::fmt;
use std::sync::LazyLock;

use pep508_rs::pep440_rs::{Version, VersionSpecifiers};
use pep508_rs::{
    ExtraName, MarkerEnvironment, MarkerEnvironmentBuilder, PackageName, Requirement, VersionOrUrl,
};
use serde::Deserialize;

use crate::Error;

/// What the interpreter carries, as `NAME==VERSION`.
const BUNDLED: &str = include_str!("../../../../plugins/python/interpreter/requirements.txt");
const PYTHON: &str = "3.14.0";

static SANDBOX: LazyLock<MarkerEnvironment> = LazyLock::new(|| {
    let described = MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: PYTHON,
        os_name: "posix",
        platform_machine: "wasm32",
        platform_python_implementation: "CPython",
        platform_release: "",
        platform_system: "wasi",
        platform_version: "",
        python_full_version: PYTHON,
        python_version: PYTHON.trim_end_matches(".0"),
        sys_platform: "wasi",
    };
    described.try_into().expect("versions that parse")
});

/// Whether the interpreter is among these versions.
pub(super) fn suits_python(versions: &VersionSpecifiers) -> bool {
    versions.contains(&SANDBOX.python_full_version().version)
}

#[derive(Clone)]
pub(super) struct Need {
    pub name: PackageName,
    pub extras: Vec<ExtraName>,
    pub versions: VersionSpecifiers,
    /// If there are any, the wheel must have one of these SHA-256 hashes.
    pub hashes: Vec<String>,
    /// Who needs it: a file's line, or another package.
    pub place: String,
}

impl Need {
    /// `None` if its marker leaves it out in the sandbox, for a package that is wanted with these `extras`.
    pub fn parse(text: &str, place: String, extras: &[ExtraName]) -> Result<Option<Self>, Error> {
        let bad = |why: &str| {
            Error::plugin(
                format!("{place}: `{text}` cannot be fetched: {why}"),
                "write it as NAME, or as NAME>=VERSION",
            )
        };
        let requirement = text.parse::<Requirement>().map_err(|error| bad(&error.message.to_string()))?;
        if !requirement.evaluate_markers(&SANDBOX, extras) {
            return Ok(None);
        }
        let versions = match requirement.version_or_url {
            Some(VersionOrUrl::Url(_)) => return Err(bad("packages come only from the index")),
            Some(VersionOrUrl::VersionSpecifier(versions)) => versions,
            None => VersionSpecifiers::empty(),
        };
        Ok(Some(Self {
            name: requirement.name,
            extras: requirement.extras,
            versions,
            hashes: Vec::new(),
            place,
        }))
    }

    pub fn is_bundled(&self) -> bool {
        let pins = BUNDLED.lines().filter_map(|line| line.split_once("=="));
        let mut own = pins.filter(|(name, _)| *name == self.name.as_ref());
        self.extras.is_empty()
            && own.any(|(_, version)| version.parse::<Version>().is_ok_and(|it| self.versions.contains(&it)))
    }
}

impl fmt::Display for Need {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let extras: Vec<&str> = self.extras.iter().map(AsRef::as_ref).collect();
        let extras = if extras.is_empty() { String::new() } else { format!("[{}]", extras.join(",")) };
        write!(out, "{}{extras}{}", self.name, self.versions.to_string().replace(' ', ""))
    }
}

/// All that bears on which wheel is chosen.
impl fmt::Debug for Need {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "{self} {:?}", self.hashes)
    }
}

#[derive(Default)]
pub struct Needs(pub(super) Vec<Need>);

/// The lines of a script's `# /// script` block (PEP 723) without their `#`, and the number of the first.
fn inline_block(code: &str) -> Option<(usize, Vec<&str>)> {
    let start = code.lines().position(|line| line.trim_end() == "# /// script")? + 1;
    let comments = code.lines().skip(start).map_while(|line| line.strip_prefix('#'));
    let mut lines: Vec<_> = comments.map(|line| line.strip_prefix(' ').unwrap_or(line)).collect();
    lines.truncate(lines.iter().rposition(|line| line.trim_end() == "///")?);
    Some((start + 1, lines))
}

impl Needs {
    /// Those of a script's inline metadata. `file` is its name in messages.
    pub fn inline(file: &str, code: &str) -> Result<Self, Error> {
        #[derive(Deserialize)]
        #[serde(rename_all = "kebab-case")]
        struct Metadata {
            #[serde(default)]
            dependencies: Vec<String>,
            requires_python: Option<VersionSpecifiers>,
        }
        let Some((first, lines)) = inline_block(code) else { return Ok(Self::default()) };
        let text = lines.join("\n");
        let place = |at: usize| {
            format!("{file}, line {}", first + text.bytes().take(at).filter(|byte| *byte == b'\n').count())
        };
        let metadata: Metadata = toml_edit::de::from_str(&text).map_err(|error| {
            let message =
                format!("{}: {}", place(error.span().unwrap_or_default().start), error.message().trim());
            Error::plugin(message, r#"write it as TOML, such as: # dependencies = ["tabulate"]"#)
        })?;
        let place_of = |words: &str| place(text.find(words).unwrap_or_default());
        if let Some(versions) = metadata.requires_python.filter(|versions| !suits_python(versions)) {
            let message = format!(
                "{}: it needs Python {versions}, and Belay has {PYTHON}",
                place_of("requires-python")
            );
            return Err(Error::plugin(message, "if it works there too, widen `requires-python`"));
        }
        let needs = metadata.dependencies.iter().map(|text| Need::parse(text, place_of(text), &[]));
        Ok(Self(needs.filter_map(Result::transpose).collect::<Result<_, _>>()?))
    }

    /// Those of a `requirements.txt`. Of pip's options, it may have only `--hash`.
    pub(crate) fn listed(file: &str, text: &str) -> Result<Self, Error> {
        let mut needs = Vec::new();
        let mut lines = text.lines().zip(1..);
        while let Some((line, number)) = lines.next() {
            let mut whole = line.to_owned();
            while whole.trim_end().ends_with('\\') {
                whole =
                    whole.trim_end().trim_end_matches('\\').to_owned() + lines.next().unwrap_or_default().0;
            }
            let words = whole.split_whitespace().take_while(|word| !word.starts_with('#'));
            let (hashes, words): (Vec<_>, Vec<_>) = words.partition(|word| word.starts_with("--hash="));
            if !words.is_empty()
                && let Some(need) = Need::parse(&words.join(" "), format!("{file}, line {number}"), &[])?
            {
                let hashes =
                    hashes.iter().map(|hash| hash.trim_start_matches("--hash=sha256:").into()).collect();
                needs.push(Need { hashes, ..need });
            }
        }
        Ok(Self(needs))
    }

    /// Whether the interpreter has them all already.
    pub fn are_bundled(&self) -> bool {
        self.0.iter().all(Need::is_bundled)
    }

    /// Each as a line of a `requirements.txt`.
    pub fn lines(&self) -> Vec<String> {
        self.0.iter().map(Need::to_string).collect()
    }
}
