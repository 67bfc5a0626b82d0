"""A module's public functions as tools."""

from __future__ import annotations

import inspect
import os
import typing
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from .shapes import Shape, Shapes, Unmappable, kebab, lift_named, optional, with_defaults
from .system import flush_files


@dataclass
class Tool:
    name: str
    function: Callable[..., Any]
    parameters: dict[str, Shape]
    spare: set[str]
    """The parameters that have defaults."""
    result: Shape | None

    def call(self, values: list[Any]) -> Any:
        """Takes a value for each parameter. Those and the result are in the host's form."""
        result = self.function(**lift_named(self.parameters, self.spare, values))
        flush_files()
        try:
            return self.result.lower(result) if self.result else None
        except (TypeError, AttributeError) as error:
            raise TypeError(f"{self.name} did not return what its type says: {error}") from error


def find(module: ModuleType, shapes: Shapes) -> list[Tool]:
    """The functions in `__all__`, or else those that the module defines without a leading underscore."""
    own = (
        name for name, value in vars(module).items() if getattr(value, "__module__", "") == module.__name__
    )
    tools = []
    for name in getattr(module, "__all__", None) or [name for name in own if not name.startswith("_")]:
        function = getattr(module, name)
        inner = inspect.unwrap(function)
        if not inspect.isfunction(inner):
            continue
        try:
            tools.append(_describe(name, function, shapes))
        except (Unmappable, NameError) as error:
            place = f"{os.path.basename(inspect.getfile(inner))}:{inner.__code__.co_firstlineno}"
            raise Unmappable(f"{place}: {name}: {error}. If it is no tool, name it _{name}") from None
    if not tools:
        raise Unmappable(f"{module.__name__}.py has no public function, and each of those is a tool")
    return tools


def _describe(name: str, function: Callable[..., Any], shapes: Shapes) -> Tool:
    if inspect.iscoroutinefunction(function):
        raise Unmappable("a tool cannot be async")
    hints, spare, parameters = typing.get_type_hints(function), with_defaults(function), {}
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise Unmappable(f"`{parameter}` cannot be given by name")
        if parameter.name not in hints:
            raise Unmappable(f"`{parameter.name}` needs a type, as in `{parameter.name}: str`")
        kebab(parameter.name)
        shape = shapes.of(hints[parameter.name])
        parameters[parameter.name] = optional(shape) if parameter.name in spare else shape
    if "return" not in hints:
        raise Unmappable("it needs a return type, such as `-> str` or `-> None`")
    result = None if hints["return"] is type(None) else shapes.of(hints["return"])
    return Tool(kebab(name), function, parameters, spare, result)
