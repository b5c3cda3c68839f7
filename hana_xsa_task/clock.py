"""Time and waiting. Every wait passes through here, so a cancel or a time limit can end it."""

import math
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

# Waits are cut into slices because Windows delivers no Ctrl-C to a thread that waits on a lock.
SLICE = 0.1


class Interrupted(Exception):
    """A cancel (`signal` is its number) or the time limit (`signal` is None) ended a wait."""

    unclear = True  # Until the request that was cut short is known not to have left.

    def __init__(self, signal: int | None) -> None:
        super().__init__(signal)
        self.signal = signal


class Overdue(Exception):
    """A call did not return in the time that it was given."""


class Clock:
    """The real clock, for one launch at a time. All durations are in seconds."""

    def __init__(self) -> None:
        self.reset()

    def now(self) -> float:
        """Monotonic time, for our own durations."""
        return time.monotonic()

    def wall(self) -> float:
        """Time since the epoch."""
        return time.time()

    def idle(self, seconds: float) -> None:
        """Let time pass: at most `seconds`, perhaps less."""
        time.sleep(min(seconds, SLICE))

    def reset(self, *, keep_cancel: bool = False) -> None:
        """Forget the time limit and any cancel."""
        self.deadline = math.inf
        if not keep_cancel:
            self._signal: int | None = None
        self._winding_down = False

    def cancel(self, signal: int) -> None:
        """Interrupt the current or next wait. Safe from any thread and from a signal handler."""
        self._signal = signal

    def wind_down(self, seconds: float) -> None:
        """Grant `seconds` for cleaning up, once. No further cancel cuts them short."""
        if not self._winding_down:
            self._winding_down = True
            self.deadline = self.now() + seconds

    def check(self) -> None:
        if self._signal is not None and not self._winding_down:
            raise Interrupted(self._signal)
        if self.now() >= self.deadline:
            raise Interrupted(None)

    def sleep(self, seconds: float) -> None:
        end = self.now() + seconds
        self.check()
        while (left := min(end, self.deadline) - self.now()) > 0:
            self.idle(left)
            self.check()
        self.check()

    def call(self, work: Callable[[], T], timeout: float) -> T:
        """Wait for something that blocks. If the wait ends early, `work` may still be going on."""
        results: list[T] = []
        errors: list[Exception] = []

        def attempt() -> None:
            try:
                results.append(work())
            except Exception as error:
                errors.append(error)

        self.check()
        end = self.now() + timeout
        worker = threading.Thread(target=attempt, daemon=True)
        worker.start()
        while True:
            worker.join(min(SLICE, end - self.now()))
            if self.now() >= end:
                raise Overdue
            if errors:
                raise errors.pop()
            if results:
                return results.pop()
            self.check()
