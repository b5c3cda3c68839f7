"""Waiting until the job is free.

Launches start in order of arrival if the system can store queue entries. The first in the queue
then polls the live run closely, and the others list the job rarely. On other systems there is no
order, and each waiting launch polls the live run. Only launches that have claimed at the same time
take turns there, so that they do not all make a claim again each time that the job is free.

A queue entry gives order and never safety, which is the claim's task. So it may always be lost.
"""

import math
import random
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from ..model.errors import Failure
from ..model.result import Code, Verdict
from ..model.runs import CLAIM_LIFE_IN_REQUESTS, Job, Listing, QueueEntry, Run, State
from ..model.scheduler import StoresQueueEntries
from ..timing.timer import Overdue
from . import outcome
from .context import Context
from .decide import (
    Blocked,
    BlockedByClaim,
    BlockedByInvisibleRun,
    BlockedByQueue,
    BlockedByRun,
    LaunchRequest,
    entries_ahead,
    seconds_live,
)
from .follow import poll_until
from .pacing import paced_gap

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.05, 10
_DELAY_THAT_IS_AN_OUTAGE = 20
"""A listing that arrives this many seconds later than planned counts as following an outage."""
_GRACE_AFTER_AN_OUTAGE = 30
"""The seconds that the other waiting launches get after an outage to renew their entries."""
_LAUNCHES_THAT_TRY, _SECONDS_FOR_A_TURN = 4, 2


class Wait(NamedTuple):
    """The need to wait before the job is listed again, for what `blocked_by` describes."""

    blocked_by: str
    listing: Listing
    subject: str | None = None
    """What is waited for, in short. The operator is told of each new subject once."""
    very_old_run: Run | None = None
    """The blocking run, if it is so old that it may be dead."""
    extra_seconds: float = 0
    """For how long this may still be waited for when `queue_timeout` is over."""
    run: Run | None = None
    """The live run that blocks the launch, if it is a run that does."""


class _Outage(NamedTuple):
    """This is the latest time in which the system could not be reached."""

    began: float
    all_are_back_by: int
    """By then, every launch that is still waiting has tried again and renewed its entry."""


