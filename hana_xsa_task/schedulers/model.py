"""What a launch needs from a scheduler, in the operator's words: job, schedule, run.

Times are seconds since the epoch on the scheduler's clock. A method raises Failure when the
scheduler refuses it or stays unavailable.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, Protocol

from ..data import Data, Steps
from ..outcome import LogLine
from ..transport.client import Client
from ..transport.failures import Failure

DESCRIPTION_LIMIT = 120


class Phase(Enum):
    PENDING = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()
    UNKNOWN = auto()  # Over, but nobody can say how it went.
    UNREADABLE = auto()  # A status that we do not know.


@dataclass(frozen=True, slots=True)
class Run:
    """`status` and `state` are the scheduler's own words, `phase` is what they mean."""

    id: str
    phase: Phase
    status: str | None
    state: str | None
    http_status: int | str | None = None
    scheduled: float | None = None
    started: float | None = None
    ended: float | None = None
    log: tuple[LogLine, ...] = ()
    error: str = ""
    aborting: bool = False

    @property
    def duration(self) -> float | None:
        return None if self.started is None or self.ended is None else self.ended - self.started


@dataclass(frozen=True, slots=True)
class Schedule:
    id: str
    job_id: int | str
    description: str
    active: bool
    recurrence: str | None = None  # Such as `cron * * * * 2 0 0`; None for a one-time schedule.
    series: str | None = None  # What the runs of one periodic application job have in common.
    due: float | None = None
    expires: float | None = None
    changed: float | None = None
    data: Any = None  # As the listing has it. `Scheduler.data_of` reads it.
    runs: tuple[Run, ...] | None = None  # Oldest first; None until they have been read.

    @property
    def begun(self) -> list[Run]:
        return [run for run in self.runs or () if run.phase is not Phase.PENDING]


@dataclass(frozen=True, slots=True)
class Job:
    id: int | str
    name: str
    description: str = ""
    active: bool = True
    expires: float | None = None
    schedules: tuple[Schedule, ...] = ()


class Editor(Protocol):
    """Changes to schedules, on a scheduler that keeps them as things of their own."""

    def note(self, job: Job, description: str) -> Schedule:
        """Add a schedule that never fires. Sent once."""

    def switch(self, schedule: Schedule, *, active: bool) -> None: ...

    def delete(self, schedule: Schedule, patience: float | None = None) -> None: ...


class Scheduler(Protocol):
    has_boxes: bool
    """Whether true and false always mean a ticked and an unticked box."""

    @property
    def client(self) -> Client: ...

    @property
    def editor(self) -> Editor | None: ...

    def jobs(self) -> Iterator[Job]:
        """Every job, without its schedules."""

    def job(self, name: str) -> Job:
        """One job with all its schedules."""

    def read(self, schedule: Schedule) -> Schedule | None:
        """The schedule as it is now, with its runs. None if it is gone."""

    def with_log(self, schedule: Schedule) -> Schedule:
        """A schedule that was read, with whatever its runs' logs cost a further request."""

    def data_of(self, schedule: Schedule) -> Data | None:
        """The schedule's parameters. ValueError if they make no sense."""

    def split(self, data: Data) -> Steps:
        """The parameters of each step, as overrides see them. ValueError if they make no sense."""

    def encode(self, steps: Steps) -> str | None:
        """The parameters as `start` sends them. ValueError if they cannot be sent."""

    def rehearse(self, job: Job, parameters: str | None) -> list[str]:
        """Have the scheduler check a start without making it, if it can. Returns its warnings."""

    def start(self, job: Job, description: str, parameters: str | None) -> Schedule:
        """Run the job now. Sent once: a Failure says whether it may have worked."""

    def withdraw(self, schedule: Schedule, description: str, settle: float) -> Schedule | None:
        """Keep a schedule from firing, if it has not, and read it.

        It has `description` if that worked and was recorded. A run may take `settle` seconds
        to show.
        """

    def abort(self, schedule: Schedule) -> bool:
        """Stop a run that has begun. False, at once, if this scheduler cannot."""


def no_such_job(name: str, host: str, others: Iterable[Job]) -> Failure:
    from difflib import get_close_matches

    names = {job.name.casefold(): job.name for job in others}
    # Registered names have the application's route in front of the file name that people know.
    near = [other for other in names if name.casefold() in other]
    near += get_close_matches(name.casefold(), names)
    nearest = ", ".join([names[other] for other in dict.fromkeys(near)][:3])
    return Failure(
        f"404, Job Not Found: {host} has no job named {name}.",
        f"Check the job name. The nearest: {nearest}."
        if nearest
        else "Check the job name against `hana-xsa-task jobs`.",
    )
