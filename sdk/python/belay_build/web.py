"""A socket for `http.client`, and so for urllib and requests, that hands each request to the host."""

from __future__ import annotations

import http
import http.client
import io
import urllib.error
from collections.abc import Callable
from typing import Any

import belay

# These describe one connection, which is the host's affair.
_OF_CONNECTION = {
    "accept-encoding",
    "connection",
    "content-length",
    "expect",
    "host",
    "http2-settings",
    "keep-alive",
    "proxy-authorization",
    "proxy-connection",
    "te",
    "transfer-encoding",
    "upgrade",
}
_PHRASES = {status.value: status.phrase for status in http.HTTPStatus}


def _without_chunks(stream: io.BytesIO) -> bytes:
    chunks = []
    while size := int(stream.readline().split(b";")[0], 16):
        chunks.append(stream.read(size))
        stream.readline()
    return b"".join(chunks)


class _Response(io.BytesIO):
    """Is fetched when its first line is read, which is where `http.client` expects a failure."""

    def __init__(self, fetch: Callable[[], bytes]) -> None:
        self._fetch = fetch

    def readline(self, size: int | None = -1, /) -> bytes:
        if not self.tell():
            super().__init__(self._fetch())
        return super().readline(size)


class Socket:
    """Takes one request, and gives its response when that is asked for."""

    def __init__(self, connection: Any) -> None:
        scheme = "https" if connection.default_port == 443 else "http"
        host = f"[{connection.host}]" if ":" in connection.host else connection.host
        port = "" if connection.port in (None, connection.default_port) else f":{connection.port}"
        self._origin = f"{scheme}://{host}{port}"
        self._request = io.BytesIO()

    def sendall(self, data: bytes) -> None:
        self._request.write(data)

    def makefile(self, _mode: str) -> io.BytesIO:
        return _Response(self._exchange)

    def _exchange(self) -> bytes:
        self._request.seek(0)
        method, target, _ = self._request.readline().decode("latin-1").split(" ")
        headers = http.client.parse_headers(self._request)
        is_chunked = "transfer-encoding" in headers
        body = _without_chunks(self._request) if is_chunked else self._request.read()
        fields = [(name, value) for name, value in headers.items() if name.lower() not in _OF_CONNECTION]
        url = self._origin + target if target.startswith("/") else target
        try:
            status, received, content = belay._exchange(method, url, fields, body)
        except belay.ToolError as error:
            raise urllib.error.URLError(str(error)) from None

        length = dict(received).get("content-length", 0) if method == "HEAD" else len(content)
        lines = [
            f"HTTP/1.1 {status} {_PHRASES.get(status, '')}",
            "connection: close",
            f"content-length: {length}",
        ]
        lines += [f"{name}: {value}" for name, value in received if name not in _OF_CONNECTION]
        return "\r\n".join([*lines, "", ""]).encode() + content

    def settimeout(self, _seconds: float | None) -> None:
        pass

    def close(self) -> None:
        pass
