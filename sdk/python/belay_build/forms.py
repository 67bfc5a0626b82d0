"""The two forms in which the host gives and takes the values of a plugin's named types."""

from __future__ import annotations

import math
from typing import Any


class Bindings:
    """The classes that componentize-py makes. With no `module`, the types can only be described."""

    def __init__(self, module: object = None) -> None:
        self._module = module

    def _bound(self, name: str) -> Any:
        return getattr(self._module, name.title().replace("-", ""))

    def fields(self, record: Any, keys: list[str]) -> list[Any]:
        return list(vars(record).values())

    def record(self, name: str, keys: list[str], values: list[Any]) -> Any:
        return self._bound(name)(*values)

    def index(self, case: Any, names: list[str]) -> int:
        return int(case.value)

    def case(self, name: str, names: list[str], index: int) -> Any:
        return self._bound(name)(index)

    def pairs(self, map: Any) -> Any:
        return map

    def map(self, pairs: list[Any]) -> Any:
        return pairs


class Json(Bindings):
    """JSON, for a plugin that runs from its source."""

    def fields(self, record: Any, keys: list[str]) -> list[Any]:
        return [record.get(key) for key in keys]

    def record(self, name: str, keys: list[str], values: list[Any]) -> Any:
        return dict(zip(keys, values, strict=True))

    def index(self, case: Any, names: list[str]) -> int:
        return names.index(case)

    def case(self, name: str, names: list[str], index: int) -> Any:
        return names[index]

    def pairs(self, map: Any) -> Any:
        return map.items()

    def map(self, pairs: list[Any]) -> Any:
        return dict(pairs)


def plain(value: Any) -> Any:
    """A result with only what JSON can hold."""
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple | bytes):
        return [plain(inner) for inner in value]
    if isinstance(value, float) and not math.isfinite(value):
        return {"nan": "NaN", "inf": "Infinity", "-inf": "-Infinity"}[str(value)]
    return value
