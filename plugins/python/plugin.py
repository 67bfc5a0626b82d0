"""CPython in the sandbox. What a script does to files is staged like any other change."""

import ast
import contextlib
import gc
import importlib
import io
import linecache
import sys
import traceback
import types

import belay

_SCRIPT = "<script>"
_SHOWN = 2000

# These are ready in the snapshot. Any other module is compiled when a script imports it.
_READY = """
_strptime argparse base64 bisect calendar collections copy csv dataclasses datetime decimal difflib
encodings.cp1252 encodings.latin_1 encodings.utf_16 encodings.utf_8_sig fnmatch fractions functools glob
gzip hashlib heapq html itertools json logging math os pathlib pprint random re shutil statistics string
tarfile tempfile textwrap tomllib unicodedata urllib.parse uuid xml.etree.ElementTree zipfile
"""
for _name in _READY.split():
    importlib.import_module(_name)


def run_python(code: str) -> str:
    """Runs a Python script and gives what it prints. If it raises, no file is changed.
    Use it to calculate, or for work on files that no other tool does, not for the web or pip packages.
    Example: {"code": "import os; print(len(os.listdir('/notes')))"}
    """
    main = sys.modules["__main__"] = types.ModuleType("__main__")
    linecache.cache[_SCRIPT] = (len(code), None, code.splitlines(keepends=True), _SCRIPT)
    sys.argv = ["script"]
    captured = io.BytesIO()
    output = io.TextIOWrapper(captured, encoding="utf-8", errors="replace", write_through=True)
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            _execute(code, vars(main))
    except SystemExit as end:
        if end.code:
            raise _failure(f"the script exited with {end.code}", captured) from None
    except BaseException as error:
        raise _failure(_explain(error), captured) from None
    # Files that the script left open are written as they would be when Python ends.
    vars(main).clear()
    gc.collect()
    return captured.getvalue().decode(errors="replace")


def _execute(code: str, names: dict[str, object]) -> None:
    """A script that is one expression prints its value, as at Python's prompt."""
    tree = ast.parse(code, _SCRIPT)
    if len(tree.body) == 1 and isinstance(tree.body[0], ast.Expr):
        value = eval(compile(ast.Expression(tree.body[0].value), _SCRIPT, "eval"), names)
        if value is not None:
            print(repr(value))
    else:
        exec(compile(tree, _SCRIPT, "exec"), names)


def _explain(error: BaseException) -> str:
    if isinstance(error, SyntaxError) and error.filename == _SCRIPT:
        return f"{type(error).__name__}: {error.msg} (line {error.lineno}: {(error.text or '').strip()})"
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.filename == _SCRIPT]
    place = f" (line {frames[-1].lineno}: {(frames[-1].line or '')[:200]})" if frames else ""
    return f"{type(error).__name__}: {error}{place}"


def _failure(cause: str, captured: io.BytesIO) -> belay.ToolError:
    printed = captured.getvalue().decode(errors="replace").rstrip()
    if len(printed) > _SHOWN:
        # Whole lines only: the host would not recognise a part of a secret.
        printed = printed[-_SHOWN:].partition("\n")[2]
    return belay.ToolError(f"{cause}\nIt had printed:\n{printed}" if printed else cause)
