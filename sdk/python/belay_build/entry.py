"""The component's exports. Runs in the sandbox: once when it is built, and then for each call."""

from __future__ import annotations

import contextlib
import gc
import importlib
import os
import sys
import traceback
from collections.abc import Callable
from typing import Any

from componentize_py_types import Err
from wit_world.exports import tools as bindings
from wit_world.imports import environment
from wit_world.imports.belay_host_types import Error

from . import system

# componentize-py mounts each folder of its path by number, in the order that the build gives them.
OURS, PROJECT, DEPENDENCIES = "/0", "/1", "/2"

system.install()

from . import archive, clock, failures, web  # noqa: E402, F401
from .forms import Bindings  # noqa: E402
from .shapes import Shapes  # noqa: E402
from .tools import Tool, find  # noqa: E402


def _export(tool: Tool) -> Callable[..., Any]:
    def call(_self: object, *values: Any) -> Any:
        try:
            with contextlib.suppress(OSError):
                os.chdir(environment.initial_cwd() or "/")
            return tool.call(list(values))
        except (Exception, SystemExit) as error:
            traceback.print_exception(error)
            raise Err(Error(**failures.describe(error, f"{PROJECT}/", is_tool=True))) from None
        finally:
            sys.stdout.flush()
            sys.stderr.flush()

    return call


class Tools:
    """Gets a method for each tool."""


for _tool in find(importlib.import_module("plugin"), Shapes(Bindings(bindings))):
    # The bindings put an underscore after a name that is a keyword.
    for _ending in ("", "_"):
        setattr(Tools, _tool.name.replace("-", "_") + _ending, _export(_tool))
archive.install(PROJECT, DEPENDENCIES)
# What is freed now, each call need not free again.
gc.collect()
gc.freeze()
