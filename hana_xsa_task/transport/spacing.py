"""Keeping requests apart, for a gateway that turns away any two that come too close together."""

import math
import threading
from collections.abc import Callable

from ..timing.timer import Timer
from .failures import before_sending
from .wire import Reply

_FIRST_GAP = 0.5
_MEMORY = 600


class Spacing:
    """There is no gap until a request is turned away. Each refusal doubles it, up to `longest`."""

    def __init__(self, timer: Timer, longest: float) -> None:
        self._timer = timer
        self._longest = longest
        self.gap = 0.0
        self._replied = self._refused = -math.inf
        self._turn = threading.Lock()

    def send(self, request: Callable[[], Reply], *, writing: bool) -> Reply:
        """While there is a gap, one request goes at a time, whichever thread it comes from."""
        if not self.gap:
            return self._learn(request(), gap=0)
        with self._timer.holding(self._turn):
            with before_sending():
                self._wait(writing=writing)
            return self._learn(request(), self.gap)

    def _wait(self, *, writing: bool) -> None:
        timer, now = self._timer, self._timer.now()
        # Only a pause ends the spacing, or it could end between the last look and the start.
        if not writing and now - self._refused > _MEMORY and now - self._replied > self.gap:
            self.gap = 0
        # A write gets a margin, because a bare 503 would leave it in doubt.
        left = self._replied + min(self.gap * (2 if writing else 1), self._longest) - now
        if timer.winding_down:  # Several requests must fit into the little time that remains.
            left = min(left, (timer.deadline - now) / 3)
        if left > 0:
            timer.sleep(left)

    def _learn(self, reply: Reply, gap: float) -> Reply:
        """Requests that left together with one `gap` count as one refusal."""
        self._replied = self._timer.now()
        if reply.status in (429, 503):
            self._refused = self._replied
            self.gap = max(self.gap, min(gap * 2 or _FIRST_GAP, self._longest))
        return reply
