"""The mock's authentication: a user with a password, or an OAuth client with a token."""

import base64
import os
from urllib.parse import parse_qsl, unquote_plus

from .messages import Request, Response, json_response
from .scenario import Scenario
from .world import World

CLIENT_ID = "sb-mock!b1|jobscheduler!b2"
_DEFAULT_CLIENT = "100"


class Gate:
    """Checks the credentials of requests, and issues OAuth tokens."""

    def __init__(self, scenario: Scenario, world: World) -> None:
        self.tokens: dict[str, float] = {}
        self._scenario = scenario
        self._world = world

    def admits(self, request: Request) -> bool:
        offered = request.headers.get("authorization", "")
        if offered.startswith("Bearer "):
            return self.tokens.get(offered.removeprefix("Bearer "), 0) > self._world.now
        return offered == _basic(self._scenario.user, self._scenario.password)

    def issue_token(self, request: Request) -> Response:
        form = dict(parse_qsl(request.body.decode(errors="replace")))
        pair = CLIENT_ID, self._scenario.client_secret
        in_header = _client_in(request.headers.get("authorization", "")) == pair
        by_secret = in_header or (form.get("client_id"), form.get("client_secret")) == pair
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

    def admits_to_abap(self, request: Request) -> bool:
        """Whether the credentials are right for the request's client. The user has only one."""
        client = request.query.get("sap-client", _DEFAULT_CLIENT)
        return self.admits(request) and client == self._scenario.sap_client


def _client_in(header: str) -> tuple[str, ...]:
    """Return the client id and secret of a Basic header, form-decoded as RFC 6749 demands."""
    try:
        text = base64.b64decode(header.removeprefix("Basic ")).decode()
    except ValueError:
        return ()
    return tuple(map(unquote_plus, text.split(":", 1)))


def _basic(user: str, password: str) -> str:
    return "Basic " + base64.b64encode(f"{user}:{password}".encode()).decode()
