"""The failures that only a request can have."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..model.errors import Failure
from ..timing.timer import Interrupted


class TooLarge(Failure):
    """The reply is beyond our size limit."""


class Refused(Failure):
    """The server understood the request and said no. `code` is the API's own error code."""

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
