"""Docstrings as the descriptions of tools, parameters and fields."""

import re

_HEADING = re.compile(r"(Args|Arguments|Parameters|Attributes):\s*")
_GOOGLE = re.compile(r"(\w+)(?: \(.*?\))?:\s*(.*)")
_SPHINX = re.compile(r":(?:param|ivar) (?:\S+ )?(\w+):\s*(.*)")


def parse(docstring: str | None) -> tuple[str, dict[str, str]]:
    """The description, and what an `Args:` section or `:param x:` lines say of each name."""
    description: list[str] = []
    named: dict[str, str] = {}
    in_section, name, depth = False, "", 0
    for line in (docstring or "").splitlines():
        text, indent = line.strip(), len(line) - len(line.lstrip())
        if name and text and indent > depth:
            named[name] = f"{named[name]} {text}".strip()
        elif entry := _SPHINX.fullmatch(text) or (_GOOGLE.fullmatch(text) if in_section and indent else None):
            name, depth = entry[1], indent
            named[name] = entry[2]
        elif _HEADING.fullmatch(text):
            in_section, name = True, ""
        elif text:
            in_section, name = False, ""
            description.append(text)
    return "\n".join(description), named


def comment(text: str | None, indent: int) -> str:
    """WIT doc comments."""
    return "".join(f"{' ' * indent}/// {line}\n" for line in (text or "").splitlines())
