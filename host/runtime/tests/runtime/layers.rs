//! The crate's shape, read from its source.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

const HOST: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The path from `host` and the text of each Rust file under `host/folder`.
fn sources(folder: &Path) -> Vec<(PathBuf, String)> {
    let mut found = Vec::new();
    for entry in fs::read_dir(Path::new(HOST).join(folder)).unwrap().map(Result::unwrap) {
        let path = folder.join(entry.file_name());
        if entry.path().is_dir() {
            found.extend(sources(&path));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            found.push((path, fs::read_to_string(entry.path()).unwrap()));
        }
    }
    found
}

/// The modules of each layer, from the top, as `lib.rs` states them.
fn layers() -> Vec<Vec<&'static str>> {
    let (_, rest) = include_str!("../../src/lib.rs").split_once("listed after it:").unwrap();
    let (order, _) = rest.split_once('.').unwrap();
    order.split(';').map(|layer| layer.split('`').skip(1).step_by(2).collect()).collect()
}

#[test]
fn a_module_uses_only_those_listed_after_it() {
    let layers = layers();
    let depth = |module: &str| layers.iter().position(|layer| layer.contains(&module));
    let mut faults = Vec::new();
    for (path, text) in sources("runtime/src".as_ref()) {
        let inner = path.strip_prefix("runtime/src").unwrap().with_extension("");
        let own = inner.iter().next().unwrap().to_str().unwrap();
        if own == "lib" {
            continue;
        }
        let own_depth = depth(own).unwrap_or_else(|| panic!("lib.rs gives `{own}` no place in the order"));
        let to_root = inner.iter().filter(|part| *part != "mod").count();
        // A group or a name that lib.rs exports has no depth, and is a fault since it could hide any module.
        let from_root = Regex::new(&format!(r"\b(?:crate::|(?:super::){{{to_root}}})(\w+|.)")).unwrap();
        for used in from_root.captures_iter(&text) {
            if &used[1] != own && depth(&used[1]).is_none_or(|depth| depth <= own_depth) {
                faults.push(format!("{} uses {}", path.display(), &used[0]));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn only_the_gate_begins_a_send() {
    let call = Regex::new(r"(\.|::)begin_send\b").unwrap();
    let mut callers = Vec::new();
    for member in fs::read_dir(HOST).unwrap().map(Result::unwrap).filter(|entry| entry.path().is_dir()) {
        for (path, text) in sources(&Path::new(&member.file_name()).join("src")) {
            callers.extend(call.find_iter(&text).map(|_| path.clone()));
        }
    }
    assert_eq!(callers, [Path::new("runtime/src/call/gate.rs")]);
}
