"""Which parameters a launch sends: given, or copied from another schedule, and then overridden."""

from collections.abc import Sequence

from ..model.errors import Failure, Invalid
from ..model.runs import Schedule, Snapshot
from ..model.scheduler import Scheduler
from ..output.text import excerpt, ref
from ..settings import data as job_data
from ..settings import overrides
from ..settings.fields import Fields
from ..settings.files import read_text
from ..timing.timer import Timer
from .journal import Journal
from .messages import name

_MOST_SHOWN = 10


class Parameters:
    """Given data is read and checked at once; copied data when the job is first known."""

    def __init__(self, fields: Fields, scheduler: Scheduler, timer: Timer, journal: Journal):
        self._fields = fields
        self._scheduler = scheduler
        self._journal = journal
        by_default = scheduler.traits.copies_by_default and not (fields.data or fields.data_file)
        self._to_copy = bool(fields.copy_data or fields.copy_data_from or by_default)
        self.text: str | None = None
        """What the scheduler is sent. None: no parameters."""
        self.source: str | None = None
        """The id of the schedule that was copied, or the field that gave the data."""
        if self._to_copy:
            scheduler.encode({})  # Whatever else a start lacks is known now.
            # Without set_json these are the options that release 1.0.0 digests.
            options = {"copy": fields.copy_data_from or True, "set": fields.set}
            more = {"set_json": fields.set_json} if fields.set_json else {}
            self.digest = scheduler.traits.digest(job_data.dump(options | more))
            return
        given = (name for name in ("data_file", "data", "set", "set_json") if getattr(fields, name))
        self.source = next(given, None)
        text = read_text("data_file", fields.data_file, timer) if fields.data_file else fields.data
        culprit = self.source or "data"
        try:
            steps = {} if text is None else scheduler.split(job_data.parse(text))
            self.text = scheduler.encode(steps)
            if fields.set or fields.set_json:
                culprit = "set_json" if fields.set_json else "set"
                self.text = scheduler.encode(self._overridden(steps))
        except ValueError as error:
            raise Invalid(**{culprit: str(error)}) from None
        self.digest = scheduler.traits.digest(self.text or "{}")

    def copy(self, snapshot: Snapshot) -> None:
        """Copy the data, if that is asked for and has not been done."""
        if not self._to_copy:
            return
        given = (name for name in ("copy_data_from", "copy_data") if getattr(self._fields, name))
        field = next(given, "job_name")
        candidates = self._candidates(snapshot)
        errors: list[Exception] = []

        def version(candidate: Schedule) -> job_data.Steps:
            steps: job_data.Steps = {}
            try:
                data = self._scheduler.parameters_of(candidate)
                steps = {} if data is None else self._scheduler.split(data)
                return self._overridden(steps)
            except (ValueError, Invalid) as error:
                errors.append(error)
                return steps

        versions = list(self._scheduler.each(version, candidates))
        keys = overrides.differing_keys(versions)
        if len(errors) < len(candidates) and (errors or keys):
            raise Invalid(**{field: self._disagreement(candidates, keys)})
        try:
            if errors:
                raise errors[0]
            self.text = self._scheduler.encode(versions[0])
        except ValueError as error:
            raise Invalid(**{field: f"the data of {name(candidates[0])} {error}"}) from None
        self.source, self._to_copy = candidates[0].id, False
        none = "" if self.text else " It has none."
        self._journal.tell("data", f"Copying the data of {name(candidates[0])}.{none}")

    def _overridden(self, steps: job_data.Steps) -> job_data.Steps:
        boxes = self._scheduler.traits.has_boxes
        return overrides.apply(steps, self._fields.set, self._fields.set_json, boxes=boxes)

    def _candidates(self, snapshot: Snapshot) -> list[Schedule]:
        """The schedules whose data could be meant, the likeliest first."""
        wanted = self._fields.copy_data_from
        if found := self._scheduler.data_sources(snapshot, wanted):
            return sorted(found, key=lambda each: (not each.recurrence, not each.active))
        raise Failure(
            f"No schedule of the job fits {ref('copy_data_from')} {wanted}."
            if wanted
            else "There is no schedule to copy data from, other than a Controller task's.",
            "See the job's schedules with `hana-xsa-task history`, or give the data.",
        )

    def _disagreement(self, candidates: Sequence[Schedule], keys: Sequence[str]) -> str:
        choices = [
            f"{ref('copy_data_from')} {each.id} ({each.recurrence or 'one-time'}, "
            f"{'on' if each.active else 'off'}, "
            f"{excerpt(self._journal.hide(each.description), 60) or 'no text'})"
            for each in candidates
        ]
        differ = f"differs in {_some(keys, ', ')}" if keys else "cannot all be read"
        choose = f"Name the one to copy: {_some(choices, ' or ')}"
        return f"the data of {len(candidates)} schedules {differ}. {choose}"


def _some(items: Sequence[str], separator: str) -> str:
    more = [f"{len(items) - _MOST_SHOWN} more"] if len(items) > _MOST_SHOWN else []
    return separator.join([*items[:_MOST_SHOWN], *more])
