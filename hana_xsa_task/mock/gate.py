"""Who may come in: a user with a password, or a client with a token."""

import base64
import os
from urllib.parse import parse_qsl

from .messages import Request, Response, json_response
from .scenario import Scenario
from .world import World

CLIENT_ID = "sb-mock!b1|jobscheduler!b2"
CLIENT_SECRET = "mock$client=secret"


class Gate:
    def __init__(self, scenario: Scenario, world: World) -> None:
        self.tokens: dict[str, float] = {}
        self.sessions: dict[str, str] = {}  # The cookie of each CSRF token.
        self._scenario = scenario
        self._world = world

    def admits(self, request: Request) -> bool:
        offered = request.headers.get("authorization", "")
        if offered.startswith("Bearer "):
            return self.tokens.get(offered.removeprefix("Bearer "), 0) > self._world.now
        return offered == _basic(self._scenario.user, self._scenario.password)

    def issue_token(self, request: Request) -> Response:
        form = dict(parse_qsl(request.body.decode(errors="replace")))
        by_secret = request.headers.get("authorization") == _basic(CLIENT_ID, CLIENT_SECRET)
        by_certificate = request.has_certificate and form.get("client_id") == CLIENT_ID
        if not by_secret and not by_certificate:
            return json_response(401, {"error": "invalid_client"})
        if form.get("grant_type") != "client_credentials":
            return json_response(400, {"error": "unsupported_grant_type"})
        token, life = f"mock-token-{os.urandom(16).hex()}", self._scenario.token_life
        self.tokens[token] = self._world.now + life
        return json_response(
            200, {"access_token": token, "token_type": "bearer", "expires_in": life}
        )

    def open_session(self) -> dict[str, str]:
        """The headers that hand out a CSRF token."""
        token, cookie = os.urandom(12).hex(), f"SAP_SESSIONID_MCK_100={os.urandom(12).hex()}"
        self.sessions[token] = cookie
        return {"X-CSRF-Token": token, "Set-Cookie": f"{cookie}; path=/"}

    def in_session(self, request: Request) -> bool:
        cookie = self.sessions.get(request.headers.get("x-csrf-token", ""))
        return cookie is not None and cookie in request.headers.get("cookie", "")


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
