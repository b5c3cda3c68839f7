"""`jobs` and `history`. Times are ISO 8601, in UTC, and data is JSON text with every digit."""

from contextlib import suppress
from dataclasses import dataclass

from ..model.errors import Failure
from ..model.runs import Run, Snapshot, State
from ..model.scheduler import Scheduler
from ..output.redaction import Secrets
from ..output.text import excerpt, stamp
from ..settings import data as job_data
from ..timing.timer import Overdue, Timer

_LOG_PATIENCE = 20


@dataclass(frozen=True, kw_only=True)
class ScheduleEntry:
    job_name: str
    schedule_id: str
    active: bool
    recurrence: str | None
    next_run_at: str | None
    description: str
    data: str | None


@dataclass(frozen=True, kw_only=True)
class JobEntry:
    job_name: str
    job_id: int | str
    active: bool
    description: str
    schedules: list[ScheduleEntry] | None


@dataclass(frozen=True, kw_only=True)
class RunEntry:
    schedule_id: str
    run_id: str | None
    recurring: bool
    launch_id: str | None
    attempt: int | None
    started_by: str
    result: str
    run_status: str | None
    run_state: str | None
    started_at: str | None
    completed_at: str | None
    duration: float | None
    error: str | None


@dataclass(frozen=True, kw_only=True)
class History:
    job_name: str
    job_id: int | str
    active: bool
    schedules: list[ScheduleEntry]
    runs: list[RunEntry]


def jobs(scheduler: Scheduler, *, schedules: bool) -> list[JobEntry]:
    return [
        JobEntry(
            job_name=job.name,
            job_id=job.id,
            active=job.active,
            description=job.description,
            schedules=_recurring(scheduler, scheduler.snapshot(job.name)) if schedules else None,
        )
        for job in sorted(scheduler.jobs(), key=lambda job: job.name)
    ]


def history(
    scheduler: Scheduler, job_name: str, limit: int, timer: Timer, secrets: Secrets
) -> History:
    snapshot = scheduler.with_states(scheduler.snapshot(job_name), latest=limit, live=False)
    runs = [run for run in snapshot.runs if run.state is not State.UNREAD]
    latest = sorted(runs, key=_when, reverse=True)[:limit]
    return History(
        job_name=snapshot.job.name,
        job_id=snapshot.job.id,
        active=snapshot.job.active,
        schedules=_recurring(scheduler, snapshot),
        runs=[_entry(_with_error(scheduler, run, timer), secrets) for run in latest],
    )


def _when(run: Run) -> tuple[float, int]:
    marked, sequence = (run.attempt.time, run.attempt.sequence) if run.attempt else (None, 0)
    return run.started or marked or run.due or run.scheduled or 0, sequence


def _with_error(scheduler: Scheduler, run: Run, timer: Timer) -> Run:
    """A failed run with its log, which some systems keep out of the listing."""
    if run.state is State.FAILED:
        with suppress(Failure, Overdue), timer.at_most(_LOG_PATIENCE):
            return scheduler.with_log(run)
    return run


def _entry(run: Run, secrets: Secrets) -> RunEntry:
    attempt, went_wrong = run.attempt, run.state in (State.FAILED, State.UNKNOWN)
    ours = attempt and f"launch {attempt.launch}, attempt {attempt.number}"
    silent = run.state in (State.UNKNOWN, State.UNCONFIRMED) and not run.run_id
    return RunEntry(
        schedule_id=run.schedule_id,
        run_id=run.run_id,
        recurring=bool(run.recurrence),
        launch_id=attempt.launch if attempt else None,
        attempt=attempt.number if attempt else None,
        started_by=ours or run.recurrence or run.description,
        result="no log" if silent else run.state.name.lower(),
        run_status=run.status,
        run_state=run.detail,
        started_at=stamp(run.started),
        completed_at=stamp(run.ended),
        duration=run.duration,
        error=excerpt(secrets.hide(run.error), 500) if went_wrong else None,
    )


def _recurring(scheduler: Scheduler, snapshot: Snapshot) -> list[ScheduleEntry]:
    entries = []
    for schedule in snapshot.recurring:
        try:
            found = scheduler.parameters_of(schedule)
            data = None if found is None else job_data.dump(found)
        except ValueError:
            data = str(schedule.data)
        entries.append(
            ScheduleEntry(
                job_name=snapshot.job.name,
                schedule_id=schedule.id,
                active=schedule.active,
                recurrence=schedule.recurrence,
                next_run_at=stamp(schedule.due) if schedule.active else None,
                description=schedule.description,
                data=data,
            )
        )
    return entries
