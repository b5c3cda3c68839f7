"""What `connect()` returns: the operations, on one connection."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TypeVar

from ..launch.journal import Journal
from ..launch.lifecycle import Lifecycle
from ..model.errors import Failure, Invalid
from ..model.result import Result
from ..output.text import ref
from ..settings.caller import Caller
from ..settings.fields import Connection, Fields
from ..settings.values import parse_age, parse_count, parse_window
from ..systems import open_scheduler
from ..timing.clock import Clock
from ..timing.timer import Timer
from . import changes, listings, record
from .check import Checker, CheckReport
from .fields import OperatorFields
from .reading import JobReader
from .status import JobStatus, status

T = TypeVar("T")

_OF_A_TRIAL = {*Connection.model_fields, "job_user", "start_timeout", "stale_after"}


class Session:
    """Each method returns data, or raises Invalid for bad input and Failure for other trouble.

    Use it from one thread, and as a context manager to close its connections.
    """

    def __init__(self, fields: Connection, caller: Caller, clock: Clock | None = None) -> None:
        self._fields = OperatorFields.model_construct(**dict(fields))
        self._timer = Timer(clock, caller.cancel)
        self._journal = Journal(self._timer, None, caller.labels)
        self._log = self._journal.log
        self._scheduler = open_scheduler(fields, caller, self._timer, self._log)
        self._reader = JobReader(self._scheduler, self._timer, 2 * fields.request_timeout)

    def __enter__(self) -> "Session":
        return self

    def __exit__(self, *_: object) -> None:
        self._scheduler.close()

    def check(
        self, job_name: str | None = None, *, write: bool = False, run: bool = False
    ) -> CheckReport:
        """Try what we assume of the system. `write` adds a claim, and `run` also starts the job."""
        if (write or run) and not job_name:
            raise Invalid(job_name=f"is required with {ref('run' if run else 'write')}")
        if (write or run) and self._fields.dry_run:
            raise Invalid(dry_run=f"excludes {ref('run' if run else 'write')}")
        if run:
            self._scheduler.encode({})  # Whatever a start lacks is known before the first change.
        checker = Checker(self._scheduler, self._timer)
        launch = partial(self._trial, job_name) if run else None
        return self._safely(lambda: checker.check(job_name, write=write or run, launch=launch))

    def status(self, *job_names: str, since: str | timedelta = "24h") -> list[JobStatus]:
        """How these jobs stand, or all. `since` is how far back a failure needs attention."""
        window, names = _parsed(parse_window, since=since), [name.strip() for name in job_names]
        parts = self._fields, self._log.secrets
        return self._safely(lambda: status(self._reader, names, window, *parts))

    def jobs(self, *, schedules: bool = False) -> list[listings.JobEntry]:
        """Every job; with `schedules`, also its recurring and pending schedules and their data."""
        return self._safely(lambda: listings.jobs(self._scheduler, schedules=schedules))

    def history(
        self,
        job_name: str,
        *,
        limit: int | str | None = None,
        since: str | timedelta | None = None,
        show_data: bool = False,
    ) -> listings.History:
        """A job's latest runs, newest first: 20 of them, or all `since` that long ago."""
        query = listings.Query(
            limit=None if limit is None else _parsed(parse_count, limit=limit),
            since=None if since is None else _parsed(parse_window, since=since),
            show_data=show_data,
        )
        parts = self._timer, self._log.secrets
        return self._safely(lambda: listings.history(self._scheduler, job_name, query, *parts))

    def deactivate(
        self,
        job_name: str | None = None,
        schedule_ids: Sequence[str] = (),
        *,
        all: bool = False,
        save: Path | str | None = None,
        dry_run: bool = False,
    ) -> changes.Deactivation:
        """Switch recurring schedules off, each after it has been added to the file `save`."""
        name = changes.one_job_or_all(job_name, all)
        saved = None if save is None else record.Record(save, self._timer)
        dry_run |= self._fields.dry_run
        return self._safely(
            lambda: changes.deactivate(self._reader, name, schedule_ids, saved, dry_run)
        )

    def activate(
        self,
        job_name: str | None = None,
        schedule_ids: Sequence[str] = (),
        *,
        from_file: Path | str | None = None,
        run_overdue: bool = False,
        dry_run: bool = False,
    ) -> changes.Activation:
        """Switch these recurring schedules back on, or those in a saved file or a run's JSON."""
        if from_file is not None and (job_name or schedule_ids):
            raise Invalid(job_name=f"excludes {ref('from_file')}, which names its own jobs")
        if from_file is not None:
            wanted = record.load(from_file, self._timer)
        elif job_name and schedule_ids:
            wanted = [record.Saved(job_name, id.strip()) for id in schedule_ids]
        else:
            missing = "schedule_ids" if job_name else "job_name"
            raise Invalid(**{missing: f"is required, unless you give {ref('from_file')}"})
        dry_run |= self._fields.dry_run
        how = {"strict": from_file is None, "run_overdue": run_overdue, "dry_run": dry_run}
        done = self._safely(lambda: changes.activate(self._reader, wanted, **how))
        if from_file is not None and not (dry_run or done.error):
            record.note_restored(from_file)
        return done

    def prune(
        self,
        job_name: str | None = None,
        *,
        all: bool = False,
        older_than: str | timedelta | None,
        dry_run: bool = False,
        on_progress: Callable[[int, int], object] = lambda done, total: None,
    ) -> changes.Pruning:
        """Delete this tool's own finished schedules of that age."""
        name, age = changes.one_job_or_all(job_name, all), _parsed(parse_age, older_than=older_than)
        dry_run |= self._fields.dry_run
        return self._safely(lambda: changes.prune(self._reader, name, age, dry_run, on_progress))

    def _trial(self, job_name: str | None) -> Result:
        """An ordinary launch, with no data, of a job that is not busy."""
        given = {name: value for name, value in self._fields if name in _OF_A_TRIAL}
        fields = Fields.model_construct(**given, job_name=job_name or "", if_running="fail")
        launch = Lifecycle(fields, lambda: self._scheduler, self._timer, self._journal, Caller())
        try:
            return launch.guarded(partial(launch.start, then_follow=True))
        finally:
            self._timer.restart()

    def _safely(self, work: Callable[[], T]) -> T:
        """Neither a result nor an error may hold a secret that the server has echoed."""
        hide = self._log.secrets.hide_in
        try:
            result: T = hide(work(), self._log.readable)
        except Failure as failure:
            failure.what = hide(failure.what)
            raise
        return result


def _parsed(parse: Callable[[object], T], **given: object) -> T:
    [(name, value)] = given.items()
    try:
        return parse(value)
    except ValueError as error:
        raise Invalid(**{name: str(error)}) from None
