"""The failures that only a request can have."""

from collections.abc import Iterator
from contextlib import contextmanager

from ..model.errors import Failure
from ..timing.timer import Interrupted


class TooLarge(Failure):
    """The reply is beyond our size limit."""


class Refused(Failure):
    """The API said no or, if it is `unclear`, something in front of it did."""

    code = ""
    """The API's own error code."""
    causes: tuple[str, ...] = ()
    """The codes of the errors that are nested in it."""
    said = ""


@contextmanager
def before_sending() -> Iterator[None]:
    """For what precedes a request, such as fetching a token: if it fails, nothing was sent."""
    try:
        yield
    except (Failure, Interrupted) as error:
        error.unclear = False
        raise
