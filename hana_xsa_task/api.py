"""The Python API, which the command and the templates use too. It holds no rules.

It prints nothing, configures no logging and installs no signal handler.
"""

import signal as signals
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from .launch.journal import Journal
from .launch.lifecycle import Lifecycle
from .model.errors import Failure, Invalid
from .model.result import Event, LogLine, Outcome, Result
from .settings.caller import Caller
from .settings.fields import Connection, Fields
from .systems import open_scheduler
from .timing.clock import Clock
from .timing.timer import Timer

if TYPE_CHECKING:
    from .operations.session import Session

__all__ = [
    "Connection", "Event", "Failure", "Fields", "Invalid", "Launch", "LogLine", "Outcome",
    "Result", "connect", "run",
]  # fmt: skip


def run(fields: Fields, *, on_event: Callable[[Event], object] | None = None) -> Result:
    """Start a job and follow it to its end. Trouble is a Result too, not an exception."""
    return Launch(fields, on_event=on_event).run()


def connect(
    fields: Connection | None = None, /, *, clock: Clock | None = None, **values: Any
) -> "Session":
    """A session for everything but launches, from `fields` or from their `values` by name."""
    from .operations.fields import OperatorFields
    from .operations.session import Session

    if fields and values:
        raise TypeError("give either fields or their values")
    return Session(fields or OperatorFields(**values), Caller(), clock)


class Launch:
    """One launch of a job. Use it from one thread; only `cancel` may come from another.

    `on_event` is called on the launch's thread, and an error in it changes nothing. `clock` is
    for rehearsals with the mock's FakeClock. `caller` is for our own interfaces.
    """

    def __init__(
        self,
        fields: Fields,
        *,
        on_event: Callable[[Event], object] | None = None,
        clock: Clock | None = None,
        caller: Caller | None = None,
    ) -> None:
        self._fields = fields
        self._on_event = on_event
        self._clock = clock
        self._caller = caller or Caller()
        self._lifecycle = self._new_lifecycle(watching=False)

    def run(self) -> Result:
        """Start the job and, unless the field `wait` is off, follow it to its end."""
        return self.wait() if self._fields.wait else self.start()

    def start(self) -> Result:
        """Return once the schedule exists, with the outcome `started`, or with why it does not."""
        lifecycle = self._lifecycle
        return lifecycle.result or lifecycle.guarded(partial(lifecycle.start, then_follow=False))

    def wait(self) -> Result:
        """Follow the job to its end, starting it first if that has not been done."""
        lifecycle, so_far = self._lifecycle, self._lifecycle.result
        if so_far and so_far.outcome is not Outcome.STARTED:
            return so_far
        from_the_start = partial(lifecycle.start, then_follow=True)
        return lifecycle.guarded(lifecycle.follow if so_far else from_the_start)

    def watch(self, schedule_id: str | None = None) -> Result:
        """Follow a run by its id, its schedule's, the field `launch_id`, or else the latest."""
        watcher = self._new_lifecycle(watching=True)  # Another's run must never pass for ours.
        return watcher.guarded(lambda: watcher.watch(schedule_id))

    def cancel(self, signal: int = signals.SIGTERM) -> None:
        """Make the current or next call return within 5 s, with the exit code 128 + `signal`."""
        self._caller.cancel.request(signal)

    def _new_lifecycle(self, *, watching: bool) -> Lifecycle:
        fields, caller = self._fields, self._caller
        timer = Timer(self._clock, caller.cancel)
        journal = Journal(timer, self._on_event, caller.labels)
        return Lifecycle(
            fields,
            lambda: open_scheduler(fields, caller, timer, journal.log),
            timer,
            journal,
            watching=watching,
            unfinished=caller.unfinished,
        )
