"""The job's own recurring schedules, which would run it behind the Controller's back."""

from collections import Counter
from functools import partial

from ..model.errors import Failure
from ..model.runs import Schedule, Snapshot, State
from ..model.scheduler import Scheduler, SwitchesSchedules
from ..output.text import ref, stamp
from ..settings.fields import Fields
from ..timing.timer import Interrupted
from . import messages
from .journal import Journal

# A restart of the application switches its schedules back on, perhaps while we queue.
_MOST_SWITCHES = 3
_MOST_NAMED = 3


class Recurring:
    def __init__(self, fields: Fields, scheduler: Scheduler, journal: Journal) -> None:
        self._fields = fields
        self._switch = scheduler.switch if isinstance(scheduler, SwitchesSchedules) else None
        self._journal = journal
        self._switches: Counter[str] = Counter()
        self._switched_at: dict[str, float] = {}
        self._scheduler = scheduler
        self._told_of: set[str] = set()

    def switch_off(self, schedules: list[Schedule]) -> bool:
        """Whether any needed it. One that we have just switched off may still be listed as on."""
        now, lag = self._scheduler.now(), self._scheduler.traits.time_to_show
        schedules = [each for each in schedules if now - self._switched_at.get(each.id, 0) > lag]
        doubtful: list[Schedule] = []
        try:
            for schedule in self._scheduler.each(partial(self._switch_off, doubtful), schedules):
                self._switches[schedule.id] += 1
                self._switched_at[schedule.id] = self._scheduler.now()
                self._journal.learn(switched_off=tuple(self._switches))
                self._tell("Switched off", schedule)
        finally:
            for schedule in doubtful:
                self._tell("May have switched off", schedule)
        return bool(schedules)

    def _switch_off(self, doubtful: list[Schedule], schedule: Schedule) -> Schedule:
        assert self._switch  # The field is refused for a system that cannot.
        name = messages.name(schedule)
        if self._switches[schedule.id] >= _MOST_SWITCHES:
            raise Failure(f"Recurring {name} does not stay off.", "Find what switches it on.")
        try:
            self._switch(schedule, active=False)
        except (Failure, Interrupted) as error:
            doubtful += [schedule] * error.unclear
            if isinstance(error, Interrupted):
                raise
            raise Failure(f"Switching off {name} failed: {error.what}", error.advice) from None
        return schedule

    def _tell(self, verb: str, schedule: Schedule) -> None:
        undo = messages.command(self._fields, "activate", schedule.id)
        self._journal.tell("switched_off", f"{verb} {messages.name(schedule)}. To undo: {undo}")

    def warn_of_those_left_on(self, snapshot: Snapshot) -> None:
        names = [messages.name(each) for each in snapshot.recurring if each.will_fire]
        if names and not self._fields.deactivate_recurring:
            more = f" So will {len(names) - 1} more." if names[1:] else ""
            advice = f" {ref('deactivate_recurring')} prevents that." if self._switch else ""
            self._journal.warn(
                f"Recurring {names[0]} is on and will run the job again.{more}{advice}"
            )

    def warn_of_their_last_run(self, snapshot: Snapshot) -> None:
        """A schedule that we switched off may have done tonight's work already."""
        since = snapshot.now - self._fields.start_timeout
        for run in reversed(snapshot.runs):
            recent = run.state is State.RUNNING or (run.ended or 0) > since
            if recent and run.schedule_id in self._switches and run.id not in self._told_of:
                self._told_of.add(run.id)
                self._journal.warn(
                    f"Before it was switched off, {messages.name(run)} began run {run.run_id} at "
                    f"{stamp(run.started)}: check that the work is not done twice.",
                    last=len(self._told_of) <= _MOST_NAMED,
                )
