"""A plugin that runs from its source: describing it, and calling one of its tools."""

from __future__ import annotations

import base64
import importlib
import sys
import traceback
from pathlib import Path
from typing import Any

from belay_build import failures, forms, tools, wit
from belay_build.shapes import Shapes, Unmappable, snake

# Like /tmp, it is the call's own.
_FOLDER = "/.plugin"


def _unpack(files: dict[str, Any]) -> None:
    for name, content in files.items():
        path = Path(_FOLDER, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(
            content.encode() if isinstance(content, str) else base64.b64decode(content["base64"])
        )
    sys.path.insert(0, _FOLDER)


def _call(name: str, arguments: dict[str, Any]) -> Any:
    for tool in tools.find(importlib.import_module("plugin"), Shapes(forms.Json())):
        if tool.name == name:
            return forms.plain(tool.call([arguments.get(snake(own)) for own in tool.parameters]))
    raise Unmappable(f"plugin.py has no function for the tool {name}")


def enter(request: Any) -> dict[str, Any]:
    try:
        _unpack(request["files"])
        if request["entry"] == "describe":
            return {"ok": wit.interface()}
        return {"ok": _call(request["tool"], request["arguments"])}
    except Unmappable as error:
        return {"error": {"message": str(error)}}
    except BaseException as error:
        traceback.print_exception(error)
        return {"error": failures.describe(error, f"{_FOLDER}/", is_tool=True)}
