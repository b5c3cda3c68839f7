"""Following our schedule until it has a verdict, or until waiting for one is pointless."""

import math
import random
from collections.abc import Sequence
from dataclasses import replace

from ..outcome import Ended
from ..schedulers.model import Schedule
from ..text import span
from ..transport.failures import Failure
from . import wording
from .context import Context
from .look import LOOK_AGAIN_AFTER
from .pacing import next_gap
from .verdict import Standing, age

# A schedule may turn inactive a while before its run shows.
_TIME_TO_SHOW_A_RUN = 30
_TIME_TO_SETTLE = 5
_JITTER = 0.1


class Follower:
    """`earlier`: the durations of the job's latest runs."""

    def __init__(self, context: Context, earlier: Sequence[float] = ()) -> None:
        self._context = context
        self._earlier = earlier
        self._stands: Standing | None = None
        self._since = 0.0  # When we first saw it stand so.
        self._origin = 0.0  # When it began to, as well as we can tell.
        self._last_pending = -math.inf
        self._withdrew = False

    def follow(self) -> Ended:
        context = self._context
        fields, clock, journal = context.fields, context.clock, context.journal
        patience = {  # How long each standing may last. The others are final.
            Standing.PENDING: fields.start_timeout,
            Standing.RUNNING: fields.stale_after,
            Standing.UNREADABLE: fields.outage_timeout,
            Standing.SILENT: _TIME_TO_SHOW_A_RUN if self._schedule.active else LOOK_AGAIN_AFTER,
        }
        last_chance = clock.now() + fields.start_timeout + fields.stale_after
        while True:
            stands = self.poll()
            left = min(self._since + patience.get(stands, 0), last_chance) - clock.now()
            if left > 0:
                journal.sleep(min(self._gap(), left), stands.name.lower())
            elif stands is not Standing.PENDING or context.watching or self._withdrew:
                return self.conclude(stands)
            elif self.withdraw(_TIME_TO_SETTLE) is Standing.WITHDRAWN:
                ended = self.conclude(Standing.WITHDRAWN)
                late = f"The scheduler did not fire the job within {span(fields.start_timeout)}"
                return Ended(ended.outcome, f"{late}: check its health. {ended.message}")

    def poll(self) -> Standing:
        return self._see(self._context.scheduler.read(self._schedule))

    def report(self) -> Ended:
        """The verdict on a finished schedule that the last look has read."""
        return self.conclude(self._see(self._schedule))

    def withdraw(self, settle: float) -> Standing:
        """Keep our schedule from firing hours later, when nobody expects it."""
        mark = self._context.journal.attempt
        assert mark
        self._withdrew, withdrawn = True, str(replace(mark, withdrawn=True))
        stands = self._see(self._context.scheduler.withdraw(self._schedule, withdrawn, settle))
        return Standing.WITHDRAWN if stands is Standing.SILENT else stands  # Off, but unmarked.

    def conclude(self, stands: Standing) -> Ended:
        """Fetch the log, which cannot change the verdict, and put the verdict into words."""
        context = self._context
        if self._schedule.begun and not stands.under_way:
            try:
                context.journal.track(context.scheduler.with_log(self._schedule))
            except Exception as error:
                cause = error.what if isinstance(error, Failure) else type(error).__name__
                context.journal.warn(f"The job's log could not be read: {cause}")
        context.journal.started &= stands is not Standing.WITHDRAWN
        return wording.conclusion(context, stands)

    @property
    def _schedule(self) -> Schedule:
        assert self._context.journal.schedule
        return self._context.journal.schedule

    def _see(self, found: Schedule | None) -> Standing:
        context, now = self._context, self._context.clock.now()
        if found and found.recurrence:  # Of its many runs, stay with the one that we first saw.
            watched = [run.id for run in self._schedule.begun or found.begun[-1:]]
            found = replace(found, runs=tuple(run for run in found.begun if run.id in watched))
        stands = context.standing(found)
        if stands is not self._stands:
            self._stands, self._since, self._origin = stands, now, now
            if found and stands is Standing.RUNNING:
                running = age(found.begun[-1], found, context.server_time()) or 0
                self._origin = min(max(now - running, self._last_pending), now)
        if stands is Standing.PENDING:
            self._last_pending = now
        if found and context.journal.track(found):
            self._tell_status()
        return stands

    def _tell_status(self) -> None:
        journal, running = self._context.journal, self._stands is Standing.RUNNING
        progress, usual = journal.progress, sorted(self._earlier)
        journal.tell(
            "status",
            f"Run {progress.run_id} is {progress.run_status} / {progress.run_state}.",
            running=self._context.clock.now() - self._origin if running else None,
            expected=usual[len(usual) // 2] if running and usual else None,
        )

    def _gap(self) -> float:
        context = self._context
        return next_gap(
            context.clock.now() - self._origin,
            self._earlier if self._stands is Standing.RUNNING else (),
            context.fields.min_poll_interval,
            context.fields.poll_interval,
            context.scheduler.client.strain * random.uniform(1 - _JITTER, 1 + _JITTER),
        )