class Queue:
    """Makes one launch wait for its turn, for at most `queue_timeout` in all."""

    def __init__(self, context: Context, request: LaunchRequest) -> None:
        self._context = context
        self._request = request
        self._fields = fields = context.fields
        can_store_entries = isinstance(context.system, StoresQueueEntries)
        self._is_ordered = can_store_entries and fields.if_running == "wait"
        self._entry = _OwnEntry(context, request)
        self.arrived_at = 0
        """When the launch joined the queue, by the system's clock."""
        self._began = self._last_change = context.timer.now()
        self._waits = 0
        self._position = self._highest_position = 0  # Counted from 1. It is 0 if there is no order.
        self._told: set[tuple[str, int]] = set()
        self._launches_ahead = 0  # Those whose claims were ahead of ours, and have not run yet.
        self._seen_starts: set[str] = set()
        self._free_since = math.inf
        # These three are by the system's clock.
        self._listed_at = self._next_listing_due = math.inf
        self._outage: _Outage | None = None

    def allow_for_an_outage(self, listing: Listing) -> Listing:
        """Note whether this listing comes after an outage, and if so prolong its queue entries.

        Nobody could renew an entry meanwhile. The launches find out at different moments that the
        system is back, and the first to do so must not overtake the others.
        """
        now, outage = self._context.system.now(), self._outage
        if now > self._next_listing_due + _DELAY_THAT_IS_AN_OUTAGE:
            is_same_outage = outage and self._listed_at <= outage.all_are_back_by
            began = outage.began if outage and is_same_outage else self._listed_at
            # A system that is always slow must not keep the entry of a killed launch for good.
            began = max(began, now - self._fields.outage_timeout - self._entry.life)
            outage = self._outage = _Outage(began, math.ceil(now + _GRACE_AFTER_AN_OUTAGE))
        self._listed_at = self._next_listing_due = now
        if not outage or listing.now > outage.all_are_back_by:
            return listing
        prolonged = (
            replace(each, until=outage.all_are_back_by)
            if outage.began <= each.until < outage.all_are_back_by
            else each
            for each in listing.queue
        )
        return replace(listing, queue=tuple(prolonged))

    def wait_or_give_up(self, step: Blocked, listing: Listing) -> Wait | Verdict:
        """Return what to wait for or, if the user has chosen to fail or skip, that verdict."""
        fields, blocked_by = self._fields, outcome.describe_block(step, listing.now)
        match step:
            case BlockedByClaim(claim):
                return Wait(blocked_by, listing, subject=claim.launch)
            case BlockedByInvisibleRun():
                extra = 2 * self._context.system.traits.max_lag
                return Wait(blocked_by, listing, subject=blocked_by, extra_seconds=extra)
            case BlockedByQueue():
                wait = Wait(blocked_by, listing, subject="the queue")
            case BlockedByRun(run) if run.always_due:
                return outcome.never_free(run)
            case BlockedByRun(run):
                old = outcome.very_old_run(step, fields, listing.now)
                wait = Wait(blocked_by, listing, subject=run.schedule_id, very_old_run=old, run=run)
        if fields.if_running == "wait":
            return wait
        return outcome.failed_or_skipped(fields, blocked_by, wait.very_old_run)

    def let_go_first(self, launches: int, listing: Listing) -> None:
        """Note that this many launches claimed at the same time as we did, and just before us."""
        self._launches_ahead, self._free_since = launches, math.inf
        self._seen_starts = {run.id for _, run in listing.attempts}

    def is_our_turn(self, listing: Listing) -> bool:
        """Whether to claim the job, which this listing shows as free.

        The first few launches in line all try, so that the job is not idle for long. The others
        try once it has been free for some seconds, since those ahead of them may be gone.
        """
        if new_starts := {run.id for _, run in listing.attempts} - self._seen_starts:
            self.let_go_first(max(self._launches_ahead - len(new_starts), 0), listing)
        now = self._context.timer.now()
        self._free_since = min(self._free_since, now)
        turn = self._free_since + _SECONDS_FOR_A_TURN * self._launches_ahead
        has_waited = now >= min(turn, self._began + self._fields.queue_timeout)
        return self._launches_ahead < _LAUNCHES_THAT_TRY or has_waited

    def wait(self, wait: Wait) -> bool:
        """Pause until it is time to list the job again. Returns False if the time is over."""
        context, timer = self._context, self._context.timer
        context.state.note_waiting(wait.blocked_by)
        self._waits += 1
        self._tell_of(wait)
        deadline = self._began + self._fields.queue_timeout + wait.extra_seconds
        if timer.now() >= deadline:
            return False
        end = min(timer.now() + self._pause(wait), deadline)
        self._next_listing_due += end - timer.now()
        if self._is_ordered:
            self._entry.hold(wait.listing, self.arrived_at)
            end = min(end, self._entry.renew_at)
        activity = f"waiting for {wait.blocked_by}"
        if wait.run and self._position <= 1:
            self._poll_blocking_run(wait.run, wait.listing, end, activity)
        else:
            context.events.sleep(max(end - timer.now(), 0), activity)
        return True

    def note_leftovers(self, listing: Listing) -> None:
        """Note the entries that `leave` is to delete: expired ones, and those of our launch id."""
        self._entry.note_leftovers(listing)

    def leave(self) -> None:
        """Delete this launch's queue entry, and any leftovers that it has noted."""
        self._entry.delete_all()

    def _tell_of(self, wait: Wait) -> None:
        """Work out our position, and tell the operator if that or the subject is new."""
        if self._is_ordered:
            self._position = 1 + len(entries_ahead(wait.listing, self.arrived_at, self._request))
            self._highest_position = max(self._highest_position, self._position)
        if wait.subject and (wait.subject, self._position) not in self._told:
            self._told.add((wait.subject, self._position))
            self._last_change = self._context.timer.now()
            where = f" Position in the queue: {self._position}." if self._position else ""
            self._context.events.tell("waiting", f"Waiting for {wait.blocked_by}.{where}")

    def _pause(self, wait: Wait) -> float:
        """Return the seconds until the whole job is listed again."""
        fields, now = self._fields, self._context.timer.now()
        longest = min(max(fields.poll_interval, 1), _LONGEST_PAUSE)
        if self._position > 1:
            # Stay well within the time that those ahead will need, at the pace shown so far.
            seconds_per_launch = (now - self._began) / (1 + self._highest_position - self._position)
            for_each = min(max(seconds_per_launch / 5, fields.shortest_gap), longest)
            return for_each * (self._position - 1) * self._context.system.slowdown()
        if wait.run:  # That run is polled in the meantime, and its end cuts the pause short.
            return max(fields.poll_interval, 1)
        if self._context.system.traits.claim_is_the_job:  # The earliest claim wins.
            return self._random_pause(spread=max(now - self._last_change, self._launches_ahead, 1))
        if not self._is_ordered:
            return self._random_pause(spread=2 ** min(self._waits, 10) / 4)
        return random.uniform(_SHORTEST_PAUSE, min(max(now - self._last_change, 0.5), longest))

    def _random_pause(self, spread: float) -> float:
        """Return a pause that keeps launches without an order from all listing at one moment."""
        fields = self._fields
        shortest = min(fields.shortest_gap, fields.poll_interval, _LONGEST_PAUSE)
        longest = min(max(fields.poll_interval, shortest + 1), _LONGEST_PAUSE)
        return shortest + random.uniform(0, min(spread, max(longest - shortest, 1)))

    def _poll_blocking_run(self, run: Run, listing: Listing, end: float, activity: str) -> None:
        """Poll the run alone until it may be over, or the time `end` has come."""
        context, system, timer = self._context, self._context.system, self._context.timer
        earlier_durations, last_request = listing.durations(run.key), timer.now()

        def next_pause() -> float | None:
            elapsed = max(seconds_live(run, system.now()), 0)
            history = earlier_durations if run.state is State.RUNNING else ()
            gap = paced_gap(elapsed, history, self._fields, system.slowdown())
            # Launches that cannot see each other's claims must not notice the end together.
            if system.traits.claims_seen_by != "everyone":
                gap = self._random_pause(spread=1 + timer.now() - self._began)
            return last_request + gap - timer.now() if last_request + gap < end else None

        def may_be_over() -> bool:
            nonlocal run, last_request
            last_request, polled = timer.now(), None
            with suppress(Failure, Overdue), timer.at_most(self._fields.request_timeout):
                polled = system.poll(run, needs_result=False)
            run = polled or run
            return not polled or polled.state not in (State.PENDING, State.RUNNING)

        if not poll_until(context, may_be_over, next_pause, lambda: activity):
            context.events.sleep(end - timer.now(), activity)


