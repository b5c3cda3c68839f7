"""An operator's work around launches: looking at history, switching back on, pruning."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

from .launch import marker
from .launch.look import Look
from .launch.verdict import Standing, standing
from .outcome import Invalid
from .schedulers.model import Editor, Job, Phase, Run, Schedule, Scheduler
from .transport.failures import Failure

Row = tuple[Schedule, Run | None]

LOG_RETENTION = 15 * 86400


def history(scheduler: Scheduler, job: Job, limit: int) -> list[Row]:
    """The latest runs, newest first. A one-time schedule that has none stands for itself."""
    recurring = [schedule for schedule in job.schedules if schedule.recurrence]
    one_time = [
        schedule
        for schedule in job.schedules
        if not schedule.recurrence and not marker.claim_in(schedule.description)
    ]
    # The list has no order. Those that tell no time get a share of their own.
    when = {schedule.id: _when(schedule) for schedule in one_time}
    dated = sorted((s for s in one_time if when[s.id][0]), key=lambda s: when[s.id])
    undated = [schedule for schedule in one_time if not when[schedule.id][0]]
    rows: list[Row] = []
    for listed in [*recurring, *dated[-limit:], *undated[-limit:]]:
        if schedule := listed if listed.runs is not None else scheduler.read(listed):
            rows += [(schedule, run) for run in schedule.begun]
            if not schedule.begun and not schedule.recurrence:
                rows.append((schedule, None))

    def began(row: Row) -> tuple[float, int]:
        (moment, sequence), run = _when(row[0]), row[1]
        return (run and (run.started or run.scheduled)) or moment, sequence

    return [_with_error(scheduler, *row) for row in sorted(rows, key=began, reverse=True)[:limit]]


def _with_error(scheduler: Scheduler, schedule: Schedule, run: Run | None) -> Row:
    """A failed run with its log, which some schedulers keep out of the listing."""
    if run and run.phase is Phase.FAILED:
        with suppress(Failure):
            [run] = scheduler.with_log(replace(schedule, runs=(run,))).begun
    return schedule, run


def to_activate(job: Job, ids: Sequence[str]) -> list[Schedule]:
    """The recurring schedules with these ids, if all of them are that."""
    known = {schedule.id.lower(): schedule for schedule in job.schedules}
    found = {}
    for wanted in ids:
        if not (schedule := known.get(wanted.strip().lower())):
            raise Failure(
                f"Job {job.name} has no schedule {wanted}. Nothing was changed.",
                "`hana-xsa-task history` lists its recurring schedules.",
            )
        if not schedule.recurrence:
            raise Invalid(schedule_ids=f"{wanted} is a one-time schedule, and would run the job")
        found[schedule.id] = schedule
    return list(found.values())


def old_schedules(scheduler: Scheduler, job: Job, older_than: float) -> list[Schedule]:
    """What `prune` considers. Oldest first, so that a launch's latest attempt goes last."""
    look = Look(job, scheduler.client.server_time())
    before = look.now - older_than
    claims = [schedule for claim, schedule in look.claims if claim.until < before]
    return claims + [s for mark, s in look.attempts if mark.time <= before and not s.active]


def is_prunable(scheduler: Scheduler, listed: Schedule, older_than: float) -> bool:
    """Whether one of `old_schedules` is finished with a known result, withdrawn or expired."""
    if not (mark := marker.attempt_in(listed.description)):
        return True  # An expired claim.
    schedule, now = scheduler.read(listed), scheduler.client.server_time()
    if not schedule or any((run.ended or 0) > now - older_than for run in schedule.begun):
        return False
    stands = standing(schedule, now, stale_after=float("inf"))
    expired = stands is Standing.SILENT and now - mark.time > LOG_RETENTION
    return expired or stands in (Standing.SUCCEEDED, Standing.FAILED, Standing.WITHDRAWN)


def editor_of(scheduler: Scheduler) -> Editor:
    if not scheduler.editor:
        raise Invalid(system="this command does not apply to it: it has no schedules to change")
    return scheduler.editor


def _when(schedule: Schedule) -> tuple[float, int]:
    if mark := marker.attempt_in(schedule.description):
        return mark.time, mark.sequence
    return schedule.due or schedule.changed or 0, 0
