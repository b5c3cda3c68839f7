"""Following a run until it has a verdict, or until waiting for one is pointless."""

import math
from collections.abc import Sequence
from dataclasses import replace

from ..model.runs import Run, State
from ..model.scheduler import Scheduler
from ..output.text import span
from ..settings.fields import Fields
from ..timing.timer import Timer
from .decide import unless_stale
from .journal import Journal
from .pacing import paced_gap
from .state import Tracker

_TIME_TO_SETTLE = 8
_LOG_PATIENCE = 20


class Follower:
    def __init__(
        self,
        fields: Fields,
        scheduler: Scheduler,
        timer: Timer,
        journal: Journal,
        tracker: Tracker,
        run: Run,
    ) -> None:
        self._fields = fields
        self._scheduler = scheduler
        self._timer = timer
        self._journal = journal
        self._tracker = tracker
        self.run = run
        self._missing_since = math.inf
        self.earlier: Sequence[float] = ()
        """The durations of the job's latest runs."""
        self._state: State | None = None
        self._since = 0.0  # When we first saw the run in that state.
        self._origin = 0.0  # When it got there, as well as we can tell.
        self._last_pending = -math.inf
        self._last_chance = timer.now() + fields.start_timeout + fields.stale_after
        self._withdrew = self._has_begun = False

    def follow(self, *, until_running: bool = False) -> str:
        """Poll until the end. Returns why we withdrew the run, if we did."""
        may_withdraw = self._tracker.may_withdraw(self._scheduler.traits)
        while True:
            gap, state = self.step(), self.run.state
            if until_running and state is State.RUNNING:
                return ""
            if gap is not None:
                self._journal.sleep(gap, state.name.lower())
            elif state is not State.PENDING or not may_withdraw or self._withdrew:
                self.read_log()
                return ""
            elif self.withdraw(_TIME_TO_SETTLE) is State.WITHDRAWN:
                limit = span(self._fields.start_timeout)
                return f"The scheduler did not fire the job within {limit}: check its health."

    def step(self) -> float | None:
        """Poll once. Returns the seconds until the next poll, or None if waiting is pointless."""
        fields, state = self._fields, self.poll()
        patience = {  # How long each state may last. The others are final.
            State.PENDING: fields.start_timeout,
            State.RUNNING: fields.stale_after,
            State.UNREADABLE: fields.outage_timeout,
            State.UNCONFIRMED: math.inf,  # It passes within the system's time to show.
        }
        left = min(self._since + patience.get(state, 0), self._last_chance) - self._timer.now()
        return min(self._gap(), left) if left > 0 else None

    def poll(self) -> State:
        return self.see(self._scheduler.poll(self.run))

    def withdraw(self, settle: float) -> State:
        """Keep our run from beginning hours later, when nobody expects it."""
        self._withdrew = True
        if (state := self.see(self._scheduler.withdraw(self.run, settle))) is State.WITHDRAWN:
            self._journal.tell("withdrawn", f"Withdrew schedule {self.run.schedule_id}.")
        return state

    def read_log(self) -> None:
        """Fetch the log of a run that has ended. No trouble with it changes the verdict."""
        run = self.run
        goes_on = run.state.under_way and not run.ended
        if goes_on or run.state is State.WITHDRAWN or run.gone or not run.run_id:
            return
        with self._journal.optional("The job's log could not be read", _LOG_PATIENCE):
            self.see(self._scheduler.with_log(run))

    def see(self, found: Run | None) -> State:
        """Take note of what the system says of our run."""
        now, server_now = self._timer.now(), self._scheduler.now()
        self.run = run = unless_stale(self._believed(found), server_now, self._fields.stale_after)
        if run.state is not self._state:
            self._state, self._since, self._origin = run.state, now, now
            if run.state is State.RUNNING:
                self._origin = min(max(now - (run.age(server_now) or 0), self._last_pending), now)
        if run.state is State.PENDING:
            self._last_pending = now
        self._tracker.track(run)
        self._tell_status(run)
        return run.state

    def _believed(self, found: Run | None) -> Run:
        """One reply without the run does not make it gone, and none makes it unfired again."""
        now, seen = self._timer.now(), self.run
        self._missing_since = math.inf if found else min(self._missing_since, now)
        self._has_begun |= seen.state in (State.RUNNING, State.UNREADABLE)
        if not found:
            if now - self._missing_since >= self._scheduler.traits.time_to_show:
                return seen.vanished()
            return seen if self._has_begun else replace(seen, state=State.UNCONFIRMED)
        unfired = found.state in (State.PENDING, State.UNCONFIRMED, State.WITHDRAWN)
        if self._has_begun and (unfired or not found.run_id):
            reason = f"Run {seen.run_id} was running, and the scheduler no longer shows it"
            return replace(seen, state=State.UNREADABLE, reason=reason)
        return found

    def _tell_status(self, run: Run) -> None:
        journal, before = self._journal, self._journal.progress
        if run.schedule_id != before.schedule_id:  # It is a twin.
            return
        if run.run_id:
            journal.learn_of(run)
        after, usual, running = journal.progress, sorted(self.earlier), run.state is State.RUNNING
        status = after.run_id, after.run_status, after.run_state
        if status != (before.run_id, before.run_status, before.run_state):
            journal.tell(
                "status",
                "Run {} is {} / {}.".format(*status),
                running=self._timer.now() - self._origin if running else None,
                expected=usual[len(usual) // 2] if running and usual else None,
            )

    def _gap(self) -> float:
        now, scheduler = self._timer.now(), self._scheduler
        elapsed, earlier = now - self._origin, self.earlier if self._state is State.RUNNING else ()
        if self._missing_since < math.inf:
            elapsed, earlier = now - self._missing_since, ()
        elif self.run.ended and self._state is State.RUNNING:  # Only its children are left.
            elapsed, earlier = scheduler.now() - self.run.ended, ()
        return paced_gap(elapsed, earlier, self._fields, scheduler.slowdown())
