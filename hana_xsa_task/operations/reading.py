"""Reading many jobs, so that one which cannot be read spoils no other."""

from collections.abc import Callable, Iterable, Mapping
from typing import NamedTuple, TypeVar

from ..model.errors import Failure, LoginRefused
from ..model.runs import Snapshot, State
from ..model.scheduler import ReadsRunsSince, Scheduler
from ..output.text import span
from ..timing.timer import Overdue, Timer

T = TypeVar("T")

_LATEST_RUNS = 5  # Of each overlap key. They tell how long a run usually takes.
_RUNS_PER_TIMEOUT = 20


class Reading(NamedTuple):
    snapshots: dict[str, Snapshot]
    errors: dict[str, Failure]
    """Why each of the other jobs could not be read."""

    def require_all(self) -> None:
        if unread := list(self.errors):
            raise Failure(
                f"These jobs could not be read, and were left as they are: {', '.join(unread)}.",
                self.errors[unread[0]].explain(),
            )


class JobReader(NamedTuple):
    """Reads several jobs together, and gives up on one that takes over `timeout` seconds."""

    scheduler: Scheduler
    timer: Timer
    timeout: float

    def read(self, names: Iterable[str]) -> Reading:
        """List these jobs."""
        return Reading(*self.for_each(self.scheduler.snapshot, names))

    def one_or_all(self, name: str | None) -> Reading:
        """A job that is named must be readable."""
        if name:
            return Reading({name: self.scheduler.snapshot(name)}, {})
        return self.read(sorted(job.name for job in self.scheduler.jobs()))

    def with_runs(self, listed: Mapping[str, Snapshot], seconds: float) -> Reading:
        """Read the states of each job's latest runs, and of all its runs of the last `seconds`."""
        if not isinstance(scheduler := self.scheduler, ReadsRunsSince):
            return Reading(dict(listed), {})

        def read(name: str) -> Snapshot:
            since = listed[name].now - seconds
            return scheduler.with_states_since(listed[name], since, latest=_LATEST_RUNS)

        counts = {name: _runs_to_read(snapshot, seconds) for name, snapshot in listed.items()}
        busy = {name: count for name, count in counts.items() if count > _RUNS_PER_TIMEOUT}
        reading = Reading(*self.for_each(read, (name for name in listed if name not in busy)))
        # A busy job gets more time, and is read alone so that its own requests go out together.
        for name, count in busy.items():
            longer = self._replace(timeout=self.timeout * count / _RUNS_PER_TIMEOUT)
            snapshots, errors = longer.for_each(read, [name])
            reading.snapshots.update(snapshots)
            reading.errors.update(errors)
        return reading

    def for_each(
        self, work: Callable[[str], T], names: Iterable[str]
    ) -> tuple[dict[str, T], dict[str, Failure]]:
        """Call `work` with each name. Return its results and its failures, both by name."""

        def one(name: str) -> T | Failure:
            try:
                with self.timer.at_most(self.timeout):
                    return work(name)
            except LoginRefused:
                raise
            except Failure as failure:
                return failure
            except Overdue as overdue:
                return Failure(f"It could not be read within {span(self.timeout)}.", overdue.cause)

        wanted = list(dict.fromkeys(names))
        results: dict[str, T] = {}
        errors: dict[str, Failure] = {}
        for name, found in zip(wanted, self.scheduler.each(one, wanted), strict=True):
            if isinstance(found, Failure):
                errors[name] = found
            else:
                results[name] = found
        return results, errors


def _runs_to_read(snapshot: Snapshot, seconds: float) -> int:
    """Estimate how many runs and recurring schedules `with_runs` will ask for."""
    unread = [run for run in snapshot.runs if run.state is State.UNREAD]
    recent = sum(run.order[0] >= snapshot.now - seconds for run in unread)
    latest = _LATEST_RUNS * len({run.key for run in unread})
    return min(recent + latest, len(unread)) + len(snapshot.recurring)
