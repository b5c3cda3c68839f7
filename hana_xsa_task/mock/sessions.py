"""Sessions, each with a cookie and a CSRF token, as SAP's web servers keep them."""

import os
import re
from collections.abc import Callable
from dataclasses import dataclass

from .messages import Rejection, Request, Response
from .world import World

_TIMED_OUT = b"<html><body><h1>400 Session timed out - please log in again</h1></body></html>"
_TIMED_OUT_HEADERS = {"Content-Type": "text/html", "x-sap-icm-err-id": "ICMENOSESSION"}


@dataclass
class _Session:
    """One session, with its CSRF token."""

    used: float
    token: str = ""
    has_xmi_logon: bool = False

    def issue_token(self) -> str:
        self.token = self.token or os.urandom(12).hex()
        return self.token


class Sessions:
    """The open sessions. Each ends when it has been idle for `life` seconds, if that is given."""

    def __init__(
        self, world: World, cookie: str, life: float | None = None, *, secure: bool = False
    ) -> None:
        self._attributes = "; path=/" + "; secure" * secure
        self._world = world
        self._cookie = cookie
        self._life = life
        self._sessions: dict[str, _Session] = {}
        self.current = _Session(0)
        """That of the request which is being served."""

    def count(self) -> int:
        return sum(map(self._is_open, self._sessions.values()))

    def knows(self, request: Request) -> bool:
        """Whether the request has the cookie of a session that is open."""
        session = self._sessions.get(self._id(request))
        return session is not None and self._is_open(session)

    def end_all(self) -> None:
        self._sessions.clear()

    def serve(
        self, request: Request, handle: Callable[[], Response], *, needs_token: bool = True
    ) -> Response:
        """Answer a request in its session or in a new one. A write needs the CSRF token."""
        if request.is_admitted:
            self.current = _Session(self._world.now)
            return handle()
        headers, id = {}, self._id(request)
        if id not in self._sessions:
            id = os.urandom(12).hex()
            self._sessions[id] = _Session(self._world.now)
            headers["Set-Cookie"] = f"{self._cookie}={id}{self._attributes}"
        if not self._is_open(session := self._sessions[id]):
            return Response(400, _TIMED_OUT, dict(_TIMED_OUT_HEADERS))
        self.current = session
        session.used, offered = self._world.now, request.headers.get("x-csrf-token")
        if request.method == "GET" and (offered or "").lower() == "fetch":
            headers["X-CSRF-Token"] = session.issue_token()
        if needs_token and request.method != "GET" and (not offered or offered != session.token):
            headers["X-CSRF-Token"] = "Required"
            return Response(403, b"CSRF token validation failed", headers)
        try:
            response = handle()
        except Rejection as rejection:
            response = rejection.response
        response.headers |= headers
        return response

    def log_off(self, request: Request) -> Response:
        self._sessions.pop(self._id(request), None)
        return Response(200, b"<html>You have been logged off.</html>")

    def revoke_tokens(self) -> None:
        for session in self._sessions.values():
            session.token = ""

    def _id(self, request: Request) -> str:
        found = re.search(rf"{self._cookie}=(\w+)", request.headers.get("cookie", ""))
        return found[1] if found else ""

    def _is_open(self, session: _Session) -> bool:
        return self._life is None or self._world.now - session.used < self._life
