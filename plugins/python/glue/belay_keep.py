"""Writes the plugin.py that makes a script a tool. The script is only read here, and does not run."""

from __future__ import annotations

import ast
import collections
import io
import keyword
import re
import tokenize
from dataclasses import dataclass

_PLUGIN = '''\
"""Runs script.py, with the parameters in place of its constants."""

import pathlib as _pathlib

import belay as _belay

_SCRIPT = _belay.Script(_pathlib.Path(__file__).with_name("script.py"))


def {name}({parameters}) -> str:
    """{docs}
    """
    return _SCRIPT.run({values})
'''
# A parameter's default is shown to every model that is offered the tool.
_SECRET = re.compile(r"(^|_)(key|token|secret|password)$")


@dataclass
class _Constant:
    name: str
    hint: str
    value: object
    comment: str


def _hint(value: object) -> str | None:
    if isinstance(value, list | tuple) and len(kinds := {_hint(item) for item in value}) == 1:
        kind = kinds.pop()
        return kind and (f"list[{kind}]" if isinstance(value, list) else f"tuple[{kind}, ...]")
    return type(value).__name__ if isinstance(value, str | int | float) else None


def _constants(tree: ast.Module, code: str) -> dict[str, _Constant]:
    """By its parameter's name, each name that is given a literal at the top level, and never set again."""
    names = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
    times_set = collections.Counter(node.id for node in names if not isinstance(node.ctx, ast.Load))
    tokens = tokenize.generate_tokens(io.StringIO(code).readline)
    comments = {it.start[0]: it.string.lstrip("# ") for it in tokens if it.type == tokenize.COMMENT}
    found: dict[str, _Constant] = {}
    for node in tree.body:
        match node:
            case ast.Assign([ast.Name(name)], ast.expr() as it) | ast.AnnAssign(
                ast.Name(name), _, ast.expr() as it
            ):
                try:
                    value = ast.literal_eval(it)
                except (ValueError, TypeError):
                    continue
                own = name.lower() + "_" * keyword.iskeyword(name.lower())
                is_plain = re.fullmatch(r"[a-z][a-z0-9]*(_[a-z][a-z0-9]*)*", name.lower())
                is_free = times_set[name] == 1 and own not in found and not _SECRET.search(own)
                if is_plain and is_free and (hint := _hint(value)):
                    found[own] = _Constant(name, hint, value, comments.get(node.lineno, ""))
    return found


def plugin_for(code: str, name: str, description: str, goal: str) -> dict[str, str]:
    """The description is the user's, or else the script's docstring, or else the run's goal."""
    tree = ast.parse(code)
    constants = _constants(tree, code)
    description = " ".join((description or ast.get_docstring(tree) or goal).split())
    lines = [description, "", "Args:"] if constants else [description]
    for own, it in constants.items():
        lines.append(
            f"    {own}: {it.comment.rstrip('.')}{it.comment and '. '}By default, {it.value!r:.200}."
        )
    docs = "\n    ".join(lines).replace("\n    \n", "\n\n")
    function = name.replace("-", "_")
    plugin = _PLUGIN.format(
        name=function + "_" * keyword.iskeyword(function),
        parameters=", ".join(f"{own}: {it.hint} = {it.value!r}" for own, it in constants.items()),
        docs=docs.replace("\\", "\\\\").replace('"', '\\"'),
        values=", ".join(f"{it.name}={own}" for own, it in constants.items()),
    )
    return {"plugin": plugin, "description": description}
