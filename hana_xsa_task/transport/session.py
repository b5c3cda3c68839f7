"""A `requests` session that obeys our fields alone, and whose requests can be called off."""

import socket
import ssl
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3.connection import HTTPConnection

_current = threading.local()


class Exchange:
    """One request in flight. It knows whether anything was sent, and can make sure nothing is."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._called_off = False
        self.unwatched = False

    @property
    def sent(self) -> bool:
        """A `requests` that a host program has loaded may bypass our hooks. Then assume so."""
        return self.unwatched or self._socket is not None

    def adopt(self) -> None:
        """Take charge of the request that this thread makes next."""
        with self._lock:
            if self._called_off:
                raise ConnectionAbortedError
            self.unwatched = True
        _current.exchange = self

    def begin(self, connected: socket.socket) -> None:
        with self._lock:
            if self._called_off:
                raise ConnectionAbortedError
            self._socket = connected

    def call_off(self) -> None:
        with self._lock:
            self._called_off = True
        if isinstance(self._socket, socket.socket):
            with suppress(OSError):
                # Not SSLSocket's own shutdown, which drops the encryption before the socket.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


class _Reporting(HTTPConnection):
    """Tells the thread's Exchange about the moment between connecting and sending."""

    def connect(self) -> None:
        super().connect()
        self.is_verified = True  # Silences urllib3: `insecure` has a warning of ours.

    def request(self, *args: Any, **options: Any) -> None:
        if self.sock is None:
            self.connect()
        _current.exchange.begin(self.sock)
        # Under TLS 1.3 a peer refuses us after the handshake. Reading on finds its alert.
        with suppress(ssl.SSLEOFError):
            super().request(*args, **options)


class _Adapter(HTTPAdapter):
    def __init__(self, tls: Callable[[], ssl.SSLContext]) -> None:
        super().__init__()
        self._tls = tls

    def build_connection_pool_key_attributes(self, *args: Any, **options: Any) -> Any:
        host, pool = super().build_connection_pool_key_attributes(*args, **options)
        if host["scheme"] == "https":
            tls = self._tls()
            return host, {"ssl_context": tls, "cert_reqs": tls.verify_mode}
        return host, pool

    def get_connection_with_tls_context(self, *args: Any, **options: Any) -> Any:
        pool: Any = super().get_connection_with_tls_context(*args, **options)
        if not issubclass(pool.ConnectionCls, _Reporting):
            pool.ConnectionCls = type("Connection", (_Reporting, pool.ConnectionCls), {})
        _current.exchange.unwatched = False
        return pool

    def cert_verify(self, *args: Any, **options: Any) -> None:
        """Do not add certifi's authorities to the chosen ones."""


class Session(requests.Session):
    def __init__(self, tls: Callable[[], ssl.SSLContext]) -> None:
        super().__init__()
        self.trust_env = False  # Or .netrc and REQUESTS_CA_BUNDLE would overrule the fields.
        self.mount("http://", _Adapter(tls))
        self.mount("https://", _Adapter(tls))

    def get_redirect_target(self, resp: requests.Response) -> None:
        """Never follow a redirect."""
