"""Finding the run that `watch` is to follow."""

from ..model.result import Outcome, Verdict
from ..model.runs import Run, Snapshot, State
from ..settings.fields import Fields


def find(snapshot: Snapshot, wanted: str | None, launch: str) -> Run | None:
    """The run with this id, the latest of the schedule with it, or else the launch id's latest."""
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


def not_found(fields: Fields, wanted: str | None) -> Verdict:
    what = f"schedule or run {wanted}" if wanted else f"schedule of launch {fields.launch_id}"
    return Verdict(
        Outcome.UNKNOWN,
        f"Job {fields.job_name} has no {what}. It was never stored, or the scheduler has "
        "forgotten it since. Check the id against `hana-xsa-task history`.",
    )
