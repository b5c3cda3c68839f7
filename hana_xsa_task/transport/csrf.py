"""The token that SAP's web servers want with a write, against cross-site request forgery."""

from collections.abc import Callable

from . import replies
from .client import Client
from .failures import before_sending
from .wire import Reply

Send = Callable[[str, str, str | None, dict[str, str]], Reply]


class Csrf:
    """Sends through `send`, and fetches tokens from the path `source`.

    Unless a token is `expected`, none is fetched until the server asks for one.
    """

    def __init__(self, client: Client, send: Send, source: str, *, expected: bool) -> None:
        self._client = client
        self._send = send
        self._source = source
        self._expected = expected
        self._token = ""

    def write(
        self, method: str, path: str, body: str | None, headers: dict[str, str] | None = None
    ) -> Reply:
        """Carried out at most once: a write that is refused for its token does nothing."""
        reply = self._send(method, path, body, (headers or {}) | self._header())
        if replies.wants_token(reply):
            self._expected, self._token = True, ""
            reply = self._send(method, path, body, (headers or {}) | self._header())
        return reply

    def forget(self) -> None:
        self._token = ""

    def _header(self) -> dict[str, str]:
        if self._expected and not self._token:
            with before_sending():
                self._token = self.fetch()
            self._client.secrets.add(self._token)
        return {"X-CSRF-Token": self._token} if self._token else {}

    def fetch(self) -> str:
        """The wire keeps the cookies that go with the token."""
        reply = self._send("GET", self._source, None, {"X-CSRF-Token": "Fetch"})
        token = "" if replies.wants_token(reply) else reply.headers.get("x-csrf-token", "")
        if not token:  # A router hands one out even where it has no page to show.
            self._client.accept(reply)
        return token
