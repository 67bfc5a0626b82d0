"""Fits the standard library to the sandbox. It must be installed before any snapshot imports that."""

from __future__ import annotations

import builtins
import errno
import importlib
import io
import sys
import time
import weakref
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

_opened: weakref.WeakSet[Any] = weakref.WeakSet()
_real_open = io.open  # noqa: UP020


class _Late:
    """Stands for a function of a sibling module, which is imported only if it is called."""

    def __init__(self, module: str, name: str) -> None:
        self._module = f"belay_build.{module}"
        self.__name__ = name

    def __call__(self, *arguments: Any, **named: Any) -> Any:
        module = sys.modules.get(self._module) or importlib.import_module(self._module)
        return getattr(module, self.__name__)(*arguments, **named)


def _open(*arguments: Any, **named: Any) -> Any:
    file = _real_open(*arguments, **named)
    _opened.add(file)
    return file


def flush_files() -> None:
    """Python does not end after a call, so nothing else would write what is left open."""
    for file in list(_opened):
        try:
            is_open = not file.closed
        except ValueError:
            continue
        if is_open:
            file.flush()


def _no_sockets(*_arguments: Any, **_named: Any) -> Any:
    raise OSError(errno.EPERM, "the sandbox has no sockets; use urllib or requests, under a `net` grant")


def _fit_socket(module: Any) -> None:
    for name in ("getaddrinfo", "gethostbyname", "gethostbyname_ex", "gethostbyaddr", "getnameinfo"):
        setattr(module, name, _no_sockets)
    module.socket.__init__ = _no_sockets


def _fit_http_client(module: Any) -> None:
    def connect(self: Any) -> None:
        self.sock = _Late("web", "Socket")(self)

    def start_secure(self: Any, *arguments: Any, context: object = None, **named: Any) -> None:
        module.HTTPConnection.__init__(self, *arguments, **named)

    module.HTTPConnection.connect = connect
    members = {"default_port": 443, "__init__": start_secure}
    module.HTTPSConnection = type("HTTPSConnection", (module.HTTPConnection,), members)
    module._create_https_context = lambda version: None


def _fit_urllib3(module: Any) -> None:
    def start_secure(self: Any, host: str, port: int | None = None, **_tls: Any) -> None:
        module.HTTPConnection.__init__(self, host, port)

    module.HTTPConnection._new_conn = lambda self: _Late("web", "Socket")(self)
    # The host checks the certificate.
    members = {"default_port": 443, "__init__": start_secure, "is_verified": True}
    module.HTTPSConnection = type("HTTPSConnection", (module.HTTPConnection,), members)


def _fit_requests(module: Any) -> None:
    module.HTTPAdapter.cert_verify = lambda *_arguments, **_named: None


def _fit_event_loop(module: Any) -> None:
    """Timers and tasks work. Nothing else can wake the loop."""

    class Sleeper:
        def select(self, timeout: float | None) -> list[object]:
            if timeout is None:
                raise RuntimeError(
                    "every task is waiting, and the sandbox has no threads or sockets to wake one"
                )
            time.sleep(timeout)
            return []

        def close(self) -> None:
            pass

    def start(self: Any, selector: object = None) -> None:
        super(module.BaseSelectorEventLoop, self).__init__()
        self._selector = Sleeper()
        self._csock = None

    async def wait_for_threads(self: Any, timeout: float | None = None) -> None:
        pass

    module.BaseSelectorEventLoop.__init__ = start
    module.BaseSelectorEventLoop.shutdown_default_executor = wait_for_threads
    module.BaseSelectorEventLoop._close_self_pipe = lambda self: None


def _fit_thread_pool(module: Any) -> None:
    """There are no threads, so each task runs as it is submitted."""

    def submit(self: Any, task: Callable[..., Any], /, *arguments: Any, **named: Any) -> Any:
        future = module._base.Future()
        try:
            future.set_result(task(*arguments, **named))
        except Exception as error:
            future.set_exception(error)
        return future

    module.ThreadPoolExecutor.submit = submit


_FITTINGS: dict[str, Callable[[Any], None]] = {
    "asyncio.selector_events": _fit_event_loop,
    "concurrent.futures.thread": _fit_thread_pool,
    "http.client": _fit_http_client,
    "requests.adapters": _fit_requests,
    "socket": _fit_socket,
    "urllib3.connection": _fit_urllib3,
    # The system's zones are out of reach, and those of the package tzdata are not.
    "zoneinfo": lambda module: module.reset_tzpath([]),
}


class _Fitter:
    """Finds a module as the other finders do, and has it fitted once it is loaded."""

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _FITTINGS:
            return None
        found = (finder.find_spec(name, path) for finder in sys.meta_path if finder is not self)
        spec: Any = next(filter(None, found), None)
        if spec:
            spec.loader = _FittingLoader(spec.loader, _FITTINGS[name])
        return spec  # type: ignore[no-any-return]


class _FittingLoader:
    def __init__(self, loader: Any, fit: Callable[[Any], None]) -> None:
        self._loader = loader
        self._fit = fit

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        self._loader.exec_module(module)
        self._fit(module)


def _fit_time() -> None:
    """WASI's C library knows only UTC, so local time is worked out in Python, as `datetime` must be too."""
    modules: dict[str, Any] = sys.modules
    for name in ("_datetime", "_zoneinfo"):
        modules[name] = None
    for name in ("datetime", "zoneinfo"):
        modules.pop(name, None)
    clock = vars(time)
    clock["utc_strftime"] = time.strftime
    for name in ("asctime", "ctime", "localtime", "mktime", "strftime"):
        clock[name] = _Late("clock", name)
    for name in ("altzone", "daylight", "timezone", "tzname"):
        clock.pop(name, None)
    clock["__getattr__"] = _Late("clock", "attribute")


def install() -> None:
    _fit_time()
    sys.meta_path.insert(0, _Fitter())
    for name, fit in _FITTINGS.items():
        if name in sys.modules:
            fit(sys.modules[name])
    builtins.open = io.open = _open
