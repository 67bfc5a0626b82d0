"""Write a Belay plugin in Python. Files are plain `open()`: the host stages whatever is written."""

from __future__ import annotations

import ast
import contextlib
import datetime
import io
import json as _json
import os
import sys
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

try:
    from componentize_py_types import Err, Ok
    from wit_world.imports import outgoing_handler, store, streams
    from wit_world.imports import progress as _progress
    from wit_world.imports import tools as _tools
    from wit_world.imports import wasi_http_types as _http
except ImportError:
    # Outside the sandbox a plugin can still be imported, as `belay plugin build` does.
    if sys.platform == "wasi":
        raise

_MAX_REDIRECTS = 10
_CREDENTIALS = ("authorization", "cookie")


class ToolError(Exception):
    """Fails the call. `suggestion` says what to do instead, and `retryable` that it may work later."""

    def __init__(self, message: str, *, suggestion: str | None = None, retryable: bool = False) -> None:
        super().__init__(message)
        self.suggestion = suggestion
        self.retryable = retryable


def log(*values: object) -> None:
    """Writes a line that `--verbose` shows."""
    print(*values, file=sys.stderr, flush=True)


def progress(done: int, total: int | None = None, message: str = "") -> None:
    """Tells the user how far a long call has come."""
    _progress.report(done, total, message)


def config(key: str) -> str | None:
    """A plain setting from the plugin's `config` in the policy."""
    value: str | None = store.get(key)
    return value


def state() -> Path:
    """A small folder that only this plugin sees. What a successful call leaves there is kept."""
    if "BELAY_STATE" not in os.environ:
        raise ToolError("this plugin has no state folder", suggestion="add state = true to its plugin.toml")
    return Path(os.environ["BELAY_STATE"])


def _as_json(value: object) -> object:
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, datetime.date):
        return value.isoformat()
    if isinstance(value, Iterable):
        return dict(value) if isinstance(value, Mapping) else list(value)
    raise TypeError(f"a tool cannot be given a {type(value).__name__}")


class Tools:
    """Other plugins' tools, as in `tools.files.read_file(path=…)["text"]`. Print one to see its signature."""

    def __init__(self, name: str = "") -> None:
        self._name = name

    def __getattr__(self, name: str) -> Tools:
        if name.startswith("_"):
            raise AttributeError(name)
        return Tools(f"{self._name}.{name}".lstrip("."))

    def __call__(self, *unnamed: object, **named: object) -> Any:
        if unnamed:
            raise TypeError(f"give each argument by its name: {self}")
        # `from_` stands for a name that is a keyword.
        named = {name.rstrip("_"): it for name, it in named.items()}
        arguments = _json.dumps({**named, ".": os.getcwd()}, default=_as_json)
        # The tool is to see all that has been written.
        sys.modules["belay_build.system"].flush_files()
        try:
            return _json.loads(_tools.call(self._name, arguments))
        except Err as error:
            cause = error.value
            raise ToolError(cause.message, suggestion=cause.suggestion, retryable=cause.retryable) from None

    def __repr__(self) -> str:
        wanted = self._name.replace(".", "_")
        lines = []
        for tool in _tools.available():
            name = tool.name.replace("-", "_")
            if name.replace(".", "_") == wanted:
                return f"{name}{tool.signature}\n{tool.description}"
            if not wanted or name.startswith(f"{wanted}."):
                lines.append(name + tool.signature)
        return "\n".join(lines) or f"no tool {self._name}".rstrip()


tools = Tools()


class Script:
    """A script in the plugin's folder. Make it when the module is imported."""

    def __init__(self, path: Path) -> None:
        self._path = str(path)
        self._source = path.read_bytes()

    def run(self, /, **constants: Any) -> str:
        """Runs it with other values for the constants at its top level, and gives what it prints."""
        tree = ast.parse(self._source, self._path)
        for node in tree.body:
            match node:
                case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)) if name in constants:
                    given = ast.parse(f"__given__[{name!r}]", mode="eval").body
                    node.value = ast.increment_lineno(given, node.lineno - 1)
        printed = io.StringIO()
        try:
            with contextlib.redirect_stdout(printed):
                exec(compile(tree, self._path, "exec"), {"__name__": "__main__", "__given__": constants})
        except SystemExit as end:
            if end.code:
                raise ToolError(f"the script exited with {end.code}") from None
        return printed.getvalue()


