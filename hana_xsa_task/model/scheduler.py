"""What launches and operations need from a system: `Scheduler`, and what only some can do.

A method raises Failure when the system refuses it or stays unavailable. `reserve` and `start` are
sent once, and their Failure says whether they may have worked. All else is retried.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol, TypeVar, runtime_checkable

from ..settings.data import Data, Steps
from .errors import NoSuchJob
from .runs import Attempt, Job, Place, Reservation, Run, Schedule, Snapshot

T = TypeVar("T")
R = TypeVar("R")


@dataclass(frozen=True, kw_only=True)
class Traits:
    """What a system can store and guarantee."""

    reservations_reach: Literal["everyone", "this machine", "nobody"]
    """Which other launches see a reservation, and so cannot start beside it."""
    time_to_show: float
    """How long a run may be missing from a listing or a poll before that is believed."""
    has_boxes: bool
    """Whether the texts true and false always mean a ticked and an unticked box."""
    launch_key: Callable[[str], str]
    """A launch id as an Attempt holds it."""
    digest: Callable[[str], str]
    """A launch's data as an Attempt holds it."""
    key_digest: Callable[[str], str]
    """An overlap key as an Attempt holds it."""
    starts_its_reservation: bool = False
    """Whether the reservation is the job itself, so that every start needs one."""
    copies_by_default: bool = False
    """Whether a launch without data takes that of the job's own schedules."""
    ignores_wrong_parameters: bool = False
    """Whether it may drop one without a word, so that they are checked before every start."""
    needs_a_data_source: bool = False
    """Whether a job's data is only in its schedules, so that a start without any sends none."""
    withdrawal_can_abort: bool = False
    """Whether a withdrawal aborts a job that begins in that very moment."""
    log_retention: float | None = None
    """After how many seconds it deletes a run's log and result, but goes on listing the start."""


