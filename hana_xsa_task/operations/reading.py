"""Reading many jobs, so that one which cannot be read spoils no other."""

from collections.abc import Iterable
from typing import NamedTuple

from ..model.errors import Failure, LoginRefused
from ..model.runs import Snapshot
from ..model.scheduler import Scheduler
from ..output.text import span
from ..timing.timer import Overdue, Timer


class Reading(NamedTuple):
    snapshots: dict[str, Snapshot]
    errors: dict[str, str]
    """Why each of the other jobs could not be read."""

    def require_all(self) -> None:
        if unread := list(self.errors):
            raise Failure(
                f"These jobs could not be read, and were left as they are: {', '.join(unread)}.",
                self.errors[unread[0]],
            )


class JobReader(NamedTuple):
    """It gives each job `patience` seconds."""

    scheduler: Scheduler
    timer: Timer
    patience: float

    def read(self, names: Iterable[str], *, runs: int = 0) -> Reading:
        """With `runs`, the states of so many of the latest runs are read too."""

        def one(name: str) -> Snapshot | str:
            try:
                with self.timer.at_most(self.patience):
                    listed = self.scheduler.snapshot(name)
                    return self.scheduler.with_states(listed, latest=runs) if runs else listed
            except LoginRefused:
                raise
            except Failure as failure:
                return failure.explain()
            except Overdue:
                return f"It could not be read within {span(self.patience)}."

        wanted, reading = list(dict.fromkeys(names)), Reading({}, {})
        for name, found in zip(wanted, self.scheduler.each(one, wanted), strict=True):
            if isinstance(found, str):
                reading.errors[name] = found
            else:
                reading.snapshots[name] = found
        return reading

    def one_or_all(self, name: str | None) -> Reading:
        """A job that is named must be readable."""
        if name:
            return Reading({name: self.scheduler.snapshot(name)}, {})
        return self.read(sorted(job.name for job in self.scheduler.jobs()))
