"""Python's types as WIT types, with the conversion of their values in each direction."""

from __future__ import annotations

import collections.abc
import dataclasses
import datetime
import enum
import inspect
import pathlib
import re
import types
import typing
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from .docstrings import comment, parse
from .forms import Bindings

Convert = Callable[[Any], Any]

SUPPORTED = (
    "str, int, float, bool, bytes, Path, date, datetime, list[T], tuple[A, B], dict[str, T], "
    "T | None, Literal, Enum, a dataclass, a NamedTuple or a TypedDict"
)


class Unmappable(Exception):
    """A name or a type that has no form in WIT."""


@dataclass
class Shape:
    wit: str
    lift: Convert
    """From the host's value to the author's."""
    lower: Convert
    note: str = ""
    """What the WIT type cannot say."""


def kebab(name: str) -> str:
    """`count_words` or `CountWords` as `count-words`."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", name).strip("_").lower().split("_")
    if not re.fullmatch(r"[a-z][a-z0-9]*(-[a-z0-9]+)*", "-".join(words)):
        raise Unmappable(f"the name `{name}` must be ASCII letters and digits, with single underscores")
    return "-".join(words)


def snake(name: str) -> str:
    """A name as JSON has it."""
    return kebab(name).replace("-", "_")


def _plain(wit: str, *accepted: type, lower: Convert | None = None, lift: Convert | None = None) -> Shape:
    # The bindings trap on a value of the wrong type, and would not say which.
    def check(value: Any) -> Any:
        if not isinstance(value, accepted):
            raise TypeError(f"expected {accepted[0].__name__}, not {value!r:.60}")
        value = (lower or accepted[0])(value)
        if wit == "s64" and not -(2**63) <= value < 2**63:
            raise OverflowError(f"{value} does not fit in 64 bits")
        return value.encode(errors="replace").decode() if wit == "string" else value

    return Shape(wit, lift or (lambda value: value), check)


def _iso(kind: type[datetime.date]) -> Shape:
    return _plain("string", kind, lower=kind.isoformat, lift=kind.fromisoformat)


_PLAIN: dict[object, Shape] = {
    str: _plain("string", str, pathlib.PurePath),
    pathlib.Path: _plain("string", str, pathlib.PurePath, lift=pathlib.Path),
    bool: _plain("bool", bool),
    int: _plain("s64", int),
    float: _plain("f64", float, int, lift=float),
    bytes: _plain("list<u8>", bytes, bytearray, lift=bytes),
    datetime.date: _iso(datetime.date),
    datetime.datetime: _iso(datetime.datetime),
}
_LISTS = (list, set, frozenset, collections.abc.Sequence, collections.abc.Iterable, collections.abc.Iterator)


def optional(shape: Shape) -> Shape:
    if shape.wit.startswith("option<"):
        return shape
    return Shape(
        f"option<{shape.wit}>",
        lambda value: None if value is None else shape.lift(value),
        lambda value: None if value is None else shape.lower(value),
        shape.note,
    )


class Shapes:
    """Collects the named types of one plugin, whose values the host has in this `form`."""

    def __init__(self, form: Bindings) -> None:
        self.definitions: list[str] = []
        self._form = form
        self._records: dict[type, Shape | None] = {}

    def of(self, hint: Any) -> Shape:
        origin, parts = typing.get_origin(hint), typing.get_args(hint)
        if isinstance(hint, type) and hint in _PLAIN:
            return _PLAIN[hint]
        if origin in (typing.Union, types.UnionType) and len(parts) == 2 and type(None) in parts:
            return optional(self.of(parts[parts[0] is type(None)]))
        if origin in _LISTS and parts or origin is tuple and parts[1:] == (...,):
            return self._list(origin, self.of(parts[0]))
        if origin is tuple and parts:
            return self._tuple([self.of(part) for part in parts])
        if origin in (dict, collections.abc.Mapping, collections.Counter) and parts[:1] == (str,):
            return self._map(self.of(parts[1] if parts[1:] else int))
        if origin is typing.Literal and all(isinstance(part, str) for part in parts):
            return self._choice({part: part for part in parts})
        if isinstance(hint, enum.EnumMeta):
            members: dict[str, Any] = dict(hint.__members__)
            return self._choice({name.lower(): member for name, member in members.items()})
        if dataclasses.is_dataclass(hint) or typing.is_typeddict(hint) or hasattr(hint, "_fields"):
            return self._record(hint)
        raise Unmappable(f"{inspect.formatannotation(hint)} has no JSON form; use {SUPPORTED}")

    def _define(self, kind: str, text: str) -> str:
        """Adds a definition, in which `{name}` stands for its name, and gives that."""
        name = f"{kind}-n{len(self.definitions)}"
        self.definitions.append(text.replace("{name}", name, 1))
        return name

    def _list(self, origin: Any, item: Shape) -> Shape:
        make = origin if origin in (set, frozenset, tuple) else list

        def lower(values: Any) -> Any:
            if isinstance(values, str | dict):
                raise TypeError(f"expected a list, not {values!r:.60}")
            return list(map(item.lower, values))

        return Shape(
            f"list<{item.wit}>",
            lambda values: make(map(item.lift, values)),
            lower,
            item.note,
        )

    def _tuple(self, items: list[Shape]) -> Shape:
        return Shape(
            f"tuple<{', '.join(item.wit for item in items)}>",
            lambda values: tuple(item.lift(value) for item, value in zip(items, values, strict=True)),
            lambda values: tuple(item.lower(value) for item, value in zip(items, values, strict=True)),
        )

    def _map(self, item: Shape) -> Shape:
        name = self._define("map", f"type {{name}} = list<tuple<string, {item.wit}>>;")
        pair = self._tuple([_PLAIN[str], item])
        return Shape(
            name,
            lambda value: dict(map(pair.lift, self._form.pairs(value))),
            lambda value: self._form.map(list(map(pair.lower, value.items()))),
        )

    def _choice(self, cases: dict[str, Any]) -> Shape:
        names, values = list(cases), list(cases.values())

        def among(choices: list[Any], value: Any) -> int:
            if value not in choices:
                raise ValueError(f"{value!r:.60} is not one of {', '.join(names)}")
            return choices.index(value)

        # Words that an enum would respell stay text, and are checked here.
        if not all(re.fullmatch(r"[a-z][a-z0-9]*(_[a-z][a-z0-9]*)*", name) for name in names):
            return Shape(
                "string",
                lambda text: values[among(names, text)],
                lambda it: names[among(values, it)],
                f"One of: {', '.join(names)}.",
            )
        name = self._define("choice", f"enum {{name}} {{ {', '.join('%' + kebab(n) for n in names)} }}")
        return Shape(
            name,
            lambda case: values[self._form.index(case, names)],
            lambda value: self._form.case(name, names, among(values, value)),
        )

    def _record(self, kind: Any) -> Shape:
        if kind in self._records:
            known = self._records[kind]
            if known is None:
                raise Unmappable(f"{kind.__name__} holds itself, which WIT does not allow")
            return known
        self._records[kind] = None
        hints, is_dict = typing.get_type_hints(kind), typing.is_typeddict(kind)
        if dataclasses.is_dataclass(kind):
            hints = {field.name: hints[field.name] for field in dataclasses.fields(kind)}
        if not hints:
            raise Unmappable(f"{kind.__name__} has no typed fields")
        fields = {name: self.of(hint) for name, hint in hints.items()}
        docs = parse(inspect.getdoc(kind))[1]
        spare = set(kind.__optional_keys__) if is_dict else with_defaults(kind)
        fields.update({name: optional(fields[name]) for name in spare & set(fields)})
        lines = (
            f"{comment(docs.get(n), 8)}{comment(field.note, 8)}        %{kebab(n)}: {field.wit},\n"
            for n, field in fields.items()
        )
        name = self._define("record", f"record {{name}} {{\n{''.join(lines)}    }}")
        keys = [snake(field) for field in fields]

        def lift(record: Any) -> Any:
            return kind(**lift_named(fields, spare, self._form.fields(record, keys)))

        def lower(value: Any) -> Any:
            get = value.get if is_dict else lambda name: getattr(value, name)
            return self._form.record(name, keys, [field.lower(get(own)) for own, field in fields.items()])

        shape = self._records[kind] = Shape(name, lift, lower)
        return shape


def with_defaults(function: Any) -> set[str]:
    parameters = inspect.signature(function).parameters.values()
    return {parameter.name for parameter in parameters if parameter.default is not parameter.empty}


def lift_named(fields: dict[str, Shape], spare: set[str], values: list[Any]) -> dict[str, Any]:
    """Keyword arguments, without the `spare` ones that were left out, so that their defaults apply."""
    named = zip(fields.items(), values, strict=True)
    return {
        name: shape.lift(value) for (name, shape), value in named if value is not None or name not in spare
    }
