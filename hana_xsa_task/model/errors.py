"""The ways in which work fails. Each error says what happened and what to do."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from ..output.diagnostics import Log
from ..output.text import labelled, ref


class Invalid(Exception):
    """Bad input: a cause for each field's name. A cause never quotes a secret or a parameter."""

    def __init__(self, **causes: str) -> None:
        super().__init__(causes)
        self.causes = causes

    def __reduce__(self) -> tuple[Any, ...]:
        """Tell pickle to pass the causes as keywords, which is the only way to give them."""
        return partial(type(self), **self.causes), (), vars(self)

    def __str__(self) -> str:
        return labelled(self.explain(), {})

    def explain(self, consequence: str = "Nothing was changed.") -> str:
        causes = [f"{ref(name)}: {cause}." for name, cause in self.causes.items()]
        return " ".join([*causes, consequence])


class Failure(Exception):
    """Trying again will not help. `unclear`: the server may have carried the request out."""

    status = 0
    """The HTTP status behind it, if there is one."""
    retry_after = 0.0

    def __init__(self, what: str, advice: str = "", *, unclear: bool = False) -> None:
        super().__init__(what)
        self.what = what
        self.advice = advice
        self.unclear = unclear

    def __str__(self) -> str:
        return labelled(self.explain(), {})

    def explain(self, consequence: str = "") -> str:
        """What happened, what that means for the job, and what to do."""
        return " ".join(filter(None, [self.what, consequence, self.advice]))


class Unavailable(Failure):
    """Trying again may help, but not before `retry_after` seconds."""


class Outage(Failure):
    """The server stayed unavailable for as long as we were willing to try."""


class LoginRefused(Failure):
    """The scheduler, its token service or a proxy refused credentials. They get no second try."""


class NoSuchJob(Failure):
    """The scheduler has no job of that name."""


class TlsRejected(Failure):
    """We do not trust the server's certificate, or it refused the TLS connection."""


@contextmanager
def catch_all(log: Log) -> Iterator[None]:
    """Turn a fault of our own into a Failure, so that nobody gets a traceback for a verdict."""
    try:
        yield
    except (Invalid, Failure):
        raise
    except Exception as error:
        log.debug("unexpected error", exc_info=error)
        raise Failure(
            f"An unexpected {type(error).__name__} stopped the task.",
            "Please report it, with the output at log level DEBUG.",
            unclear=True,
        ) from error
