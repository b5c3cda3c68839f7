"""The ways in which a request fails."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..clock import Interrupted


class Failure(Exception):
    """Trying again will not help. `unclear`: the server may have carried the request out."""

    def __init__(self, what: str, advice: str = "", *, unclear: bool = False) -> None:
        super().__init__(what)
        self.what = what
        self.advice = advice
        self.unclear = unclear

    def explain(self, consequence: str = "") -> str:
        """What happened, what that means for the job, and what to do."""
        return " ".join(filter(None, [self.what, consequence, self.advice]))


class Unavailable(Failure):
    """Trying again may help, but not before `retry_after` seconds."""

    retry_after = 0.0


class Outage(Failure):
    """The server stayed unavailable for as long as we were willing to try."""


class Refused(Failure):
    """The server understood the request and said no. `code` is the API's own error code."""

    status = 0
    code = ""
    said = ""
    headers: dict[str, str]


@contextmanager
def before_sending() -> Iterator[None]:
    """For fetching a token: however that fails, the request that needs it was never sent."""
    try:
        yield
    except (Failure, Interrupted) as error:
        error.unclear = False
        raise
