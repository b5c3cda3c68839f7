"""Waiting for our turn. The launch at the head watches closely, and the others ask rarely."""

import random
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple, TypeVar

from tenacity import RetryCallState, Retrying, retry_if_result

from ..model.errors import Failure
from ..model.runs import Run, Snapshot, State
from ..model.scheduler import Queues, Scheduler
from ..timing.timer import Overdue, Timer
from .decide import LaunchRequest, ahead, in_the_way_for
from .journal import Journal
from .pacing import paced_gap
from .place import PlaceHolder

T = TypeVar("T")

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 10


class Wait(NamedTuple):
    """It is not our turn, because of `what`. A new `topic` is worth telling the operator of.

    `overtime` is how long it may be waited for when the time for queuing is over.
    """

    what: str
    snapshot: Snapshot
    topic: str | None = None
    advice: str = ""
    overtime: float = 0
    run: Run | None = None
    """The live run that is in the way."""


class Queue:
    """Where a system has no place for places, waiters have no order, and all watch closely."""

    def __init__(
        self, scheduler: Scheduler, timer: Timer, journal: Journal, request: LaunchRequest
    ) -> None:
        self._scheduler = scheduler
        self._timer = timer
        self._journal = journal
        self._request = request
        self._fields = fields = request.fields
        self._in_order = isinstance(scheduler, Queues) and fields.if_running == "wait"
        self.place = PlaceHolder(scheduler, timer, journal, request)
        self.since = 0
        """When the launch arrived, by the scheduler's clock."""
        self._began = self._changed = timer.now()
        self._first_position = self._position = 0
        self._told: set[tuple[str, int]] = set()

    def take_turns(self, turn: Callable[[], T | Wait]) -> T | Wait:
        """Repeat `turn` while it says to wait, until the time for queuing is over."""
        end, waits = self._timer.now() + self._fields.queue_timeout, list[Wait]()

        def note(state: RetryCallState) -> None:
            assert state.outcome
            waits[:] = [state.outcome.result()]
            self._note(waits[0])

        def left() -> float:
            return end + waits[0].overtime - self._timer.now()

        return Retrying(
            retry=retry_if_result(lambda result: isinstance(result, Wait)),
            after=note,
            wait=lambda state: min(self._pause(waits[0], state), left()),
            stop=lambda _: left() <= 0,
            sleep=lambda seconds: self._rest(waits[0], seconds),
            retry_error_callback=lambda _: waits[0],
        )(turn)

    def _note(self, wait: Wait) -> None:
        if self._in_order:
            self._position = 1 + len(ahead(wait.snapshot, self.since, self._request))
            self._first_position = max(self._first_position, self._position)
        position = self._position
        if wait.topic and (wait.topic, position) not in self._told:
            self._told.add((wait.topic, position))
            self._changed = self._timer.now()
            where = f" Position in the queue: {position}." if position else ""
            self._journal.tell("waiting", f"Waiting for {wait.what}.{where}")

    def _pause(self, wait: Wait, state: RetryCallState) -> float:
        """The seconds until the next look at the whole job."""
        fields, now = self._fields, self._timer.now()
        longest = min(max(fields.poll_interval, 1), _LONGEST_PAUSE)
        if (position := self._position) > 1:
            # Well within the time that those ahead will need, at the pace shown so far.
            pace = (now - self._began) / (1 + self._first_position - position)
            each = min(max(pace / 5, fields.shortest_gap), longest)
            return each * (position - 1) * self._scheduler.slowdown()
        if wait.run:
            return max(fields.poll_interval, 1)
        if not self._in_order:
            return self._at_random(2 ** min(state.attempt_number, 10) / 4)
        return random.uniform(_SHORTEST_PAUSE, min(max(now - self._changed, 0.5), longest))

    def _at_random(self, spread: float) -> float:
        """A pause that keeps waiters without an order from all looking at one moment."""
        fields = self._fields
        shortest = min(fields.shortest_gap, fields.poll_interval, _LONGEST_PAUSE)
        longest = min(max(fields.poll_interval, shortest + 1), _LONGEST_PAUSE)
        return shortest + random.uniform(0, min(spread, max(longest - shortest, 1)))

    def _rest(self, wait: Wait, seconds: float) -> None:
        timer, doing = self._timer, f"waiting for {wait.what}"
        end = timer.now() + seconds
        if self._in_order:
            self.place.hold(wait.snapshot, self.since)
            end = min(end, self.place.renewal)
        if self._position <= 1 and wait.run:
            self._watch(wait.run, wait.snapshot.durations(wait.run.key), end, doing)
        else:
            self._journal.sleep(max(end - timer.now(), 0), doing)

    def _watch(self, run: Run, earlier: list[float], end: float, doing: str) -> None:
        """Poll the run alone, as a follower would, until it has changed or `end` has come."""
        scheduler, timer, asked = self._scheduler, self._timer, self._timer.now()
        while True:
            elapsed = max(in_the_way_for(run, scheduler.now()), 0)
            history = earlier if run.state is State.RUNNING else ()
            gap = paced_gap(elapsed, history, self._fields, scheduler.slowdown())
            # Waiters that cannot see each other's claims must not notice the end together.
            if scheduler.traits.reservations_reach != "everyone":
                gap = self._at_random(1 + timer.now() - self._began)
            due = asked + gap
            self._journal.sleep(min(due, end) - timer.now(), doing)
            if due >= end:
                return
            asked, polled = timer.now(), None
            with suppress(Failure, Overdue), timer.at_most(self._fields.request_timeout):
                polled = scheduler.poll(run)
            if not polled or polled.state not in (State.PENDING, State.RUNNING):
                return
            run = polled
