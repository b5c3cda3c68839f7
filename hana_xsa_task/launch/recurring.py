"""The job's own recurring schedules, which would run it behind the Controller's back."""

from ..clock import Interrupted
from ..schedulers.model import Schedule
from ..text import ref
from ..transport.failures import Failure
from . import wording
from .context import Context
from .decide import will_fire_again
from .look import Look

# A restart of the application switches its schedules back on, perhaps while we queue.
_MOST_SWITCHES = 3


def switch_off(context: Context, schedules: list[Schedule]) -> None:
    journal, editor = context.journal, context.scheduler.editor
    assert editor  # The field is refused for a scheduler without one.
    for schedule in schedules:
        name, undo = wording.name(schedule), wording.command(context, "activate", schedule.id)
        if journal.switches[schedule.id] >= _MOST_SWITCHES:
            raise Failure(f"Recurring {name} does not stay off.", "Find out what switches it on.")
        try:
            editor.switch(schedule, active=False)
        except (Failure, Interrupted) as error:
            if error.unclear:
                journal.tell("switched_off", f"May have switched off {name}. To undo: {undo}")
            if isinstance(error, Interrupted):
                raise
            raise Failure(f"Switching off {name} failed: {error.what}", error.advice) from None
        journal.switches[schedule.id] += 1
        journal.learn(switched_off=tuple(journal.switches))
        journal.tell("switched_off", f"Switched off {name}. To undo: {undo}")


def warn_of_those_left_on(context: Context, look: Look) -> None:
    if context.fields.deactivate_recurring:
        return
    advice = f" {ref('deactivate_recurring')} switches it off." if context.scheduler.editor else ""
    for schedule in look.job.schedules:
        if will_fire_again(schedule, look.now):
            name = wording.name(schedule)
            context.journal.warn(f"Recurring {name} is on and will run the job again.{advice}")
