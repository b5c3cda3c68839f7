"""The ways of proving who we are: a password with every request, or an OAuth token."""

import base64
import math
import re
import threading
from typing import Any, Protocol
from urllib.parse import urlencode

from ..diagnostics import Secrets
from ..model.errors import Failure, LoginRefused
from ..text import invisible_character, ref
from . import replies
from .client import Client
from .wire import Refused, Reply, before_sending


class Basic:
    """A user and password. With no password, the request itself must prove who we are."""

    def __init__(self, user: str, password: str | None, secrets: Secrets) -> None:
        self.who = f"user {user}"
        self.hint = _hint("password", password)
        self._headers = {}
        if password is not None:
            encoded = base64.b64encode(f"{user}:{password}".encode()).decode()
            secrets.add(password)
            secrets.add(encoded)
            self._headers["Authorization"] = f"Basic {encoded}"

    def headers(self) -> dict[str, str]:
        return self._headers

    def renew(self) -> bool:
        return False


class OAuth:
    """Client-credentials tokens from `issuer`, each replaced when a fifth of its life is left."""

    hint = ""

    def __init__(self, issuer: Client, client_id: str, secret: str | None) -> None:
        self.who = f"the token of client {client_id}"
        self._issuer = issuer
        form = {"grant_type": "client_credentials", "client_id": client_id}
        if secret:  # Servers disagree on whether a secret in a Basic header is percent-encoded.
            form["client_secret"] = secret
            issuer.secrets.add(secret)
        self._form = urlencode(form)
        self._secret_hint = _hint("client secret", secret)
        self._token = ""
        self._good_until = -math.inf
        self._fetching = threading.Lock()
        self._refusal: LoginRefused | None = None

    def headers(self) -> dict[str, str]:
        """Of requests that go out together, only one fetches the token."""
        with before_sending(), self._issuer.timer.holding(self._fetching):
            if self._refusal:
                raise self._refusal
            if self._issuer.timer.now() >= self._good_until:
                self._fetch()
            return {"Authorization": f"Bearer {self._token}"}

    def renew(self) -> bool:
        self._good_until = -math.inf
        return True

    def _fetch(self) -> None:
        asked = self._issuer.timer.now()
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        try:
            self._token, life = self._issuer.once(
                "POST", "/oauth/token", _token, self._form, form, writes=False
            )
        except (LoginRefused, Refused) as refused:  # Not to be taken for the scheduler's answer.
            advice = refused.advice
            if isinstance(refused, Refused):
                advice = "Check the uaa part of the service key."
                if refused.status not in (400, 403):
                    raise Failure(refused.what, advice) from None
            self._refusal = LoginRefused(refused.what, f"{self._secret_hint} {advice}".lstrip())
            raise self._refusal from None
        finally:
            self._issuer.close()
        self._issuer.secrets.add(self._token)
        self._good_until = asked + 0.8 * life


def without_file_marks(secret: str) -> str:
    """Return a password or secret without a leading byte order mark or trailing line ends.

    Files and secret stores add these, and nobody can type them into a password.
    """
    return secret.lstrip("\ufeff").rstrip("\r\n")


def _hint(name: str, secret: str | None) -> str:
    """Say what may have slipped into a secret as it was copied, and nothing else of it."""
    if character := invisible_character(secret or ""):
        return f"The {name} holds an invisible character, {character}."
    if secret and secret != secret.strip():
        return f"The {name} {'begins' if secret[0].isspace() else 'ends'} with a space."
    return ""


def _token(reply: Any) -> tuple[str, float]:
    if not re.fullmatch(r"[!-~]+", reply["access_token"]):
        raise ValueError("not a token")
    life = reply.get("expires_in")
    return reply["access_token"], math.inf if life is None else float(life)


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
