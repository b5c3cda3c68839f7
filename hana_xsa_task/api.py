"""The Python API, which the command and the extension use too.

It prints nothing, configures no logging and installs no signal handler.
"""

import math
import os
import signal as signals
from collections.abc import Callable

from .caller import Caller
from .clock import Clock, Interrupted
from .fields import Fields
from .launch import watch, wording
from .launch.context import Context
from .launch.follow import Follower
from .launch.journal import Journal
from .launch.start import Starter
from .launch.stop import GRACE, stop
from .launch.verdict import Standing
from .outcome import Ended, Event, Invalid, LogLine, Outcome, Result, cancelled_by
from .schedulers import scheduler_for
from .transport.connect import connect
from .transport.failures import Failure, Outage

__all__ = ["Event", "Fields", "Launch", "LogLine", "Outcome", "Result", "run"]


def run(fields: Fields, *, on_event: Callable[[Event], object] | None = None) -> Result:
    """Start a job and follow it to its end. Trouble is a Result too, not an exception."""
    return Launch(fields, on_event=on_event).run()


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
        self._clock = clock or Clock()
        self._caller = caller or Caller()
        self._on_event = on_event
        self._deadline = self._clock.now() + (fields.timeout or math.inf)
        self._journal = Journal(self._clock, on_event, self._caller.labels)
        self._journal.learn(job_name=fields.job_name, launch_id=fields.launch_id)
        self._context: Context | None = None
        self._starter: Starter | None = None
        self._earlier: list[float] = []
        self._result: Result | None = None

    def run(self) -> Result:
        """Start the job and, unless the field `wait` is off, follow it to its end."""
        return self.wait() if self._fields.wait else self.start()

    def start(self) -> Result:
        """Return once the schedule exists, with the outcome `started`, or with why it does not."""
        return self._result or self._guarded(self._start)

    def wait(self) -> Result:
        """Follow the job to its end, starting it first if that has not been done."""
        if self._result and self._result.outcome is not Outcome.STARTED:
            return self._result
        return self._guarded(self._start_and_follow)

    def watch(self, schedule_id: str | None = None) -> Result:
        """Follow a run by its id, its schedule's, or else the field `launch_id`. Never writes."""
        # With a journal of its own: another's run must never pass for this launch's.
        watcher = Launch(
            self._fields,
            on_event=self._on_event,
            clock=self._clock,
            caller=self._caller,
        )
        return watcher._guarded(lambda: watcher._watch(schedule_id))

    def cancel(self, signal: int = signals.SIGTERM) -> None:
        """Make the current or next call return within 5 s, with the exit code 128 + `signal`."""
        self._clock.cancel(signal)

    def _start(self) -> Ended:
        launch_id = self._fields.launch_id or os.urandom(8).hex()
        self._journal.learn(launch_id=launch_id)
        context = self._connect(watching=False)
        self._starter = Starter(context, launch_id)
        host = context.scheduler.client.wire.host
        self._journal.tell("launch", f"Launch {launch_id} of {self._fields.job_name} on {host}.")
        self._earlier = self._starter.begin().durations()
        stands = context.standing(self._journal.schedule)
        if self._journal.started or stands in (Standing.PENDING, Standing.RUNNING):
            follow = wording.watch_command(context)
            return Ended(Outcome.STARTED, f"The job is under way. Follow it with: {follow}")
        follower = Follower(context)
        ended = follower.follow() if stands.under_way else follower.report()
        if ended.outcome is not Outcome.SUCCEEDED:
            return ended
        when = self._journal.progress.completed_at or "an earlier time"
        again = wording.run_again(context)
        return Ended(
            ended.outcome, f"Nothing was run: it succeeded at {when}. If you must, {again}."
        )

    def _start_and_follow(self) -> Ended:
        if not self._result and (ended := self._start()).outcome is not Outcome.STARTED:
            return ended
        assert self._context
        return Follower(self._context, self._earlier).follow()

    def _watch(self, schedule_id: str | None) -> Ended:
        if not schedule_id and not self._fields.launch_id:
            raise Invalid(launch_id="is required, unless a schedule id is given")
        self._journal.learn(schedule_id=schedule_id)
        context = self._connect(watching=True)
        return Follower(context, watch.find(context, schedule_id)).follow()

    def _connect(self, *, watching: bool) -> Context:
        journal = self._journal
        client = connect(self._fields, self._clock, journal.secrets, self._caller, journal.warn)
        scheduler = scheduler_for(self._fields, client)
        self._context = Context(self._fields, scheduler, self._clock, self._journal, watching)
        return self._context

    def _guarded(self, work: Callable[[], Ended]) -> Result:
        """Turn whatever happens into a result, and leave nothing behind."""
        self._clock.deadline, signal = self._deadline, None
        try:
            ended = work()
        except Interrupted as interrupted:
            signal = interrupted.signal
            ended = self._stop(signal)
        except Exception as error:
            ended = self._explain(error)
        except BaseException:  # Ctrl-C, or the host program's way of ending a task.
            ended = self._stop(signals.SIGINT)
            self._journal.warn(ended.message)
            self._result = self._journal.result(ended.outcome, ended.message, signals.SIGINT)
            raise
        finally:
            self._clean_up()
            self._clock.reset(keep_cancel=signal is None)  # One that came too late is for `wait`.
        self._result = self._journal.result(ended.outcome, ended.message, signal or 0)
        return self._result

    def _stop(self, signal: int | None) -> Ended:
        if self._context:
            return stop(self._context, signal)
        if signal is None:
            return Ended(Outcome.NOT_STARTED, f"The timeout is over. {wording.NOTHING_STARTED}")
        return Ended(Outcome.CANCELLED, f"{cancelled_by(signal)} {wording.NOTHING_STARTED}")

    def _explain(self, error: Exception) -> Ended:
        if isinstance(error, Ended):
            return error
        if isinstance(error, Invalid):
            return Ended(Outcome.INVALID, error.explain())
        if not isinstance(error, Failure):
            self._journal.log.debug("unexpected error", exc_info=error)
            what = f"An unexpected {type(error).__name__} stopped the task."
            error = Failure(what, "Please report it, with the output at log level DEBUG.")
        context, journal = self._context, self._journal
        if not context:
            return Ended(Outcome.NOT_STARTED, error.explain(wording.NOTHING_STARTED))
        cannot_see = journal.earlier == "unread" or (context.watching and isinstance(error, Outage))
        if journal.schedule or journal.in_doubt or cannot_see:
            return wording.lost_track(context, error.explain())
        return Ended(Outcome.NOT_STARTED, error.explain(wording.nothing_started(context)))

    def _clean_up(self) -> None:
        if self._starter:
            self._clock.wind_down(GRACE)
            self._starter.claims.release_quietly()
        if self._context:
            self._context.scheduler.client.wire.close()
