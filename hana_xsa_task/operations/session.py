"""What `connect()` returns: the operations, on one connection."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import TypeVar

from ..model.errors import Failure, Invalid
from ..output.diagnostics import Log
from ..settings.caller import Caller
from ..settings.fields import Connection
from ..settings.values import parse_age, parse_count
from ..systems import open_scheduler
from ..timing.clock import Clock
from ..timing.timer import Timer
from . import changes, listings

T = TypeVar("T")


class Session:
    """Each method returns data, or raises Invalid for bad input and Failure for other trouble.

    Use it from one thread, and as a context manager to close its connections.
    """

    def __init__(self, fields: Connection, caller: Caller, clock: Clock | None = None) -> None:
        self._log = Log(caller.labels)
        self._timer = Timer(clock, caller.cancel)
        self._scheduler = open_scheduler(fields, caller, self._timer, self._log)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.close()

    def jobs(self, *, schedules: bool = False) -> list[listings.JobEntry]:
        """Every job; with `schedules`, also its recurring schedules and their data."""
        return self._safely(lambda: listings.jobs(self._scheduler, schedules=schedules))

    def history(self, job_name: str, *, limit: int | str = 20) -> listings.History:
        """A job's recurring schedules and its latest runs, newest first."""
        count, secrets = _parsed(parse_count, limit=limit), self._log.secrets
        return self._safely(
            lambda: listings.history(self._scheduler, job_name, count, self._timer, secrets)
        )

    def activate(
        self, job_name: str, schedule_ids: Sequence[str], *, dry_run: bool = False
    ) -> changes.Activation:
        """Switch recurring schedules back on."""
        return self._safely(
            lambda: changes.activate(self._scheduler, job_name, schedule_ids, dry_run)
        )

    def prune(
        self,
        job_name: str,
        *,
        older_than: str | timedelta | None,
        dry_run: bool = False,
        on_progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> changes.Pruning:
        """Delete this tool's own finished schedules of that age."""
        age = _parsed(parse_age, older_than=older_than)
        return self._safely(
            lambda: changes.prune(self._scheduler, job_name, age, dry_run, on_progress)
        )

    def _safely(self, work: Callable[[], T]) -> T:
        """Neither a result nor an error may hold a secret that the server has echoed."""
        hide = self._log.secrets.hide_in
        try:
            result: T = hide(work())
        except Failure as failure:
            failure.what = hide(failure.what)
            raise
        if isinstance(result, changes.Change) and result.error:
            result.error = self._log.readable(result.error)
        return result


def _parsed(parse: Callable[[object], T], **given: object) -> T:
    [(name, value)] = given.items()
    try:
        return parse(value)
    except ValueError as error:
        raise Invalid(**{name: str(error)}) from None
