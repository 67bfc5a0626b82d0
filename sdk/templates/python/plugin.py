"""Each public function here is a tool. Its types and its docstring describe it to the model."""

from dataclasses import dataclass
from pathlib import Path

import belay


@dataclass
class Counts:
    words: int
    lines: int


def count_words(path: Path) -> Counts:
    """Counts the words and lines of a text file.

    Args:
        path: The file, such as /notes/todo.txt.
    """
    if path.is_dir():
        raise belay.ToolError(f"{path} is a folder", suggestion="give a file in it")
    text = path.read_text(errors="replace")
    return Counts(words=len(text.split()), lines=len(text.splitlines()))
