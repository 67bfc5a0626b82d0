//! Component values to JSON.

use serde_json::{Map, Value};
use wasmtime::component::Val;

use super::{Type, snake};

/// `value` is of the type `ty`.
pub fn to_json(ty: &Type, value: Val) -> Value {
    match (ty, value) {
        (Type::List(item), Val::List(items)) | (Type::Array(item, _), Val::FixedLengthList(items)) => {
            items.into_iter().map(|one| to_json(item, one)).collect()
        }
        (Type::Map(item), Val::List(pairs)) => {
            pairs.into_iter().filter_map(|pair| entry(item, pair)).collect()
        }
        (Type::Dictionary(_, item), Val::Map(pairs)) => {
            let name = |key: Value| key.as_str().map_or_else(|| key.to_string(), String::from);
            pairs.into_iter().map(|(key, value)| (name(plain(key)), to_json(item, value))).collect()
        }
        (Type::Tuple(types), Val::Tuple(items)) => {
            types.iter().zip(items).map(|(ty, one)| to_json(ty, one)).collect()
        }
        (Type::Record(types), Val::Record(fields)) => {
            let present =
                types.iter().zip(fields).filter(|(_, (_, value))| !matches!(value, Val::Option(None)));
            present.map(|(field, (name, value))| (snake(&name), to_json(&field.ty, value))).collect()
        }
        (Type::Option(inner), Val::Option(Some(value))) if !inner.is_option() => to_json(inner, *value),
        (_, Val::Option(value @ Some(_))) => tagged(ty, "some", value),
        (_, Val::Variant(tag, payload)) => tagged(ty, &tag, payload),
        (_, Val::Result(Ok(payload))) => tagged(ty, "ok", payload),
        (_, Val::Result(Err(payload))) => tagged(ty, "err", payload),
        (_, value) => plain(value),
    }
}

fn entry(item: &Type, pair: Val) -> Option<(String, Value)> {
    let Val::Tuple(pair) = pair else { return None };
    let Ok([Val::String(key), value]) = <[Val; 2]>::try_from(pair) else { return None };
    Some((key, to_json(item, value)))
}

fn plain(value: Val) -> Value {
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
        Val::Enum(name) => snake(&name).into(),
        Val::Flags(names) => names.iter().map(|name| snake(name)).collect(),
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

fn tagged(ty: &Type, tag: &str, payload: Option<Box<Val>>) -> Value {
    let case = ty.cases().into_iter().flatten().find(|(name, _)| *name == tag).and_then(|(_, ty)| ty);
    let mut object = Map::from_iter([("tag".into(), snake(tag).into())]);
    object.extend(case.zip(payload).map(|(ty, payload)| ("val".into(), to_json(ty, *payload))));
    object.into()
}
