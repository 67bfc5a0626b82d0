"""Keeps modules importable in the sandbox.

A component is a snapshot of Python's memory, taken once the plugin is imported; no source file comes
with it. So the sources go into a zip file in that memory, from which a later `import` reads them.
"""

from __future__ import annotations

import ast
import contextlib
import importlib.abc
import importlib.metadata
import importlib.resources.abc
import importlib.util
import io
import linecache
import os
import sys
import zipfile
from collections.abc import Iterator, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Not in a build for WASI, or of no use without a terminal or a window.
_NOT_STANDARD = {
    "ensurepip",
    "idlelib",
    "pydoc_data",
    "site-packages",
    "test",
    "tkinter",
    "turtledemo",
    "venv",
}
_read_lines = linecache.updatecache
_NOT_SOURCE = (".pyc", ".pyi", ".so", ".a", ".wasm", ".wit", ".exe", ".dylib")


class Archive(importlib.abc.MetaPathFinder, importlib.abc.SourceLoader):  # type: ignore[misc]
    """Holds the files under `roots` by their full paths. Earlier roots come first, as in `sys.path`."""

    def __init__(self, roots: list[str], files: list[str]) -> None:
        buffer = io.BytesIO()
        with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as packed:
            for path in files:
                with open(path, "rb") as file:
                    packed.writestr(path.lstrip("/"), file.read())
        self._zip = zipfile.ZipFile(buffer)
        self._roots, self._files = roots, set(files)
        self._folders = {path[:end] for path in files for end, letter in enumerate(path) if letter == "/"}
        self._origins: dict[str, str] = {}

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        stems = [f"{folder}/{fullname.rpartition('.')[2]}" for folder in path or self._roots]
        for origin in (stem + ending for stem in stems for ending in ("/__init__.py", ".py")):
            if origin in self._files:
                self._origins[fullname] = origin
                return importlib.util.spec_from_file_location(fullname, origin, loader=self)
        if folders := [stem for stem in stems if stem in self._folders]:
            namespace = ModuleSpec(fullname, None, is_package=True)
            namespace.submodule_search_locations = folders
            return namespace
        return None

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        wanted = (getattr(context, "name", None) or "").lower().replace("-", "_").replace(".", "_")
        for folder in sorted(folder for folder in self._folders if folder.endswith(".dist-info")):
            if wanted in ("", os.path.basename(folder).partition("-")[0].lower().replace(".", "_")):
                place: Any = zipfile.Path(self._zip, folder.lstrip("/") + "/")
                yield importlib.metadata.PathDistribution(place)

    def lines(self, filename: str, module_globals: object = None) -> list[str]:
        """For tracebacks, which would otherwise look for the file on the user's disk, and be refused."""
        if filename in self._files:
            return self.get_data(filename).decode(errors="replace").splitlines(True)
        is_on_path = any(filename.startswith(f"{folder}/") for folder in sys.path)
        return _read_lines(filename) if is_on_path else []

    def take_over(self) -> None:
        """Keeps the modules that are imported already, and later imports, from looking on the disk."""
        for name, module in list(sys.modules.items()):
            spec = getattr(module, "__dict__", {}).get("__spec__")
            if spec and spec.origin in self._files:
                self._origins[name] = self._origins[spec.name] = spec.origin
                spec.loader = module.__loader__ = self
        sys.path_importer_cache.update(dict.fromkeys(self._folders - {""}))
        finders: list[Any] = sys.meta_path
        finders.append(self)
        # The build's folders are gone in a call, where these paths would only be refused.
        sys.path.clear()
        os.environ.pop("PYTHONPATH", None)
        vars(linecache).update(updatecache=self.lines, checkcache=lambda filename=None: None)

    def get_filename(self, fullname: str) -> str:
        return self._origins[fullname]

    def get_data(self, path: str) -> bytes:
        if path not in self._files:
            raise FileNotFoundError(path)
        return self._zip.read(path.lstrip("/"))

    def get_resource_reader(self, fullname: str) -> _Resources:
        return _Resources(zipfile.Path(self._zip, os.path.dirname(self._origins[fullname]).lstrip("/") + "/"))


class _Resources(importlib.resources.abc.TraversableResources):
    def __init__(self, folder: zipfile.Path) -> None:
        self._folder = folder

    def files(self) -> Any:
        return self._folder


def _files(root: str, skipped: set[str], endings: tuple[str, ...] = ("",)) -> Iterator[str]:
    for folder, folders, names in os.walk(root):
        left_out = {"__pycache__"} | (skipped if folder == root else set())
        folders[:] = [
            name
            for name in folders
            if name not in left_out
            and (name.isidentifier() or name.endswith(".dist-info"))
            and not os.path.exists(f"{folder}/{name}/pyvenv.cfg")
        ]
        # Beside code that is the author's own may lie anything, but a package's data belongs to it.
        wanted = ("",) if "__init__.py" in names else endings
        yield from (f"{folder}/{n}" for n in names if n.endswith(wanted) and not n.endswith(_NOT_SOURCE))


def _import_ahead(project: str) -> None:
    """Imports what the author's functions would, which finds packages that are installed elsewhere."""
    seen: set[str] = set()
    while fresh := {path for path in _loaded() if path.startswith(f"{project}/")} - seen:
        seen |= fresh
        for path in fresh:
            with open(path, "rb") as file:
                nodes = list(ast.walk(ast.parse(file.read())))
            names = [alias.name for node in nodes if isinstance(node, ast.Import) for alias in node.names]
            names += [
                node.module or "" for node in nodes if isinstance(node, ast.ImportFrom) and not node.level
            ]
            for name in names:
                # If the import is ever reached, it fails again there.
                with contextlib.suppress(Exception):
                    importlib.import_module(name)


def _loaded() -> list[str]:
    """The source file of each module that is imported."""
    return [
        path
        for module in list(sys.modules.values())
        if (path := getattr(module, "__dict__", {}).get("__file__"))
    ]


def install(project: str, dependencies: str) -> None:
    """Archives the standard library, these folders and each package in use, and imports from there."""
    _import_ahead(project)
    standard = os.path.dirname(zipfile.__path__[0])
    files = {
        *_files(project, set(), (".py",)),
        *_files(dependencies, {"bin"}),
        *_files(standard, _NOT_STANDARD),
    }
    for path in _loaded():
        if path.endswith("/__init__.py") and path not in files:
            files.update(_files(os.path.dirname(path), set()))
    Archive([project, dependencies, standard], sorted(files)).take_over()
