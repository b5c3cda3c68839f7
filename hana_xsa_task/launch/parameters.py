"""Which parameters a launch sends: given, or copied from another schedule."""

import re
from collections.abc import Sequence

from .. import data as job_data
from ..files import read_text
from ..outcome import Ended, Invalid, Outcome
from ..schedulers.model import Job, Schedule
from . import marker
from .context import Context
from .wording import NOTHING_STARTED, name

# The schedules of Stonebranch's own task bear no marker that we know of.
_CONTROLLER = re.compile(r"universal[\W_]*controller|stonebranch|(?<![a-z])uac(?![a-z])", re.I)
_OTHERS_SHOWN = 5


class Parameters:
    """Given data is read and checked at once; copied data when the job is first known."""

    def __init__(self, context: Context) -> None:
        self._context = context
        fields = context.fields
        self._to_copy = bool(fields.copy_data or fields.copy_data_from)
        self.text: str | None = None
        """What the scheduler is sent. None: no parameters."""
        for key in (key for key, text in fields.set.items() if not text):
            context.journal.warn(f"{key} is set to an empty text. Is a variable missing?")
        if self._to_copy:
            context.scheduler.encode(None, {})  # Whatever else a start lacks is known now.
            options = {"copy": fields.copy_data_from or True, "set": fields.set}
            self.digest = marker.digest(job_data.dump(options))
            return
        source = "data_file" if fields.data_file else "data" if fields.data else "set"
        text = (
            read_text(source, fields.data_file, context.clock) if fields.data_file else fields.data
        )
        try:
            data = None if text is None else job_data.parse(text)
            self.text = context.scheduler.encode(data, fields.set)
        except ValueError as error:
            raise Invalid(**{source: str(error)}) from None
        self.digest = marker.digest(self.text or "{}")

    def settle(self, job: Job) -> None:
        """Copy the data, if that is asked for and has not been done."""
        if not self._to_copy:
            return
        context, self._to_copy = self._context, False
        *others, source = _candidates(job.schedules, context.fields.copy_data_from)
        differing = [other for other in others if self._differs(other, source)]
        if differing and context.fields.copy_data_from:
            ids = ", ".join(schedule.id for schedule in [source, *differing[:_OTHERS_SHOWN]])
            raise Invalid(
                copy_data_from=f"fits schedules with different data; give one id of {ids}"
            )
        try:
            data = context.scheduler.data_of(source)
            self.text = context.scheduler.encode(data, context.fields.set)
        except ValueError as error:
            raise Ended(
                Outcome.NOT_STARTED,
                f"The data of {name(source)} {error}. {NOTHING_STARTED} "
                "Correct that, or give the data as a file.",
            ) from None
        tell = context.journal.tell
        tell("data", f"Copying the data of {name(source)}." + ("" if data else " It has none."))
        for other in differing[-_OTHERS_SHOWN:]:
            tell("data", f"Not copying {name(other)}, whose data differs; see copy_data_from.")
        if len(differing) > _OTHERS_SHOWN:
            tell("data", f"{len(differing) - _OTHERS_SHOWN} more schedules have different data.")

    def _differs(self, one: Schedule, other: Schedule) -> bool:
        if one.data == other.data:
            return False
        try:
            return self._context.scheduler.data_of(one) != self._context.scheduler.data_of(other)
        except ValueError:
            return True


def _candidates(schedules: Sequence[Schedule], wanted: str | None) -> list[Schedule]:
    if wanted:
        found = [schedule for schedule in schedules if schedule.id == wanted]
        found = found or [item for item in schedules if item.description.strip() == wanted]
        missing = f"No schedule of the job has the id or description {wanted}."
    else:
        found = [
            schedule
            for schedule in schedules
            if not marker.is_ours(schedule.description)
            and not _CONTROLLER.search(schedule.description)
        ]
        missing = "There is no schedule to copy data from, other than a Controller task's."
    if not found:
        advice = "See the job's schedules with `hana-xsa-task history`, or give the data as a file."
        raise Ended(Outcome.NOT_STARTED, f"{missing} {NOTHING_STARTED} {advice}")
    return found