@dataclass
class Response:
    url: str
    """Where the last redirect led."""
    status: int
    headers: dict[str, str]
    """By lower-case name."""
    body: bytes

    @property
    def text(self) -> str:
        charset = self.headers.get("content-type", "").lower().partition("charset=")[2].split(";")[0]
        try:
            return self.body.decode(charset.strip('" ') or "utf-8-sig", "replace")
        except LookupError:
            return self.body.decode("utf-8-sig", "replace")

    def json(self) -> Any:
        return _json.loads(self.text)

    def check(self) -> Response:
        """Raises unless the status is below 400."""
        if self.status >= 400:
            message = f"{self.url} answered {self.status}: {self.text[:300].strip()}"
            raise ToolError(message, retryable=self.status in (408, 429, 502, 503, 504))
        return self


def get(url: str, *, headers: Mapping[str, str] | None = None) -> Response:
    """Fetches a URL, and raises unless the status is below 400."""
    return request("GET", url, headers=headers).check()


def request(
    method: str,
    url: str,
    *,
    headers: Mapping[str, str] | None = None,
    body: bytes | str | None = None,
    json: object = None,
) -> Response:
    """Makes a request and follows its redirects. The host checks each hop against the grant."""
    method, fields = method.upper(), {name.lower(): value for name, value in (headers or {}).items()}
    if json is not None:
        body = _json.dumps(json)
        fields.setdefault("content-type", "application/json")
    data = body.encode() if isinstance(body, str) else body or b""
    for _ in range(_MAX_REDIRECTS + 1):
        status, received, content = _exchange(method, url, fields.items(), data)
        response = Response(url, status, dict(received), content)
        if response.status not in (301, 302, 303, 307, 308) or "location" not in response.headers:
            return response
        url = urljoin(url, response.headers["location"])
        if urlsplit(url)[:2] != urlsplit(response.url)[:2]:
            fields = {name: value for name, value in fields.items() if name not in _CREDENTIALS}
        if response.status < 307 and method != "HEAD":
            method, data = "GET", b""
            fields.pop("content-type", None)
    raise ToolError(f"{url} redirects more than {_MAX_REDIRECTS} times")


def _exchange(
    method: str, url: str, fields: Iterable[tuple[str, str]], data: bytes
) -> tuple[int, list[tuple[str, str]], bytes]:
    """One request. Gives the status, the headers by lower-case name, and the body."""
    parts = urlsplit(url)
    if parts.scheme not in ("http", "https") or not parts.netloc:
        raise ToolError(f"`{url}` is not a URL", suggestion="start it with https://")
    path = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    sent = _http.Fields()
    for name, value in fields:
        try:
            sent.append(name, value.encode())
        except Err:
            raise ToolError(f"the header `{name}` cannot be sent like that") from None
    try:
        outgoing = _http.OutgoingRequest(sent)
        outgoing.set_method(_http.Method_Other(method))
        outgoing.set_scheme(_http.Scheme_Https() if parts.scheme == "https" else _http.Scheme_Http())
        outgoing.set_authority(parts.netloc)
        outgoing.set_path_with_query(quote(path, safe="%/?&=:@!$'()*+,;[]"))
    except Err:
        raise ToolError(f"the method or the URL cannot be sent: {method} {url}") from None
    try:
        sink = outgoing.body()
        pending = outgoing_handler.handle(outgoing, None)
        with sink.write() as stream:
            for start in range(0, len(data), 4096):
                stream.blocking_write_and_flush(data[start : start + 4096])
        _http.OutgoingBody.finish(sink, None)
        with pending.subscribe() as ready:
            ready.block()
        outcome = pending.get().value
        if not isinstance(outcome, Ok):
            raise outcome
    except Err as error:
        cause = type(error.value).__name__.removeprefix("ErrorCode_")
        raise ToolError(f"{method} {url} failed: {cause}") from None
    incoming = outcome.value
    with incoming.headers() as received:
        headers = [(name.lower(), value.decode(errors="replace")) for name, value in received.entries()]
    return incoming.status(), headers, _read_all(incoming.consume())


def _read_all(body: Any) -> bytes:
    chunks = []
    with body, body.stream() as stream:
        try:
            while True:
                chunks.append(stream.blocking_read(1 << 20))
        except Err as end:
            if not isinstance(end.value, streams.StreamError_Closed):
                raise ToolError("the response was cut short", retryable=True) from None
    return b"".join(chunks)
