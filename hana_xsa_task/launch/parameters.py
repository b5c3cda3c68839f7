"""Which parameters a launch sends: given, or copied from another schedule, and then overridden."""

import re
from collections.abc import Sequence

from .. import data as job_data
from .. import overrides
from ..files import read_text
from ..outcome import Ended, Invalid, Outcome
from ..schedulers.model import Job, Schedule
from ..text import excerpt, ref
from . import marker
from .context import Context
from .wording import NOTHING_STARTED, name

LAST = "@last"
# The schedules of Stonebranch's own task bear no marker that we know of.
_CONTROLLER = re.compile(r"universal[\W_]*controller|stonebranch|(?<![a-z])uac(?![a-z])", re.I)
_MOST_SHOWN = 10


class Parameters:
    """Given data is read and checked at once; copied data when the job is first known."""

    def __init__(self, context: Context) -> None:
        self._context = context
        fields = context.fields
        self._to_copy = bool(fields.copy_data or fields.copy_data_from)
        self.text: str | None = None
        """What the scheduler is sent. None: no parameters."""
        self.source: str | None = None
        """The id of the schedule that was copied, or the field that gave the data."""
        if self._to_copy:
            context.scheduler.encode({})  # Whatever else a start lacks is known now.
            if fields.copy_data_from == LAST and fields.system != "job-scheduler":
                raise Invalid(copy_data_from=f"{LAST} does not apply to this system; give an id")
            # Without set_json these are the options that release 1.0.0 digests.
            options = {"copy": fields.copy_data_from or True, "set": fields.set}
            more = {"set_json": fields.set_json} if fields.set_json else {}
            self.digest = marker.digest(job_data.dump(options | more))
            return
        given = (name for name in ("data_file", "data", "set", "set_json") if getattr(fields, name))
        self.source = source = next(given, None)
        text = fields.data
        if fields.data_file:
            text = read_text("data_file", fields.data_file, context.clock)
        try:
            steps = {} if text is None else context.scheduler.split(job_data.parse(text))
            self.text = context.scheduler.encode(self._overridden(steps))
        except ValueError as error:
            raise Invalid(**{source or "data": str(error)}) from None
        self.digest = marker.digest(self.text or "{}")

    def settle(self, job: Job) -> None:
        """Copy the data, if that is asked for and has not been done."""
        if not self._to_copy:
            return
        context, self._to_copy = self._context, False
        candidates = self._candidates(job.schedules)
        versions, errors = [], []
        for candidate in candidates:
            steps: job_data.Steps = {}
            try:
                data = context.scheduler.data_of(candidate)
                steps = {} if data is None else context.scheduler.split(data)
                steps = self._overridden(steps)
            except (ValueError, Invalid) as error:
                errors.append(error)
            versions.append(steps)
        keys = overrides.differing_keys(versions)
        if len(errors) < len(candidates) and (errors or keys):
            raise self._disagreement(candidates, keys)
        source = candidates[0]
        try:
            if errors:
                raise errors[0]
            self.text = context.scheduler.encode(versions[0])
        except ValueError as error:
            raise Invalid(**{self._field: f"the data of {name(source)} {error}"}) from None
        self.source = source.id
        none = "" if self.text else " It has none."
        context.journal.tell("data", f"Copying the data of {name(source)}.{none}")

    @property
    def _field(self) -> str:
        return "copy_data_from" if self._context.fields.copy_data_from else "copy_data"

    def _overridden(self, steps: job_data.Steps) -> job_data.Steps:
        fields, boxes = self._context.fields, self._context.scheduler.has_boxes
        return overrides.apply(steps, fields.set, fields.set_json, boxes=boxes)

    def _candidates(self, schedules: Sequence[Schedule]) -> list[Schedule]:
        """The schedules whose data could be meant, the likeliest first."""
        wanted = self._context.fields.copy_data_from
        if wanted and wanted != LAST:
            found = [item for item in schedules if item.id.lower() == wanted.lower()]
            found = found or [item for item in schedules if item.description.strip() == wanted]
            missing = f"No schedule of the job has the id or description {wanted}."
        else:
            found = [
                schedule
                for schedule in schedules
                if (schedule.series or self._context.scheduler.editor)
                and not marker.is_ours(schedule.description)
                and not _CONTROLLER.search(schedule.description)
            ]
            missing = "There is no schedule to copy data from, other than a Controller task's."
        if not found:
            advice = "See the job's schedules with `hana-xsa-task history`, or give the data."
            raise Ended(Outcome.NOT_STARTED, f"{missing} {NOTHING_STARTED} {advice}")
        if wanted == LAST:
            return found[-1:]
        # A series speaks through its next run or, if it has ended, its last.
        found.sort(key=lambda item: (bool(item.recurrence), item.active))
        first: dict[str, Schedule] = {}
        for schedule in reversed(found):
            first.setdefault(schedule.series or schedule.id, schedule)
        return list(first.values())

    def _disagreement(self, candidates: Sequence[Schedule], keys: Sequence[str]) -> Invalid:
        choices = [
            f"{ref('copy_data_from')} {item.id} ({item.recurrence or 'one-time'}, "
            f"{'on' if item.active else 'off'}, "
            f"{excerpt(self._context.journal.secrets.hide(item.description), 60) or 'no text'})"
            for item in candidates
        ]
        differ = f"differs in {_some(keys, ', ')}" if keys else "cannot all be read"
        cause = f"the data of {len(candidates)} schedules {differ}. Name the one to copy: "
        return Invalid(**{self._field: cause + _some(choices, " or ")})


def _some(items: Sequence[str], separator: str) -> str:
    more = [f"{len(items) - _MOST_SHOWN} more"] if len(items) > _MOST_SHOWN else []
    return separator.join([*items[:_MOST_SHOWN], *more])
