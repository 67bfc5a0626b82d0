"""An exception as a tool's error."""

from __future__ import annotations

import sys
import traceback
from typing import TypedDict


class Failure(TypedDict):
    message: str
    retryable: bool
    suggestion: str | None


def _place(error: BaseException, own: str) -> str:
    """The last line of the author's own that it passed through."""
    if isinstance(error, SyntaxError) and (error.filename or "").startswith(own):
        name, number, line = error.filename or "", error.lineno, error.text
    else:
        frames = [it for it in traceback.extract_tb(error.__traceback__) if it.filename.startswith(own)]
        if not frames:
            return ""
        name, number, line = frames[-1].filename, frames[-1].lineno, frames[-1].line
    if name.startswith("<"):
        return f" (line {number}: {(line or '').strip()[:200]})"
    return f" ({name.removeprefix(own) or name.rpartition('/')[2]}, line {number})"


def _for_missing(module: str, *, is_file: bool) -> str:
    if module.partition(".")[0] in sys.stdlib_module_names:
        return f"the sandbox lacks {module}; do without what imports it, and use requests for the web"
    beside = "if it is a file beside the script, grant that folder with --read; otherwise " * is_file
    return f"{beside}use the standard library, or declare a package that is pure Python as a dependency"


def describe(error: BaseException, own: str, *, is_tool: bool = False) -> Failure:
    """`own` is how the paths of the author's files begin. A tool words its ToolError for the caller."""
    suggestion = getattr(error, "suggestion", None)
    is_tool_error = hasattr(error, "suggestion") and hasattr(error, "retryable")
    if is_tool_error and is_tool:
        message = str(error)
    else:
        words = error.msg if isinstance(error, SyntaxError) else str(error)
        message = f"{type(error).__name__}{words and ': '}{words}{_place(error, own)}"
    if isinstance(error, ModuleNotFoundError):
        suggestion = _for_missing(error.name or "", is_file=not is_tool and not own.startswith("<"))
    elif is_tool and isinstance(error, FileNotFoundError) and str(error.filename).startswith(own):
        suggestion = "put data files in a package: a folder beside plugin.py that has an __init__.py"
    return {
        "message": message.encode(errors="replace").decode(),
        # A script may have done more than the call that failed.
        "retryable": is_tool and bool(getattr(error, "retryable", False)),
        "suggestion": str(suggestion) if suggestion else None,
    }
