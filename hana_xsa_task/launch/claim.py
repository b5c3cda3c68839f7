"""Claims: how launches that begin in the same instant let exactly one of them through.

Each writes its claim and then lists the job. Of two rivals, the one that lists later must see
the other's claim or schedule, so they never both start.
"""

import math
import os

from ..clock import Interrupted
from ..schedulers.model import Schedule
from ..text import ref
from ..transport.failures import Failure, Unavailable
from .context import Context
from .decide import SOON, Wish, may_start
from .look import Look, glance
from .marker import Claim

# In request timeouts: two to write and check the claim, one to start, two to find a late start.
_TIME_TO_START = 2
_LIFE = 5
_SLOW = f"Check the scheduler's health; for a slow one, raise {ref('request_timeout')}."


class Claims:
    def __init__(self, context: Context, wish: Wish) -> None:
        self._context = context
        self._wish = wish
        fields = context.fields
        # Under `allow` only a twin with our launch id is a rival, and a random id has no twin.
        needed = fields.if_running != "allow" or fields.launch_id
        self._editor = context.scheduler.editor if needed else None
        self._written = False
        self._held: Schedule | None = None

    def take(self, look: Look) -> bool:
        """Whether we may start now, on the strength of `look`. Call `release` either way."""
        context = self._context
        began, timeout = context.clock.now(), context.fields.request_timeout
        if began - look.taken > max(SOON, _TIME_TO_START * timeout):  # It rode out an outage.
            raise Unavailable("The look at the job is too old to start on.", _SLOW)
        if not self._editor:
            return True
        # The second that is added makes up for the one that a Date header leaves out.
        until = math.ceil(context.server_time() + _LIFE * timeout + 1)
        claim = Claim(self._wish.launch, os.urandom(6).hex(), until)
        self._wish.owners.add(claim.owner)
        trouble: Failure = Unavailable(
            "The scheduler does not list the claim that it accepted.", "Check its health."
        )
        self._written = True
        try:
            self._held = self._editor.note(look.job, str(claim))
        except Failure as failure:
            if not failure.unclear:
                self._written = False
                raise
            trouble = failure
        after = glance(context)
        shown = [schedule for mark, schedule in after.claims if mark == claim]
        if not shown:
            raise trouble
        self._held = shown[0]
        if context.clock.now() - began >= _TIME_TO_START * timeout:
            raise Unavailable("The scheduler answers too slowly for a safe start.", _SLOW)
        return may_start(look, after, self._wish)

    def release(self) -> None:
        """Delete our claim, unless it guards a start that may yet take effect."""
        if not self._written or self._context.journal.in_doubt:
            return
        if self._held:
            self._delete(self._held)
        else:
            self.sweep(glance(self._context))
        self._written, self._held = False, None

    def release_quietly(self) -> None:
        """As `release`, when the launch is over and nothing may change its outcome."""
        try:
            self.release()
        except (Failure, Interrupted):
            self._context.journal.warn("A claim may be left. It delays launches until it expires.")

    def sweep(self, look: Look) -> None:
        """Delete the claims that are ours or have expired."""
        for claim, schedule in look.claims:
            if claim.owner in self._wish.owners or claim.until < look.now:
                self._delete(schedule)

    def _delete(self, schedule: Schedule) -> None:
        context = self._context
        try:
            if self._editor:  # A launch that needs no claim leaves the tidying to those that do.
                self._editor.delete(schedule, patience=context.fields.request_timeout)
        except Failure as failure:
            context.journal.warn(failure.explain(f"Claim {schedule.id} is left to expire."))
