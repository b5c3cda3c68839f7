"""How a schedule stands. The one place where runs become a verdict."""

from enum import Enum, auto

from ..outcome import Outcome
from ..schedulers.model import Phase, Run, Schedule
from . import marker


class Standing(Enum):
    PENDING = auto()
    RUNNING = auto()
    UNREADABLE = auto()  # A run has a status that we do not know.
    SUCCEEDED = auto()
    FAILED = auto()
    WITHDRAWN = auto()
    UNKNOWN = auto()  # The run is over, with no result that we know.
    DISPUTED = auto()  # Its runs disagree.
    STALE = auto()  # RUNNING for so long that it is taken for dead.
    SILENT = auto()  # Inactive, with neither a run nor a withdrawn mark.
    GONE = auto()

    @property
    def under_way(self) -> bool:
        return self in (Standing.PENDING, Standing.RUNNING, Standing.UNREADABLE)

    @property
    def outcome(self) -> Outcome:
        """What a launch that ends now must report."""
        known = {
            Standing.SUCCEEDED: Outcome.SUCCEEDED,
            Standing.FAILED: Outcome.FAILED,
            Standing.WITHDRAWN: Outcome.NOT_STARTED,
        }
        return known.get(self, Outcome.UNKNOWN)


def standing(schedule: Schedule | None, now: float, stale_after: float) -> Standing:
    if schedule is None:
        return Standing.GONE
    if unfinished := live_runs(schedule, now, stale_after):
        readable = all(run.phase is Phase.RUNNING for run in unfinished)
        return Standing.RUNNING if readable else Standing.UNREADABLE
    phases = {run.phase for run in schedule.begun}
    if phases & {Phase.RUNNING, Phase.UNREADABLE}:
        return Standing.STALE
    if len(phases) > 1:
        return Standing.DISPUTED
    if phases:
        results = {Phase.SUCCEEDED: Standing.SUCCEEDED, Phase.FAILED: Standing.FAILED}
        return results.get(phases.pop(), Standing.UNKNOWN)
    if schedule.active:
        return Standing.PENDING
    mark = marker.attempt_in(schedule.description)
    return Standing.WITHDRAWN if mark and mark.withdrawn else Standing.SILENT


def live_runs(schedule: Schedule, now: float, stale_after: float) -> list[Run]:
    """The runs that have begun, have not ended, and are not stale."""
    return [
        run
        for run in schedule.begun
        if run.phase in (Phase.RUNNING, Phase.UNREADABLE)
        and (age(run, schedule, now) or 0) <= stale_after
    ]


def age(run: Run, schedule: Schedule, now: float) -> float | None:
    """The seconds since the run began, by the best record there is."""
    if began := run.started or run.scheduled:
        return now - began
    mark = marker.attempt_in(schedule.description)
    return now - mark.time if mark else None
