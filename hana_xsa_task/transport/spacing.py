"""Keeping requests apart, for a gateway that turns away any two that come too close together."""

import math

from ..timing.timer import Timer
from .wire import Reply

_FIRST_GAP = 0.5
_MEMORY = 600


class Spacing:
    """There is no gap until a request is turned away. Each refusal doubles it, up to `longest`."""

    def __init__(self, timer: Timer, longest: float) -> None:
        self._timer = timer
        self._longest = longest
        self._gap = 0.0
        self._replied = self._refused = -math.inf

    def wait(self, *, writing: bool) -> None:
        timer, now = self._timer, self._timer.now()
        # Only a pause ends the spacing, or it could end between the last look and the start.
        if not writing and now - self._refused > _MEMORY and now - self._replied > self._gap:
            self._gap = 0
        # A write gets a margin, because a bare 503 would leave it in doubt.
        left = self._replied + min(self._gap * (2 if writing else 1), self._longest) - now
        if timer.winding_down:  # Several requests must fit into the little time that remains.
            left = min(left, (timer.deadline - now) / 3)
        if left > 0:
            timer.sleep(left)

    def learn(self, reply: Reply) -> None:
        self._replied = self._timer.now()
        if reply.status == 429 or (reply.status == 503 and "retry-after" not in reply.headers):
            self._refused = self._replied
            self._gap = min(self._gap * 2 or _FIRST_GAP, self._longest)
