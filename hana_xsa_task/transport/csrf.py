"""The token that SAP's web servers want with a write, against cross-site request forgery."""

from typing import Protocol

from ..model.errors import Failure
from ..output.text import ref
from . import replies
from .client import Client
from .failures import before_sending
from .wire import Reply


class Send(Protocol):
    def __call__(
        self, method: str, path: str, body: str | None, headers: dict[str, str], *, writes: bool
    ) -> Reply: ...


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
        self,
        method: str,
        path: str,
        body: str | None,
        headers: dict[str, str] | None = None,
        *,
        writes: bool = True,
    ) -> Reply:
        """Carried out at most once: a write that is refused for its token does nothing.

        `writes` is False for a request that only reads, and needs the token for its method.
        """
        reply = self._send(method, path, body, (headers or {}) | self._header(), writes=writes)
        if replies.wants_token(reply):
            self._expected, self._token = True, ""
            reply = self._send(method, path, body, (headers or {}) | self._header(), writes=writes)
        if replies.wants_token(reply) and (cookies := self._client.withheld_cookies()):
            raise Failure(
                f"{self._client.host} refused the CSRF token, which needs the session's cookie. "
                f"It marks the cookie {', '.join(cookies)} as Secure, so that is sent only over "
                "HTTPS.",
                f"Give https:// and the HTTPS port in {ref('base_url')}.",
            )
        return reply

    def forget(self) -> None:
        self._token = ""

    def _header(self) -> dict[str, str]:
        token = self._token  # A parallel request may forget it at any moment.
        if self._expected and not token:
            with before_sending():
                token = self._token = self.fetch()
            self._client.secrets.add(token)
        return {"X-CSRF-Token": token} if token else {}

    def fetch(self) -> str:
        """The wire keeps the cookies that go with the token."""
        reply = self._send("GET", self._source, None, {"X-CSRF-Token": "Fetch"}, writes=False)
        token = "" if replies.wants_token(reply) else reply.headers.get("x-csrf-token", "")
        if not token:  # A router hands one out even where it has no page to show.
            self._client.accept(reply)
        return token
