//! What a JavaScript build needs besides jco, which turns any value into one of the right type, and drops an export
//! that the WIT lacks.

use std::collections::BTreeMap;

use belay_sandbox::Description;
use regex::Regex;
use serde_json::json;

fn camel(name: &str) -> String {
    let mut words = name.split('-').map(str::to_lowercase);
    let first = words.next().unwrap_or_default();
    words.fold(first, |all, word| all + &word[..1].to_uppercase() + &word[1..])
}

/// `files` for `acme:kit/files@1.0.0`.
fn exported_as(interface: &str) -> String {
    camel(interface.rsplit('/').next().and_then(|rest| rest.split('@').next()).unwrap_or_default())
}

/// A module in `.build` that exports what `source` does, with each tool's result checked against its type.
pub(super) fn entry(source: &str, description: &Description) -> String {
    let mut exports = BTreeMap::<String, serde_json::Value>::new();
    for tool in &description.tools {
        let Some((interface, name)) = tool.function() else { continue };
        let about = json!({"tool": tool.name, "result": tool.result});
        match interface {
            Some(interface) => {
                exports.entry(exported_as(interface)).or_default()["functions"][camel(name)] = about
            }
            None => drop(exports.insert(camel(name), about)),
        }
    }
    let lines = exports.iter().map(|(name, about)| {
        format!("const checked_{name} = checked(own, \"{name}\", {about});\nexport {{ checked_{name} as {name} }};\n")
    });
    let head = format!("import * as own from \"../{source}\";\nexport * from \"../{source}\";\n");
    head + "import { checked } from \"./checked.js\";\n" + &lines.collect::<String>()
}

/// A warning for each export of `code` that the WIT does not declare.
pub(super) fn undeclared(code: &str, description: &Description) -> Vec<String> {
    let pattern =
        Regex::new(r"(?m)^export\s+(?:const|let|(?:async\s+)?function)\s+([\w$]+)").expect("a pattern");
    let declared: Vec<_> = description.exports.iter().map(|name| exported_as(name)).collect();
    let names = pattern.captures_iter(code).map(|found| found[1].to_owned());
    let warning = |name| format!("{name} is exported, and is no tool until wit/world.wit declares it");
    names.filter(|name| !declared.contains(name)).map(warning).collect()
}
