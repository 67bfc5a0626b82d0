"""The component's exports. Runs in the sandbox: once when it is built, and then for each call."""

from __future__ import annotations

import builtins
import contextlib
import gc
import importlib
import io
import os
import sys
import traceback
import weakref
from collections.abc import Callable
from typing import Any

from componentize_py_types import Err
from wit_world.exports import tools as bindings
from wit_world.imports import environment
from wit_world.imports.belay_host_types import Error

from . import archive
from .shapes import Shapes, lift_named
from .tools import Tool, find

# componentize-py mounts each folder of its path by number, in the order that the build gives them.
PROJECT, DEPENDENCIES = "/0", "/1"

_opened: weakref.WeakSet[Any] = weakref.WeakSet()
_real_open = io.open  # noqa: UP020


def _open(*arguments: Any, **named: Any) -> Any:
    """Remembers each file. Python does not end after a call, so nothing else would flush one left open."""
    file = _real_open(*arguments, **named)
    _opened.add(file)
    return file


def _is_open(file: Any) -> bool:
    try:
        return not file.closed
    except ValueError:
        return False


def _failure(error: BaseException) -> Any:
    if hasattr(error, "suggestion") and hasattr(error, "retryable"):
        return Error(str(error), bool(error.retryable), error.suggestion and str(error.suggestion))
    traceback.print_exception(error)
    frames = [
        frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename.startswith("/0/")
    ]
    place = f" ({frames[-1].filename.removeprefix('/0/')}, line {frames[-1].lineno})" if frames else ""
    return Error(f"{type(error).__name__}: {error}{place}".encode(errors="replace").decode(), False, None)


def _export(tool: Tool) -> Callable[..., Any]:
    def call(_self: object, *values: Any) -> Any:
        try:
            with contextlib.suppress(OSError):
                os.chdir(environment.initial_cwd() or "/")
            result = tool.function(**lift_named(tool.parameters, tool.spare, list(values)))
            for file in [file for file in _opened if _is_open(file)]:
                file.flush()
            try:
                return tool.result.lower(result) if tool.result else None
            except (TypeError, AttributeError) as error:
                raise TypeError(f"{tool.name} did not return what its type says: {error}") from error
        except (Exception, SystemExit) as error:
            raise Err(_failure(error)) from None
        finally:
            sys.stdout.flush()
            sys.stderr.flush()

    return call


class Tools:
    """Gets a method for each tool."""


for _tool in find(importlib.import_module("plugin"), Shapes(bindings)):
    # The bindings put an underscore after a name that is a keyword.
    for _ending in ("", "_"):
        setattr(Tools, _tool.name.replace("-", "_") + _ending, _export(_tool))
archive.install(PROJECT, DEPENDENCIES)
# The build's folders are gone in a call, where these paths would only be refused.
sys.path.clear()
os.environ.pop("PYTHONPATH", None)
builtins.open = io.open = _open
# What is freed now, each call need not free again.
gc.collect()
gc.freeze()
