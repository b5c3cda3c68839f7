"""OData V2 as SAP speaks it: quoted parameters, pages, and calls of any length."""

import re
from collections.abc import Callable, Iterator, Mapping
from email import message_from_bytes
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote

from ...model.errors import Failure
from ...transport.client import Client
from ...transport.wire import Refused, Reply
from ..abap_web import AbapWeb

T = TypeVar("T")

ROOT = "/sap/opu/odata/sap/BC_EXT_APPJOB_MANAGEMENT;v=0002/"
_LONGEST_URL = 4000  # Many gateways allow 8 KB for the URL and the headers together.
_EMPTY_PAGES = 100
_OF_THE_BASE_URL = ("sap-client", "sap-language", "saml2")


def literal(text: str) -> str:
    """A string as a URL holds it."""
    return quote("'" + text.replace("'", "''") + "'", safe="")


def call(function: str, arguments: Mapping[str, str | None]) -> str:
    given = (f"{name}={literal(text)}" for name, text in arguments.items() if text is not None)
    return f"{ROOT}{function}?{'&'.join(given)}"


class OData:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._web = AbapWeb(client, ROOT)

    def get(self, path: str, read: Callable[[Any], T], timeout: float | None = None) -> T:
        return self._get(path, partial(_single, read), timeout)

    def rows(
        self, path: str, read: Callable[[Any], T], timeout: float | None = None
    ) -> Iterator[T]:
        def page(reply: Any) -> tuple[list[T], str]:
            return list(map(read, reply["d"]["results"])), str(reply["d"].get("__next") or "")

        followed, empty = set(), 0
        while path not in followed:
            followed.add(path)
            rows, link = self._get(path, page, timeout)
            yield from rows
            # A server that filters after it has cut the pages leaves some of them empty.
            empty = 0 if rows else empty + 1
            if link and empty > _EMPTY_PAGES:
                raise Failure(
                    f"{self._client.host} sent {empty} empty pages in a row, and no last one.",
                    "Have old runs deleted from the system.",
                )
            if link:
                path = _next_page(path, link)

    def post(self, path: str, read: Callable[[Any], T]) -> T:
        """Carried out at most once."""
        reply = self._web.post(path) if len(path) <= _LONGEST_URL else self._in_batch(path)
        return self._parse(reply, partial(_single, read))

    def close(self) -> None:
        self._web.close()

    def _get(self, path: str, read: Callable[[Any], T], timeout: float | None) -> T:
        return self._client.with_retries(lambda: self._parse(self._web.get(path), read), timeout)

    def _in_batch(self, path: str) -> Reply:
        outer = self._web.post(f"{ROOT}$batch", pack(path.removeprefix(ROOT)), HEADERS)
        return unpack(self._client.accept(outer)) or outer

    def _parse(self, reply: Reply, read: Callable[[Any], T]) -> T:
        try:
            return self._client.parse(reply, read)
        except Refused as refused:
            specific = (code for code in refused.causes if code.startswith("APJ_RT/"))
            refused.code = next(specific, refused.code)
            raise


def _next_page(path: str, link: str) -> str:
    """Only the link's query is used, since it may name any host.

    The parameters of the base URL are left out, because they are added to every request.
    """
    pairs = link.partition("?")[2].partition("#")[0].split("&")
    kept = (pair for pair in pairs if pair.partition("=")[0].lower() not in _OF_THE_BASE_URL)
    return f"{path.partition('?')[0]}?{'&'.join(kept)}"


def _single(read: Callable[[Any], T], reply: Any) -> T:
    """The service puts one result flat under `d`; SAP's examples put it in a list."""
    [result] = reply["d"]["results"] if "results" in reply["d"] else [reply["d"]]
    return read(result)


HEADERS = {"Content-Type": "multipart/mixed; boundary=batch", "Accept": "multipart/mixed"}


def pack(call: str) -> str:
    """One POST, relative to the service's root. It is percent-encoded, so it holds no boundary."""
    lines = [
        "--batch",
        "Content-Type: multipart/mixed; boundary=changeset",
        "",
        "--changeset",
        "Content-Type: application/http",
        "Content-Transfer-Encoding: binary",
        "",
        f"POST {call} HTTP/1.1",
        "Accept: application/json",
        "Content-Type: application/json",
        "",
        "",
        "--changeset--",
        "",
        "--batch--",
        "",
    ]
    return "\r\n".join(lines)


def unpack(outer: Reply) -> Reply | None:
    """The reply to that POST. None unless there is exactly one."""
    head = f"Content-Type: {outer.headers.get('content-type', '')}\r\n\r\n".encode()
    parts = message_from_bytes(head + outer.body).walk()
    match [p.get_payload(decode=True) for p in parts if p.get_content_type() == "application/http"]:
        case [bytes(text)] if found := re.match(rb"HTTP/1\.\d (\d{3}).*\n((?:.+\n)*?)\r?\n", text):
            fields = message_from_bytes(found[2]).items()
            headers = {name.lower(): str(value) for name, value in fields}
            if "charset" not in headers.get("content-type", "").lower():
                headers["content-type"] = outer.headers.get("content-type", "")  # For its charset.
            return Reply(int(found[1]), headers, text[found.end() :])
    return None
