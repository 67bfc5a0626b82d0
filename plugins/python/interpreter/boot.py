"""The interpreter's one export. Its snapshot is large, so it holds as little of Belay's own code as it can.

The rest is the glue, which the host hands in with each call.
"""

from __future__ import annotations

import binascii
import gc
import importlib
import importlib.machinery
import json
import marshal
import sys
from collections.abc import Sequence
from types import ModuleType

from belay_build import system

system.install()

from belay_build import archive  # noqa: E402

# Any other module is compiled when a script imports it.
_READY = """
_strptime argparse ast asyncio atexit base64 bisect calendar collections configparser contextlib copy csv
dataclasses datetime decimal difflib email.message email.parser email.policy email.utils encodings.cp1252
encodings.cp437 encodings.idna encodings.latin_1 encodings.utf_16 encodings.utf_8_sig enum filecmp fnmatch
fractions functools glob gzip hashlib heapq hmac html html.parser importlib.resources inspect itertools
linecache logging math mimetypes openpyxl openpyxl.chart os pathlib pprint random re requests secrets shlex
shutil statistics string struct tarfile tempfile textwrap tokenize tomllib traceback typing tzdata unicodedata
urllib.parse urllib.request uuid wit_world.imports.tools wit_world.imports.environment
wit_world.imports.outgoing_handler wit_world.imports.progress wit_world.imports.store
wit_world.imports.streams wit_world.imports.wasi_http_types xml.etree.ElementTree zipfile zoneinfo
"""


class _Glue:
    """Imports modules from their marshalled code."""

    def __init__(self, modules: dict[str, bytes]) -> None:
        self._modules = modules

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> importlib.machinery.ModuleSpec | None:
        return importlib.machinery.ModuleSpec(name, self) if name in self._modules else None  # type: ignore[arg-type]

    def create_module(self, spec: importlib.machinery.ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        exec(marshal.loads(self._modules[module.__name__]), vars(module))


class WitWorld:
    def enter(self, glue: str, request: str) -> str:
        """With no glue, the request has its sources by module, and this gives them compiled."""
        if not glue:
            sources = json.loads(request)["arguments"]
            codes = {
                name: marshal.dumps(compile(text, f"<{name}>", "exec")) for name, text in sources.items()
            }
            return json.dumps({"ok": binascii.b2a_base64(marshal.dumps(codes)).decode()})
        sys.meta_path.insert(0, _Glue(marshal.loads(binascii.a2b_base64(glue))))
        answer: str = importlib.import_module("belay_glue").enter(request)
        return answer


for _name in _READY.split():
    importlib.import_module(_name)
# Those that importing has needed come with the glue again.
for _name in ("belay_build.clock", "belay_build.web"):
    sys.modules.pop(_name, None)
archive.install("/none", "/1")
sys.dont_write_bytecode = True
gc.collect()
gc.freeze()
