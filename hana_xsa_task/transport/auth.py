"""The ways of proving who we are: a password with every request, or an OAuth token."""

import base64
import re
from typing import Any
from urllib.parse import urlencode

from ..model.errors import Failure, LoginRefused
from ..output.redaction import Secrets
from .client import Client
from .failures import Refused, before_sending


class Basic:
    """A user and password. With no password, the request itself must prove who we are."""

    def __init__(self, user: str, password: str | None, secrets: Secrets) -> None:
        self.who = f"user {user}"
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

    def __init__(self, issuer: Client, client_id: str, secret: str | None) -> None:
        self.who = f"the token of client {client_id}"
        self._issuer = issuer
        form = {"grant_type": "client_credentials", "client_id": client_id}
        if secret:  # Servers disagree on whether a secret in a Basic header is percent-encoded.
            form["client_secret"] = secret
            issuer.secrets.add(secret)
        self._form = urlencode(form)
        self._token = ""
        self._good_until = 0.0

    def headers(self) -> dict[str, str]:
        if not self._token or self._issuer.timer.now() >= self._good_until:
            with before_sending():
                self._fetch()
        return {"Authorization": f"Bearer {self._token}"}

    def renew(self) -> bool:
        self._token = ""
        return True

    def _fetch(self) -> None:
        asked = self._issuer.timer.now()
        form = {"Content-Type": "application/x-www-form-urlencoded"}
        try:
            self._token, life = self._issuer.once("POST", "/oauth/token", _token, self._form, form)
        except Refused as refused:  # Not to be taken for the scheduler's answer.
            kind = LoginRefused if refused.status in (400, 403) else Failure
            raise kind(refused.what, "Check the uaa part of the service key.") from None
        finally:
            self._issuer.close()
        self._issuer.secrets.add(self._token)
        self._good_until = asked + 0.8 * life


def _token(reply: Any) -> tuple[str, float]:
    if not re.fullmatch(r"[!-~]+", reply["access_token"]):
        raise ValueError("not a token")
    return reply["access_token"], float(reply.get("expires_in", "inf"))
