"""What a scheduler holds, in the operator's words. Times are on its clock, since the epoch."""

from dataclasses import dataclass, field, replace
from enum import Enum, auto
from functools import cached_property
from typing import Any

from .result import LogLine

SOON = 60
"""A start that is due within so many seconds counts as a live run."""


class State(Enum):
    PENDING = auto()
    RUNNING = auto()
    UNREADABLE = auto()  # Its status is not one that we know.
    UNCONFIRMED = auto()  # It seems not to have run, but a run may still show.
    SUCCEEDED = auto()
    FAILED = auto()
    WITHDRAWN = auto()
    UNKNOWN = auto()  # There is no more to wait for, and nobody can say how it went.
    UNREAD = auto()  # It is only listed.

    @property
    def under_way(self) -> bool:
        return self in (State.PENDING, State.RUNNING, State.UNREADABLE, State.UNCONFIRMED)


@dataclass(frozen=True, kw_only=True, slots=True)
class Attempt:
    """One start of a launch id. `sequence` orders a job's starts, since many share a second."""

    launch: str
    number: int
    sequence: int
    time: int
    digest: str
    key: str | None = None
    """The overlap key. None conflicts with every other."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Reservation:
    """A launch is about to start the job, and will have done so or given up by `until`."""

    launch: str
    owner: str
    until: int
    key: str | None = None
    id: str = ""


@dataclass(frozen=True, kw_only=True, slots=True)
class Place:
    """A launch has been waiting for the job `since` then. It renews this before `until`."""

    launch: str
    since: int
    until: int
    key: str | None = None
    id: str = ""


def conflict(key: str | None, other: str | None) -> bool:
    """Whether runs with these overlap keys must not run side by side."""
    return key is None or other is None or key == other


@dataclass(frozen=True, kw_only=True, slots=True)
class Job:
    id: int | str
    name: str
    description: str = ""
    active: bool = True
    expires: float | None = None

    def can_run(self, now: float) -> bool:
        return self.active and (self.expires is None or self.expires >= now)


@dataclass(frozen=True, kw_only=True, slots=True)
class Run:
    """One execution of a job, from the moment that it is asked for.

    `status` and `detail` are the scheduler's own words, and `state` is what they mean.
    """

    job_id: int | str
    schedule_id: str
    state: State
    reason: str = ""
    """Why the state is UNKNOWN, as a sentence without its full stop."""
    attempt: Attempt | None = None
    """None if this tool did not start it."""
    run_id: str | None = None
    recurrence: str | None = None
    description: str = ""
    status: str | None = None
    detail: str | None = None
    http_status: int | str | None = None
    due: float | None = None
    expires: float | None = None
    scheduled: float | None = None
    started: float | None = None
    ended: float | None = None
    log: tuple[LogLine, ...] = ()
    error: str = ""
    errors_logged: int = 0
    aborting: bool = False
    gone: bool = False
    """The scheduler no longer has it, and so neither its launch id."""
    unrecorded: bool = False
    """It is withdrawn, but the scheduler did not store that for a re-run to see."""

    @property
    def id(self) -> str:
        """A recurring schedule has many runs. Any other run is known by its schedule."""
        return (self.recurrence and self.run_id) or self.schedule_id

    @property
    def key(self) -> str | None:
        return self.attempt.key if self.attempt else None

    @property
    def duration(self) -> float | None:
        return None if self.started is None or self.ended is None else self.ended - self.started

    @property
    def order(self) -> tuple[float, int]:
        """Sorts a job's runs by their beginning, as well as that is known."""
        marked, sequence = (self.attempt.time, self.attempt.sequence) if self.attempt else (None, 0)
        return self.started or marked or self.due or self.scheduled or 0, sequence

    def vanished(self) -> "Run":
        reason = f"Schedule {self.schedule_id} has disappeared from the scheduler"
        return replace(self, state=State.UNKNOWN, reason=reason, gone=True)

    def age(self, now: float) -> float | None:
        """The seconds since it began, by the best record there is."""
        began = self.started or self.scheduled or (self.attempt and self.attempt.time)
        return now - began if began else None


@dataclass(frozen=True, kw_only=True, slots=True)
class Schedule:
    """A recurring schedule or, without a `recurrence`, anything else that holds parameters."""

    id: str
    job_id: int | str
    description: str
    active: bool
    recurrence: str | None = None  # Such as `cron * * * * 2 0 0`.
    due: float | None = None
    will_fire: bool = False
    data: Any = None  # As the listing has it. `Scheduler.parameters_of` reads it.


@dataclass(frozen=True, kw_only=True)
class Snapshot:
    """A job as it was at `now`, when the first request left. That is `taken` on our own clock."""

    job: Job
    now: float
    taken: float
    runs: tuple[Run, ...] = ()
    reservations: tuple[Reservation, ...] = ()
    places: tuple[Place, ...] = ()
    recurring: tuple[Schedule, ...] = ()
    incomplete: bool = False
    """Some runs that were wanted could not be read."""
    cut_at: float | None = None
    """The scheduler has cut its list, so runs that began before this may be missing."""
    listing: Any = field(default=None, repr=False)
    """What the scheduler listed, for its own further use."""

    @cached_property
    def ids(self) -> set[str]:
        return {run.id for run in self.runs} | {schedule.id for schedule in self.recurring}

    @cached_property
    def attempts(self) -> list[tuple[Attempt, Run]]:
        """Every start that this tool made, oldest first."""
        found = [(run.attempt, run) for run in self.runs if run.attempt]
        return sorted(found, key=lambda pair: (pair[0].sequence, pair[0].time))

    def latest(self, launch: str | None) -> tuple[Attempt, Run] | None:
        """The attempt that decides what a re-run of `launch` does."""
        own = [pair for pair in reversed(self.attempts) if pair[0].launch == launch]
        return max(
            own, key=lambda x: (x[0].number, x[1].state is not State.WITHDRAWN), default=None
        )

    def runs_of(self, attempt: Attempt | None) -> list[Run]:
        """One run, unless a gateway repeated the start or two launches missed each other."""
        key = attempt and (attempt.launch, attempt.number)
        return [run for each, run in self.attempts if (each.launch, each.number) == key]

    def runs_of_latest(self, launch: str | None) -> list[Run]:
        return self.runs_of(latest[0] if (latest := self.latest(launch)) else None)

    def seen_by(self, launch: str, key: str | None) -> "Snapshot":
        """Without what other launches do under overlap keys that do not conflict with `key`."""

        def matters(other: Attempt | Reservation | Place | None) -> bool:
            return not other or other.launch == launch or conflict(key, other.key)

        return replace(
            self,
            runs=tuple(run for run in self.runs if matters(run.attempt)),
            reservations=tuple(filter(matters, self.reservations)),
            places=tuple(filter(matters, self.places)),
        )

    def durations(self, key: str | None) -> list[float]:
        """How long the latest three successful runs took: those with this key, if any was read."""
        runs = [run for run in self.runs if run.state is State.SUCCEEDED]
        runs = [run for run in runs if run.key == key] or runs
        took = [run.duration for run in sorted(runs, key=lambda run: run.ended or 0)]
        return [seconds for seconds in took if seconds is not None and seconds >= 0][-3:]
