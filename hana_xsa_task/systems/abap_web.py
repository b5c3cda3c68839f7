"""The habits of ABAP's web server, whatever the service: logon pages, sessions and tokens."""

import re
from contextlib import suppress

from ..model.errors import Failure
from ..timing.timer import Interrupted
from ..transport.client import Client
from ..transport.csrf import Csrf
from ..transport.replies import asks_to_wait
from ..transport.wire import Reply

_LOGOFF = "/sap/public/bc/icf/logoff"
_TIME_TO_LOG_OFF = 1
_PAGE = re.compile(rb"(\xef\xbb\xbf)?\s*<")
_LOGON_FORM = re.compile(rb"""sap-system-login|SAMLRequest|type=["']?password""", re.IGNORECASE)
_NO_SESSION = re.compile(rb"ICMENOSESSION|session timed out", re.IGNORECASE)


class AbapWeb:
    """Returns replies of any status, for the client to accept. `root` hands out CSRF tokens."""

    def __init__(self, client: Client, root: str, csrf: type[Csrf] = Csrf) -> None:
        self._client = client
        self._csrf = csrf(client, self._send, root, expected=True)
        self._in_session = self._told_to_wait = False

    def get(self, path: str) -> Reply:
        return self._send("GET", path, None, {})

    def post(
        self, path: str, body: str | None = None, headers: dict[str, str] | None = None
    ) -> Reply:
        """Carried out at most once."""
        return self._csrf.write("POST", path, body, headers)

    def close(self) -> None:
        """A session that is left open holds memory on the server until it times out."""
        if self._in_session and not self._told_to_wait:
            self._log_off()
        self._forget_session()
        self._client.close()

    def _send(self, method: str, path: str, body: str | None, headers: dict[str, str]) -> Reply:
        reply = self._client.send(method, path, body, headers)
        if _has_expired(reply):  # The web server has passed nothing on to the service.
            self._forget_session()
            reply = self._client.send(method, path, body, headers)
        if reply.status == 200 and _PAGE.match(reply.body) and _LOGON_FORM.search(reply.body):
            raise self._client.lock_out(
                f"{self._client.host} refused {self._client.who}: it answered with a logon page.",
                "Check the user, the password and sap-client, and that the user is not locked.",
                unclear=True,
            )
        self._in_session |= "set-cookie" in reply.headers
        self._told_to_wait = asks_to_wait(reply)
        return reply

    def _forget_session(self) -> None:
        self._in_session = False
        self._csrf.forget()
        self._client.forget_cookies()

    def _log_off(self) -> None:
        """One brief try, also after a cancel, and never beyond the time that the cancel grants."""
        timer = self._client.timer
        before = timer.deadline, timer.winding_down
        timer.wind_down(_TIME_TO_LOG_OFF)
        timer.deadline = min(timer.deadline, timer.now() + _TIME_TO_LOG_OFF)
        try:
            with suppress(Failure, Interrupted):
                self._client.send("GET", _LOGOFF)
        finally:
            timer.deadline, timer.winding_down = before


def _has_expired(reply: Reply) -> bool:
    """The service's own errors are JSON, and may speak of some other session."""
    named = "ICMENOSESSION" in map(reply.headers.get, ("sap-err-id", "x-sap-icm-err-id"))
    worded = not reply.body.lstrip().startswith(b"{") and _NO_SESSION.search(reply.body)
    return reply.status == 400 and bool(named or worded)