class Scheduler(Protocol):
    traits: Traits
    address: str
    """The system as output names it: its host and port, and the client on ABAP systems."""

    def now(self) -> float:
        """The time by the system's clock, as well as its latest reply tells."""

    def slowdown(self) -> float:
        """How many times slower than usual it would like to be polled."""

    def close(self) -> None:
        """Let go of its connections. A later call opens new ones."""

    def each(self, work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
        """As `map`, for work whose requests may go out together. See `timing.together`."""

    def jobs(self) -> Iterator[Job]: ...

    def snapshot(self, name: str) -> Snapshot:
        """List a job. A run whose state costs a further request is UNREAD."""

    def with_states(
        self,
        snapshot: Snapshot,
        *,
        launch: str | None = None,
        key: str | None = None,
        latest: int = 3,
        live: bool = True,
    ) -> Snapshot:
        """The snapshot with the runs that matter read.

        They are the `latest` few, the last attempt of `launch` and, with `live`, all that may be
        live and conflict with the overlap `key`.
        """

    def data_sources(self, snapshot: Snapshot, wanted: str | None) -> list[Schedule]:
        """The schedules that the id or description `wanted` may mean, or else the job's own."""

    def parameters_of(self, schedule: Schedule) -> Data | None:
        """ValueError if they make no sense."""

    def split(self, data: Data) -> Steps:
        """The parameters of each step, as overrides see them. ValueError if they make no sense."""

    def encode(self, steps: Steps) -> str | None:
        """The parameters as `start` sends them. ValueError if they cannot be sent."""

    def reserve(
        self, job: Job, wanted: Reservation, attempt: Attempt, parameters: str | None
    ) -> Reservation | None:
        """Store something that rivals' snapshots list and that cannot run. None if it cannot."""

    def discard(self, job: Job, reservation: Reservation) -> None:
        """Remove a reservation that has done its work or has expired. Never removes a run."""

    def start(
        self, job: Job, attempt: Attempt, parameters: str | None, reservation: Reservation | None
    ) -> Run: ...

    def poll(self, run: Run) -> Run | None:
        """The run as it is now. None if the system does not know it."""

    def withdraw(self, run: Run, settle: float) -> Run | None:
        """Keep a run from beginning, if it has not, and poll it after at most `settle` seconds."""

    def with_log(self, run: Run) -> Run:
        """A run that has ended, with whatever of its log costs a further request."""


@runtime_checkable
class ReadsRunsSince(Protocol):
    """A system whose snapshots hold UNREAD runs implements this for `status`."""

    def with_states_since(self, snapshot: Snapshot, since: float, *, latest: int) -> Snapshot:
        """Do what `with_states` does, and also read every run that ended at `since` or later."""


@runtime_checkable
class FindsUnlistedJobs(Protocol):
    def unlisted_jobs(self, seconds: float, *, besides: Iterable[str]) -> list[Snapshot]:
        """Return the jobs, `besides` those named, with a run of ours in the last `seconds`.

        Their names are not known, so each has the mask that finds its runs in place of one.
        """


@runtime_checkable
class Aborts(Protocol):
    def abort(self, run: Run) -> bool:
        """Ask for a run that has begun to be stopped. Whether the system has agreed to that."""


@runtime_checkable
class ChecksParameters(Protocol):
    def check_parameters(self, job: Job, parameters: str | None) -> list[str]:
        """Have a start checked without making it. Returns warnings, or raises Invalid."""

    def as_started(self, parameters: str | None) -> str | None:
        """Return the parameters with whatever the start adds to them, for a dry run to show."""


@runtime_checkable
class Queues(Protocol):
    def add_place(self, job: Job, place: Place) -> Place:
        """Store something that rivals' snapshots list and that cannot run. Sent once."""

    def remove_place(self, job: Job, place: Place) -> None: ...


@runtime_checkable
class SwitchesSchedules(Protocol):
    def switch(self, schedule: Schedule, *, active: bool) -> None: ...

    def is_overdue(self, schedule: Schedule, due: float | None) -> bool:
        """Whether switching it on may run the job at once. It was `due` when it went off."""


@runtime_checkable
class Prunes(Protocol):
    def leftovers(self, snapshot: Snapshot, older_than: float) -> list[list[Schedule]]:
        """Return what this tool left of that age, with one list for each launch id.

        Each list is to be deleted in its order, and only as far as the first that must be kept.
        """

    def is_prunable(self, leftover: Schedule, older_than: float) -> bool:
        """Whether nothing is lost with it but a known result of that age."""

    def delete(self, leftover: Schedule) -> None: ...


class Finding(NamedTuple):
    """An assumption of one system alone. `holds` is None if it could not be tried."""

    name: str
    holds: bool | None
    detail: str


class Observer(Protocol):
    """What a system's replies have shown since `observe` was called."""

    quirks: dict[str, object]
    """By the names of the mock's settings."""
    unknown_id: str
    """A well-formed id that no run has."""
    verifies_tls: bool
    replies: int
    admitted: bool
    tells_time: bool
    stamps_ahead: float
    """How far its own timestamps have been ahead of the time that its replies tell."""

    def probe(self, snapshot: Snapshot) -> None:
        """Make the reads that show what ordinary requests do not."""

    def findings(self, *, write: bool) -> Iterable[Finding]:
        """They change nothing, but only with `write` do they call what could."""


@runtime_checkable
class Observes(Protocol):
    def observe(self) -> Observer: ...


def no_such_job(name: str, host: str, others: Iterable[Job]) -> NoSuchJob:
    from difflib import get_close_matches

    jobs, what = list(others), f"404, Job Not Found: {host} has no job named {name}."
    # A job template that a user saves gets a generated name, and people know only its text.
    if described := [job.name for job in jobs if job.description.casefold() == name.casefold()]:
        return NoSuchJob(
            what, f"That is the text of {' and '.join(described[:3])}: give that name."
        )
    names = {job.name.casefold(): job.name for job in jobs}
    # Registered names have the application's route in front of the file name that people know.
    near = [other for other in names if name.casefold() in other]
    near += get_close_matches(name.casefold(), names)
    nearest = ", ".join([names[other] for other in dict.fromkeys(near)][:3])
    return NoSuchJob(
        what,
        f"Check the job name. The nearest: {nearest}."
        if nearest
        else "Check the job name against `hana-xsa-task jobs`.",
    )
