"""The Job Scheduler's schedules, and what they mean as runs. The one place that decides that."""

from dataclasses import dataclass, replace

from ...model.runs import Attempt, Job, Place, Reservation, Run, Schedule, Snapshot, State
from .. import markers

_GRACE = 60
_MOST_LOGS = 200  # The scheduler sends no more for one schedule.


@dataclass(frozen=True, kw_only=True, slots=True)
class Record(Schedule):
    """A schedule as the scheduler keeps it. `logs` is None until they have been read."""

    expires: float | None = None
    changed: float | None = None
    attempt: Attempt | None = None
    claim: Reservation | None = None
    place: Place | None = None
    logs: tuple[Run, ...] | None = None  # Oldest first.
    missing: bool = False
    """It is listed, but the read did not find it."""
    unreadable: str = ""
    """Why its logs cannot be had."""
    unconfirmed: bool = False
    """It shows no run, but one may still show."""

    @property
    def time(self) -> float | None:
        """When a one-time schedule was due, by the best record there is."""
        return self.attempt.time if self.attempt else self.due or self.changed

    @property
    def begun(self) -> list[Run]:
        return [entry for entry in self.logs or () if entry.state is not State.PENDING]

    @property
    def is_silent(self) -> bool:
        """Whether it is over with no word of a run: fired a moment ago, expired or switched off."""
        return not (
            self.active or self.begun or self.recurrence or markers.is_withdrawn(self.description)
        )

    def runs(self) -> list[Run]:
        if self.recurrence:
            return [self._own(entry) for entry in self.begun] or [self.run()] * self.unconfirmed
        return [] if self.claim or self.place else [self.run()]

    def run(self) -> Run:
        """A one-time schedule as one run, however many records of it the scheduler has."""
        if begun := self.begun:
            return self._own(_merged(begun))
        reason = ""
        if self.logs is None:
            state = State.UNREAD
        elif self.unconfirmed:
            state = State.UNCONFIRMED
        elif self.unreadable and not self.active:
            state, reason = State.UNKNOWN, f"The log of schedule {self.id} cannot be read"
        elif self.is_silent or (self.recurrence and not self.active):
            state = State.UNKNOWN
            reason = (
                f"Schedule {self.id} is inactive and shows no run: its log may have expired, "
                "or somebody switched it off"
            )
        else:
            state = State.PENDING if self.active else State.WITHDRAWN
        if self.logs:
            return self._own(replace(self.logs[-1], state=state, reason=reason))
        return Run(
            job_id=self.job_id,
            schedule_id=self.id,
            state=state,
            reason=reason,
            attempt=self.attempt,
            recurrence=self.recurrence,
            description=self.description,
            due=self.due or self.changed,
            expires=self.expires,
        )

    def _own(self, entry: Run) -> Run:
        return replace(
            entry,
            attempt=self.attempt,
            recurrence=self.recurrence,
            description=self.description,
            due=self.due,
            expires=self.expires,
        )


def snapshot_of(job: Job, records: list[Record], now: float, taken: float) -> Snapshot:
    cut = [run for each in records if len(each.logs or ()) >= _MOST_LOGS for run in each.begun[:1]]
    return Snapshot(
        job=job,
        now=now,
        taken=taken,
        runs=tuple(run for record in records for run in record.runs()),
        reservations=tuple(record.claim for record in records if record.claim),
        places=tuple(record.place for record in records if record.place),
        recurring=tuple(
            replace(record, will_fire=_will_fire(record, now))
            for record in records
            if record.recurrence
        ),
        incomplete=any(record.unreadable or record.missing for record in records),
        cut_at=max((run.order[0] for run in cut), default=None),
        listing=records,
    )


def _merged(begun: list[Run]) -> Run:
    last = replace(begun[-1], log=tuple(line for entry in begun for line in entry.log))
    for state in (State.UNREADABLE, State.RUNNING):
        if unfinished := [entry for entry in begun if entry.state is state]:
            return replace(unfinished[-1], log=last.log)
    if len({entry.state for entry in begun}) > 1:
        reason = f"Schedule {last.schedule_id} has several runs, and their results differ"
        return replace(last, state=State.UNKNOWN, reason=reason)
    return last


def _will_fire(record: Record, now: float) -> bool:
    """A cron date in the past, as people set it to retire a schedule, has no next firing."""
    queued = any(entry.state is State.PENDING for entry in record.logs or ())
    ahead = queued if record.due is None else record.due > now - _GRACE
    return record.active and ahead and (record.expires is None or record.expires > now)
