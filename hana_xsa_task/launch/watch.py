"""Finding a run that exists: for `watch`, or for a launch that another process began."""

from dataclasses import replace

from ..model.result import Outcome, Result, Verdict
from ..model.runs import Run, Snapshot, State
from ..model.scheduler import Scheduler
from ..settings.fields import Fields
from ..timing.retries import until_found
from ..timing.timer import Timer
from .decide import is_live


def find(snapshot: Snapshot, wanted: str | None, launch: str) -> Run | None:
    """The run with this id, or the latest of the schedule with it, of the launch, or of all."""
    if not wanted and not launch:
        read = [run for run in snapshot.runs if run.state is not State.UNREAD]
        due = [r for r in read if r.state is not State.PENDING or is_live(r, snapshot.now)]
        return max(due, key=lambda run: run.order, default=None)
    if not wanted:
        return latest[1] if (latest := snapshot.latest(launch)) else None
    wanted = wanted.lower()
    found = [r for r in snapshot.runs if wanted in (r.schedule_id.lower(), str(r.run_id).lower())]
    awaited = [
        Run(
            job_id=each.job_id, schedule_id=each.id, state=State.PENDING, recurrence=each.recurrence
        )
        for each in snapshot.recurring
        if each.id.lower() == wanted
    ]
    return next(reversed(found or awaited), None)


def find_again(started: Result, scheduler: Scheduler, timer: Timer) -> tuple[Run, list[float]]:
    """The run that a launch has `started`, and the durations of those before it."""
    id, launch = started.schedule_id or "", scheduler.traits.launch_key(started.launch_id or "")

    def look() -> Snapshot | None:
        listed = scheduler.snapshot(started.job_name or "")
        return listed if id in listed.ids else None

    if not (listed := until_found(look, scheduler.traits.time_to_show, timer)):
        return Run(job_id=started.job_id or "", schedule_id=id, state=State.UNREAD).vanished(), []
    snapshot = scheduler.with_states(listed, launch=launch, live=False)
    run = next(run for run in snapshot.runs if run.id == id)
    if started.started_at and not run.started:  # A run once seen is never forgotten.
        run = replace(run, state=State.RUNNING, run_id=started.run_id)
    return run, snapshot.durations(run.key)


def not_found(fields: Fields, wanted: str | None) -> Verdict:
    if not wanted and not fields.launch_id:
        return Verdict(Outcome.UNKNOWN, f"Job {fields.job_name} has no run that could be watched.")
    what = f"schedule or run {wanted}" if wanted else f"schedule of launch {fields.launch_id}"
    return Verdict(
        Outcome.UNKNOWN,
        f"Job {fields.job_name} has no {what}. It was never started, or the scheduler has "
        "forgotten it since. Check the id against `hana-xsa-task history`.",
    )
