"""Writes the WIT world of `plugin.py`: `python3 -m belay_build.wit FILE`."""

import importlib
import inspect
import sys
from pathlib import Path

from .docstrings import comment, parse
from .forms import Bindings
from .shapes import Shapes, Unmappable, kebab
from .tools import Tool, find

INTERFACE = """\
package local:plugin;

interface tools {{
    use belay:host/types@0.1.0.{{error as tool-error}};

{items}
}}
"""
WORLD = """\
// Made from plugin.py by `belay plugin build`.
{interface}
world plugin {{
    import belay:host/progress@0.1.0;
    import belay:host/tools@0.1.0;
    import wasi:cli/environment@0.2.12;
    import wasi:config/store@0.2.0-rc.1;
    import wasi:http/outgoing-handler@0.2.12;
    export tools;
}}
"""


def function(tool: Tool) -> str:
    description, docs = parse(inspect.getdoc(tool.function))
    parameters = "".join(
        f"{comment(docs.get(name), 8)}{comment(shape.note, 8)}        %{kebab(name)}: {shape.wit},\n"
        for name, shape in tool.parameters.items()
    )
    result = f"result<{tool.result.wit if tool.result else '_'}, tool-error>"
    return f"{comment(description, 4)}    %{tool.name}: func(\n{parameters}    ) -> {result};"


def interface() -> str:
    """Imports the plugin, and gives a package with its tools."""
    shapes = Shapes(Bindings())
    tools = find(importlib.import_module("plugin"), shapes)
    items = [f"    {definition}" for definition in shapes.definitions] + [function(tool) for tool in tools]
    return INTERFACE.format(items="\n\n".join(items))


def main() -> None:
    try:
        Path(sys.argv[1]).write_text(WORLD.format(interface=interface()), encoding="utf-8")
    except Unmappable as error:
        sys.exit(str(error))


if __name__ == "__main__":
    main()
