"""Which parameters a launch sends: given, or copied from another schedule, and then overridden."""

from collections.abc import Sequence
from contextlib import suppress

from ..model.errors import Failure, Invalid
from ..model.runs import Run, Schedule, Snapshot
from ..model.scheduler import Scheduler
from ..output.text import excerpt, listed, ref
from ..settings import data as job_data
from ..settings import leftovers, overrides
from ..settings.fields import DATA_SOURCES, Fields
from ..settings.files import read_text
from ..timing.timer import Timer
from .journal import Journal
from .messages import name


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
            steps = {} if text is None else scheduler.split(_given(text))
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

    def require_a_source(self, snapshot: Snapshot) -> None:
        """Refuse to start without data by oversight: the job's own schedules give it some."""
        if any(getattr(self._fields, name) for name in DATA_SOURCES):
            return
        if not (schedules := schedules_with_data(self._scheduler, snapshot)):
            return
        keys: dict[str, None] = {}
        for schedule in schedules:
            with suppress(ValueError):
                keys |= dict.fromkeys(self._scheduler.parameters_of(schedule) or ())
        shown = listed([job_data.dump(key[:100]) for key in keys], ", ") or "that cannot be read"
        choices = listed(list(map(self._choice, schedules)), " or ")
        only_overrides = bool(self._fields.set or self._fields.set_json)
        raise Invalid(
            job_name=f"its recurring schedules give it data ({shown}), and this launch "
            f"{'only sets single values' if only_overrides else 'gives none'}. To send that data, "
            f"add {choices}. To run without it, add {ref('no_data')}{ref('where_data_fields_are')}"
        )

    def keys_that_differ_from(self, run: Run, snapshot: Snapshot) -> list[str] | None:
        """Compare this launch's data with that of an earlier run. None if either is not known."""
        scheduler = self._scheduler
        # SAP keeps a classic job's parameters in a temporary variant, which is not read.
        if scheduler.traits.copies_by_default or not run.attempt:
            return None
        try:
            self.copy(snapshot)
            [schedule] = scheduler.data_sources(snapshot, run.schedule_id)
            theirs = scheduler.parameters_of(schedule)
            if theirs is None and run.attempt.digest != scheduler.traits.digest("{}"):
                return None  # It had data, which the scheduler does not show.
            ours = job_data.parse(self.text or "{}")
            return overrides.differing_keys([scheduler.split(theirs or {}), scheduler.split(ours)])
        except (Failure, Invalid, ValueError):
            return None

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
        choices = list(map(self._choice, candidates))
        differ = f"differs in {listed(keys, ', ')}" if keys else "cannot all be read"
        choose = f"Name the one to copy: {listed(choices, ' or ')}"
        return f"the data of {len(candidates)} schedules {differ}. {choose}"

    def _choice(self, schedule: Schedule) -> str:
        """Return what to type in order to copy this schedule, and how to recognise it."""
        text = excerpt(self._journal.hide(schedule.description), 60) or "no text"
        details = (
            f"{schedule.recurrence or 'one-time'}, {'on' if schedule.active else 'off'}, {text}"
        )
        return f"{ref('copy_data_from')} {schedule.id} ({details})"


def schedules_with_data(scheduler: Scheduler, snapshot: Snapshot) -> list[Schedule]:
    """Return the recurring schedules, on or off, whose data a launch must name or forgo."""

    def has_data(schedule: Schedule) -> bool:
        try:
            return bool(scheduler.parameters_of(schedule))
        except ValueError:
            return True

    recurring = snapshot.recurring if scheduler.traits.needs_a_data_source else ()
    return list(filter(has_data, recurring))


def _given(text: str) -> job_data.Data:
    data = job_data.parse(text)
    leftovers.check_keys_of(data)
    return data
