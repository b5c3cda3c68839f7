"""Finding the run that `watch` is to follow."""

from dataclasses import replace

from ..outcome import Ended, Outcome
from . import marker
from .context import Context
from .look import Looker


def find(context: Context, schedule_id: str | None) -> list[float]:
    """Put the schedule with this id or run id, or else the launch id's latest, in the journal.

    Returns the durations of the job's latest runs.
    """
    journal, launch_id = context.journal, context.fields.launch_id
    launch = marker.launch_key(launch_id or "")
    look = Looker(context, launch).look()
    if schedule_id:
        wanted, schedules = schedule_id.lower(), look.job.schedules
        found = [replace(item, runs=None) for item in schedules if item.id.lower() == wanted]
        # A recurring schedule has many runs, and the Follower stays with the one that it is given.
        runs = [(item, run) for item in schedules for run in item.begun]
        found += [replace(item, runs=(run,)) for item, run in runs if run.id.lower() == wanted]
    else:
        latest = look.latest(launch)
        found = [replace(latest[1], runs=None)] if latest else []
    if not found:
        wanted = (
            f"schedule or run {schedule_id}" if schedule_id else f"schedule of launch {launch_id}"
        )
        raise Ended(
            Outcome.UNKNOWN,
            f"Job {look.job.name} has no {wanted}. It was never stored, or the scheduler has "
            "forgotten it since. Check the id against `hana-xsa-task history`.",
        )
    attempt = marker.attempt_in(found[0].description)
    journal.adopt(found[0], attempt)
    if not attempt or attempt.launch != launch:
        journal.learn(launch_id=attempt and attempt.launch)
    journal.tell("attached", f"Watching schedule {found[0].id}.")
    return look.durations()
