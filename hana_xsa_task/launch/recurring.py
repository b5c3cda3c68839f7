"""The job's own recurring schedules, which would run it behind the Controller's back."""

from collections import Counter

from ..model.errors import Failure
from ..model.runs import Schedule, Snapshot
from ..model.scheduler import Scheduler, SwitchesSchedules
from ..output.text import ref
from ..settings.fields import Fields
from ..timing.timer import Interrupted
from . import messages
from .journal import Journal

# A restart of the application switches its schedules back on, perhaps while we queue.
_MOST_SWITCHES = 3


class Recurring:
    def __init__(self, fields: Fields, scheduler: Scheduler, journal: Journal) -> None:
        self._fields = fields
        self._switch = scheduler.switch if isinstance(scheduler, SwitchesSchedules) else None
        self._journal = journal
        self._switches: Counter[str] = Counter()

    def switch_off(self, schedules: list[Schedule]) -> None:
        assert self._switch  # The field is refused for a system that cannot.
        journal = self._journal
        for schedule in schedules:
            name = messages.name(schedule)
            undo = messages.command(self._fields, "activate", schedule.id)
            if self._switches[schedule.id] >= _MOST_SWITCHES:
                raise Failure(f"Recurring {name} does not stay off.", "Find what switches it on.")
            try:
                self._switch(schedule, active=False)
            except (Failure, Interrupted) as error:
                if error.unclear:
                    journal.tell("switched_off", f"May have switched off {name}. To undo: {undo}")
                if isinstance(error, Interrupted):
                    raise
                raise Failure(f"Switching off {name} failed: {error.what}", error.advice) from None
            self._switches[schedule.id] += 1
            journal.learn(switched_off=tuple(self._switches))
            journal.tell("switched_off", f"Switched off {name}. To undo: {undo}")

    def warn_of_those_left_on(self, snapshot: Snapshot) -> None:
        advice = f" {ref('deactivate_recurring')} switches it off." if self._switch else ""
        for schedule in snapshot.recurring:
            if schedule.will_fire and not self._fields.deactivate_recurring:
                name = messages.name(schedule)
                self._journal.warn(f"Recurring {name} is on and will run the job again.{advice}")