class _OwnEntry:
    """The queue entry of one launch.

    It is renewed by adding a new entry and deleting the old one, since changing a schedule could
    make it fire.
    """

    def __init__(self, context: Context, request: LaunchRequest) -> None:
        self._context = context
        self._request = request
        self.life = CLAIM_LIFE_IN_REQUESTS * context.fields.request_timeout
        self.renew_at = -math.inf
        """When `hold` must be called again, on our own clock."""
        self._job: Job | None = None
        self._known_entries: dict[str, QueueEntry] = {}
        self._may_have_unknown_entry = False  # The reply to storing one was lost.

    def hold(self, listing: Listing, arrived_at: int) -> None:
        """Store or renew the entry, and delete those that a listed one has replaced."""
        self.note_leftovers(listing)
        now = self._context.timer.now()
        if now >= self.renew_at:
            self.renew_at = now + self.life / 2
            self._add(listing.job, arrived_at)
        listed_ends = [entry.until for entry in listing.queue if entry.id in self._known_entries]
        latest_end = max(listed_ends, default=0)
        self._delete([entry for entry in self._known_entries.values() if entry.until < latest_end])

    def note_leftovers(self, listing: Listing) -> None:
        self._job = listing.job
        for entry in listing.queue:
            if entry.launch == self._request.launch or entry.until < listing.now:
                self._known_entries[entry.id] = entry

    def delete_all(self) -> None:
        context = self._context
        if self._may_have_unknown_entry:
            self._may_have_unknown_entry = False
            with suppress(Failure, Overdue), context.timer.at_most(context.fields.request_timeout):
                self.note_leftovers(context.list_job())
        self._delete(list(self._known_entries.values()))
        self.renew_at = -math.inf

    def _add(self, job: Job, arrived_at: int) -> None:
        context, system = self._context, self._context.system
        assert isinstance(system, StoresQueueEntries)
        entry = QueueEntry(
            launch=self._request.launch,
            since=arrived_at,
            until=math.ceil(system.now() + self.life + 1),
            key=self._request.key,
        )
        had_unknown_entry = self._may_have_unknown_entry
        self._may_have_unknown_entry = True  # Until the reply has come. A cancel may prevent that.
        try:
            stored = system.add_queue_entry(job, entry)
        except Failure as failure:
            self.renew_at = context.timer.now() + self.life / 10
            context.log.warn(
                "This task could not store its position in the queue, so later launches may "
                f"overtake it: {failure.what}",
                Code.NO_QUEUE_ENTRY,
            )
        else:
            self._known_entries[stored.id] = stored
            self._may_have_unknown_entry = had_unknown_entry

    def _delete(self, entries: list[QueueEntry]) -> None:
        system, job = self._context.system, self._job

        def delete(entry: QueueEntry) -> str:
            assert job
            assert isinstance(system, StoresQueueEntries)
            with suppress(Failure):  # It will expire.
                system.delete_queue_entry(job, entry)
            return entry.id

        for id in system.in_parallel(delete, entries):
            self._known_entries.pop(id, None)
