"""OData V2 as SAP speaks it: quoted parameters, pages, and a CSRF token before every POST."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, TypeVar
from urllib.parse import quote, urlsplit

from ...transport.client import Client
from ...transport.failures import Refused, before_sending

T = TypeVar("T")

ROOT = "/sap/opu/odata/sap/BC_EXT_APPJOB_MANAGEMENT;v=0002/"


def literal(text: str) -> str:
    """A string as a URL holds it."""
    return quote("'" + text.replace("'", "''") + "'", safe="")


def call(function: str, arguments: Mapping[str, str | None]) -> str:
    given = (f"{name}={literal(text)}" for name, text in arguments.items() if text is not None)
    return f"{ROOT}{function}?{'&'.join(given)}"


class OData:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._token = ""

    def get(self, path: str, read: Callable[[Any], T], patience: float | None = None) -> T:
        return self._client.ask("GET", path, partial(_single, read), patience=patience)

    def rows(self, path: str, read: Callable[[Any], T]) -> Iterator[T]:
        def page(reply: Any) -> tuple[list[T], str]:
            return list(map(read, reply["d"]["results"])), str(reply["d"].get("__next") or "")

        followed = set()
        while path not in followed:
            followed.add(path)
            rows, link = self._client.ask("GET", path, page)
            yield from rows
            if rows and link:  # Only its query is used: a link may name any host.
                path = f"{path.partition('?')[0]}?{urlsplit(link).query}"

    def close(self) -> None:
        self._client.close()

    def post(self, path: str, read: Callable[[Any], T]) -> T:
        """Carried out at most once: a POST that is refused for its token does nothing."""
        try:
            return self._post(path, read)
        except Refused as refused:
            if refused.headers.get("x-csrf-token", "").lower() != "required":
                raise
        self._token = ""
        return self._post(path, read)

    def _post(self, path: str, read: Callable[[Any], T]) -> T:
        headers = {"X-CSRF-Token": self._token or self._fetch_token()}
        return self._client.once("POST", path, partial(_single, read), headers=headers)

    def _fetch_token(self) -> str:
        """The session keeps the cookies that go with it."""
        with before_sending():
            reply = self._client.exchange("GET", ROOT, headers={"X-CSRF-Token": "Fetch"})
        self._token = reply.headers.get("x-csrf-token", "")
        self._client.secrets.add(self._token)
        return self._token


def _single(read: Callable[[Any], T], reply: Any) -> T:
    """The service puts one result flat under `d`; SAP's examples put it in a list."""
    [result] = reply["d"]["results"] if "results" in reply["d"] else [reply["d"]]
    return read(result)
