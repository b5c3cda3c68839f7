"""Which of a job's runs went wrong and have not been made good by a later success."""

from collections import Counter
from contextlib import suppress
from typing import NamedTuple

from ..launch.decide import is_live
from ..model.errors import Failure, LoginRefused
from ..model.runs import Run, Snapshot, State, conflict
from ..model.scheduler import Scheduler
from ..settings.data import Steps
from ..settings.overrides import differing_keys
from ..timing.timer import Overdue
from .reading import JobReader


class Unresolved(NamedTuple):
    """A run that somebody must look at. `reason` is `failed`, `unknown` or `unreadable`."""

    run: Run
    reason: str


def end_of(run: Run) -> float:
    """Return when a run ended or, if that is not known, when it began."""
    return run.ended or run.order[0]


def ended_runs(snapshot: Snapshot) -> list[Run]:
    """Return the runs that have been read and are over, in the order in which they ended."""
    read = (run for run in snapshot.runs if run.state not in (State.UNREAD, State.PENDING))
    over = (run for run in read if not is_live(run, snapshot.now))
    return sorted(over, key=lambda run: (end_of(run), run.order[1]))


def overlap_keys(snapshot: Snapshot) -> dict[str, str | None]:
    """Return each run's overlap key by the run's id. A re-run may have changed a launch's key."""
    latest = {attempt.launch: attempt.key for attempt, _ in snapshot.attempts}
    return {run.id: latest[run.attempt.launch] if run.attempt else None for run in snapshot.runs}


def has_expired(run: Run, now: float, scheduler: Scheduler) -> bool:
    """Return whether the run is so old that the scheduler has deleted its log."""
    retention = scheduler.traits.log_retention
    return _has_no_log(run) and retention is not None and now - end_of(run) > retention


def unresolved(snapshot: Snapshot, since: float, reader: JobReader) -> list[Unresolved]:
    """Return the runs that need attention, oldest first.

    Every run of the last `since` seconds counts, and so does the latest of each overlap key.
    """
    starts = Counter(
        (attempt.launch, attempt.number)
        for attempt, run in snapshot.attempts
        if run.state is not State.WITHDRAWN
    )

    def times_started(run: Run) -> int:
        return starts[run.attempt.launch, run.attempt.number] if run.attempt else 1

    def reason(run: Run) -> str | None:
        if run.state is State.UNKNOWN or times_started(run) > 1:
            return "unknown"
        if run.state is State.WITHDRAWN:  # The job was wanted, and did not run.
            return "failed"
        return None if run.state is State.SUCCEEDED else run.state.name.lower()

    # A duplicate start that was withdrawn in time says nothing about its launch.
    runs = [
        r for r in ended_runs(snapshot) if not (r.state is State.WITHDRAWN and times_started(r))
    ]
    keys = overlap_keys(snapshot)
    # Somebody's inactive schedule may never have been meant to run.
    latest = {keys[run.id]: run for run in runs if run.attempt or not _has_no_log(run)}

    def counts(run: Run) -> bool:
        is_due = end_of(run) >= snapshot.now - since or latest.get(keys[run.id]) is run
        return is_due and not has_expired(run, snapshot.now, reader.scheduler)

    successes, found = _LaterSuccesses(snapshot, reader), []
    for run in reversed(runs):
        if not (why := reason(run)):
            successes.add(run)
        elif counts(run) and not successes.clear(run):
            found.append(Unresolved(run, why))
    return found[::-1]


def _has_no_log(run: Run) -> bool:
    return run.state in (State.UNKNOWN, State.WITHDRAWN) and not (run.started or run.ended)


class _LaterSuccesses:
    """Holds the successes that followed a run, and tells whether one of them has done its work."""

    def __init__(self, snapshot: Snapshot, reader: JobReader) -> None:
        self._snapshot = snapshot
        self._reader = reader
        self._runs: list[Run] = []
        self._data: dict[str, Steps | None] = {}
        self._time_left = reader.timeout

    def add(self, run: Run) -> None:
        self._runs.append(run)

    def clear(self, failed: Run) -> bool:
        """Any success clears a run that this tool did not start. A launch needs its own work done.

        The digest of a launch that copies is that of its options. So the same data may have two
        digests, and is also compared itself.
        """
        if not (attempt := failed.attempt):
            return bool(self._runs)
        for other in (run.attempt for run in self._runs if run.attempt):
            is_same_work = (other.digest, other.key) == (attempt.digest, attempt.key)
            if other.launch == attempt.launch or is_same_work:
                return True
        others = (run for run in reversed(self._runs) if conflict(run.key, attempt.key))
        return any(self._have_the_same_data(failed, run) for run in others)

    def _have_the_same_data(self, failed: Run, success: Run) -> bool:
        if (data := self._data_of(failed)) is None:
            return False
        # Launches without data can be told apart only by their digests and overlap keys.
        if not any(data.values()) and (success.attempt or failed.key):
            return False
        other = self._data_of(success)
        return other is not None and not differing_keys([data, other])

    def _data_of(self, run: Run) -> Steps | None:
        """Return None if it cannot be read, or once the time for such reads is used up."""
        scheduler, timer, id = self._reader.scheduler, self._reader.timer, run.schedule_id
        if id not in self._data and self._time_left > 0:
            self._data[id], began = None, timer.now()
            try:
                with suppress(ValueError, Overdue), timer.at_most(self._time_left):
                    for source in scheduler.data_sources(self._snapshot, id)[:1]:
                        data = scheduler.parameters_of(source)
                        self._data[id] = scheduler.split(data) if data else {}
            except LoginRefused:
                raise
            except Failure:
                pass
            self._time_left -= timer.now() - began
        return self._data.get(id)
