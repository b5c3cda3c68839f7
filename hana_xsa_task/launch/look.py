"""Looking at a job: its schedules, and the runs of the few that can matter."""

from dataclasses import dataclass, replace
from functools import cached_property

from ..schedulers.model import Job, Phase, Schedule
from . import marker
from .context import Context
from .marker import Attempt, Claim
from .verdict import Standing

_LATEST = 3
LOOK_AGAIN_AFTER = 2


@dataclass(frozen=True)
class Look:
    """A job at the scheduler's time `now`, which is `taken` on our own clock."""

    job: Job
    now: float
    taken: float = 0

    @cached_property
    def ids(self) -> set[str]:
        return {schedule.id for schedule in self.job.schedules}

    @cached_property
    def attempts(self) -> list[tuple[Attempt, Schedule]]:
        """Every start that this tool made, oldest first."""
        found = [(mark, s) for s in self._one_time if (mark := marker.attempt_in(s.description))]
        return sorted(found, key=lambda pair: (pair[0].sequence, pair[0].time))

    @cached_property
    def claims(self) -> list[tuple[Claim, Schedule]]:
        return [(mark, s) for s in self._one_time if (mark := marker.claim_in(s.description))]

    @cached_property
    def _one_time(self) -> list[Schedule]:
        # A recurring schedule is never ours, whatever was pasted into its description.
        return [schedule for schedule in self.job.schedules if not schedule.recurrence]

    def latest(self, launch: str) -> tuple[Attempt, Schedule] | None:
        """The attempt that decides what a re-run of `launch` does."""
        own = [pair for pair in reversed(self.attempts) if pair[0].launch == launch]
        return max(own, key=lambda pair: pair[0].number, default=None)

    def durations(self) -> list[float]:
        """How long the latest successful runs took, of those that were read."""
        runs = [run for schedule in self.job.schedules for run in schedule.begun]
        runs.sort(key=lambda run: run.ended or 0)
        took = [run.duration for run in runs if run.phase is Phase.SUCCEEDED]
        return [seconds for seconds in took if seconds is not None and seconds >= 0][-_LATEST:]


def glance(context: Context) -> Look:
    """List the job, and read no runs."""
    job = context.scheduler.job(context.fields.job_name)
    context.journal.learn(job_id=job.id)
    return Look(job, context.server_time(), context.clock.now())


class Looker:
    """Looks again and again, without reading a finished schedule twice."""

    def __init__(self, context: Context, launch: str) -> None:
        self._context = context
        self._launch = launch
        self._finished: dict[str, Schedule] = {}
        self._unfinished: set[str] = set()
        self._seen: set[str] | None = None

    def look(self) -> Look:
        listed = glance(self._context)
        wanted = self._wanted(listed)
        self._seen = listed.ids
        journal, own = self._context.journal, listed.latest(self._launch)
        journal.earlier = "unread" if own and own[1].id not in self._finished else "known"
        schedules = tuple(
            self._read(item, listed) if item.id in wanted and item.runs is None else item
            for item in listed.job.schedules
        )
        journal.earlier = "known"
        return replace(listed, job=replace(listed.job, schedules=schedules))

    def _wanted(self, listed: Look) -> set[str]:
        """Other inactive one-time schedules are finished, and cost no request."""
        schedules = listed.job.schedules
        wanted = {schedule.id for schedule in schedules if schedule.recurrence}
        wanted |= {schedule.id for _, schedule in listed.attempts[-_LATEST:]}
        if own := listed.latest(self._launch):
            wanted.add(own[1].id)
        if self._context.fields.if_running != "allow":
            # A schedule may turn inactive when its run begins, so what we saw appear or saw
            # under way stays in view.
            new = set() if self._seen is None else listed.ids - self._seen
            wanted |= {s.id for s in schedules if s.active} | self._unfinished | new
        return wanted - {schedule.id for _, schedule in listed.claims}

    def _read(self, schedule: Schedule, listed: Look) -> Schedule:
        if not schedule.active and schedule.id in self._finished:
            return self._finished[schedule.id]
        context = self._context
        found = context.scheduler.read(schedule)
        if context.standing(found) is Standing.SILENT and self._may_be_firing(schedule, listed):
            context.clock.sleep(LOOK_AGAIN_AFTER)
            found = context.scheduler.read(schedule)
        found = found or replace(schedule, active=False, runs=())
        if context.standing(found).under_way:
            self._unfinished.add(schedule.id)
        elif not schedule.recurrence:
            self._finished[schedule.id] = found
        return found

    def _may_be_firing(self, schedule: Schedule, listed: Look) -> bool:
        mark = marker.attempt_in(schedule.description)
        return mark is not None and (
            mark.launch == self._launch
            or listed.now - mark.time < self._context.fields.start_timeout
        )
