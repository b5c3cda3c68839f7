"""Waiting for our turn, and for a scheduler that turns starts away."""

import random

from ..outcome import Ended, Outcome
from ..text import ref, span
from ..transport.failures import Unavailable
from .context import Context
from .decide import AwaitClaim, GiveWay
from .wording import NOTHING_STARTED, obstacle

_FIRST_PAUSE = 0.25
_LONGEST_PAUSE = 10


class Queue:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._deadline = context.clock.now() + context.fields.queue_timeout
        self._ceiling = _FIRST_PAUSE
        self._behind: object = None
        self._failing_since: float | None = None

    def wait_for(self, step: GiveWay | AwaitClaim) -> None:
        """Pause before the next look, or end the launch if its policy is not to wait."""
        context = self._context
        policy, what = context.fields.if_running, obstacle(context, step)
        if isinstance(step, GiveWay) and policy == "skip":
            raise Ended(Outcome.SKIPPED, f"Skipped because of {what}. {NOTHING_STARTED}")
        if isinstance(step, GiveWay) and policy == "fail":
            raise busy(what, f"Re-run when it has ended, or set {ref('if_running')} to wait.")
        behind = step.schedule.id if isinstance(step, GiveWay) else step.claim.launch
        if behind != self._behind:
            self._behind = behind
            context.journal.tell("waiting", f"Waiting for {what}.")
        self._pause(what, max(context.fields.poll_interval, 1))

    def back_off(self) -> None:
        """Step back from a race with another launch."""
        self._pause("other launches that are starting it", _LONGEST_PAUSE)

    def ride_out(self, failure: Unavailable) -> None:
        """Pause after a start that certainly did not happen, for `outage_timeout` in all."""
        context = self._context
        now = context.clock.now()
        if self._failing_since is None:
            self._failing_since = now
        left = self._failing_since + context.fields.outage_timeout - now
        if left <= 0 or left < failure.retry_after:
            raise failure
        pause = max(failure.retry_after, min(self._draw(_LONGEST_PAUSE), left))
        context.journal.log.warning(failure.what, next_try_in=span(pause))
        context.journal.sleep(pause, "trying to start the job")

    def _pause(self, what: str, longest: float) -> None:
        context = self._context
        context.journal.queued_behind, self._failing_since = what, None
        if (left := self._deadline - context.clock.now()) <= 0:
            waited = span(context.fields.queue_timeout)
            over = f"{ref('queue_timeout')} of {waited} is over."
            raise busy(what, f"{over} Re-run when it has ended.")
        context.journal.sleep(min(self._draw(longest), left), f"waiting for {what}")

    def _draw(self, longest: float) -> float:
        self._ceiling = min(self._ceiling * 2, _LONGEST_PAUSE)
        return random.uniform(0.1, 1) * min(self._ceiling, longest)


def busy(what: str, advice: str) -> Ended:
    return Ended(Outcome.BUSY, f"The job is busy with {what}. {NOTHING_STARTED} {advice}")
