//! Component values to JSON.

use serde_json::{Map, Value};
use wasmtime::component::Val;

use super::snake;

pub fn to_json(value: Val) -> Value {
    match value {
        Val::Bool(value) => value.into(),
        Val::S8(number) => number.into(),
        Val::U8(number) => number.into(),
        Val::S16(number) => number.into(),
        Val::U16(number) => number.into(),
        Val::S32(number) => number.into(),
        Val::U32(number) => number.into(),
        Val::S64(number) => number.into(),
        Val::U64(number) => number.into(),
        // By way of its shortest digits, or 0.1 would come out as 0.10000000149011612.
        Val::Float32(number) => float(number.to_string().parse().unwrap_or(number.into())),
        Val::Float64(number) => float(number),
        Val::Char(character) => character.to_string().into(),
        Val::String(text) => text.into(),
        Val::List(items) | Val::Tuple(items) => items.into_iter().map(to_json).collect(),
        Val::Record(fields) => {
            let present = fields.into_iter().filter(|(_, value)| !matches!(value, Val::Option(None)));
            present.map(|(name, value)| (snake(&name), to_json(value))).collect()
        }
        Val::Variant(tag, payload) => tagged(&tag, payload),
        Val::Enum(name) => snake(&name).into(),
        Val::Flags(names) => names.iter().map(|name| snake(name)).collect(),
        Val::Option(Some(inner)) if matches!(*inner, Val::Option(_)) => tagged("some", Some(inner)),
        Val::Option(Some(inner)) => to_json(*inner),
        Val::Result(Ok(payload)) => tagged("ok", payload),
        Val::Result(Err(payload)) => tagged("err", payload),
        // `none`. A function with any other type is never offered as a tool.
        _ => Value::Null,
    }
}

fn float(number: f64) -> Value {
    match number {
        f64::INFINITY => "Infinity".into(),
        f64::NEG_INFINITY => "-Infinity".into(),
        _ if number.is_nan() => "NaN".into(),
        _ => number.into(),
    }
}

fn tagged(tag: &str, payload: Option<Box<Val>>) -> Value {
    let mut object = Map::from_iter([("tag".into(), snake(tag).into())]);
    object.extend(payload.map(|payload| ("val".into(), to_json(*payload))));
    object.into()
}
