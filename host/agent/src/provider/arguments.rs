//! Fits a call's arguments to the tool's own schema. Models quote values that should not be quoted,
//! and were sent a copy that lacks some rules. The tool checks the rest.

use serde_json::Value;

use super::draft::{items, text};
use super::schema::{LENGTHS, MAX_LENGTH, target};

/// How many schemas may apply to one value, since references can go round in a circle.
const MAX_CASES: usize = 256;

/// Unquotes what cannot be a string. The error names the field at fault.
pub fn fit(arguments: &mut Value, schema: &Value) -> Result<(), String> {
    walk(arguments, vec![schema], schema, "")?;
    let cases = [items(&schema["anyOf"]), items(&schema["oneOf"])].concat();
    let lacks = |case: &Value| {
        let missing = items(&case["required"]).iter().map(text).filter(|key| arguments.get(key).is_none());
        Some(missing.map(|key| format!("`{key}`")).collect::<Vec<_>>().join(" and "))
            .filter(|keys| !keys.is_empty())
    };
    match cases.iter().map(lacks).collect::<Option<Vec<_>>>() {
        Some(lacking) if !lacking.is_empty() => Err(format!("the call needs {}", lacking.join(", or "))),
        _ => Ok(()),
    }
}

/// The schemas, with all that they refer to or are made of.
fn expand<'a>(mut cases: Vec<&'a Value>, root: &'a Value) -> Vec<&'a Value> {
    let mut next = 0;
    while let Some(case) = cases.get(next).copied().filter(|_| next < MAX_CASES) {
        cases.extend(target(root, &case["$ref"]));
        cases.extend(["anyOf", "oneOf", "allOf"].iter().flat_map(|key| items(&case[key])));
        next += 1;
    }
    cases
}

fn is_composite(case: &Value) -> bool {
    ["$ref", "anyOf", "oneOf", "allOf"].iter().any(|key| case.get(key).is_some())
}

fn allows(case: &Value, value: &Value) -> bool {
    let is_kind = |kind: &Value| match value {
        Value::Null => kind == "null",
        Value::Bool(_) => kind == "boolean",
        Value::Number(number) => kind == "number" || kind == "integer" && !number.is_f64(),
        Value::String(_) => kind == "string",
        Value::Array(_) => kind == "array",
        Value::Object(_) => kind == "object",
    };
    match (&case["type"], case.get("const"), case["enum"].as_array()) {
        (Value::Null, Some(only), _) => only == value,
        (Value::Null, _, Some(all)) => all.contains(value),
        (Value::Null, ..) => !is_composite(case),
        (kinds, ..) => is_kind(kinds) || items(kinds).iter().any(is_kind),
    }
}

/// What `text` says, unless reading it loses something, as with `1e999` or a 30-digit number.
fn unquoted(text: &str) -> Option<Value> {
    let value: Value = serde_json::from_str(text).ok()?;
    let digits = text.split(['e', 'E']).next()?.trim().trim_matches(['-', '0', '.']).replace('.', "");
    (!value.is_f64() || digits.len() <= 15).then_some(value)
}

fn walk(value: &mut Value, cases: Vec<&Value>, root: &Value, path: &str) -> Result<(), String> {
    let cases = expand(cases, root);
    let fits = |value: &Value| cases.iter().any(|case| allows(case, value));
    if let Some(meant) = value.as_str().filter(|_| !fits(value)).and_then(unquoted).filter(fits) {
        *value = meant;
    }
    let mut fitting = cases.iter().filter(|case| allows(case, value));
    if let (Some(case), None) = (fitting.next(), fitting.next()) {
        check_length(value, case, path)?;
    }
    match value {
        Value::Object(fields) => fields.iter_mut().try_for_each(|(key, field)| {
            let own = cases.iter().filter_map(|case| {
                case["properties"]
                    .get(key)
                    .or(case.get("additionalProperties").filter(|rest| rest.is_object()))
            });
            walk(field, own.collect(), root, format!("{path}.{key}").trim_start_matches('.'))
        }),
        Value::Array(list) => list.iter_mut().enumerate().try_for_each(|(at, item)| {
            let own = cases.iter().filter_map(|case| case["prefixItems"].get(at).or(case.get("items")));
            walk(item, own.collect(), root, &format!("{path}[{at}]"))
        }),
        _ => Ok(()),
    }
}

/// Only the limits that were too large to send.
fn check_length(value: &Value, case: &Value, path: &str) -> Result<(), String> {
    let (length, unit, keys) = match value {
        Value::String(text) => (text.chars().count(), "characters", &LENGTHS[..2]),
        Value::Array(list) => (list.len(), "items", &LENGTHS[2..]),
        _ => return Ok(()),
    };
    let limit = |key: &str| case[key].as_u64().filter(|limit| *limit > MAX_LENGTH);
    match (limit(keys[0]), limit(keys[1])) {
        (Some(least), _) if least > length as u64 => Err(format!("`{path}` needs at least {least} {unit}")),
        (_, Some(most)) if most < length as u64 => Err(format!("`{path}` may have at most {most} {unit}")),
        _ => Ok(()),
    }
}
