"""An exception as a tool's error."""

from __future__ import annotations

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
        suggestion = "use the standard library, or declare a package that is pure Python as a dependency"
    return {
        "message": message.encode(errors="replace").decode(),
        # A script may have done more than the call that failed.
        "retryable": is_tool and bool(getattr(error, "retryable", False)),
        "suggestion": str(suggestion) if suggestion else None,
    }
