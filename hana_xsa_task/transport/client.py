"""Authenticated requests: sent once, or repeated through an outage."""

from collections.abc import Callable
from typing import Any, NoReturn, Protocol, TypeVar

from pydantic import ValidationError
from tenacity import (
    RetryCallState,
    Retrying,
    retry_if_exception_type,
    wait_exponential,
    wait_random,
)

from .. import __version__
from ..diagnostics import logger
from ..redaction import Secrets
from ..text import ref, span
from . import replies
from .failures import Failure, Outage, Unavailable
from .wire import Reply, Wire

T = TypeVar("T")

FIRST_CONTACT = 20
_BACK_OFF = wait_exponential(multiplier=0.5, max=15) + wait_random(0, 1)


class Auth(Protocol):
    @property
    def who(self) -> str:
        """Whose credentials these are, for messages."""

    def headers(self) -> dict[str, str]: ...

    def renew(self) -> bool:
        """Drop what the server refused. False if there is nothing else to offer."""


class Client:
    """Speaks JSON to one server, and keeps what its replies tell of its time and load."""

    def __init__(self, wire: Wire, auth: Auth, secrets: Secrets, outage_timeout: float) -> None:
        self.wire = wire
        self.clock = wire.clock
        self.secrets = secrets
        self.log = logger(secrets)
        self.strain = 1.0
        """How many times slower than usual the server would like to be polled."""
        self._auth = auth
        self._outage_timeout = outage_timeout
        self._known = False
        self._locked_out: Failure | None = None
        self._offset = self.clock.wall() - self.clock.now()

    def server_time(self) -> float:
        """The server's clock by its latest `Date` header: never ahead of it."""
        return self.clock.now() + self._offset

    def ask(
        self,
        method: str,
        path: str,
        read: Callable[[Any], T],
        body: str | None = None,
        *,
        patience: float | None = None,
    ) -> T:
        """Make a request that is safe to repeat."""
        return self.patiently(lambda: self.once(method, path, read, body), patience)

    def once(
        self,
        method: str,
        path: str,
        read: Callable[[Any], T],
        body: str | None = None,
        headers: dict[str, str] | None = None,
    ) -> T:
        """Make a request once. `read` gets the reply's JSON, and raises if it makes no sense."""
        document = replies.document(self.exchange(method, path, body, headers))
        try:
            result = read(document)
        except (ValueError, TypeError, LookupError, RecursionError) as error:
            raise self._unreadable(document, error) from None
        self._known = True
        return result

    def exchange(
        self, method: str, path: str, body: str | None = None, headers: dict[str, str] | None = None
    ) -> Reply:
        """Make a request once, and return its reply if that is a success."""
        if self._locked_out:  # More bad logins could lock the user.
            raise self._locked_out
        reply = self._send(method, path, body, headers or {})
        if reply.status == 401 and self._auth.renew():
            reply = self._send(method, path, body, headers or {})
        if reply.status == 401:
            self._locked_out = Failure(
                f"401, Unauthorized: {self.wire.host} refused {self._auth.who}.",
                "Check the service instance's credentials.",
            )
            raise self._locked_out
        limited = replies.asks_to_wait(reply)
        strained = limited or reply.headers.get("throttling", "0") != "0"
        self.strain = min(self.strain * 2, 32) if strained else max(self.strain * 0.8, 1)
        self._known |= limited
        if not 200 <= reply.status < 300:
            raise replies.failure(reply, self.wire.host, self.secrets, known=self._known)
        if date := replies.http_date(reply.headers.get("date")):
            self._offset = date - self.clock.now()
        return reply

    def patiently(self, request: Callable[[], T], patience: float | None = None) -> T:
        """Repeat `request` while the server is unavailable, for `patience` seconds if given."""
        began = self.clock.now()

        def left() -> float:
            limits = [self._outage_timeout, patience, None if self._known else FIRST_CONTACT]
            return began + min(limit for limit in limits if limit is not None) - self.clock.now()

        def pause(state: RetryCallState) -> float:
            return max(min(_BACK_OFF(state), left()), _failure(state).retry_after)

        def warn(state: RetryCallState) -> None:
            self.log.warning(_failure(state).what, next_try_in=span(state.upcoming_sleep))

        def give_up(state: RetryCallState) -> NoReturn:
            failure, tried = _failure(state), span(self.clock.now() - began)
            raise Outage(f"{failure.what} Tried for {tried}.", failure.advice, unclear=True)

        return Retrying(
            retry=retry_if_exception_type(Unavailable),
            wait=pause,
            stop=lambda state: left() <= 0 or left() < _failure(state).retry_after,
            before_sleep=warn,
            sleep=self.clock.sleep,
            retry_error_callback=give_up,
        )(request)

    def _send(self, method: str, path: str, body: str | None, extra: dict[str, str]) -> Reply:
        headers = {"Accept": "application/json", "User-Agent": f"hana-xsa-task/{__version__}"}
        if body is not None:
            headers["Content-Type"] = "application/json"
        headers |= extra | self._auth.headers()
        reply = self.wire.send(method, path, headers, None if body is None else body.encode())
        self.log.debug("request", method=method, path=path, status=reply.status)
        return reply

    def _unreadable(self, document: Any, error: Exception) -> Unavailable:
        why = "not JSON" if document is None else "not of the expected shape"
        if isinstance(error, ValidationError) and (place := error.errors()[0]["loc"]):
            why = f"bad or missing {'.'.join(map(str, place))}"
        return Unavailable(
            f"{self.wire.host} sent a reply that cannot be read ({why}).",
            f"Check that {ref('base_url')} is the address of the scheduler's API.",
            unclear=True,
        )


def _failure(state: RetryCallState) -> Unavailable:
    error = state.outcome and state.outcome.exception()
    assert isinstance(error, Unavailable)
    return error
