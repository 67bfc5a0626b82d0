"""Does what the host asks of the interpreter. Every call loads this, so it imports the rest late."""

from __future__ import annotations

import atexit
import contextlib
import importlib
import json
import linecache
import os
import sys
import types
from typing import Any

from belay_build.system import flush_files
from wit_world.imports import environment

Answer = dict[str, Any]

_SNIPPET = "<script>"


def enter(text: str) -> str:
    request = json.loads(text)
    with contextlib.suppress(OSError):
        os.chdir(environment.initial_cwd() or "/")
    for folder in request["packages"]:
        _add_packages(folder)
    stdout: Any = sys.stdout
    stdout.reconfigure(line_buffering=True, errors="backslashreplace")

    if request["entry"] == "snippet":
        answer = _snippet(request["arguments"]["code"])
    elif request["entry"] == "file":
        answer = _file(request)
    elif request["entry"] == "keep":
        answer = {"ok": importlib.import_module("belay_keep").plugin_for(**request["arguments"])}
    else:
        answer = importlib.import_module("belay_source").enter(request)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    return json.dumps(answer)


def _add_packages(folder: str) -> None:
    """They take the place of any bundled ones of the same names."""
    sys.path.append(folder)
    names = {name.removesuffix(".py") for name in os.listdir(folder)}
    if "urllib3" in names:
        names.add("requests")
    for name in [name for name in sys.modules if name.partition(".")[0] in names]:
        del sys.modules[name]


def _run(code: str, path: str) -> None:
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    linecache.cache[path] = (len(code), None, code.splitlines(keepends=True), path)
    # A snippet that is one expression prints its value, as at Python's prompt.
    expression = None
    if path == _SNIPPET:
        with contextlib.suppress(SyntaxError):
            expression = compile(code, path, "eval", dont_inherit=True)
    else:
        main.__file__ = path
    try:
        value = eval(expression or compile(code, path, "exec", dont_inherit=True), vars(main))
        if value is not None:
            print(repr(value))
    except SystemExit as end:
        if end.code:
            raise
    atexit._run_exitfuncs()
    # What the script left open, such as a zip file, is closed as it would be when Python ends.
    vars(main).clear()
    importlib.import_module("gc").collect()
    flush_files()


def _describe(error: BaseException, path: str) -> Any:
    return importlib.import_module("belay_build.failures").describe(error, path)


def _snippet(code: str) -> Answer:
    sys.argv = ["script"]
    try:
        _run(code, _SNIPPET)
    except SystemExit as end:
        return {"error": {"message": f"the script exited with {end.code}"}}
    except BaseException as error:
        return {"error": _describe(error, _SNIPPET)}
    return {"ok": None}


def _file(request: Any) -> Answer:
    path = request["name"]
    # Only where its folder is granted can it import its neighbours.
    if request["folder"]:
        sys.path.insert(0, request["folder"])
        path = os.path.join(request["folder"], path)
    sys.argv = [path, *request["arguments"]["args"]]
    try:
        _run(request["code"], path)
    except SystemExit as end:
        if isinstance(end.code, int):
            return {"exit": end.code}
        print(end.code, file=sys.stderr)
        return {"exit": 1, "error": {"message": str(end.code)}}
    except BaseException as error:
        traceback = importlib.import_module("traceback")
        report = traceback.TracebackException.from_exception(error)
        report.stack[:] = [frame for frame in report.stack if not frame.filename.startswith("<belay")]
        report.print()
        return {"exit": 1, "error": _describe(error, path)}
    return {"ok": None}
