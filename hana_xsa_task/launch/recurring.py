"""The job's own recurring schedules, which would run it behind the Controller's back."""

from collections import Counter
from functools import partial

from ..model.errors import Failure
from ..model.runs import Schedule, Snapshot, State
from ..model.scheduler import Scheduler, SwitchesSchedules
from ..output.text import ref, stamp
from ..settings.fields import Fields
from . import messages
from .journal import Journal

# A restart of the application switches its schedules back on, perhaps while we queue.
_MOST_SWITCHES = 3
_MOST_NAMED = 3


class Switches:
    """Switches schedules, from any thread, and keeps the ids of those that it has or may have.

    A request is in doubt from before it is sent, so no cancel or error can leave it unrecorded.
    """

    def __init__(self, scheduler: SwitchesSchedules) -> None:
        self._scheduler = scheduler
        self.confirmed: set[str] = set()
        self.in_doubt: set[str] = set()

    def switch(self, schedule: Schedule, *, active: bool) -> None:
        self.in_doubt.add(schedule.id)
        try:
            self._scheduler.switch(schedule, active=active)
        except Failure as failure:
            if not failure.unclear:
                self.in_doubt.discard(schedule.id)
            raise
        self.confirmed.add(schedule.id)
        self.in_doubt.discard(schedule.id)


class Recurring:
    def __init__(self, fields: Fields, scheduler: Scheduler, journal: Journal) -> None:
        self._fields = fields
        self._switcher = scheduler if isinstance(scheduler, SwitchesSchedules) else None
        self._journal = journal
        self._switches: Counter[str] = Counter()
        self._switched_at: dict[str, float] = {}
        self._scheduler = scheduler
        self._told_of: set[str] = set()

    def switch_off(self, schedules: list[Schedule]) -> bool:
        """Whether any needed it. One that we have just switched off may still be listed as on."""
        now, lag = self._scheduler.now(), self._scheduler.traits.time_to_show
        schedules = [each for each in schedules if now - self._switched_at.get(each.id, 0) > lag]
        if not schedules:
            return False
        assert self._switcher  # The field is refused for a system that cannot.
        switches = Switches(self._switcher)
        unreported = {each.id: each for each in schedules}
        try:
            for schedule in self._scheduler.each(partial(self._switch_off, switches), schedules):
                self._report("Switched off", unreported.pop(schedule.id))
        finally:
            self._report_the_rest(switches, list(unreported.values()))
        return True

    def _switch_off(self, switches: Switches, schedule: Schedule) -> Schedule:
        name = messages.name(schedule)
        if self._switches[schedule.id] >= _MOST_SWITCHES:
            raise Failure(f"Recurring {name} does not stay off.", "Find what switches it on.")
        try:
            switches.switch(schedule, active=False)
        except Failure as error:
            raise Failure(f"Switching off {name} failed: {error.what}", error.advice) from None
        return schedule

    def _report_the_rest(self, switches: Switches, schedules: list[Schedule]) -> None:
        """Report the requests that were under way when a cancel or an error ended the others."""
        for schedule in schedules:
            if schedule.id in switches.in_doubt:
                self._report("May have switched off", schedule)
            elif schedule.id in switches.confirmed:
                self._report("Switched off", schedule)
        if count := len(switches.in_doubt):
            self._journal.warn(
                f"The scheduler did not confirm {count} of the switches, so check what is still "
                "on with `hana-xsa-task jobs --schedules`.",
                last=True,
            )

    def _report(self, verb: str, schedule: Schedule) -> None:
        """Add the schedule to the result's `switched_off`, and say how to switch it back on."""
        self._switches[schedule.id] += 1
        self._switched_at[schedule.id] = self._scheduler.now()
        self._journal.learn(switched_off=tuple(self._switches))
        undo = messages.command(self._fields, "activate", schedule.id)
        self._journal.tell("switched_off", f"{verb} {messages.name(schedule)}. To undo: {undo}")

    def warn_of_those_left_on(self, snapshot: Snapshot) -> None:
        names = [messages.name(each) for each in snapshot.recurring if each.will_fire]
        if names and not self._fields.deactivate_recurring:
            more = f" So will {len(names) - 1} more." if names[1:] else ""
            advice = f" {ref('deactivate_recurring')} prevents that." if self._switcher else ""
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
