"""`jobs` and `history`."""

from collections.abc import Sequence

from .. import data, upkeep
from ..launch import marker
from ..launch.verdict import standing
from ..outcome import Invalid
from ..schedulers.model import Job, Phase, Run, Schedule
from ..text import excerpt, span, stamp
from .display import bar
from .operating import Desk, Document

_BAR = 10


def jobs(desk: Desk, *, schedules: bool) -> Document:
    found = sorted(desk.scheduler.jobs(), key=lambda job: job.name)
    listed: list[Document] = [
        {
            "job_name": job.name,
            "job_id": job.id,
            "active": job.active,
            "description": job.description,
        }
        for job in found
    ]
    desk.table(
        ["JOB", "ID", "ACTIVE", "DESCRIPTION"],
        [[j.name, j.id != j.name and j.id, _yes(j.active), j.description] for j in found],
    )
    if schedules:
        for entry in listed:
            entry["schedules"] = _recurring(desk, desk.scheduler.job(entry["job_name"]))
        _show_recurring(desk, [row for entry in listed for row in entry["schedules"]])
    return {"jobs": listed}


def history(desk: Desk, *, limit: str) -> Document:
    if not limit.strip().isdecimal() or len(limit) > 9 or not int(limit):
        raise Invalid(limit="must be a whole number above 0")
    job = desk.job()
    recurring = _recurring(desk, job)
    runs = [_run(desk, *row) for row in upkeep.history(desk.scheduler, job, int(limit))]
    desk.say(f"History of {job.name}" + ("." if job.active else ", which is inactive."))
    _show_recurring(desk, recurring, from_column=1)
    _show_runs(desk, runs)
    return {"job_name": job.name, "job_id": job.id, "schedules": recurring, "runs": runs}


def _recurring(desk: Desk, job: Job) -> list[Document]:
    return [
        {
            "job_name": job.name,
            "schedule_id": schedule.id,
            "active": schedule.active,
            "recurrence": schedule.recurrence,
            "next_run_at": stamp(schedule.due) if schedule.active else None,
            "description": schedule.description,
            "data": _data(desk, schedule),
        }
        for schedule in job.schedules
        if schedule.recurrence
    ]


def _data(desk: Desk, schedule: Schedule) -> str | None:
    """As JSON text, which keeps every digit."""
    try:
        found = desk.scheduler.data_of(schedule)
    except ValueError:
        return str(schedule.data)
    return None if found is None else data.dump(found)


def _run(desk: Desk, schedule: Schedule, run: Run | None) -> Document:
    attempt = marker.attempt_in(schedule.description)
    unfired = standing(schedule, 0, float("inf")).name.lower().replace("silent", "no log")
    went_wrong = run and run.phase in (Phase.FAILED, Phase.UNKNOWN)
    return {
        "schedule_id": schedule.id,
        "run_id": run and run.id,
        "recurring": bool(schedule.recurrence),
        "launch_id": attempt and attempt.launch,
        "attempt": attempt and attempt.number,
        "started_by": f"launch {attempt.launch}, attempt {attempt.number}"
        if attempt
        else schedule.recurrence or schedule.description,
        "result": run.phase.name.lower() if run else unfired,
        "run_status": run and run.status,
        "run_state": run and run.state,
        "started_at": run and stamp(run.started),
        "completed_at": run and stamp(run.ended),
        "duration": run and run.duration,
        "error": excerpt(desk.secrets.hide(run.error), 500) if run and went_wrong else None,
    }


def _show_recurring(desk: Desk, schedules: Sequence[Document], from_column: int = 0) -> None:
    desk.say("")
    if not schedules:
        desk.say("No recurring schedules.")
        return
    header = ["JOB", "RECURRING SCHEDULE", "ACTIVE", "WHEN", "NEXT RUN", "DESCRIPTION", "DATA"]
    rows = [entry | {"active": _yes(entry["active"])} for entry in schedules]
    desk.table(header[from_column:], [list(row.values())[from_column:] for row in rows])


def _show_runs(desk: Desk, runs: Sequence[Document]) -> None:
    desk.say("")
    if not runs:
        desk.say("No runs.")
        return
    longest = max(run["duration"] or 0 for run in runs) or 1
    rows = []
    for run in runs:
        took = run["duration"]
        duration = [None, None] if took is None else [span(took), bar(took / longest, _BAR)]
        origin, error = excerpt(desk.secrets.hide(run["started_by"]), 60), run["error"] or ""
        key = run["run_id" if run["recurring"] else "schedule_id"]
        rows.append([run["started_at"], run["result"], *duration, key, origin, excerpt(error, 100)])
    desk.table(["STARTED", "RESULT", "TOOK", "", "ID TO WATCH", "STARTED BY", "ERROR"], rows)


def _yes(value: bool) -> str:
    return "yes" if value else "no"
