"""Which schedules a launch may copy its parameters from."""

import re
from collections.abc import Sequence

from ..model.runs import Schedule
from . import markers

LAST = "@last"
# The schedules of Stonebranch's own task bear no marker that we know of.
_CONTROLLER = re.compile(r"universal[\W_]*controller|stonebranch|(?<![a-z])uac(?![a-z])", re.I)


def named(schedules: Sequence[Schedule], wanted: str) -> list[Schedule]:
    by_id = [schedule for schedule in schedules if schedule.id.lower() == wanted.lower()]
    return by_id or [schedule for schedule in schedules if schedule.description.strip() == wanted]


def is_the_jobs_own(schedule: Schedule) -> bool:
    """Whether neither this tool nor a Controller's task made it. Both make only one-time ones."""
    if schedule.recurrence:
        return True
    return not (markers.is_ours(schedule.description) or _CONTROLLER.search(schedule.description))
